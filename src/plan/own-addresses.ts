// The entries that a declared pool lists under `addresses`. They belong to no block, so nothing is ordered or released for
// them. One that is retired, or has left the config, drains as a block does.
import { formatRange, type Range } from '../addresses/range.ts';
import { indexOverlaps } from '../addresses/range-index.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { perObject } from '../core/collections.ts';
import type { Cause } from '../core/condition.ts';
import { recordedRanges } from '../ledger/types.ts';
import type { PoolPolicy } from '../targets/contract.ts';
import type { PlanContext } from './context.ts';
import { retiredRanges } from './fit.ts';
import type { Pool } from './pool.ts';

/** All that the pool has or had under `addresses`: the config's in its order, then those that are still leaving. */
export function ownRanges({ policy, record, entries }: Pool): Range[] {
  if (!policy.declared) return [];
  const former = new RangeSet([...record.addresses, ...entries.own]).without(new RangeSet(policy.addresses));
  return [...policy.addresses, ...former.ranges];
}

/** The pool's `addresses`, less those that are retired. */
export function offeredAddresses(policy: PoolPolicy): RangeSet {
  const isOffering = policy.declared && policy.retire !== true;
  return new RangeSet(isOffering ? policy.addresses : []).without(new RangeSet(retiredRanges(policy)));
}

export function closedOwnRanges(pool: Pool): Range[] {
  const offered = offeredAddresses(pool.policy);
  return ownRanges(pool).flatMap((range) => offered.outside(range));
}

/** Which of `all` its own ranges the pool must not have as entries of its own, and what to tell the user of that. */
export function whereOwnIsBarred(
  context: PlanContext,
  pool: Pool,
  all: readonly Range[],
): { barred: RangeSet; refusals: Cause[] } {
  const { name, policy, record, entries } = pool;
  const [live, leftOut] = [new RangeSet(entries.own), context.model.leaveOut(name)];
  const elsewhere = heldElsewhere(context, pool, all).without(live);
  const refusals = offeredAddresses(policy)
    .ranges.flatMap((range) => elsewhere.inside(range))
    .map((range): Cause => ({
      reason: 'SettingHeldBack',
      message: `${formatRange(range)} is under the addresses of pool ${name}, but is not added while another entry or pool has it.`,
      fix: 'Take it out there, or wait until it has drained.',
    }));
  // An address that is also in a block of this pool is published with that block.
  const ofBlocks = new RangeSet([...recordedRanges([record]), ...entries.written.ranges]).without(live);
  return { barred: elsewhere.with([...ofBlocks.ranges, ...all.flatMap((range) => leftOut.inside(range))]), refusals };
}

/** In an entry that is not from a block of this pool, in another pool's record, or among an earlier pool's `addresses`. */
function heldElsewhere(context: PlanContext, { name, entries }: Pool, within: readonly Range[]): RangeSet {
  const claimsNear = claimsIn(context);
  return new RangeSet(
    within.flatMap((range) => {
      const claims = claimsNear(range);
      const turn = claims.find(({ pool, rank }) => pool === name && rank >= 0)?.rank ?? Infinity;
      const earlier = claims.filter(({ pool, rank }) => pool !== name && rank < turn);
      return [...entries.foreign.inside(range), ...earlier.map((claim) => claim.range)];
    }),
  );
}

/** What the ledger records comes before all `addresses`, which rank in the config's order. */
const claimsIn = perObject(({ ledger = [], policies }: PlanContext) => {
  const claims = [
    ...ledger.flatMap((record) =>
      [...recordedRanges([record]), ...record.addresses].map((range) => ({ pool: record.name, range, rank: -1 })),
    ),
    ...policies.managed.flatMap((policy, rank) =>
      offeredAddresses(policy).ranges.map((range) => ({ pool: policy.name, range, rank })),
    ),
  ];
  return indexOverlaps(claims, ({ range }) => range);
});
