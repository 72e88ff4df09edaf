// Traps of the real kube-vip-cloud-provider that poolsync's model and manual rest on. poolsync does not run here.
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Json } from '../api.ts';
import { startCluster, type Cluster } from '../cluster.ts';
import { eventually } from '../wait.ts';
import { KUBE_VIP_ADDRESSES } from './kube-vip-rules.ts';

describe.skipIf(!process.env.KUBE_VIP_CLOUD_PROVIDER)('the real kube-vip (needs KUBE_VIP_CLOUD_PROVIDER)', () => {
  let cluster: Cluster;
  beforeAll(async () => void (cluster = await startCluster({ target: 'kube-vip' })));
  afterEach(() => cluster.reset());
  afterAll(() => cluster.stop());

  const serve = async (...args: Parameters<Cluster['createService']>) => {
    await cluster.createService(...args);
    return (await cluster.waitForAddresses(args[0])).join();
  };
  const failure = (name: string, text: string) =>
    eventually(async () => {
      const events = await cluster.events(name, { component: 'service-controller' });
      expect(events.map(({ message }) => message).join()).toContain(text);
    });

  test('a namespace called global sees only itself, and gets an address that is in use', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    expect([await serve('first'), await serve('global/second')]).toEqual(['10.0.0.8', '10.0.0.8']);
  });

  test.each([
    ['alone', {}],
    ['with the annotation', { [KUBE_VIP_ADDRESSES]: '10.0.0.8' }],
  ])('an address fixed by spec.loadBalancerIP %s is given out again', async (_, annotations) => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    await serve('fixed', { annotations, spec: { loadBalancerIP: '10.0.0.8' } });
    expect(await serve('any')).toBe('10.0.0.8');
    expect((await cluster.service('fixed')).metadata.labels).toBeUndefined();
  });

  test('the label protects an address fixed by spec.loadBalancerIP', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    await serve('fixed', { labels: { implementation: 'kube-vip' }, spec: { loadBalancerIP: '10.0.0.8' } });
    expect(await serve('any')).toBe('10.0.0.9');
  });

  test('managedFields tell an assigned address from a copied one', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    await serve('assigned');
    await serve('copied', { spec: { loadBalancerIP: '192.0.2.1' } });
    const owned = async (name: string) => {
      const { managedFields } = (await cluster.service(name)).metadata;
      const fields = JSON.stringify(managedFields.filter(({ manager }: Json) => manager === 'kube-vip-cloud-provider'));
      return [KUBE_VIP_ADDRESSES, 'loadBalancerIP'].filter((field) => fields.includes(`"f:${field}"`));
    };
    expect(await owned('assigned')).toEqual([KUBE_VIP_ADDRESSES, 'loadBalancerIP']);
    expect(await owned('copied')).toEqual([KUBE_VIP_ADDRESSES]);
  });

  test('PreferDualStack on a full pool blocks everybody, through growth and restart, until it is cleared', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/32' });
    await serve('first');
    await cluster.createService('trapped', { policy: 'PreferDualStack' });
    await eventually(async () => {
      expect((await cluster.service('trapped')).metadata.annotations).toEqual({ [KUBE_VIP_ADDRESSES]: '' });
    });
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    await cluster.allocator.stop();
    await cluster.allocator.start();
    await cluster.createService('other');
    await failure('other', 'ParseAddr("")');
    await failure('trapped', 'ParseAddr("")');
    await cluster.patchService('trapped', { metadata: { annotations: { [KUBE_VIP_ADDRESSES]: null } } });
    await cluster.waitForAddresses('trapped');
    await cluster.waitForAddresses('other');
  });

  test('sharing hands out an address that has left the pool', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30', 'allow-share-global': 'true' });
    await serve('first');
    await cluster.setConfigMap({ 'cidr-global': '10.0.1.8/30' });
    expect(await serve('second', { ports: [443] })).toBe('10.0.0.8');
  });

  test('turning on skip-end-ips-in-cidr goes unnoticed until the value changes', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/31,10.0.0.16/30' });
    await serve('first');
    await serve('second');
    await cluster.setConfigMap({ 'skip-end-ips-in-cidr': 'true' });
    expect(await serve('stale')).toBe('10.0.0.16');
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.32/30' });
    expect(await serve('fresh')).toBe('10.0.0.33');
  });

  test('going from CIDRs to ranges and back keeps allocating from the ranges', async () => {
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    await serve('first');
    await cluster.setConfigMap({ 'cidr-global': '10.0.1.1-10.0.1.4' });
    await serve('second');
    await cluster.setConfigMap({ 'cidr-global': '10.0.0.8/30' });
    expect(await serve('third')).toBe('10.0.1.2');
  });
});
