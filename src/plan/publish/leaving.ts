// Decides when the addresses that no longer belong in a pool leave it. MetalLB renumbers whoever holds one at that moment.
import { type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { BlockState } from '../../ledger/lifecycle.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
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
export function leavingEntries(context: PlanContext, pool: Pool, wanted: RangeSet): Leaving {
  const { decide } = context;
  const outgoing = liveEntriesOf(pool, 'withdrawn', 'releasing');
  // A ledger from a backup may show a release that was called off since. Its holders stay until the provider has answered.
  const withdrawn =
    outgoing.length > 0 && decide.requireFreshList()
      ? liveEntriesOf(pool, 'releasing').filter((range) => context.held.overlaps(range))
      : outgoing;
  const unwanted = pool.drain ? unwantedEntries(context, pool, pool.drain.closed, wanted) : [];

  const [first] = unwanted;
  const last =
    first && wanted.ranges.length === 0 && !mayBeEmptied(pool)
      ? narrow(context, pool, first, new RangeSet([single(first.first)]))
      : [];
  // A replacement that is about to come is no cause for a warning.
  for (const entry of pool.synced && pool.record.intents.length === 0 ? last : [])
    decide.condition(
      poolCondition(pool, {
        reason: 'DrainWaiting',
        message: `${describeRanges([entry])} stays in pool ${pool.name}, because poolsync never empties a pool of yours.`,
        fix: 'Add another entry to it, or delete the pool.',
      }),
    );
  const spared = new RangeSet(last);
  const drained = unwanted.flatMap((range) => spared.outside(range));
  const isDue = drained.length > 0 && !decide.waitUntil(pool.drain?.quietAt ?? 0) && !context.model.frozenBy;
  return isDue && decide.requireFreshList()
    ? { lingering: [...withdrawn, ...last], drained }
    : { lingering: [...withdrawn, ...unwanted], drained: [] };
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
