// How full each pool is, for `status` and the metrics.
import { FAMILIES, type Family, familyOf } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { billedAddresses, type Ledger } from '../../ledger/types.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { closedIn } from '../offer/offer.ts';
import type { Published } from '../publish/publish.ts';

/** One family of one pool, as it is now. */
export interface Usage {
  readonly pool: string;
  readonly family: Family;
  /** Hand-written entries included, and what is only held back against spilling. */
  readonly capacity: number;
  readonly used: number;
  readonly free: number;
  /** What counts against maxAddresses. */
  readonly ordered: number;
}

/** For the `named` pools, or else each that is managed, disabled or in the `next` ledger. */
export function usageOf(
  context: PlanContext,
  next: Ledger,
  live: Demand,
  { inventory, withheld }: Published,
  named?: readonly string[],
): Usage[] {
  const { observation, policies, ledger = [] } = context;
  const pools = named ?? [
    ...policies.managed.map(({ name }) => name),
    ...policies.disabled.keys(),
    ...next.map(({ name }) => name),
  ];
  return [...new Set(pools)].flatMap((pool) =>
    FAMILIES.flatMap((family) => {
      const entries = new RangeSet(observation.pool(pool).entries).only(family);
      const record = ledger.find(({ name }) => name === pool);
      const ordered = record ? billedAddresses(record, family) : 0;
      if (
        entries.size === 0n &&
        ordered === 0 &&
        !withheld.get(pool)?.some(({ range }) => familyOf(range.first) === family)
      )
        return [];
      const listed = context.model.capacity(pool, entries);
      const used = Number(entries.intersection(context.held).size);
      const spill = new RangeSet(withheld.get(pool)?.flatMap(({ range, reason }) => (reason === 'spill' ? range : [])));
      const heldBack = context.model.capacity(pool, spill.only(family).without(entries));
      const managed = inventory.pools.get(pool);
      const closed =
        managed && closedIn({ ...managed, closures: managed.closures.filter(({ reason }) => reason !== 'spill') });
      const free = Math.min(listed, live.free(pool, family, closed)) + heldBack;
      return { pool, family, capacity: listed + heldBack, used, free, ordered };
    }),
  );
}
