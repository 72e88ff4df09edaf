// The entries that a declared pool lists under `addresses`. They belong to no block, so nothing is ordered or released for
// them. One that is retired, or has left the config, drains as a block does.
import { formatRange, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Cause } from '../core/condition.ts';
import { recordedRanges } from '../ledger/types.ts';
import type { PlanContext } from './context.ts';
import { retiredRanges } from './fit.ts';
import { remainsOf } from './narrowing.ts';
import type { Pool } from './pool.ts';

export interface OwnEntries {
  /** What belongs in the pool. */
  readonly wanted: readonly Range[];
  /** Why others must not be added. */
  readonly refusals: readonly Cause[];
}

/** All that the pool has or had under `addresses`: the config's in its order, then those that are still leaving. */
export function ownRanges({ policy, record, entries }: Pool): Range[] {
  if (!policy.declared) return [];
  const former = new RangeSet([...record.addresses, ...entries.own]).without(new RangeSet(policy.addresses));
  return [...policy.addresses, ...former.ranges];
}

/** Those of them that are no longer offered. */
export function closedOwnRanges(pool: Pool): Range[] {
  const { policy } = pool;
  const open = new RangeSet(policy.retire === true ? [] : policy.addresses).without(
    new RangeSet(retiredRanges(policy)),
  );
  return ownRanges(pool).flatMap((range) => open.outside(range));
}

export function ownEntries(context: PlanContext, pool: Pool): OwnEntries {
  const all = ownRanges(pool);
  if (all.length === 0) return { wanted: [], refusals: [] };
  const { name, policy, record, entries } = pool;
  const [live, leftOut] = [new RangeSet(entries.own), context.model.leaveOut(name)];
  const cutDown = (range: Range): readonly Range[] => remainsOf(context, pool, range);
  const staying = entries.own.flatMap((entry) => leftOut.outside(entry)).flatMap(cutDown);

  const elsewhere = heldElsewhere(context, pool, all).without(live);
  const refusals = policy.addresses
    .flatMap((range) => elsewhere.inside(range))
    .map((range): Cause => ({
      reason: 'SettingHeldBack',
      message: `${formatRange(range)} is under the addresses of pool ${name}, but is not added while another entry or pool has it.`,
      fix: 'Take it out there, or wait until it has drained.',
    }));
  // An address that is also in a block of this pool is published with that block.
  const unavailable = elsewhere.with([
    ...all.flatMap((range) => leftOut.inside(range)),
    ...recordedRanges([record]),
    ...entries.written.ranges,
  ]);
  const additions = all
    .flatMap((range) => unavailable.outside(range))
    .flatMap(cutDown)
    .filter((range) => {
      if (live.covers(range)) return false;
      const refusal = context.model.whyNotPublish(name, range);
      if (refusal) refusals.push(refusal);
      return !refusal;
    });
  return { wanted: new RangeSet([...staying, ...additions]).ranges, refusals };
}

/** In an entry that is not from a block of this pool, in another pool's record, or among an earlier pool's `addresses`. */
function heldElsewhere(
  { ledger = [], policies }: PlanContext,
  { name, policy, entries }: Pool,
  within: readonly Range[],
): RangeSet {
  const others = ledger.filter((record) => record.name !== name);
  const earlier = policies.managed.slice(0, policies.managed.indexOf(policy)).filter(({ retire }) => retire !== true);
  return new RangeSet([
    ...within.flatMap((range) => entries.foreign.inside(range)),
    ...recordedRanges(others),
    ...[...others, ...earlier].flatMap(({ addresses }) => addresses),
  ]);
}
