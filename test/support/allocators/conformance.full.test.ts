// The same assertions hold for a stand-in and, when its variable names a binary, for the real allocator.
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startCluster, type Cluster, type ClusterOptions, type ServiceOptions } from '../cluster.ts';
import { eventually, sleep } from '../wait.ts';
import { KUBE_VIP_ADDRESSES } from './kube-vip-rules.ts';

let cluster: Cluster;

function useCluster(options: ClusterOptions) {
  beforeAll(async () => void (cluster = await startCluster(options)));
  beforeEach(() => cluster.reset());
  afterAll(() => cluster?.stop());
}

const holds = (name: string, ...addresses: string[]) =>
  eventually(async () => expect(await cluster.addressesOf(name)).toEqual(addresses));

async function gets(name: string, options: ServiceOptions, ...addresses: string[]) {
  await cluster.createService(name, options);
  await holds(name, ...addresses);
}

async function allWait(services: Record<string, ServiceOptions>) {
  for (const [name, options] of Object.entries(services)) await cluster.createService(name, options);
  await sleep(500);
  for (const name of Object.keys(services)) expect(await cluster.addressesOf(name), name).toEqual([]);
}

describe(`MetalLB (${process.env.METALLB_CONTROLLER ? 'real' : 'stand-in'})`, () => {
  useCluster({ target: 'metallb' });
  const asking = (name: string, value: string) => ({ annotations: { [`metallb.io/${name}`]: value } });
  const key = asking('allow-shared-ip', 'k');

  test('goes first-fit in list order, and renumbers when an address leaves', async () => {
    await cluster.createPool('p', ['10.0.1.8/32', '10.0.0.255 - 10.0.1.1'], { spec: { avoidBuggyIPs: true } });
    await gets('a', {}, '10.0.1.8');
    await gets('b', {}, '10.0.1.1');
    await allWait({ c: {} });
    await cluster.deleteService('b');
    await holds('c', '10.0.1.1');
    await cluster.patchPool('p', { spec: { addresses: ['10.0.1.1/32', '10.0.2.7/30'] } });
    await holds('a', '10.0.2.4');
    await cluster.deletePool('p');
    await holds('c');
  });

  test('shares on an equal key and backend with distinct ports', async () => {
    await cluster.createPool('p', ['10.0.0.1-10.0.0.3']);
    await gets('a', { ...key, ports: [53] }, '10.0.0.1');
    await gets(
      'other/b',
      { annotations: { 'metallb.universe.tf/allow-shared-ip': 'k' }, ports: ['53/UDP'] },
      '10.0.0.1',
    );
    await gets('clash', { ...key, ports: [53] }, '10.0.0.2');
    await gets('local', { ...key, spec: { externalTrafficPolicy: 'Local', selector: { app: 'x' } } }, '10.0.0.3');
    await allWait({
      hidden: { annotations: { 'metallb.io/allow-shared-ip': '', 'metallb.universe.tf/allow-shared-ip': 'k' } },
    });
    await cluster.patchService('a', { spec: { ports: [{ port: 53, protocol: 'UDP' }] } });
    await holds('a', '10.0.0.2');
    await holds('other/b', '10.0.0.1');
  });

  test('honours fixed addresses, named pools, serviceAllocation and class', async () => {
    await cluster.createNamespace('team');
    await cluster.createPool('manual', ['10.0.1.0/30'], { spec: { autoAssign: false } });
    await cluster.createPool('team', ['10.0.2.0/32'], { spec: { serviceAllocation: { namespaces: ['team'] } } });
    await cluster.createPool('general', ['10.0.0.0/30']);
    await gets('fixed', asking('loadBalancerIPs', ' 10.0.1.2'), '10.0.1.2');
    await gets('named', asking('address-pool', 'manual'), '10.0.1.0');
    await allWait({
      outsider: asking('address-pool', 'team'),
      taken: { spec: { loadBalancerIP: '10.0.1.2' } },
      twice: { ...asking('loadBalancerIPs', '10.0.1.3'), spec: { loadBalancerIP: '10.0.1.3' } },
      classed: { spec: { loadBalancerClass: 'example.com/other' } },
    });
    await gets('team/first', {}, '10.0.2.0');
    await gets('team/second', {}, '10.0.0.0');
  });

  test('takes both families from one pool, and tops up PreferDualStack', async () => {
    await cluster.createPool('p', ['10.0.0.0/30']);
    await gets('prefer', { policy: 'PreferDualStack' }, '10.0.0.0');
    await allWait({ require: { policy: 'RequireDualStack' } });
    await cluster.patchPool('p', { spec: { addresses: ['10.0.0.0/30', 'fd00:1::/64'] } });
    await holds('prefer', '10.0.0.0', 'fd00:1::');
    await holds('require', '10.0.0.1', 'fd00:1::1');
  });

  test('allocates nothing after a restart while any pool is invalid', async () => {
    await cluster.allocator.stop();
    await cluster.createPool('good', ['10.0.0.0/30']);
    await cluster.createPool('bad', ['10.0.1.1']);
    await cluster.allocator.start();
    await allWait({ a: {} });
    await cluster.deletePool('bad');
    await holds('a', '10.0.0.0');
  });
});

describe(`kube-vip (${process.env.KUBE_VIP_CLOUD_PROVIDER ? 'real' : 'stand-in'})`, () => {
  useCluster({ target: 'kube-vip' });
  const annotate = (name: string, annotations: object) => cluster.patchService(name, { metadata: { annotations } });

  test('picks the winning key, and skips .0, .255 and prefix ends', async () => {
    await cluster.setConfigMap({
      'cidr-global': '10.0.0.12/30,10.0.0.8/30',
      'range-hidden': '10.0.9.1-10.0.9.9',
      'cidr-own': '10.0.1.255-10.0.2.5',
      'cidr-broken': '10.0.3.0/30, 10.0.4.0/30',
      'skip-end-ips-in-cidr': 'true',
    });
    await gets('hidden/a', {}, '10.0.0.9');
    await gets('own/a', {}, '10.0.2.1');
    await allWait({ 'broken/a': {}, classed: { spec: { loadBalancerClass: 'kube-vip.io/kube-vip-class' } } });
  });

  test('sees a fixed address only in the annotation, and shares by port number', async () => {
    await cluster.setConfigMap({ 'range-global': '10.0.0.1-10.0.0.9', 'search-order': 'desc' });
    await gets('unseen', { spec: { loadBalancerIP: '10.0.0.9' } }, '10.0.0.9');
    await gets('a', { ports: [53] }, '10.0.0.9');
    await cluster.setConfigMap({ 'allow-share-global': 'True' });
    await gets('b', {}, '10.0.0.9');
    await gets('c', { ports: ['53/UDP'] }, '10.0.0.8');
  });

  test('wakes for an annotation, not for the ConfigMap', async () => {
    await allWait({ a: { policy: 'RequireDualStack' } });
    await eventually(async () => expect(await cluster.configMap()).toBeDefined());
    await cluster.setConfigMap({ 'cidr-global': 'fd00:1::/64,10.0.0.4/30' });
    await sleep(500);
    expect(await cluster.addressesOf('a')).toEqual([]);
    await annotate('a', { nudge: '1' });
    expect(await cluster.waitForAddresses('a', { timeoutMs: 3000 })).toEqual(['10.0.0.4', 'fd00:1::']);
    await cluster.deleteService('a');
    await eventually(async () => expect(await cluster.service('a')).toBeUndefined());
  });

  test('blocks everyone with the empty annotation that it leaves on PreferDualStack', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.1/32' });
    await gets('a', {}, '10.0.0.1');
    await cluster.createService('prefer', { policy: 'PreferDualStack' });
    await eventually(async () =>
      expect((await cluster.service('prefer')).metadata.annotations[KUBE_VIP_ADDRESSES]).toBe(''),
    );
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.0/29' });
    await allWait({ b: {} });
    await annotate('prefer', { [KUBE_VIP_ADDRESSES]: null });
    await holds('prefer', '10.0.0.2');
  });
});

describe.each(['metallb', 'kube-vip'] as const)('%s with a class', (target) => {
  useCluster({ target, loadBalancerClass: 'example.com/lb', singleStack: true });

  test('serves that class alone', async () => {
    if (target === 'metallb') await cluster.createPool('p', ['10.0.0.4/30']);
    else await cluster.setConfigMap({ 'cidr-global': '10.0.0.4/30' });
    await allWait({ plain: { spec: { loadBalancerClass: undefined } } });
    await gets('classed', {}, '10.0.0.4');
  });
});
