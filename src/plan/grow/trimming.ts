// A second look at what is about to be ordered. Services are placed one by one, so a pool can grow for some of them
// before another grows, and rounds up, by enough for those too.
import { sum } from '../../core/collections.ts';
import type { Demand } from '../../targets/contract.ts';
import { FixedCounts, place } from '../demand/placement.ts';
import type { Capacities } from './capacity.ts';

/** Orders × Services × pools. Beyond it the look would hold up the pass, to save no more than the pools' rounding. */
const MOST_WORK = 20_000;

/** Cuts each order to the least with which as many are served, and minFree is as well met. */
export function trimOrders(capacities: Capacities, demand: Demand): void {
  const all = [...capacities.values()].flatMap((families) => [families[6], families[4]]);
  const growing = all.filter(({ shortfall }) => shortfall > 0).toReversed();
  const hasChoice = demand.anyAddress.some(({ growable }) => growable.length > 1);
  if (growing.length === 0 || !hasChoice || growing.length * demand.anyAddress.length * capacities.size > MOST_WORK)
    return;

  function replay(): { served: number; belowMinFree: number } {
    const counts = new FixedCounts((pool, family) => {
      const capacity = capacities.get(pool)?.[family];
      return { free: capacity?.onceOrdered ?? demand.free(pool, family), headroom: capacity?.headroom };
    });
    const { served } = place(demand.anyAddress, demand, counts);
    const gaps = all.map(({ pool, family }) => -counts.spare(pool.name, family));
    return { served, belowMinFree: sum(gaps.filter((gap) => gap > 0)) };
  }

  const uncut = replay();
  for (const capacity of growing) {
    let [tooFew, enough] = [-1, capacity.shortfall];
    while (enough - tooFew > 1) {
      capacity.orderLimit = Math.floor((tooFew + enough) / 2);
      const { served, belowMinFree } = replay();
      if (served >= uncut.served && belowMinFree <= uncut.belowMinFree) enough = capacity.orderLimit;
      else tooFew = capacity.orderLimit;
    }
    capacity.orderLimit = enough;
  }
}
