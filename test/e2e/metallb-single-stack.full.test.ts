// A cluster with IPv4 only, whose MetalLB was started with a class.
import { expect, test } from 'vitest';
import { asking, cluster, entries, lanConfig, runOnce, served, useCluster, warning } from './metallb-fixture.ts';

useCluster({ singleStack: true, loadBalancerClass: 'example.com/metallb' });

test('PreferDualStack with a single cluster IP', async () => {
  await cluster.createService('web', { policy: 'PreferDualStack' });
  await runOnce(lanConfig([{ minFree: 1 }]));
  expect([await served('web'), await entries()]).toEqual([['192.0.2.64'], ['192.0.2.64/30']]);
});

test('neither keep nor a fixed address brings IPv6 into a pool', async () => {
  await cluster.createService('pinned', asking({ ip: 'fd00:17::7' }));
  await runOnce(lanConfig([{ minFree: 1, keep: ['fd00:17::5'] }]));
  expect(await warning('main', 'SingleStack')).toContain('no IPv6');
  await warning('pinned', 'Misconfigured');
  expect(await entries()).toEqual(['192.0.2.64/30']);
});

test('IPv4 is not added to an IPv6 pool in which MetalLB would renumber a waiting Service for ever', async () => {
  await cluster.createPool('own', ['fd00:6::/120'], { annotations: { 'poolsync.io/provider': 'lan' } });
  await cluster.createService('web', { policy: 'PreferDualStack' });
  await runOnce(lanConfig([]));
  expect(await entries('own')).toEqual(['fd00:6::/120']);
  expect(await warning('web', 'SingleStack')).toMatch(/default\/web.*SingleStack/);

  await cluster.patchService('web', { spec: { ipFamilyPolicy: 'SingleStack' } });
  await runOnce(lanConfig([]));
  expect(await served('web')).toEqual(['192.0.2.64']);
});

test('only LoadBalancer Services of the class count', async () => {
  await cluster.createService('ours');
  await cluster.createService('classless', { spec: { loadBalancerClass: undefined } });
  await cluster.createService('other', { spec: { loadBalancerClass: 'example.com/other' } });
  await cluster.createService('internal', { spec: { type: 'ClusterIP', loadBalancerClass: undefined } });
  await runOnce(lanConfig([{ blockSize: 1 }]));
  expect([await served('ours'), await entries()]).toEqual([['192.0.2.64'], ['192.0.2.64/32']]);
  expect(await cluster.events(undefined, { kind: 'Service' })).toEqual([]);
});
