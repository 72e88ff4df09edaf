// An address reaches the Service that it is meant for, and no other.
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { formatRange } from '../../src/addresses/range.ts';
import { Site } from './site.ts';

const LAN = { ranges: '10.0.0.16/28' };
const WIDE = { ranges: '10.0.0.64/26' };
/** Longer than releaseAfter and releaseGrace together. */
const UNTIL_RELEASE = 80;

let site: Site;
const names = (prefix: string, count: number) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
const withheld = (pool = 'global') =>
  site.plan.withheld.get(pool)!.map((each) => `${formatRange(each.range)} ${each.reason}`);
const reasons = () => site.problems.map((problem) => problem.split(':')[0]);

async function burst(services: string[], options = {}) {
  for (const name of services) site.create(name, options);
  await site.pass(30);
  return services.map((name) => site.addressOf(name));
}

function listExternal(externalIPs: string[], name = 'external') {
  site.store.put('services', { metadata: { name, namespace: 'tenant' }, spec: { type: 'ClusterIP', externalIPs } });
}

const all = (count: number, pattern: RegExp) => Array(count).fill(expect.stringMatching(pattern));
const [PRIVATE, PUBLIC] = [/^10\./, /^198\./];

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeEach(() => void (site = new Site(target)));
  const ask = (ip: string) => (target === 'metallb' ? { ip } : { annotations: { 'kube-vip.io/loadbalancerIPs': ip } });
  const inner = (more = {}) => ({
    name: 'inner',
    ...(target === 'metallb' && { serviceAllocation: { namespaces: ['inner'] } }),
    ...more,
  });

  test('a Service does not spill from a pool that is only small', async () => {
    await site.configure([{ provider: 'paid', minFree: 4 }, inner()], WIDE);
    expect(await burst(names('inner', 12), { namespace: 'inner' })).toEqual(all(12, PRIVATE));
    expect(await site.serve('outer')).toMatch(PUBLIC);
    expect(site.plan.usage(['global'])[0]).toMatchObject({ used: 1, free: expect.toSatisfy((free) => free >= 4) });
    expect(site.problems).toEqual([]);
  });

  test('it waits while its provider fails, and a Service with no other pool is served meanwhile', async () => {
    await site.configure([{ minFree: 4 }, inner({ provider: 'paid' })], WIDE);
    site.outages.set('provider down', site.clock.now + 100_000);
    expect(await burst(names('inner', 5), { namespace: 'inner' })).toEqual(Array(5).fill(undefined));
    expect(await burst(names('outer', 3))).toEqual(all(3, PRIVATE));
    await site.pass(300);
    expect(names('inner', 5).map((name) => site.addressOf(name))).toEqual(all(5, PUBLIC));
    expect(site.store.get('ipaddresspools', 'global')?.spec.serviceAllocation).toBeUndefined();
  });

  test('a pool that needs none of this is written once for each block', async () => {
    await site.configure({}, LAN);
    const write = vi.spyOn(site.audit, 'write');
    for (const name of names('plain', 9)) await site.serve(name);
    await site.remove('plain-1', 'plain-6');
    await site.serve('later');
    await site.pass(UNTIL_RELEASE);
    expect(write.mock.calls.filter(([{ name }]) => name === 'global' || name === 'kubevip')).toHaveLength(3);
  });

  test('a kept address goes only to a Service that asks for it', async () => {
    await site.configure({ keep: ['10.0.0.26'] }, LAN);
    expect(await burst(names('plain', 14))).not.toContain('10.0.0.26');
    expect(withheld()).toEqual(['10.0.0.26/32 kept']);
    expect(await site.serve('owner', ask('10.0.0.26'))).toBe('10.0.0.26');
    await site.remove('owner');
    await site.pass(UNTIL_RELEASE);
    expect(await burst(names('later', 3))).not.toContain('10.0.0.26');
  });

  test('an address that was held by request waits for a reinstall, through a restart', async () => {
    const addresses = ['10.0.0.70', '10.0.0.73'];
    await site.configure({ releaseAfter: '5m' }, WIDE);
    await burst(names('plain', 5));
    for (const ip of addresses) await site.serve(ip, ask(ip));
    await site.remove(...addresses);
    await site.configure({ releaseAfter: '5m' }, WIDE);
    expect((await burst(names('other', 8))).filter((each) => !each || addresses.includes(each))).toEqual([]);
    for (const name of names('rival', 6)) site.create(name);
    for (const ip of addresses) site.create(ip, ask(ip));
    await site.pass(15);
    expect(addresses.map((name) => site.addressOf(name))).toEqual(addresses);
    expect(site.problems).toEqual([]);
  });

  test('that memory ends after releaseAfter, and the block goes no later for it', async () => {
    await site.configure({}, LAN);
    await site.serve('plain');
    for (const ip of ['10.0.0.17', '10.0.0.29']) await site.serve(ip, ask(ip));
    await site.remove('10.0.0.17', '10.0.0.29');
    expect(withheld()).toContain('10.0.0.17/32 remembered');
    await site.pass(UNTIL_RELEASE);
    expect([site.listed, site.ledger()[0].remembered]).toEqual([['10.0.0.16/30'], undefined]);
  });

  test('the oldest memory gives way when the pool cannot grow', async () => {
    await site.configure({ maxAddresses: 4, releaseAfter: '1h' }, LAN);
    await site.serve('plain');
    for (const ip of ['10.0.0.19', '10.0.0.17', '10.0.0.18']) await site.serve(ip, ask(ip));
    for (const ip of ['10.0.0.19', '10.0.0.17', '10.0.0.18']) await site.remove(ip);
    expect([await site.serve('first'), await site.serve('second')]).toEqual(['10.0.0.19', '10.0.0.17']);
    expect(withheld()).toEqual(['10.0.0.18/32 remembered']);
  });

  test('a namespace that asks for one address after another is remembered for few', async () => {
    await site.configure({ addresses: [WIDE.ranges], releaseAfter: '1h' }, LAN);
    for (let last = 70; last < 100; last++) {
      await site.serve('restless', ask(`10.0.0.${last}`));
      await site.remove('restless');
    }
    expect(withheld()).toEqual(['10.0.0.84-10.0.0.99 remembered']);
  });

  test('externalIPs are skipped where addresses cost nothing', async () => {
    await site.configure({}, LAN);
    await site.serve('holder');
    listExternal(['10.0.0.18', '10.0.0.21']);
    await site.pass(3);
    expect((await burst(names('plain', 6))).filter((each) => !each || /\.(18|21)$/.test(each))).toEqual([]);
  });

  test('where they cost money, externalIPs cause no order and starve nobody', async () => {
    await site.configure({ provider: 'paid', minFree: 1 });
    const first = (await site.serve('holder'))!;
    const blocks = site.blocks;
    listExternal(Array.from({ length: 16 }, (_, index) => first.replace(/\d+$/, String(16 + index))));
    await site.pass(60);
    expect(site.blocks).toEqual(blocks);
    expect(await site.serve('next')).toMatch(PUBLIC);
    expect(reasons()).toContain('AddressClash');
  });

  test('no pool of a provider carves what one of them has retired', async () => {
    await site.configure([inner({ retire: ['10.0.0.16/30'] }), {}], LAN);
    expect(await site.serve('plain')).toBe('10.0.0.20');
  });

  test('an entry of addresses goes on draining when the ledger is lost', async () => {
    await site.configure({ addresses: ['10.9.0.4/30'] }, LAN);
    expect(await site.serve('holder')).toBe('10.9.0.4');
    await site.configure({}, LAN);
    for (const replica of site.replicas) replica.isAlive = false;
    site.store.delete('configmaps', 'poolsync-ledger');
    await site.configure({}, LAN);
    await site.remove('holder');
    expect(await site.serve('newcomer')).toBe('10.0.0.16');
    expect(site.listed).toEqual(['10.0.0.16/30']);
  });

  test.for(['global', 'inner'])('an ordered block that pool %s lists under addresses is kept', async (lister) => {
    await site.configure({ provider: 'paid' });
    await site.serve('holder');
    const [cidr] = Object.keys(site.blocks);
    await site.configure(
      [{ provider: 'paid' }, inner()].map((pool) => ({
        ...pool,
        addresses: (pool.name ?? 'global') === lister ? [cidr] : [],
      })),
    );
    await site.remove('holder');
    await site.pass(UNTIL_RELEASE);
    expect([site.blocks, site.counts.get('release')]).toEqual([{ [cidr!]: 'active' }, undefined]);
  });
});

describe('on MetalLB', () => {
  beforeEach(() => void (site = new Site('metallb')));
  const INNER = { name: 'inner', serviceAllocation: { namespaces: ['inner'] } };

  test('a Service spills once its pool is at its cap', async () => {
    await site.configure([{ provider: 'paid' }, { ...INNER, maxAddresses: 4 }], LAN);
    const addresses = await burst(names('inner', 7), { namespace: 'inner' });
    expect(addresses.toSorted()).toEqual([...all(4, PRIVATE), ...all(3, PUBLIC)]);
    expect([withheld(), site.problems]).toEqual([[], []]);
  });

  test('priorities are strict, and among equals the next pool grows', async () => {
    const pool = (name, priority, more) => ({ name, serviceAllocation: { priority }, ...more });
    await site.configure(
      [pool('c', 2, { addresses: ['10.9.0.8/29'] }), pool('a', 1, { provider: 'paid' }), pool('b', 1, {})],
      LAN,
    );
    site.outages.set('provider down', Infinity);
    await site.pass(1);
    site.create('plain');
    await site.pass(400);
    expect(site.addressOf('plain')).toBe('10.0.0.16');
  });

  test('a pool that a hand-written one lies behind keeps headroom, unless minFree says otherwise', async () => {
    site.putPool(['198.51.100.8/29']);
    await site.configure(INNER, LAN);
    for (const name of names('inner', 6)) expect(await site.serve(name, { namespace: 'inner' })).toMatch(PRIVATE);
    await site.configure({ ...INNER, provider: 'paid', minFree: 0 }, LAN);
    await site.remove(...names('inner', 6));
    await site.pass(UNTIL_RELEASE);
    site.outages.set('provider down', Infinity);
    expect(await site.serve('spiller', { namespace: 'inner' })).toBe('198.51.100.8');
    expect(reasons()).toContain('Spilled');
  });

  test('hand-written addresses of the other family call for no headroom', async () => {
    site.putPool(['2001:db8::/120']);
    await site.configure(INNER, LAN);
    expect(site.blocks).toEqual({});
  });

  test('an address that a holder leaves does not go to a Service that waits for a failing provider', async () => {
    await site.configure([{}, { ...INNER, provider: 'paid' }], LAN);
    await burst(['first', 'second']);
    site.outages.set('provider down', Infinity);
    await site.serve('patient', { namespace: 'inner' });
    await site.remove('first');
    await site.pass(30);
    expect([site.addressOf('patient'), await site.serve('third')]).toEqual([undefined, expect.stringMatching(PRIVATE)]);
  });

  test('a kept address stays out while a Service that names the full pool would take it', async () => {
    await site.configure({ keep: ['10.0.0.26'], maxAddresses: 1 }, LAN);
    await site.serve('rival', { annotations: { 'metallb.io/address-pool': 'global' } });
    expect(await site.serve('owner', { ip: '10.0.0.26' })).toBeUndefined();
    expect(reasons().toSorted()).toEqual(['AddressContested', 'CapReached']);
    await site.remove('rival');
    await site.serve('another');
    expect([site.addressOf('owner'), site.addressOf('another')]).toEqual(['10.0.0.26', undefined]);
  });

  test('an idle block goes to the end of the list before it is withdrawn', async () => {
    await site.configure({}, LAN);
    for (const name of names('plain', 5)) await site.serve(name);
    await site.remove(...names('plain', 4));
    await site.pass(40);
    expect(site.listed).toEqual(['10.0.0.16/30', '10.0.0.20/30']);
    await site.pass(10);
    expect(site.listed).toEqual(['10.0.0.20/30', '10.0.0.16/30']);
    await site.pass(10);
    expect(site.listed).toEqual(['10.0.0.20/30']);
  });
});

test("on kube-vip, a namespace's empty key goes with its pool", async () => {
  site = new Site('kube-vip');
  await site.configure([{ minFree: 1 }, { name: 'inner' }], LAN);
  expect(site.object.data).toEqual({ 'range-global': '10.0.0.16-10.0.0.19', 'range-inner': '' });
  await site.configure({ minFree: 1 }, LAN);
  expect(site.object.data).toEqual({ 'range-global': '10.0.0.16-10.0.0.19' });
});
