// Traffic through kube-vip's real cloud provider and daemon, and kube-proxy.
import { afterAll, beforeAll, expect, onTestFailed, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import { ON_LINK, type Site, startSite } from './site.ts';

let site: Site;
beforeAll(async () => void (site = await startSite({ target: 'kube-vip' })));
afterAll(() => site?.stop());

test('from no pool, a Service, two that share and a fixed address are reached', async () => {
  onTestFailed(() => console.log(site.daemons[0]!.output()));
  await site.cluster.setConfigMap({ 'allow-share-global': 'true' });
  await site.cluster.poolsync({ providers: { onLink: ON_LINK }, pools: [{ name: 'global', provider: 'onLink' }] });
  const web = await site.serve('web');
  const admin = await site.serve('admin', { port: 81 });
  const plain = await site.serve('plain');
  const pinned = await site.serve('pinned', { annotations: { [KUBE_VIP_ADDRESSES]: '192.0.2.201' } });
  expect([admin.address, pinned.address]).toEqual([web.address, '192.0.2.201']);
  expect(plain.address).not.toBe(web.address);
  expect((await site.cluster.service('web')).metadata.annotations['kube-vip.io/vipHost']).toBe('node-a');
});
