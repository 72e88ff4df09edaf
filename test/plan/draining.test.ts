import { beforeEach, describe, expect, test } from 'vitest';
import { Site } from './site.ts';

const LAN = { ranges: '10.0.0.16/28' };
const FIRST = '10.0.0.16/30';
/** Longer than releaseAfter and releaseGrace together. */
const UNTIL_RELEASE = 80;

let site: Site;
const problem = (pattern: RegExp) => [expect.stringMatching(pattern)];

/** One Service on 10.0.0.16, in the block FIRST. */
async function startWithHolder(pool = {}) {
  await site.configure(pool, LAN);
  expect(await site.serve('holder')).toBe('10.0.0.16');
}

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeEach(() => void (site = new Site(target)));

  test('a retired block keeps its holders, loses each address with its holder, and is then released', async () => {
    await startWithHolder();
    await site.serve('second');
    await site.configure({ retire: [FIRST] }, LAN);
    expect([site.listed, site.blocks]).toEqual([['10.0.0.16/31'], { [FIRST]: 'draining' }]);
    expect(await site.serve('newcomer')).toBe('10.0.0.20');
    await site.remove('holder');
    expect(site.listed).toEqual(['10.0.0.17/32', '10.0.0.20/30']);
    await site.remove('second', 'newcomer');
    await site.pass(UNTIL_RELEASE);
    expect([site.listed, site.blocks, site.problems]).toEqual([[], {}, []]);
    expect(await site.serve('later'), 'a retired range is not carved again').toBe('10.0.0.20');
  });

  test('taking retire away brings the block back as one entry', async () => {
    await startWithHolder();
    await site.serve('second');
    await site.remove('holder');
    await site.configure({ retire: true }, LAN);
    expect(await site.serve('newcomer')).toBeUndefined();
    expect(site.problems).toEqual(problem(/^Retired/));
    await site.configure({}, LAN);
    expect([site.listed, site.blocks, site.addressOf('newcomer')]).toEqual([
      [FIRST],
      { [FIRST]: 'active' },
      '10.0.0.16',
    ]);
    expect(site.counts.get('restore')).toBeUndefined();
  });

  test.for([
    ['is excluded', { ...LAN, exclude: ['10.0.0.17'] }, '10.0.0.18', 'active'],
    ['is cut off its block', { ranges: ['10.0.0.18-10.0.0.31'] }, '10.0.0.18', 'active'],
    ['is in a block outside the ranges', { ranges: '10.0.0.24/29' }, '10.0.0.24', 'draining'],
  ] as const)('an address that %s goes to no newcomer', async ([, lan, next, state]) => {
    await startWithHolder();
    await site.configure({}, lan);
    expect([await site.serve('newcomer'), site.blocks[FIRST], site.problems]).toEqual([next, state, []]);
  });

  test('a pool that moves to another provider hands back the paid block that minFree kept', async () => {
    await site.configure({ provider: 'paid', minFree: 1 });
    expect(site.vendor.blocks.size).toBe(1);
    await site.configure({ minFree: 1 }, LAN);
    expect(await site.serve('newcomer')).toBe('10.0.0.16');
    await site.pass(UNTIL_RELEASE);
    expect([site.vendor.blocks.size, site.listed]).toEqual([0, [FIRST]]);
  });

  test('a block that is found by its tags alone drains too', async () => {
    await site.configure({ provider: 'paid' });
    await site.serve('holder');
    for (const replica of site.replicas) replica.isAlive = false;
    site.store.delete('configmaps', 'poolsync-ledger');
    await site.configure({}, LAN);
    expect([site.listed, await site.serve('newcomer')]).toEqual([['198.18.1.16/32'], '10.0.0.16']);
  });

  test('a block in another metro drains, also across a restart', async () => {
    await site.configure({ provider: 'paid' });
    await site.serve('holder');
    site.vendor.set({ ...site.vendor.blocks.get('block-1')!, local: false });
    await site.configure({ provider: 'paid' });
    await site.configure({ provider: 'paid' });
    expect([await site.serve('newcomer'), site.counts.get('reuse')]).toEqual(['198.18.2.16', undefined]);
  });

  test('renaming a provider drains nothing', async () => {
    await site.configure({ provider: 'paid' });
    await site.serve('holder');
    await site.configure({ provider: 'paid-too' }, {}, 'paid-too');
    expect([await site.serve('newcomer'), site.counts.get('drain')]).toEqual(['198.18.1.17', undefined]);
  });

  test.for([
    ['paused', { paused: true, retire: true }, { ...LAN, exclude: ['10.0.0.17'] }, []],
    ['never released', { releaseAfter: 'never', provider: 'paid' }, LAN, []],
    [
      'never released, with an exclusion',
      { releaseAfter: 'never' },
      { ...LAN, exclude: ['10.0.0.19'] },
      problem(/^DrainWaiting: 10.0.0.19/),
    ],
    ['at its cap', { provider: 'paid', maxAddresses: 4 }, LAN, problem(/^DrainWaiting.*maxAddresses is 4/)],
    [
      'at its cap, with less of a range',
      { maxAddresses: 4 },
      { ranges: '10.0.0.16' },
      problem(/^DrainWaiting.*maxAddresses is 4/),
    ],
  ] as const)('nothing drains in a pool that is %s', async ([, pool, lan, problems]) => {
    await startWithHolder();
    await site.configure(pool, lan);
    expect([site.listed, site.problems]).toEqual([[FIRST], problems]);
    expect(await site.serve('newcomer')).toBe('10.0.0.17');
  });

  test.for(['provider down', 'out of stock'] as const)('a move waits while the new side is: %s', async (outage) => {
    await startWithHolder();
    site.outages.set(outage, site.clock.now + 60_000);
    await site.configure({ provider: 'paid' }, LAN);
    expect(await site.serve('early')).toBe('10.0.0.17');
    await site.pass(400);
    expect([await site.serve('late'), site.problems]).toEqual(['198.18.1.16', []]);
  });

  test('a draining block counts against the cap, and retire does not wait for room', async () => {
    await startWithHolder({ maxAddresses: 4 });
    await site.configure({ maxAddresses: 4, retire: [FIRST] }, LAN);
    expect([await site.serve('newcomer'), site.problems]).toEqual([undefined, problem(/^CapReached/)]);
    await site.remove('newcomer', 'holder');
    expect(await site.serve('later')).toBeUndefined();
    await site.pass(UNTIL_RELEASE);
    expect(site.addressOf('later')).toBe('10.0.0.20');
  });

  test('an adopted block drains only by retire, and is then dropped but not released', async () => {
    site.vendor.create(4, undefined, ['lb']);
    const adopter = { provider: 'paid', adoptTags: ['lb'] };
    await site.configure(adopter);
    await site.configure({ ...adopter, retire: ['198.18.1.16/30'] });
    expect(site.listed).toEqual([]);
    await site.pass(UNTIL_RELEASE * 2);
    expect([site.blocks, site.vendor.blocks.size, site.counts.get('adopt')]).toEqual([{}, 1, 1]);
  });

  test('a fixed request is still served in a draining block', async () => {
    await startWithHolder();
    await site.configure({ retire: [FIRST] }, LAN);
    expect(await site.serve('fixed', { ip: '10.0.0.18' })).toBe('10.0.0.18');
    await site.remove('holder');
    await site.pass(UNTIL_RELEASE);
    expect(site.blocks).toEqual({ [FIRST]: 'draining' });
  });

  test('addresses of your own are used first, never released, and drain when they leave the config', async () => {
    await startWithHolder();
    await site.configure({ addresses: ['10.0.0.20-10.0.0.21'] }, LAN);
    expect(site.listed).toEqual(['10.0.0.20/31', FIRST]);
    await site.remove('holder');
    await site.pass(UNTIL_RELEASE);
    expect([site.listed, site.blocks]).toEqual([['10.0.0.20/31'], {}]);
    expect(await site.serve('own')).toBe('10.0.0.20');
    await site.configure({}, LAN);
    expect([site.listed, await site.serve('newcomer')]).toEqual([['10.0.0.20/32'], '10.0.0.16']);
    await site.remove('own');
    expect([site.listed, site.ledger()[0].addresses]).toEqual([[FIRST], undefined]);
  });

  test('no block is carved out of addresses of your own', async () => {
    await site.configure({ addresses: ['10.0.0.16/31'], minFree: 3 }, LAN);
    expect(site.listed).toEqual(['10.0.0.16/31', '10.0.0.20/30']);
  });

  test('two pools do not both get the same addresses', async () => {
    await site.configure([{ addresses: ['192.0.2.0/31'] }, { name: 'shop', addresses: ['192.0.2.1-192.0.2.2'] }]);
    expect([site.listed, site.problems]).toEqual([
      ['192.0.2.0/31', '192.0.2.2/32'],
      problem(/^SettingHeldBack: 192.0.2.1\/32/),
    ]);
  });
});

describe('on MetalLB', () => {
  beforeEach(() => void (site = new Site('metallb')));

  test('a sharer joins a holder in a draining block, and a kept address is not on offer', async () => {
    const annotations = { 'metallb.io/allow-shared-ip': 'key' };
    await site.configure({}, LAN);
    await site.serve('holder', { annotations });
    await site.configure({ retire: true, keep: ['10.0.0.19'] }, LAN);
    expect(await site.serve('sharer', { annotations, port: 443 })).toBe('10.0.0.16');
    expect(site.listed).toEqual(['10.0.0.16/32']);
  });

  test('an entry is narrowed only to whole aggregates', async () => {
    const pool = { blockSize: 16, advertise: 'bgp', advertisement: { aggregationLength: 30 } };
    await startWithHolder(pool);
    await site.serve('fixed', { ip: '10.0.0.26' });
    await site.configure({ ...pool, retire: true }, LAN);
    expect(site.listed).toEqual([FIRST, '10.0.0.24/30']);
    await site.configure(pool, LAN);
    expect(site.listed).toEqual(['10.0.0.16/28']);
  });

  test("a user's pool is never emptied, and what they wrote stays", async () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/min-free': '2' };
    site.putPool(['192.0.2.1/32'], { annotations });
    await site.configure([], LAN);
    site.store.merge('ipaddresspools', 'global', { metadata: { annotations: { 'poolsync.io/retire': 'true' } } });
    await site.pass(5);
    expect([site.listed, site.problems]).toEqual([['192.0.2.1/32'], problem(/^DrainWaiting.*did not write it/)]);
    site.store.merge('ipaddresspools', 'global', { metadata: { annotations: { 'poolsync.io/retire': null } } });
    await site.pass(5);
    site.putPool([FIRST], {
      annotations: { ...annotations, 'poolsync.io/retire': FIRST, 'poolsync.io/min-free': '0' },
    });
    await site.pass(UNTIL_RELEASE);
    expect([site.listed, site.problems]).toEqual([['10.0.0.16/32'], problem(/^DrainWaiting.*never empties/)]);
  });
});

test('on kube-vip, a namespace whose pool is retired goes over to the global pool once its key is gone', async () => {
  site = new Site('kube-vip');
  await site.configure([{}, { name: 'shop' }], LAN);
  await site.serve('holder', { namespace: 'shop' });
  await site.configure([{}, { name: 'shop', retire: true }], LAN);
  await site.remove('holder');
  expect(await site.serve('newcomer', { namespace: 'shop' })).toBe('10.0.0.20');
});
