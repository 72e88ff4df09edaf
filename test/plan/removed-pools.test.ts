// A pool that leaves the config drains under the settings that it had.
import { describe, expect, test } from 'vitest';
import { Site } from './site.ts';

const LAN = { ranges: '10.0.0.16/28' };
const PAID = { provider: 'paid', releaseAfter: '30s' };
const billOf = (site: Site) => [...site.vendor.blocks.keys()];

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  test('holders and kept addresses stay, newcomers go elsewhere, and the rest goes back, across restarts', async () => {
    const site = new Site(target);
    await site.configure(PAID);
    const address = await site.serve('holder');
    await site.configure({ ...PAID, minFree: 11, maxBlockSize: 4, keep: ['198.18.3.17'], maxAddresses: 12 });
    await site.configure([]);
    expect([await site.serve('newcomer'), billOf(site)]).toEqual([undefined, ['block-1', 'block-2', 'block-3']]);
    expect(site.problems).toContainEqual(expect.stringMatching(/^LeftoverBlocks: .* drain/));
    await site.remove('newcomer');

    await site.configure([]);
    await site.pass(30);
    expect([site.listed, billOf(site)]).toEqual([[`${address}/32`], ['block-1', 'block-3']]);
    await site.remove('holder');
    await site.pass(3600);
    expect([site.listed, billOf(site)]).toEqual([[], ['block-3']]);
    expect(await site.serve('owner', { ip: '198.18.3.17' })).toBe('198.18.3.17');
  });

  test('without its provider, a static pool still drains and leaves nothing behind', async () => {
    const site = new Site(target);
    await site.configure({ provider: 'other', minFree: 1, addresses: ['10.9.0.1/32'] }, LAN, 'other');
    await site.configure([]);
    await site.pass(90);
    expect([site.listed, site.ledger(), site.problems]).toEqual([[], [], []]);
  });
});

test.for([{ releaseAfter: 'never' }, { paused: true }])('the blocks of one with %o stay', async (setting) => {
  const site = new Site('metallb');
  await site.configure({ ...PAID, minFree: 1 });
  await site.configure({ ...PAID, ...setting });
  await site.configure([]);
  await site.pass(7200);
  expect(billOf(site)).toEqual(['block-1']);
});

test('its adopted blocks leave the ledger, and stay at the provider', async () => {
  const site = new Site('metallb');
  site.vendor.create(4, undefined, ['lb']);
  await site.configure({ ...PAID, adoptTags: ['lb'] });
  await site.configure([]);
  await site.pass(90);
  expect([site.listed, site.ledger(), billOf(site)]).toEqual([[], [], ['block-1']]);
});

test('while it drains, its object keeps its restrictions and its advertisement', async () => {
  const site = new Site('metallb');
  await site.configure({
    ...PAID,
    advertise: 'bgp',
    labels: { tier: 'edge' },
    serviceAllocation: { namespaces: ['shop'] },
  });
  const address = await site.serve('web', { namespace: 'shop' });
  await site.configure([]);
  expect(site.object).toMatchObject({
    metadata: { labels: { tier: 'edge' } },
    spec: { addresses: [`${address}/32`], serviceAllocation: { namespaces: ['shop'] } },
  });
  expect(['bgp', 'l2'].map((kind) => site.store.list(`${kind}advertisements`).length)).toEqual([1, 0]);
});

test('put back, it offers the same block again', async () => {
  const site = new Site('metallb');
  await site.configure({ ...PAID, minFree: 1 });
  await site.configure([]);
  await site.configure({ ...PAID, minFree: 1 });
  expect([site.listed, billOf(site)]).toEqual([['198.18.1.16/30'], ['block-1']]);
});

test('one that was removed under format 2 is left as it is', async () => {
  const site = new Site('metallb');
  await site.configure({ ...PAID, minFree: 1 });
  const { data, metadata } = site.store.get('configmaps', 'poolsync-ledger');
  const ledger = JSON.parse(data['ledger.json']);
  const old = { ...ledger, version: 2, pools: ledger.pools.map((pool) => ({ ...pool, settings: undefined })) };
  site.store.put('configmaps', { metadata, data: { 'ledger.json': JSON.stringify(old) } });
  await site.configure([]);
  await site.pass(7200);
  expect([site.listed, billOf(site)]).toEqual([['198.18.1.16/30'], ['block-1']]);
  expect(site.problems).toEqual([expect.stringMatching(/^LeftoverBlocks: .* kept as they are/)]);
});

describe("the user's own pool", () => {
  const annotations = {
    'poolsync.io/provider': 'paid',
    'poolsync.io/min-free': '2',
    'poolsync.io/release-after': '30s',
  };
  async function grown() {
    const site = new Site('metallb');
    site.putPool(['192.0.2.1/32'], { annotations });
    await site.configure([]);
    expect(billOf(site)).toEqual(['block-1']);
    return site;
  }

  test('loses only our entries with its annotation', async () => {
    const site = await grown();
    site.store.merge('ipaddresspools', 'global', { metadata: { annotations: null } });
    await site.pass(90);
    expect([site.listed, billOf(site)]).toEqual([['192.0.2.1/32'], []]);
  });

  test('is not made again once it is deleted', async () => {
    const site = await grown();
    site.store.delete('ipaddresspools', 'global');
    await site.serve('web', { ip: '198.18.1.17' });
    expect(site.object).toBeUndefined();
    await site.remove('web');
    await site.pass(90);
    expect(billOf(site)).toEqual([]);
  });
});

test.for([[[]], [['other']]])(
  'a block that adoptTags: %j no longer names drains, with no alarm',
  async ([adoptTags]) => {
    const site = new Site('metallb');
    site.vendor.create(4, undefined, ['lb']);
    await site.configure({ ...PAID, adoptTags: ['lb'] });
    const address = await site.serve('web');
    await site.configure({ ...PAID, adoptTags });
    await site.pass(90);
    expect([site.blocks, site.listed, site.problems]).toEqual([
      { '198.18.1.16/30': 'draining' },
      [`${address}/32`],
      [],
    ]);
  },
);
