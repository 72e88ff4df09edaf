import { expect, test } from 'vitest';
import { formatRange } from '../../../src/addresses/range.ts';
import { readConfig } from '../../../src/config/config.ts';
import { planInMemory } from '../in-memory.ts';

const STEP_MS = 50;

/** Plans every step while Services arrive at these times. Returns the sizes ordered, by time. */
function ordersFor(arrivals: number[], settings = {}) {
  const config = readConfig(
    { providers: { lan: { ranges: '10.0.0.0/16' } }, pools: [{ name: 'main', provider: 'lan', ...settings }] },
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

test('a burst is answered at once, then in a batch after 0.5 s and every 8 s, and its remainder when it ends', () => {
  const onePer40Ms = Array.from({ length: 250 }, (_, n) => n * 40);
  expect(ordersFor(onePer40Ms)).toEqual({ 0: [4], 500: [8], 8500: [128], 10250: [64, 32, 16] });
});

test('a lone Service on a full pool does not wait for the last order to be long ago', () => {
  expect(ordersFor([0, 0, 0, 0, 100])).toEqual({ 0: [4], 100: [4] });
});

test('an address that the allocator skips is made up for in the same pass, within the cap', () => {
  const settings = { blockSize: 1, avoidBuggyIPs: true };
  expect(ordersFor([0, 0], settings)[0]).toEqual([2, 1]);
  expect(ordersFor([0, 0], { ...settings, maxAddresses: 2 })).toEqual({ 0: [2] });
});
