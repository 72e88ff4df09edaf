// Finds the pools whose Services may spill, whatever poolsync withholds.
import { FAMILIES, type Family } from '../../addresses/address.ts';
import { EVERYTHING, RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import type { Inventory, Pool } from '../pool.ts';

export type Leaks = (pool: string, family: Family) => boolean;

/**
 * Tells whether a pool has one behind it with room that poolsync cannot withhold, such as hand-written entries. Headroom is
 * then all that can be done for it. Nor is it closed itself, or its own Services would spill.
 */
export function leakFinder({ model }: PlanContext, { pools }: Inventory, demand: Demand): Leaks {
  const hasOpenRoom = cached((family: Family) =>
    cached((name: string): boolean => {
      const pool = pools.get(name);
      const others =
        pool && canClose(model, pool) ? EVERYTHING.without(new RangeSet(pool.entries.handWritten)) : undefined;
      return demand.free(name, family, others) > 0 || leaks(name, family);
    }),
  );
  const leaks: Leaks = (name, family) => model.ranking?.behind(name).some(hasOpenRoom(family)) ?? false;
  return leaks;
}

/** Under an aggregation length, the addresses around a held one stand in the pool anyway. */
export function canClose(model: PlanContext['model'], { name, policy }: Pool): boolean {
  return !policy.paused && FAMILIES.every((family) => model.smallestEntry(name, family) === 1);
}
