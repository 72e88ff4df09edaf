// Situations that users have reported to Cilium, each under the number of its issue there.
import { expect, test } from 'vitest';
import { eventually } from '../support/wait.ts';
import { ciliumService, listed, SMALL_LAN, statuses, usePool } from './cilium-fixture.ts';
import {
  aMoment,
  cluster,
  createAll,
  lanConfig,
  numbered,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster({ target: 'cilium' });

test('40358, 41458: a pool grows and gives up idle addresses, and no Service is renumbered', async () => {
  const poolsync = await usePool({ blockSize: 8 });
  await createAll(numbered(3));
  await served(...numbered(3));
  const before = await statuses(numbered(3));
  await createAll(numbered(9, 'more'));
  await served(...numbered(9, 'more'));
  for (const name of numbered(9, 'more')) await cluster.deleteService(name);
  poolsync.setConfig(lanConfig([{ retire: true }], SMALL_LAN));
  await eventually(async () => expect((await listed()).sort()).toEqual(before.flat().sort()), { timeoutMs: 30_000 });
  await aMoment();
  expect(await statuses(numbered(3))).toEqual(before);
});

test("39805: while another controller's address would be erased, nothing is ordered and no pool is made", async () => {
  await cluster.createService('f5');
  await cluster.api.patch('/api/v1/namespaces/default/services/f5/status', {
    status: { loadBalancer: { ingress: [{ ip: '203.0.113.9' }] } },
  });
  const metal = await useMetal({ minFree: 2 });
  await metal.start();
  await cluster.createService('web');
  expect(await warning('web', 'ForeignAddresses')).toMatch(/default\/f5.*default-lb-service-ipam/);
  expect(await warning('main', 'ForeignAddresses')).toContain('default/f5');
  expect([metal.orders(), await cluster.pools(), await cluster.addressesOf('f5')]).toEqual([[], [], ['203.0.113.9']]);

  await cluster.deleteService('f5');
  await served('web');
});

test('26939: a Service of the BGP class is supplied only if Cilium serves that class', async () => {
  await cluster.setConfigMap({ 'enable-l2-announcements': 'true' }, { name: 'cilium-config' });
  await usePool();
  await cluster.createService('web', { spec: { loadBalancerClass: 'io.cilium/bgp-control-plane' } });
  expect(await warning('web', 'OtherClass')).toContain('io.cilium/l2-announcer');
  expect(await cluster.pools()).toEqual([]);
  await cluster.setConfigMap({ 'enable-bgp-control-plane': 'true' }, { name: 'cilium-config' });
  await served('web');
});

test('41947: a Service fixes two IPv4 addresses, and another with its key joins one for nothing', async () => {
  await usePool();
  await cluster.createService('both', ciliumService({ ips: '192.0.2.70,192.0.2.71', key: 'k' }));
  await cluster.createService('joiner', ciliumService({ key: 'k', ports: [81] }));
  const both = await cluster.waitForAddresses('both', { count: 2 });
  expect(both).toContain((await served('joiner'))[0]);
  expect((await listed()).sort()).toEqual(['192.0.2.70', '192.0.2.71']);
});

test('35460: two namespaces ask for one address, and the second is told who must list whom', async () => {
  await usePool();
  await serve('a/dns', ciliumService({ ips: '192.0.2.70', key: 'k' }));
  await cluster.createService('b/web', ciliumService({ ips: '192.0.2.70', key: 'k', ports: [81] }));
  expect(await warning('b/web', 'AddressTaken')).toMatch(/must list a in .*cross-namespace, and a\/dns must list b/);
  expect(await listed()).toEqual(['192.0.2.70']);

  const consent = (to: string) => ({ metadata: { annotations: { 'lbipam.cilium.io/sharing-cross-namespace': to } } });
  await cluster.patchService('a/dns', consent('b'));
  await cluster.patchService('b/web', consent('a'));
  expect(await served('b/web')).toEqual(['192.0.2.70']);
});

test('42994: the selected label is on the Gateway and not on its Service', async () => {
  await usePool({ serviceSelector: { matchLabels: { exposure: 'public' } } });
  await cluster.createService('cilium-gateway-shop', { labels: { 'gateway.networking.k8s.io/gateway-name': 'shop' } });
  expect(await warning('cilium-gateway-shop', 'NoEligiblePool')).toContain('spec.infrastructure.labels');
  expect(await cluster.pools()).toEqual([]);
});

test('45327: an address that is written with /32 counts as no request', async () => {
  await usePool();
  expect(await serve('web', ciliumService({ ips: '192.0.2.70/32' }))).toEqual(['192.0.2.64']);
  expect(await warning('web', 'Misconfigured')).toContain('192.0.2.70/32');
});

test("48779: a withheld end of the user's cidr is explained, and orders nothing", async () => {
  // The allocator that this was run on grants the request; others crash on it.
  await cluster.allocator.stop();
  await cluster.createPool('theirs', ['192.0.2.64/30'], { spec: { allowFirstLastIPs: 'No' } });
  await usePool();
  await cluster.createService('web', ciliumService({ ips: '192.0.2.64', key: 'k' }));
  expect(await warning('web', 'AddressUnobtainable')).toContain('allowFirstLastIPs');
  expect(await cluster.pool('main')).toBeUndefined();
});

test("41536: the counts in a pool's conditions play no part", async () => {
  await cluster.allocator.stop();
  await cluster.createPool('theirs', ['198.51.100.1/32']);
  const lie = { type: 'cilium.io/IPsAvailable', status: 'Unknown', reason: 'noreason', message: '99' };
  await cluster.api.patch('/apis/cilium.io/v2/ciliumloadbalancerippools/theirs/status', {
    status: { conditions: [{ ...lie, lastTransitionTime: '2000-01-01T00:00:00Z' }] },
  });
  await createAll(numbered(3));
  await usePool();
  await eventually(async () => expect(await listed()).toHaveLength(2));
  await cluster.allocator.start();
  expect(await served(...numbered(3))).toHaveLength(3);
});
