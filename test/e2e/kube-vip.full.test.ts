import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster, type ClusterOptions, type ServiceOptions } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually, sleep } from '../support/wait.ts';

const NUDGE = 'poolsync.io/nudge';
const LONG_ENOUGH_TO_ACT_MS = 500;

let cluster: Cluster;

function useCluster(options: ClusterOptions = {}) {
  beforeAll(async () => void (cluster = await startCluster({ target: 'kube-vip', ...options })));
  afterAll(() => cluster.stop());
  afterEach(async () => {
    try {
      await expectOnlyNudges();
    } finally {
      await cluster.reset();
    }
  });
}

/** Of every test: poolsync only patches Services, and the API server credits it with no field but the nudge. */
async function expectOnlyNudges() {
  const writes = (await cluster.writes()).filter(({ resource }) => resource?.startsWith('services'));
  expect(writes.filter(({ verb, resource }) => verb !== 'patch' || resource !== 'services')).toEqual([]);
  for (const { metadata } of await cluster.api.list('/api/v1/services')) {
    const ours = (metadata.managedFields ?? []).filter(({ manager }: Json) => manager.startsWith('poolsync'));
    const owned = ours.map(({ fieldsV1 }: Json) => JSON.stringify(fieldsV1).match(/(?<="f:)[^"]+/g));
    expect(owned).toEqual(metadata.annotations?.[NUDGE] ? [['metadata', 'annotations', NUDGE]] : []);
  }
}

const config = (pools: Record<string, object> = { global: {} }, ranges = ['10.0.0.16/28']) => ({
  providers: { lan: { type: 'static', ranges } },
  pools: Object.entries(pools).map(([name, pool]) => ({ name, provider: 'lan', ...pool })),
  releaseGrace: '0s',
});

async function serve(name: string, options?: ServiceOptions) {
  await cluster.createService(name, options);
  return (await cluster.waitForAddresses(name)).join();
}

const logged = ({ logs }: Poolsync, type: string) =>
  logs.filter(({ action }) => action === type).map(({ subject }) => subject.split(' ')[0]);
const nudges = async () =>
  (await cluster.writes())
    .filter(({ resource, code }) => resource === 'services' && code < 300)
    .map(({ name }) => name);
const dataBecomes = (data: object) =>
  eventually(async () => expect((await cluster.configMap())?.data ?? {}).toEqual(data));
const eventOn = (name: string, reason: string, timeoutMs?: number) =>
  eventually(
    async () => {
      const event = (await cluster.events(name)).find((each) => each.reason === reason);
      expect(event, `${reason} on ${name}`).toBeDefined();
      return event.message as string;
    },
    { timeoutMs },
  );

/** The back-off doubles with each failed try, and each edit causes one: after its retry at 5 s, the next is minutes off. */
async function driveIntoBackOff(name: string) {
  for (let edit = 0; edit < 7; edit++) {
    await sleep(400);
    await cluster.patchService(name, { metadata: { annotations: { edit: String(edit) } } });
  }
  await sleep(4000);
}

describe('in default mode', () => {
  useCluster();

  test('nothing is bought for a ConfigMap that the allocator does not read', async ({ onTestFinished }) => {
    const metal = await startEquinixMetal();
    onTestFinished(() => metal.stop());
    // As the official chart deploys it, in a namespace of its own.
    const name = 'kube-vip-cloud-provider';
    const env = [
      { name: 'KUBEVIP_NAMESPACE', value: 'vip' },
      { name: 'KUBEVIP_CONFIG_MAP', value: name },
    ];
    const containers = [{ name, image: `kubevip/${name}:v0.0.12`, env }];
    const spec = {
      selector: { matchLabels: { name } },
      template: { metadata: { labels: { name } }, spec: { containers } },
    };
    await cluster.createNamespace('vip');
    await cluster.api.apply({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace: 'vip', name }, spec });
    const path = `/apis/apps/v1/namespaces/vip/deployments/${name}`;
    onTestFinished(async () => void (await cluster.api.delete(path)));
    const paid = { providers: { metal: metal.settings }, pools: [{ name: 'global', provider: 'metal', minFree: 1 }] };

    await cluster.createService('web');
    await cluster.poolsync(paid, { env: metal.env });
    expect(await eventOn('web', 'ConfigMapUnread')).toContain(`reads the ConfigMap vip/${name}`);
    const doctor = await cluster.cli(['doctor'], { config: paid, env: metal.env });
    expect(doctor).toMatchObject({ code: 1, stdout: expect.stringContaining(`vip/${name}`) });
    expect(metal.blocks()).toEqual([]);

    await cluster.api.patch(path, { spec: { template: { spec: { containers: [{ ...containers[0], env: [] }] } } } });
    await cluster.waitForAddresses('web');
  });

  test('A block that holds a .0 or .255 address', async () => {
    const poolsync = await cluster.poolsync(config(undefined, ['10.0.0.252-10.0.1.15']));
    const names = ['a', 'b', 'c', 'd'];
    const addresses = await Promise.all(names.map((name) => serve(name)));
    expect(addresses.sort()).toEqual(['10.0.0.252', '10.0.0.253', '10.0.0.254', '10.0.1.1']);
    expect(logged(poolsync, 'order')).toEqual(['10.0.0.252/30', '10.0.1.0/30']);
  });

  test('A sets only spec.loadBalancerIP inside the pool; B takes any', async () => {
    await cluster.poolsync(config({ global: { minFree: 1 } }));
    await dataBecomes({ 'range-global': '10.0.0.16-10.0.0.19' });
    await serve('a', { spec: { loadBalancerIP: '10.0.0.16' } });
    await dataBecomes({ 'range-global': '10.0.0.17-10.0.0.19' });
    expect(await serve('b')).toBe('10.0.0.17');

    await serve('late', { spec: { loadBalancerIP: '10.0.0.17' } });
    expect(await eventOn('late', 'AddressClash')).toContain('10.0.0.17 was also given to default/b');
    expect(await cluster.addressesOf('b')).toEqual(['10.0.0.17']);
  });

  test('Namespaces a and b each have a key', async () => {
    await cluster.setConfigMap({ 'cidr-a': '10.0.0.16/32', 'range-b': '10.0.0.17-10.0.0.17' });
    await cluster.poolsync(config({ a: { blockSize: 2 }, b: { blockSize: 2 } }));
    const addresses = [await serve('a/one'), await serve('a/two'), await serve('b/one'), await serve('b/two')];
    expect(addresses).toEqual(['10.0.0.16', '10.0.0.18', '10.0.0.17', '10.0.0.20']);
    await dataBecomes({ 'cidr-a': '10.0.0.16/32,10.0.0.18/31', 'range-b': '10.0.0.17-10.0.0.17,10.0.0.20-10.0.0.21' });
  });

  test('The annotation says .10; the user later sets the spec field to .20', async () => {
    const pools = { global: { blockSize: 1, releaseAfter: '0s' } };
    const poolsync = await cluster.poolsync(config(pools, ['10.0.0.10', '10.0.0.20', '10.0.0.30']));
    expect([await serve('web'), await serve('b'), await serve('c')]).toEqual(['10.0.0.10', '10.0.0.20', '10.0.0.30']);
    await cluster.patchService('web', { spec: { loadBalancerIP: '10.0.0.20' } });
    await cluster.deleteService('b');
    await cluster.deleteService('c');

    expect(await eventOn('web', 'AddressMismatch')).toMatch(/says 10\.0\.0\.20.*says 10\.0\.0\.10/);
    await eventually(() => expect(logged(poolsync, 'released')).toEqual(['10.0.0.30/32']));
    expect(logged(poolsync, 'withdraw')).toEqual(['10.0.0.30/32']);
    const { metadata, spec } = await cluster.service('web');
    expect([metadata.annotations[KUBE_VIP_ADDRESSES], spec.loadBalancerIP]).toEqual(['10.0.0.10', '10.0.0.20']);
  });

  test('Sharing is on; 53/TCP, 53/UDP and 80/TCP', async () => {
    await cluster.setConfigMap({ 'allow-share-global': 'true' });
    const poolsync = await cluster.poolsync(config({ global: { blockSize: 1 } }));
    const addresses = await Promise.all(
      ['53/TCP', '53/UDP', '80/TCP'].map((port, i) => serve(`s${i}`, { ports: [port] })),
    );
    expect(new Set(addresses).size).toBe(2);
    expect((await cluster.configMap()).data['range-global']).toMatch(/^10\.0\.0\.16-.*10\.0\.0\.17$/);
    expect(logged(poolsync, 'order').length).toBeLessThanOrEqual(2);
  });

  test('A Service has waited ten minutes when the pool grows', async () => {
    await cluster.createService('web');
    await driveIntoBackOff('web');
    await cluster.poolsync(config());
    expect(await cluster.waitForAddresses('web')).toEqual(['10.0.0.16']);
    await sleep(LONG_ENOUGH_TO_ACT_MS);
    expect(await nudges()).toEqual(['web']);
  });

  test('A PreferDualStack Service meets a full IPv4-only pool', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/32' });
    await serve('first');
    await cluster.createService('trapped', { policy: 'PreferDualStack' });
    await eventually(async () => {
      expect((await cluster.service('trapped')).metadata.annotations).toEqual({ [KUBE_VIP_ADDRESSES]: '' });
    });
    await cluster.createService('other');

    const poolsync = await cluster.poolsync(config());
    const addresses = await Promise.all(['trapped', 'other'].map((name) => cluster.waitForAddresses(name)));
    expect(addresses.flat().sort()).toEqual(['10.0.0.16', '10.0.0.17']);
    expect(await serve('later')).toBe('10.0.0.18');
    expect(logged(poolsync, 'order')).toEqual(['10.0.0.16/30']);
    const order = (await cluster.writes()).filter(({ name }) => name === 'kubevip' || name === 'trapped');
    expect(order.slice(0, 2).map(({ name }) => name)).toEqual(['kubevip', 'trapped']);
  });

  test("somebody's malformed annotation is named, and nothing is ordered until it is mended", async () => {
    await cluster.createService('culprit', { annotations: { [KUBE_VIP_ADDRESSES]: '192.0.2.1, 192.0.2.2' } });
    await eventually(async () => expect((await cluster.service('culprit')).metadata.labels).toBeDefined());
    const poolsync = await cluster.poolsync(config());
    await cluster.createService('web');
    expect(await eventOn('web', 'AllocatorBlocked')).toContain('default/culprit');
    expect(logged(poolsync, 'order')).toEqual([]);

    await cluster.patchService('culprit', { metadata: { annotations: { [KUBE_VIP_ADDRESSES]: '192.0.2.1' } } });
    expect(await cluster.waitForAddresses('web')).toEqual(['10.0.0.16']);
    expect(await nudges()).not.toContain('culprit');
  });

  test('RequireDualStack adds IPv6 to the same key, in its syntax', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/32' });
    await cluster.poolsync(config(undefined, ['10.0.0.16/28', 'fd00::100/120']));
    expect(await serve('web', { policy: 'RequireDualStack' })).toBe('10.0.0.8,fd00::100');
    await dataBecomes({ 'cidr-global': '10.0.0.8/32,fd00::100/126' });
  });

  test("annotations on the ConfigMap describe the global pool, and the user's text returns to what it was", async () => {
    const data = { 'cidr-global': '10.0.0.9/30', 'skip-end-ips-in-cidr': 'true' };
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/release-after': '0s' };
    await cluster.setConfigMap(data, { annotations });
    await cluster.poolsync(config({}));
    expect([await serve('a'), await serve('b'), await serve('c')]).toEqual(['10.0.0.9', '10.0.0.10', '10.0.0.17']);
    await dataBecomes({ ...data, 'cidr-global': '10.0.0.9/30,10.0.0.16/30' });
    await cluster.deleteService('c');
    await dataBecomes(data);
    const { metadata } = await cluster.configMap();
    const note = { 'applied.poolsync.io/entries': '{"global":{}}' };
    expect([metadata.annotations, metadata.labels]).toEqual([{ ...annotations, ...note }, undefined]);
  });

  test('a wiped or deleted ConfigMap is restored with no order, and our key goes with its last block', async ({
    onTestFinished,
  }) => {
    const metal = await startEquinixMetal();
    onTestFinished(() => metal.stop());
    const pools = [{ name: 'global', provider: 'metal', releaseAfter: '0s' }];
    await cluster.poolsync({ providers: { metal: metal.settings }, pools, releaseGrace: '0s' }, { env: metal.env });
    const calls = (method: string) => metal.requests.filter((request) => request.method === method).length;
    expect(await serve('web')).toBe('198.18.0.1');
    const data = { 'range-global': '198.18.0.0-198.18.0.3' };

    await cluster.setConfigMap({ 'range-global': null });
    await dataBecomes(data);
    await cluster.api.delete('/api/v1/namespaces/kube-system/configmaps/kubevip');
    await dataBecomes(data);
    expect([calls('POST'), calls('DELETE')]).toEqual([1, 0]);

    await cluster.deleteService('web');
    await dataBecomes({});
    await eventually(() => expect([calls('POST'), calls('DELETE')]).toEqual([1, 1]));
  });

  test('with no allocator, a Service is nudged once, that is reported, and nothing more is ordered', async () => {
    await cluster.allocator.stop();
    const poolsync = await cluster.poolsync(config({ global: { blockSize: 1 } }));
    await cluster.createService('a');
    expect(await eventOn('a', 'NoAllocator', 30_000)).toContain('no allocator seems to be running');
    // It is reported after 7 s, and orders stop after 10 s.
    await sleep(3000);
    await cluster.createService('b');
    await eventOn('b', 'NoAllocator');
    expect([logged(poolsync, 'order'), await nudges()]).toEqual([['10.0.0.16/32'], ['a']]);

    await cluster.allocator.start();
    await Promise.all(['a', 'b'].map((name) => cluster.waitForAddresses(name)));
    expect(logged(poolsync, 'order')).toHaveLength(2);
  });
});

describe('in class mode', () => {
  useCluster({ loadBalancerClass: 'example.com/vip' });

  test('only Services of the class are demand', async () => {
    await cluster.createService('plain', { spec: { loadBalancerClass: undefined } });
    await cluster.createService('other', { spec: { loadBalancerClass: 'kube-vip.io/kube-vip-class' } });
    const poolsync = await cluster.poolsync(config({ global: { blockSize: 1 } }));
    expect(await serve('ours')).toBe('10.0.0.16');
    expect(logged(poolsync, 'order')).toEqual(['10.0.0.16/32']);
    expect((await nudges()).filter((name) => name !== 'ours')).toEqual([]);
  });
});
