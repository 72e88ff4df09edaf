import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { initialConfig } from '../../src/commands/init/init.ts';
import { readConfigFile } from '../../src/config/file.ts';
import { KubeError, type Resource } from '../../src/kube/cluster.ts';
import { planInMemory } from '../plan/in-memory.ts';
import type { Json } from '../support/api.ts';
import { configMap, pool, service } from '../support/check-context.ts';

const inNamespace = (namespace: string, ...objects: Json[]) =>
  objects.map((object) => ({ ...object, metadata: { namespace, ...object.metadata } }));
const advertisement = (kind: string, name: string, spec: Json = {}) => ({ kind, metadata: { name }, spec });
const holder = (name: string, ips: string[], spec: Json = {}) => ({
  ...service(name, { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ...spec }),
  status: { loadBalancer: { ingress: ips.map((ip) => ({ ip })) } },
});
const workload = (kind: string, container: Json) => ({
  kind,
  metadata: { name: 'it' },
  spec: { template: { spec: { containers: [container] } } },
});

/** Also tells what the first pass under that config would do. */
async function init(objects: Json[], request: Json = {}) {
  const records = (resource: Resource) =>
    objects
      .filter(({ kind, metadata }) => kind === resource.kind && (resource.name ?? metadata.name) === metadata.name)
      .filter(({ metadata }) => (resource.namespace ?? metadata.namespace) === metadata.namespace)
      .map((object) => resource.read(object, undefined, 0)) as never[];
  const { text, warnings } = await initialConfig(async (resource) => {
    const isCustom = /^(metallb|cilium)\.io/.test(resource.apiVersion);
    if (isCustom && !objects.some(({ kind }) => kind === resource.kind)) throw new KubeError('no such kind', 404);
    return records(resource);
  }, request);
  const actions = () =>
    planInMemory(readConfigFile(text, 'init', {}), records, { isFresh: true, ledger: undefined, now: 0 })
      .changes.flatMap(({ steps }) => steps.flatMap((step) => step.actions))
      .map(({ type, pool }) => `${type} ${pool}`);
  return { text, warnings, actions, config: parse(text, { version: '1.1' }) };
}

describe('MetalLB', () => {
  const restrictions = {
    autoAssign: false,
    avoidBuggyIPs: true,
    serviceAllocation: { priority: 5, namespaces: ['no'] },
  };
  const bgp = { ipAddressPoolSelectors: [{ matchLabels: { zone: 'edge' } }], localPref: 50, aggregationLength: 32 };
  const site = inNamespace(
    'lb',
    workload('Deployment', { image: 'quay.io/metallb/controller:v0.15.2', args: ['--lb-class=example.com/lb'] }),
    pool('edge', ['192.0.2.21 - 192.0.2.29', '2001:db8::/64'], { labels: { zone: 'edge', team: 'a' } }, restrictions),
    pool('quiet', ['198.51.100.9/29']),
    advertisement('BGPAdvertisement', 'routers', bgp),
    holder('web', ['192.0.2.22', '2001:db8::1'], { loadBalancerClass: 'example.com/lb' }),
  );

  test('its pools are taken over with no change to an entry, a restriction or an announcement', async () => {
    const { config, actions, warnings } = await init(site);
    const common = { takeOver: true, advertise: 'none', remember: '24h' };
    expect(config).toEqual({
      target: { type: 'metallb', namespace: 'lb', loadBalancerClass: 'example.com/lb' },
      pools: [
        {
          name: 'edge',
          addresses: ['192.0.2.21-192.0.2.29', '2001:db8::/64'],
          labels: { zone: 'edge' },
          ...restrictions,
          ...common,
        },
        { name: 'quiet', addresses: ['198.51.100.8/29'], ...common },
      ],
    });
    expect([actions(), warnings]).toEqual([['take edge', 'take quiet'], []]);
  });

  test('--reserve adds what a new cluster needs, and --values puts it all under config', async () => {
    const { config, warnings } = await init(site, { reserve: true, values: true });
    expect(config.config.pools[0]).toMatchObject({
      advertise: 'bgp',
      advertisement: { localPref: 50 },
      reservations: [{ service: 'default/web', address: ['192.0.2.22', '2001:db8::1'] }],
    });
    expect(warnings).toEqual([]);
  });

  test('the namespace is the one in which the controller looks for pools, wherever it runs', async () => {
    const controller = workload('Deployment', {
      image: 'quay.io/metallb/controller:v0.15.2',
      args: ['--namespace=lb'],
    });
    const { config } = await init([
      ...inNamespace('system', controller),
      ...inNamespace('lb', pool('lan', ['192.0.2.32/29'])),
    ]);
    expect(config).toMatchObject({ target: { namespace: 'lb' }, pools: [{ name: 'lan' }] });
  });

  test('without a controller in sight, the namespace is that of the pools and the class that of their Services', async () => {
    expect((await init(site.slice(1))).config.target).toEqual((await init(site)).config.target);
  });

  test('it names the tool that must let go, and what would hold the take-over back', async () => {
    const labels = { 'app.kubernetes.io/managed-by': 'Helm' };
    const { text } = await init(
      inNamespace(
        'metallb-system',
        pool('lan', ['192.0.2.16/28'], { labels }),
        advertisement('L2Advertisement', 'by-label', { ipAddressPoolSelectors: [{ matchLabels: labels }] }),
      ),
    );
    expect(text).toMatch(/# Helm manages lan[^]*# The takeOver of pool lan is held back/);
  });
});

test("kube-vip's keys are taken over, but for those that it never uses", async () => {
  const env = [{ name: 'KUBEVIP_CONFIG_MAP', value: 'plndr' }];
  const data = {
    'cidr-global': '192.0.2.18/29,192.0.2.32/30',
    'cidr-shop': '198.51.100.5-198.51.100.9',
    'range-hidden': '203.0.113.5-203.0.113.9',
    'cidr-dhcp': '0.0.0.0/32',
    'cidr-typo': '203.0.113.64/29, 203.0.113.72/29',
  };
  const { config, actions, warnings } = await init(
    inNamespace(
      'kube-system',
      workload('StatefulSet', { image: 'kube-vip-cloud-provider', env }),
      configMap(data, { name: 'plndr' }),
    ),
  );
  expect(config.target).toEqual({ type: 'kube-vip', namespace: 'kube-system', configMap: 'plndr' });
  expect(config.pools.map(({ addresses }) => addresses)).toEqual([
    ['192.0.2.16/29', '192.0.2.32/30'],
    ['198.51.100.5-198.51.100.9'],
  ]);
  expect(actions()).toEqual(['take global', 'take shop']);
  expect(warnings.join()).toMatch(/range-hidden.*cidr-global goes first.*cidr-dhcp.*DHCP.*cidr-typo/);
});

test("Cilium's pools are taken over with the addresses that it really hands out", async () => {
  const cilium = (name: string, spec: Json) => ({
    kind: 'CiliumLoadBalancerIPPool',
    metadata: { name, uid: name },
    spec,
  });
  const serviceSelector = { matchLabels: { colour: 'blue' } };
  const blocks = [{ cidr: '192.0.2.16/28' }, { start: '198.51.100.7' }];
  const { config, actions, warnings } = await init([
    ...inNamespace('cni', workload('Deployment', { image: 'quay.io/cilium/operator-generic:v1.18.4' })),
    cilium('blue', { blocks, allowFirstLastIPs: 'No', serviceSelector }),
    cilium('old', { blocks: [{ cidr: '203.0.113.16/28' }], disabled: true }),
  ]);
  expect(config).toMatchObject({
    target: { type: 'cilium', namespace: 'cni' },
    pools: [{ name: 'blue', addresses: ['192.0.2.17-192.0.2.30', '198.51.100.7/32'], serviceSelector }],
  });
  expect([actions(), warnings]).toEqual([['take blue'], ['Pool old is left out: it is disabled.']]);
});

test('a cluster without a pool gets a starter, which is valid once its range is filled in', async () => {
  const { text, config } = await init(inNamespace('kube-system', configMap({})));
  expect(text).not.toMatch(/\d+\.\d+\.\d+/);
  expect(config).toMatchObject({ target: { type: 'kube-vip' }, pools: [{ name: 'global' }] });
  expect(() => readConfigFile(text, 'init', {})).toThrow('ranges: must hold at least one range');
  expect(readConfigFile(text.replace('[]', '[192.0.2.16/28]'), 'init', {}).pools).toHaveLength(1);
  expect((await init([])).warnings).toEqual([expect.stringContaining('No load balancer was found')]);
});

test('between two load balancers with pools, it does not guess', async () => {
  const both = [
    ...inNamespace('kube-system', configMap({ 'cidr-global': '192.0.2.16/29' })),
    ...inNamespace('metallb-system', pool('lan', ['192.0.2.32/29'])),
  ];
  await expect(init(both)).rejects.toThrow('--target metallb --namespace metallb-system, or --target kube-vip');
  expect((await init(both, { target: 'kube-vip' })).config.pools).toMatchObject([{ name: 'global' }]);
});
