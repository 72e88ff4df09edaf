import { expect, test } from 'vitest';
import { formatRange, parseRange, sizeOf } from '../../../src/addresses/range.ts';
import { readConfig } from '../../../src/config/config.ts';
import { sum } from '../../../src/core/collections.ts';
import { planInMemory } from '../in-memory.ts';
import { Site } from '../site.ts';

const STEP_MS = 50;

/** Plans every step while Services arrive at these times, and none is served. Returns the sizes ordered, by time. */
function ordersFor(arrivals: number[], settings = {}, { lan = {}, others = [] as object[] } = {}) {
  const config = readConfig(
    {
      providers: { lan: { ranges: '10.0.0.64-10.0.255.255', ...lan } },
      pools: [{ name: 'main', provider: 'lan', ...settings }, ...others],
    },
    'test',
    {},
  );
  const orders: Record<number, number[]> = {};
  let last;
  for (let now = 0; now <= arrivals.at(-1)! + 1000; now += STEP_MS) {
    const ledger = last?.ledger ?? [];
    const addresses = ledger[0]?.entries.map(formatRange);
    const pool = {
      metadata: { name: 'main', labels: { 'app.kubernetes.io/managed-by': 'poolsync' } },
      spec: { addresses },
    };
    const service = (n: number) => ({
      metadata: { namespace: 'default', name: `web-${n}`, uid: `web-${n}` },
      spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'] },
    });
    const records = (resource) => {
      if (resource.plural === 'ipaddresspools') return addresses ? [resource.read(pool, undefined, 0)] : [];
      if (resource.plural !== 'services') return [];
      return arrivals.filter((at) => at <= now).map((at, n) => resource.read(service(n), undefined, at));
    };
    last = planInMemory(config, records, { isFresh: true, ledger, memory: last?.memory, now });
    const added = last.ledger[0].blocks.slice(ledger[0]?.blocks.length ?? 0);
    if (added.length > 0) orders[now] = added.map(({ cidr }) => Number(cidr.last - cidr.first + 1n));
  }
  return orders;
}

const arriving = (count: number, everyMs: number) => Array.from({ length: count }, (_, n) => n * everyMs);
const totalOf = (orders: Record<number, number[]>) => sum(Object.values(orders).flat());

const onePer40Ms = arriving(125, 40);
const PRICED = { lan: { pricePerAddress: 1 } };

test('a burst is answered at once, and then when it has ended', () => {
  expect(ordersFor(onePer40Ms, {}, PRICED)).toEqual({ 0: [4], 5250: [64, 32, 16, 8, 4] });
});

test('a burst that goes on gets a batch every 15 s', () => {
  expect(Object.keys(ordersFor(arriving(400, 40), {}, PRICED))).toEqual(['0', '15000', '16250']);
});

const RUSH = arriving(100, 5);

test('where addresses cost nothing, one edit runs ahead of the rest of a burst', () => {
  expect(ordersFor(RUSH)).toEqual({ 0: [4], 350: [64, 64, 128, 256, 512, 1024] });
});

test('what a burst leaves idle is handed back, and nobody is moved', async () => {
  const site = new Site('metallb');
  await site.configure({}, { ranges: '10.0.0.0/20' });
  await site.serve('first');
  const carved = () => sum(site.ledger()[0].blocks.map(({ cidr }) => Number(sizeOf(parseRange(cidr)))));
  for (const wave of [5, 70, 10]) {
    for (let n = 0; n < wave; n++) site.create(`web-${wave}-${n}`);
    await site.pass(0.2);
  }
  await site.pass(15);
  expect(carved()).toBeGreaterThan(1000);
  await site.pass(80);
  expect(site.problems).toEqual([]);
  expect(carved()).toBeLessThanOrEqual(2 * 86);
});

test('running ahead leaves half of what the cap and the ranges allow', () => {
  expect(ordersFor(RUSH, { maxAddresses: 600 })[350]).toEqual([64, 64, 128]);
  expect(ordersFor(RUSH, {}, { lan: { ranges: '10.0.0.64-10.0.2.127' } })[350]).toEqual([64, 64, 128]);
});

test.each([
  ['addresses have a price', {}, { lan: { pricePerAddress: 1 } }],
  ['blocks are never handed back', { releaseAfter: 'never' }, {}],
  ['another pool has the same ranges', {}, { others: [{ name: 'other', provider: 'lan', autoAssign: false }] }],
])('no pool runs ahead if %s', (_, settings, site) => {
  expect(totalOf(ordersFor(RUSH, settings, site))).toBeLessThan(RUSH.length + 8);
});

test('a lone Service on a full pool does not wait for the last order to be long ago', () => {
  expect(ordersFor([0, 0, 0, 0, 100])).toEqual({ 0: [4], 100: [4] });
});

test('an address that the allocator skips is made up for in the same pass, within the cap', () => {
  const settings = { blockSize: 1, avoidBuggyIPs: true };
  const lan = { ranges: '10.0.0.0/24' };
  expect(ordersFor([0, 0], settings, { lan })[0]).toEqual([2, 1]);
  expect(ordersFor([0, 0], { ...settings, maxAddresses: 2 }, { lan })).toEqual({ 0: [2] });
});
