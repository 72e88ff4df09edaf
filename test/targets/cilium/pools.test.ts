import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseRange, sizeOf } from '../../../src/addresses/range.ts';
import { areApart, RangeSet } from '../../../src/addresses/range-set.ts';
import { readConfig } from '../../../src/config/config.ts';
import { editEntries } from '../../../src/targets/cilium/entries.ts';
import type { Json } from '../../support/api.ts';
import { CiliumSite, LAN, siteWith } from './site.ts';

const INVITED = { annotations: { 'poolsync.io/provider': 'lan' } };
const showing = (ip: string) => ({ status: { loadBalancer: { ingress: [{ ip }] } } });

describe('entries', () => {
  const policy: Json = { remember: 0, reservations: [] };
  const use = (shown = new RangeSet()) => ({ shown: () => shown, exposed: () => new RangeSet() });
  const listed = (...texts: string[]) => {
    const entries = texts.map((text) => parseRange(text)!);
    return editEntries([], { policy, entries, written: new RangeSet(entries) }, use()).map(({ range }) =>
      sizeOf(range!),
    );
  };

  test('are single addresses up to 64 of each family, and then chunks of 64', () => {
    const sizes = listed('10.0.0.8-10.0.0.255', 'fd00::/127');
    expect(sizes.slice(0, 64)).toEqual(Array(64).fill(1n));
    expect(sizes.slice(64)).toEqual([56n, 64n, 64n, 1n, 1n]);
  });

  test('stay single for longer in a pool that remembers, so that its 100th address is kept too', async () => {
    const site = await siteWith({ addresses: '10.1.0.0/25', remember: '1h' });
    for (let n = 0; n < 100; n++) site.add(`web-${n}`);
    await site.pass(15);
    const last = site.store.list('services').find((service) => site.addressOf(service.metadata.name) === '10.1.0.99');
    await site.remove(last.metadata.name);
    expect(await site.serve('newcomer')).toBe('10.1.0.100');
  });

  test('a huge range is cut up only at its start', () => {
    expect(listed('fd00::/64')).toEqual([...Array(64).fill(1n), ...Array(3).fill(64n), 2n ** 64n - 256n]);
  });

  test('an edit never overlaps, never drops what is shown, and lists all that is wanted', () => {
    const range = fc
      .tuple(fc.bigInt(0n, 60n), fc.bigInt(0n, 8n))
      .map(([first, more]) => ({ first, last: first + more }));
    const ranges = fc.array(range, { maxLength: 6 });
    const property = fc.property(ranges, ranges, fc.array(fc.bigInt(0n, 68n)), (before, entries, held) => {
      const live = new RangeSet(before).ranges.map((each) => ({ block: {}, range: each, ends: [] }));
      const shown = RangeSet.of(held);
      const edited = editEntries(live, { policy, entries, written: new RangeSet([...before, ...entries]) }, use(shown));
      const kept = live.filter((entry) => shown.overlaps(entry.range));
      expect(areApart(edited.map((entry) => entry.range!))).toBe(true);
      expect(edited).toEqual(expect.arrayContaining(kept));
      expect(new RangeSet(edited.map((entry) => entry.range!))).toEqual(
        new RangeSet([...entries, ...kept.map((entry) => entry.range)]),
      );
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('a declared pool', () => {
  test('grows by single addresses, drains down to its holders, and goes with its last block', async () => {
    const site = await siteWith({ blockSize: 4 });
    await site.serve('web');
    expect(site.spelt).toEqual(['10.0.0.16', '10.0.0.17', '10.0.0.18', '10.0.0.19']);
    await site.configure({ retire: true }, LAN);
    await site.pass(20);
    expect(site.spelt).toEqual(['10.0.0.16']);
    await site.remove('web');
    await site.pass(120);
    expect([site.pool(), site.blocks]).toEqual([undefined, {}]);
  });

  test('lists last what a restart of Cilium could give to a newcomer, but makes no edit for that alone', async () => {
    const site = await siteWith({ blockSize: 2 });
    await site.serve('half-served', { policy: 'PreferDualStack' });
    await site.serve('web');
    expect(site.spelt).toEqual(['10.0.0.16', '10.0.0.17']);
    await site.serve('more');
    expect(site.spelt).toEqual(['10.0.0.17', '10.0.0.18', '10.0.0.19', '10.0.0.16']);
  });

  test('a selector that would evict a holder is held back until it has gone', async () => {
    const site = await siteWith({ minFree: 1 });
    await site.serve('web');
    const serviceSelector = { matchLabels: { tier: 'public' } };
    await site.configure({ minFree: 1, serviceSelector }, LAN);
    expect(site.pool().spec.serviceSelector).toBeUndefined();
    expect(site.problems).toEqual([expect.stringMatching(/SettingHeldBack.*default\/web/)]);
    await site.remove('web');
    expect(site.pool().spec.serviceSelector).toEqual(serviceSelector);
  });

  test('one of the same name that another install writes is left alone', async () => {
    const site = new CiliumSite();
    const annotations = { 'applied.poolsync.io/install': 'elsewhere', ...INVITED.annotations };
    site.userPool({ blocks: [] }, { labels: { 'app.kubernetes.io/managed-by': 'poolsync' }, annotations });
    await site.configure({}, LAN);
    expect(await site.serve('web')).toBeUndefined();
    expect(site.problems).toContainEqual(expect.stringContaining('NameTaken'));
  });
});

describe('taking a pool over', () => {
  async function takenOver(spec: object, pool: object) {
    const site = new CiliumSite();
    site.userPool({ blocks: [{ cidr: '10.1.0.0/29' }], ...spec });
    await site.serve('web');
    await site.configure({ takeOver: true, ...pool }, LAN);
    await site.pass(20);
    return site;
  }

  test('an entry stays whole while it is held, and is cut only once it is idle', async () => {
    const site = await takenOver({}, { addresses: '10.1.0.0/31' });
    expect([site.pool().metadata.labels, site.spelt]).toEqual([
      { 'app.kubernetes.io/managed-by': 'poolsync' },
      ['10.1.0.0/29'],
    ]);
    await site.remove('web');
    await site.pass(20);
    expect(site.spelt).toEqual(['10.1.0.0', '10.1.0.1']);
  });

  test('the ends that allowFirstLastIPs withholds are no room, and are not listed again', async () => {
    const site = await takenOver({ allowFirstLastIPs: 'No' }, { addresses: '10.1.0.0/29', blockSize: 1 });
    for (const name of 'abcdef') await site.serve(name);
    expect(site.spelt).toEqual(['10.1.0.0/29', '10.0.0.16']);
  });

  test('it waits until the config has the live selector', async () => {
    const site = await takenOver(
      { serviceSelector: { matchLabels: { 'io.kubernetes.service.name': 'web' } } },
      { addresses: '10.1.0.0/29' },
    );
    expect(site.problems).toEqual([expect.stringMatching(/SettingHeldBack.*serviceSelector/)]);
  });
});

describe('an annotated pool', () => {
  test("keeps the user's entries as they are spelt, and may be emptied", async () => {
    const site = new CiliumSite();
    site.userPool({ blocks: [{ cidr: '10.1.0.1/32' }] }, INVITED);
    await site.configure({ blockSize: 1 }, LAN);
    for (const name of ['a', 'b']) await site.serve(name);
    expect(site.spelt).toEqual(['10.1.0.1/32', '10.0.0.16']);
    await site.remove('a', 'b');
    site.store.merge('ciliumloadbalancerippools', 'global', { spec: { blocks: [{ start: '10.0.0.16' }] } });
    await site.pass(120);
    expect([site.spelt, site.blocks]).toEqual([[], {}]);
  });

  test.each([
    ['disabled', { blocks: [], disabled: true }],
    ['with an entry that Cilium cannot read', { blocks: [{ start: '10.1.0.9', stop: '10.1.0.1' }] }],
  ])('one that is %s does not grow, and stops no other', async (_, spec) => {
    const site = new CiliumSite();
    site.userPool(spec, INVITED);
    await site.configure([{}, { name: 'other', blockSize: 1 }], LAN);
    expect(await site.serve('web')).toBe('10.0.0.16');
    expect([site.pool().spec, site.problems]).toEqual([spec, [expect.stringContaining('InvalidPool')]]);
    await site.remove('web');
    await site.pass(120);
    expect(site.blocks).toEqual({});
  });
});

describe('the first pool', () => {
  async function beside(service: object, pool: object = {}) {
    const site = new CiliumSite();
    site.add('old', service);
    site.add('new');
    await site.configure({ minFree: 1, blockSize: 1, ...pool }, LAN);
    await site.pass(30);
    return site;
  }

  test.each([
    ['an address', showing('203.0.113.9'), {}],
    ['a host name', { status: { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } } }, {}],
    ['an address, beside addresses of its own', showing('203.0.113.9'), { addresses: '10.1.0.0/30' }],
    ['an address that it lists for others', showing('10.0.0.20'), { serviceSelector: { matchLabels: { tier: 'x' } } }],
  ])('is not made, and nothing is ordered, while another load balancer has given %s', async (_, service, pool) => {
    const site = await beside(service, pool);
    expect([site.pool(), site.ordered]).toEqual([undefined, 0]);
    expect(site.plan.waiting.map(({ reason }) => reason)).toEqual(['ForeignAddresses']);
  });

  test('is made with the addresses that Services show, where it can get them', async () => {
    const site = await beside(showing('10.0.0.20'));
    expect([site.addressOf('old'), site.addressOf('new'), site.problems]).toEqual([
      '10.0.0.20',
      expect.any(String),
      [],
    ]);
  });

  test("is made beside another class's addresses", async () => {
    const site = await beside({ ...showing('203.0.113.9'), spec: { loadBalancerClass: 'example.com/other' } });
    expect(site.addressOf('new')).toBeDefined();
  });
});

test.each([
  ['autoAssign', false, 'serviceSelector'],
  ['serviceAllocation', { priority: 1 }, 'io.kubernetes.service.namespace'],
  ['avoidBuggyIPs', true, 'exclude'],
  ['advertise', 'l2', 'CiliumL2AnnouncementPolicy'],
])("MetalLB's %s is refused with what to use", (key, value, instead) => {
  const document = {
    target: { type: 'cilium' },
    providers: { lan: LAN },
    pools: [{ name: 'lan', provider: 'lan', [key]: value }],
  };
  expect(() => readConfig(document, 'a test', {})).toThrow(instead);
});
