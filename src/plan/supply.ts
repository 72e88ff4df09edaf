// Matches what waiting Services and minFree call for against every pool's stock.
import { FAMILIES, type Family } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Demand, AnyAddressRequest } from '../targets/contract.ts';
import type { Cause } from '../core/condition.ts';
import { type Draft, notify } from './draft.ts';
import type { Holdings } from './holdings.ts';
import { FixedRoom, place, type Room } from './placement.ts';
import { Stock, type Stocks } from './stock.ts';
import { trimOrders } from './trimming.ts';

export interface Supply {
  readonly stocks: Stocks;
  readonly placed: ReadonlyMap<AnyAddressRequest, string>;
}

export function matchSupply(
  draft: Draft,
  pools: readonly Holdings[],
  demand: Demand,
  primary: Family,
  stalls: ReadonlyMap<string, Cause>,
): Supply {
  const stocks = new Map(
    pools.map((holdings) => {
      const stock = (family: Family): Stock =>
        new Stock(draft, holdings, family, demand, stalls.get(holdings.pool.name));
      return [holdings.pool.name, { 4: stock(4), 6: stock(6) }];
    }),
  );
  const all = [...stocks.values()].flatMap((families) => FAMILIES.map((family) => families[family]));
  const unmanaged = new FixedRoom((pool, family) => ({ free: demand.free(pool, family) }));
  const room: Room = {
    has: (pool, family) => {
      const stock = stocks.get(pool)?.[family];
      return stock ? stock.available > 0 : unmanaged.has(pool, family);
    },
    hasSpare: (pool, family) => {
      const stock = stocks.get(pool)?.[family];
      return stock ? stock.available > stock.headroom : unmanaged.has(pool, family);
    },
    take: (pool, family) => {
      const stock = stocks.get(pool)?.[family];
      if (stock) stock.take();
      else unmanaged.take(pool, family);
    },
    canGrow: (pool, family, orOrder) => {
      const stock = stocks.get(pool)?.[family];
      return stock !== undefined && (stock.canReuse || (orOrder && !stock.refusal));
    },
  };

  // Headroom comes first as well as last, because the allocator may serve a Service from it.
  for (const stock of all) keepHeadroom(draft, stock, demand, primary);
  const { placed } = place(demand.anyAddress, demand, room);
  for (const stock of all) {
    const refusal = keepHeadroom(draft, stock, demand, primary);
    if (refusal) notify(draft, stock.holdings.pool, { ...refusal, message: `minFree is not met. ${refusal.message}` });
  }
  trimOrders(stocks, demand);
  return { stocks, placed };
}

/** minFree counts the cluster's primary family, and the other once a Service has asked for it. */
function keepHeadroom(draft: Draft, stock: Stock, demand: Demand, primary: Family): Cause | undefined {
  const { pool, idleKept, live } = stock.holdings;
  const { minFree, offer, paused } = pool.policy;
  if (minFree === 0 || !offer.families.includes(stock.family)) return undefined;
  const isUsed = (): boolean =>
    new RangeSet(pool.object.entries).only(stock.family).ranges.some((range) => draft.held.overlaps(range));
  if (stock.family !== primary && stock.taken === 0 && !isUsed()) return undefined;

  const keptInPool = idleKept.ranges.some((range) => live.overlaps(range))
    ? demand.free(pool.name, stock.family, idleKept.without(live)) - demand.free(pool.name, stock.family, idleKept)
    : 0;
  stock.headroom = minFree + keptInPool;
  const refusal = stock.growTo(stock.headroom);
  return paused ? undefined : refusal;
}
