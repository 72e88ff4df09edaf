import { FAMILIES, type Family } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { billedAddresses, type Ledger } from '../../ledger/types.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';

/** One family of one pool, as it is now. */
export interface Usage {
  readonly pool: string;
  readonly family: Family;
  /** Hand-written entries included. */
  readonly capacity: number;
  readonly used: number;
  readonly free: number;
  /** What counts against maxAddresses. */
  readonly ordered: number;
}

/** For the `named` pools, or else each that is managed, disabled or in the `next` ledger. */
export function usageOf(context: PlanContext, next: Ledger, live: Demand, named?: readonly string[]): Usage[] {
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
      if (entries.size === 0n && ordered === 0) return [];
      const capacity = context.model.capacity(pool, entries);
      const used = Number(entries.size - entries.without(context.held).size);
      return { pool, family, capacity, used, free: Math.min(capacity, live.free(pool, family)), ordered };
    }),
  );
}
