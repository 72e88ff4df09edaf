// Decides when the addresses that no longer belong in a pool leave it. MetalLB renumbers whoever holds one at that moment.
import { type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import { narrow, type PoolOffer } from '../offer/offer.ts';
import { type Pool, poolCondition } from '../pool.ts';
import { mayBeEmptied } from '../pool-entries.ts';

/**
 * The entries that are not `wanted`, and yet stay for this pass. Every try at taking one out rests on a fresh list, not only
 * the first: if the write that withdraws 192.0.2.0/30 fails, a Service may be given 192.0.2.1 before the retry.
 */
export function lingeringEntries(
  context: PlanContext,
  pool: Pool,
  offer: PoolOffer,
  wanted: RangeSet,
  live: LiveDemand,
): Range[] {
  const { decide, model } = context;
  // Of blocks that do not serve. A ledger from a backup may say that of one which does, so holders stay all the same.
  const outgoing = pool.entries.live.without(wanted.with(offer.withheld.map(({ range }) => range)));
  const withdrawn =
    outgoing.ranges.length > 0 && decide.requireFreshList()
      ? outgoing
          .without(new RangeSet(offer.rejected))
          .ranges.flatMap((range) => narrow(context, pool, range, context.held))
      : [...outgoing.ranges];
  if (offer.withheld.length === 0) return withdrawn;

  const ours = pool.entries.live.with(pool.entries.own);
  const leftOut = model.leaveOut(pool.name);
  const unwanted = offer.withheld.flatMap(({ range }) => ours.inside(range)).flatMap((range) => leftOut.outside(range));
  const [first] = unwanted;
  const isLast = first && wanted.ranges.length === 0 && !mayBeEmptied(pool);
  const spared = new RangeSet(isLast ? narrow(context, pool, first, new RangeSet([single(first.first)])) : []);
  // A replacement that is about to come is no cause for a warning.
  if (isLast && pool.synced && pool.record.intents.length === 0) {
    decide.condition(
      poolCondition(pool, {
        reason: 'DrainWaiting',
        message: `${describeRanges(spared.ranges)} stays in pool ${pool.name}, because poolsync never empties a pool of yours.`,
        fix: 'Add another entry to it, or delete the pool.',
      }),
    );
  }
  const isDue =
    unwanted.some((range) => !spared.covers(range)) &&
    !decide.waitUntil(quietAt(pool, live)) &&
    !model.frozenBy?.(pool.name);
  return [...withdrawn, ...(isDue && decide.requireFreshList() ? spared.ranges : unwanted)];
}

/**
 * When the allocator can no longer be about to serve a Service from this pool. Until then it may give out 192.0.2.1 in the
 * very instant in which that address leaves.
 */
function quietAt({ name, record }: Pool, { demand, queue }: LiveDemand): number {
  return demand.anyAddress.reduce((latest, { service, tiers, heedsReserving }) => {
    if (heedsReserving && record.reservedSince !== undefined) return latest;
    const since = queue.readySince.get(service.uid);
    if (since === undefined || !tiers.some((tier) => tier.includes(name))) return latest;
    return Math.max(latest, Math.max(since, queue.progressAt) + ALLOCATOR_WAIT_MS);
  }, 0);
}
