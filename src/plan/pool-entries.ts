// Sorts a pool's entries into ours and other people's, and works out which addresses of our blocks belong in it.
import { contains, type Range, single } from '../addresses/range.ts';
import { lookupBy } from '../addresses/range-index.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { extended, gather } from '../core/collections.ts';
import type { Cause } from '../core/condition.ts';
import type { BlockRecord } from '../ledger/types.ts';
import type { PlanContext } from './context.ts';
import { narrow, remainsOf } from './narrowing.ts';
import { ownEntries } from './own-addresses.ts';
import type { Pool, PoolEntries, TrackedPool } from './pool.ts';

export function entriesOf(context: PlanContext, { name, policy, object, record }: TrackedPool): PoolEntries {
  const written = new RangeSet(record.entries);
  const isOurs = ({ pool, range }: { pool: string; range: Range }): boolean => pool === name && written.covers(range);
  const listedNear = (range: Range, ours: boolean): Range[] =>
    context
      .listingsNear(range)
      .filter((listing) => isOurs(listing) === ours)
      .map((listing) => listing.range);
  const live = new RangeSet(written.ranges.flatMap((range) => listedNear(range, true)));
  const foreign = lookupBy((range) => listedNear(range, false));
  const leftOut = context.model.leaveOut(name);
  const listed = new RangeSet(policy.declared ? [...record.addresses, ...policy.addresses] : []);
  const isOwn = (entry: Range): boolean => policy.isTakingOver || listed.covers(entry);
  const unwritten = object.entries.filter((entry) => !written.covers(entry));
  return {
    written,
    live,
    foreign,
    own: unwritten.filter(isOwn),
    handWritten: unwritten.filter((entry) => !isOwn(entry)),
    // An overlap that somebody else has made is theirs to mend: taking our entry out could evict its holders.
    barred: lookupBy((range) => [
      ...listedNear(range, false).flatMap((each) => live.outside(each)),
      ...leftOut.inside(range),
    ]),
    idleKept: new RangeSet(policy.keep.filter((address) => !context.held.has(address)).map(single)),
  };
}

/** Whether a Service, `keep` or somebody else's entry still counts on an address of this block. */
export function isInUse({ mentioned }: PlanContext, { policy, entries }: Pool, { cidr }: BlockRecord): boolean {
  if (!cidr) return false;
  const isKept = policy.keep.some((address) => contains(cidr, address));
  return isKept || mentioned.overlaps(cidr) || entries.foreign.overlaps(cidr);
}

/** Whether every entry of ours may go. A user's own pool is never emptied, unless its load balancer allows that. */
export function mayBeEmptied({ policy, object, entries }: Pool): boolean {
  return policy.declared || object.mayBeEmptied || entries.handWritten.length > 0;
}

/** How many addresses the allocator could hand out of this block, were it active and unused. */
export function capacityOf(context: PlanContext, pool: Pool, block: BlockRecord): number {
  const { staying, additions } = divide(context, pool, [block]);
  return context.model.capacity(pool.name, new RangeSet([...staying, ...additions.map(({ range }) => range)]));
}

export interface Addition {
  readonly block: BlockRecord;
  readonly range: Range;
}

export interface WantedEntries {
  /** Already noted as written. */
  readonly staying: readonly Range[];
  readonly additions: readonly Addition[];
  /** From the pool's `addresses`. */
  readonly own: readonly Range[];
  /** Why other addresses must not be added. */
  readonly refusals: readonly Cause[];
}

/** What belongs in the pool: its own addresses, those of active blocks, and what is still needed of draining and lost ones. */
export function wantedEntries(context: PlanContext, pool: Pool): WantedEntries {
  const { blocks } = pool.record;
  const wanted = divide(
    context,
    pool,
    blocks.filter(({ state }) => state === 'active' || state === 'draining'),
  );
  if (wanted.rejected.length > 0 && !context.decide.requireFreshList()) wanted.staying.push(...wanted.rejected);
  for (const block of blocks.filter(({ state }) => state === 'gone')) {
    const live = block.usable.flatMap((range) => pool.entries.live.inside(range));
    const narrowed = narrowToHolders(context, pool, live);
    wanted.staying.push(...(narrowed && context.decide.requireFreshList() ? narrowed : live));
  }
  const own = ownEntries(context, pool);
  return extended(wanted, { own: own.wanted, refusals: [...wanted.refusals, ...own.refusals] });
}

/** All that the pool will hold once the fixed addresses that are on their way have come. */
export function layoutOf(context: PlanContext, pool: Pool): Range[] {
  const { own, staying, additions } = wantedEntries(context, pool);
  const claimed = pool.record.intents.flatMap(({ at }) => at ?? []);
  return [...pool.entries.handWritten, ...own, ...staying, ...additions.map(({ range }) => range), ...claimed];
}

function divide(
  context: PlanContext,
  pool: Pool,
  blocks: readonly BlockRecord[],
): { staying: Range[]; additions: Addition[]; refusals: Cause[]; rejected: Range[] } {
  const { name, policy, entries } = pool;
  const [staying, additions, refusals]: [Range[], Addition[], Cause[]] = [[], [], []];
  /** In the pool now, and to leave it on a fresh list. */
  const rejected: Range[] = [];
  for (const block of blocks) {
    const confirmed = gather(block.usable, (range) => pool.withheld?.outside(range) ?? [range]);
    const pieces = gather(confirmed, (range) => entries.barred.outside(range));
    for (const piece of gather(pieces, (range) => remainsOf(context, pool, range))) {
      for (const range of entries.written.inside(piece)) {
        const isListed = entries.live.overlaps(range);
        const refusal = context.model.whyNotKeep?.(name, range, isListed);
        if (!refusal) staying.push(range);
        else if (isListed) rejected.push(range);
        else refusals.push(refusal);
      }
      for (const range of entries.written.outside(piece)) {
        const refusal = policy.lockedBy ?? context.model.whyNotPublish(name, range);
        if (refusal) refusals.push(refusal);
        else additions.push({ block, range });
      }
    }
  }
  return { staying, additions, refusals, rejected };
}

/** Cuts a lost block's `live` entries down. Undefined if there is nothing to cut, or the pool must keep them all. */
function narrowToHolders(context: PlanContext, pool: Pool, live: readonly Range[]): readonly Range[] | undefined {
  const held = new RangeSet(live.flatMap((range) => narrow(context, pool, range, context.held)));
  const isOnlyEntry = !mayBeEmptied(pool) && pool.record.blocks.every(({ state }) => state !== 'active');
  return isOnlyEntry || live.every((range) => held.covers(range)) ? undefined : held.ranges;
}
