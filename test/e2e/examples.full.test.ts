import { readdirSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { readConfig } from '../../src/config/config.ts';
import { examplePath, exampleText } from '../demo/examples.ts';
import { kubectl } from '../demo/kubectl.ts';
import { announce, withdrawAnnouncements } from '../support/announcers.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { eventually } from '../support/wait.ts';

let cluster: Cluster;
/** The first runs against a real Kea, in test/plug-ins. */
const folders = ['kea'];
const apply = (manifests: string) => kubectl(cluster, ['apply', '-f', '-'], manifests);

function useCluster(target: Cluster['target']) {
  beforeAll(async () => void (cluster = await startCluster({ target })));
  afterEach(() => cluster.reset());
  afterAll(() => cluster?.stop());
}

/** A test of one folder, which fails unless it reads every file there. */
function example(folder: string, title: string, run: (given: { config; file: (name: string) => string }) => unknown) {
  folders.push(folder);
  test(`${folder}: ${title}`, async () => {
    const read = new Set<string>();
    const file = (name: string) => (read.add(name), exampleText(`${folder}/${name}`));
    await run({ config: parse(file('poolsync.yaml')), file });
    expect([...read].sort()).toEqual(readdirSync(examplePath(folder)).sort());
  });
}

async function simulatedMetal(config) {
  const metal = await startEquinixMetal();
  onTestFinished(() => metal.stop());
  config.providers.metal.baseURL = metal.url;
  return metal;
}

test('every folder has a test, and a row in the README', () => {
  expect(readdirSync(examplePath()).sort()).toEqual([...folders, 'README.md'].sort());
  for (const folder of folders) expect(exampleText('README.md')).toContain(`[${folder}](${folder}/)`);
});

// These two also run against a real NetBox, in test/netbox.
example('netbox', 'the config is valid', ({ config }) => {
  expect(readConfig(config, 'netbox', {}).providers.get('ipam').offer.space.size).toBe(254n);
});

example('terraform', 'the pool adopts the tag that Terraform sets, in the same parent', ({ config, file }) => {
  const attribute = (name: string) => new RegExp(`^ *${name} *= "(.*)"`, 'm').exec(file('main.tf'))[1];
  expect(readConfig(config, 'terraform', {}).pools).toMatchObject([{ adoptTags: [attribute('slug')] }]);
  expect(config.providers.ipam.parents).toEqual([attribute('prefix')]);
});

describe('on MetalLB', () => {
  useCluster('metallb');

  example('static', 'the Service gets an address', async ({ config, file }) => {
    await cluster.poolsync(config);
    await apply(file('service.yaml'));
    expect(await cluster.waitForAddresses('web')).toEqual(['192.168.1.224']);
    expect((await cluster.pool('lan')).spec.addresses).toEqual(['192.168.1.224/30']);
    await eventually(async () =>
      expect(await cluster.advertisements('l2')).toMatchObject([{ spec: { ipAddressPools: ['lan'] } }]),
    );
  });

  example('annotated-pool', 'the pool grows behind its own entry', async ({ config, file }) => {
    await apply((await cluster.cli(['guard'])).stdout);
    await apply(file('pool.yaml'));
    await cluster.poolsync(config);
    for (const name of ['a', 'b']) await cluster.createService(name);
    await eventually(async () =>
      expect((await cluster.pool('first-pool')).spec.addresses).toEqual([
        '192.168.1.200-192.168.1.201',
        '192.168.1.224/30',
      ]),
    );
    expect(await cluster.advertisements('l2')).toMatchObject([{ metadata: { name: 'first-pool' } }]);
  });

  example('equinix-metal', 'only the Service that asks gets a public address', async ({ config, file }) => {
    const metal = await simulatedMetal(config);
    await cluster.createService('private');
    await cluster.poolsync(config, { env: metal.env });
    await apply(file('service.yaml'));
    expect(await cluster.waitForAddresses('shop')).toEqual(['198.18.0.0']);
    expect(await cluster.addressesOf('private')).toEqual([]);
    await eventually(async () => expect(await cluster.advertisements('bgp')).toHaveLength(1));
  });

  example('hetzner-cloud', 'an address follows a node that is not named like its server', async ({ config, file }) => {
    const cloud = await startHetznerCloud({ servers: ['shop-worker-1'] });
    onTestFinished(() => cloud.stop());
    config.providers.hetzner.baseURL = cloud.url;
    await cluster.poolsync(config, { env: cloud.env });
    await cluster.createService('web');
    const [address] = await cluster.waitForAddresses('web');
    await announce(cluster, 'web', 'worker-1');
    await eventually(() => expect(cloud.serverOf(address)).toBe('shop-worker-1'));
    await withdrawAnnouncements(cluster);
    expect(parse(file('values.yaml'))).toMatchObject({
      replicas: 2,
      topologySpreadConstraints: [{ topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'DoNotSchedule' }],
    });
  });

  example('phoenixnap', 'a /28 is announced on one interface', async ({ config }) => {
    const pnap = await startPhoenixNap({ readsToSettle: 0 });
    onTestFinished(() => pnap.stop());
    Object.assign(config.providers.pnap, { baseURL: pnap.settings.baseURL, tokenURL: pnap.settings.tokenURL });
    await cluster.poolsync(config, { env: pnap.env });
    await cluster.createService('web');
    expect(await cluster.waitForAddresses('web', { timeoutMs: 30_000 })).toEqual(['198.19.0.2']);
    expect((await cluster.pool('public')).spec.addresses).toEqual(['198.19.0.2-198.19.0.14']);
    await eventually(async () =>
      expect(await cluster.advertisements('l2')).toMatchObject([{ spec: { interfaces: ['bond0.10'] } }]),
    );
  });

  example('crossplane', 'the reservation is adopted, and nothing is ordered', async ({ config, file }) => {
    const metal = await simulatedMetal(config);
    const { projectId, type, metro, quantity, tags } = parse(file('reservation.yaml')).spec.forProvider;
    expect(projectId).toBe(config.providers.metal.projectID);
    const block = metal.seed({ type, metro, size: quantity, tags });
    await cluster.createService('web');
    await cluster.poolsync(config, { env: metal.env });
    await cluster.waitForAddresses('web');
    expect((await cluster.pool('public')).spec.addresses).toEqual([block.cidr]);
    expect(metal.blocks()).toEqual([block]);
  });

  example('openstack', 'its commands put Keystone and Glance on 172.17.0.202', async ({ config, file }) => {
    await cluster.createService('bystander');
    await cluster.poolsync(config);
    for (const [, name, flags] of file('poolsync.yaml').matchAll(/poolsync expose (\S+) (.*) \| kubectl apply/g)) {
      const { stdout } = await cluster.cli(['expose', '-', ...flags.split(' ')], { stdin: file(name) });
      await apply(stdout);
    }
    for (const [name, port] of Object.entries({ 'keystone-internal': 5000, 'glance-internal': 9292 })) {
      expect(await cluster.waitForAddresses(name)).toEqual(['172.17.0.202']);
      expect((await cluster.service(name)).spec.ports).toMatchObject([{ port }]);
    }
    expect((await cluster.pool('osp-internalapi')).spec).toMatchObject({
      addresses: ['172.17.0.202/32'],
      autoAssign: false,
    });
    expect(await cluster.advertisements('l2')).toMatchObject([{ spec: { interfaces: ['enp7s0.20'] } }]);
    expect(await cluster.addressesOf('bystander')).toEqual([]);
  });

  test('expose: IPv6 and dual-stack endpoints get their addresses', async () => {
    await cluster.poolsync({
      providers: { lan: { type: 'static', ranges: ['10.0.0.0/28', 'fd00:17::/120'] } },
      pools: [{ name: 'lan', provider: 'lan' }],
    });
    const stdin = JSON.stringify([
      { endpoint: 'internal', ipAddressPool: 'lan', loadBalancerIPs: ['fd00:17::5', '10.0.0.5'] },
      { endpoint: 'public', ipAddressPool: 'lan', loadBalancerIPs: ['fd00:17::6'] },
    ]);
    await apply((await cluster.cli('expose - --name api --port 80 --selector a=b'.split(' '), { stdin })).stdout);
    expect((await cluster.waitForAddresses('api-internal', { count: 2 })).sort()).toEqual(['10.0.0.5', 'fd00:17::5']);
    expect(await cluster.waitForAddresses('api-public')).toEqual(['fd00:17::6']);
  });

  test('expose: text that looks like something else reaches the API server as text', async () => {
    const words = 'true on Off y N no null Null 1 007 1.0 1e3 1_000 1_0e3 0x1f 0X1F 0o17 0B1 2024-01-01 Inf'.split(' ');
    const selector = { ...Object.fromEntries(words.map((word) => [word, word])), empty: '' };
    const flags = Object.entries(selector).flatMap(([key, value]) => ['--selector', `${key}=${value}`]);
    const keys = ['1:30', 'a: b # "c" \\', '~'];
    const stdin = JSON.stringify(
      ['admin', 'internal', 'public'].map((endpoint, i) => ({ endpoint, ipAddressPool: 'on', sharedIPKey: keys[i] })),
    );
    await cluster.createNamespace('123');
    const name = 'n'.repeat(54);
    const args = ['expose', '-', '--name', name, '--port', '53', '--protocol', 'udp', '--namespace', '123', ...flags];
    await apply((await cluster.cli(args, { stdin })).stdout);
    const services = await cluster.api.list('/api/v1/namespaces/123/services');
    expect(services.map(({ metadata }) => metadata.annotations['metallb.io/allow-shared-ip'])).toEqual(keys);
    for (const { metadata, spec } of services) {
      expect(spec.selector).toEqual(selector);
      expect(metadata.annotations['metallb.io/address-pool']).toBe('on');
    }
  });
});

describe('on kube-vip', () => {
  useCluster('kube-vip');

  example('kube-vip', 'each Service draws on the pool of its namespace', async ({ config, file }) => {
    await cluster.poolsync(config);
    await eventually(async () => expect((await cluster.configMap())?.data).toHaveProperty('range-edge'));
    await apply(file('services.yaml'));
    expect(await cluster.waitForAddresses('web')).toEqual(['192.168.1.224']);
    expect(await cluster.waitForAddresses('edge/proxy')).toEqual(['10.20.0.16']);
  });

  example('k3s', "Traefik gets an address that is not the API server's", async ({ config, file }) => {
    const k3s = parse(file('k3s-config.yaml'));
    expect(k3s.disable).toContain('servicelb');
    expect(config.providers.lan.exclude).toEqual(k3s['tls-san']);
    await cluster.poolsync(config);
    await eventually(async () =>
      expect((await cluster.configMap())?.data).toEqual({ 'range-global': '192.168.1.44-192.168.1.47' }),
    );
    await cluster.createService('kube-system/traefik', { policy: 'PreferDualStack' });
    expect(await cluster.waitForAddresses('kube-system/traefik')).toEqual(['192.168.1.44']);
  });

  test('expose: the allocator takes up a Service with a fixed address', async () => {
    const args = 'expose - --name keystone --port 5000 --selector a=b --target kube-vip'.split(' ');
    await apply((await cluster.cli(args, { stdin: exampleText('openstack/keystone.yaml') })).stdout);
    await eventually(async () =>
      expect((await cluster.service('keystone-internal')).metadata.labels.implementation).toBe('kube-vip'),
    );
    expect(await cluster.addressesOf('keystone-internal')).toEqual(['172.17.0.202']);
  });
});

describe('on Cilium', () => {
  useCluster('cilium');

  example('cilium', 'each Service draws on the pool that selects it', async ({ config, file }) => {
    await cluster.poolsync(config);
    await apply(file('services.yaml'));
    expect(await cluster.waitForAddresses('dns')).toEqual(['192.168.1.222']);
    expect(await cluster.waitForAddresses('shop')).toEqual([expect.stringMatching(/^203\.0\.113\./)]);
  });
});
