// Decides when the addresses that no longer belong in a pool leave it. MetalLB renumbers whoever holds one at that moment.
import { type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { BlockState } from '../../ledger/lifecycle.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, shortWait } from '../decisions.ts';
import { narrow } from '../narrowing.ts';
import { type Pool, poolCondition } from '../pool.ts';
import { mayBeEmptied } from '../pool-entries.ts';

export interface Leaving {
  /** They stay for this pass. */
  readonly lingering: readonly Range[];
  /** Drained or excluded addresses that go now. */
  readonly drained: readonly Range[];
}

/**
 * Every try at taking an entry out rests on a fresh list, not only the first. If the write that withdraws 192.0.2.0/30
 * fails, a Service may be given 192.0.2.1 before the retry.
 */
export function leavingEntries(context: PlanContext, pool: Pool, wanted: RangeSet): Decided<Leaving> {
  const { isFresh, now } = context;
  // A ledger from a backup may show a release that was called off since. Its holders stay until the provider has answered.
  const withdrawn = isFresh
    ? liveEntriesOf(pool, 'releasing').filter((range) => context.held.overlaps(range))
    : liveEntriesOf(pool, 'withdrawn', 'releasing');
  const unwanted = pool.drain ? unwantedEntries(context, pool, pool.drain.closed, wanted) : [];

  const [first] = unwanted;
  const last =
    first && wanted.ranges.length === 0 && !mayBeEmptied(pool)
      ? narrow(context, pool, first, new RangeSet([single(first.first)]))
      : [];
  const conditions = last.map((entry) =>
    poolCondition(pool, {
      reason: 'DrainWaiting',
      message: `${describeRanges([entry])} stays in pool ${pool.name}, because poolsync never empties a pool of yours.`,
      fix: 'Add another entry to it, or delete the pool.',
    }),
  );
  const spared = new RangeSet(last);
  const drained = unwanted.flatMap((range) => spared.outside(range));
  const quietAt = drained.length > 0 ? (pool.drain?.quietAt ?? 0) : 0;
  const isDue = drained.length > 0 && quietAt <= now && !context.model.frozenBy;
  return {
    state:
      isDue && isFresh
        ? { lingering: [...withdrawn, ...last], drained }
        : { lingering: [...withdrawn, ...unwanted], drained: [] },
    // A replacement that is about to come is no cause for a warning.
    conditions: pool.synced && pool.record.intents.length === 0 ? conditions : [],
    needsRelist: (withdrawn.length > 0 || isDue) && !isFresh,
    ...shortWait([quietAt], now),
  };
}

/** With an aggregation length, open addresses go too if too few of them are left to make an entry. */
function unwantedEntries({ model }: PlanContext, pool: Pool, closed: RangeSet, wanted: RangeSet): Range[] {
  const leftOut = model.leaveOut(pool.name);
  return [...pool.entries.own, ...liveEntriesOf(pool, 'active', 'draining')]
    .filter((range) => closed.overlaps(range))
    .flatMap((range) => wanted.outside(range))
    .flatMap((range) => leftOut.outside(range));
}

function liveEntriesOf({ record, entries }: Pool, ...states: BlockState[]): Range[] {
  return record.blocks
    .filter(({ state }) => states.includes(state))
    .flatMap(({ usable }) => usable.flatMap((range) => entries.live.inside(range)));
}
