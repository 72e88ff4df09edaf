// Which of a pool's addresses the allocator may see. An allocator gives any free address to whoever comes first, so the
// only way to keep one from a Service is to leave it out of the pool. Every reason to do that is a closure on the pool,
// and this is the one place where closures take effect.
import { familyOf } from '../../addresses/address.ts';
import { blockAround, type Range } from '../../addresses/range.ts';
import type { RangeLookup } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { gather } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import { ownRanges, whereOwnIsBarred } from '../own-addresses.ts';
import type { Closure, Pool } from '../pool.ts';

export interface Withheld {
  readonly range: Range;
  readonly reason:
    | Closure['reason']
    | 'unconfirmed' // its provider has yet to say that the block is still ours
    | 'elsewhere' // it stands in another entry, or the allocator would take it for free although it is in use
    | 'aggregate'; // too few addresses around it are on offer to make an entry that can be announced
}

export interface Addition {
  /** Missing for the pool's own `addresses`. */
  readonly block?: BlockRecord;
  readonly range: Range;
}

export interface PoolOffer {
  /** On offer, and already noted as written. */
  readonly staying: Range[];
  /** On offer, and new. */
  readonly additions: Addition[];
  readonly withheld: Withheld[];
  /** In the pool, although the load balancer cannot work with them. */
  readonly rejected: Range[];
  /** Why addresses that would be on offer must not be written. */
  readonly refusals: Cause[];
}

/** What is on offer of the pool's own `addresses`, and of its active, draining and lost blocks. */
export function offerOf(context: PlanContext, pool: Pool): PoolOffer {
  const offer = emptyOffer();
  for (const block of pool.record.blocks)
    if (isIn(block, 'active', 'draining', 'gone')) addBlock(context, pool, block, offer);

  const own = ownRanges(pool);
  if (own.length === 0) return offer;
  const { barred, refusals } = whereOwnIsBarred(context, pool, own);
  const listed = new RangeSet(pool.entries.own);
  offer.refusals.push(...refusals);
  for (const piece of gather(new RangeSet(own).ranges, (range) => cutDown(context, pool, range, barred, offer))) {
    offer.staying.push(...listed.inside(piece));
    const missing = listed.outside(piece);
    const refusal = missing.length > 0 ? context.model.whyNotPublish(pool.name, piece) : undefined;
    if (refusal) offer.refusals.push(refusal);
    else offer.additions.push(...missing.map((range) => ({ range })));
  }
  return offer;
}

function emptyOffer(): PoolOffer {
  return { staying: [], additions: [], withheld: [], rejected: [], refusals: [] };
}

export function rangesOn({ staying, additions }: PoolOffer): Range[] {
  return [...staying, ...additions.map(({ range }) => range)];
}

/** How many addresses the allocator could hand out of this block, were it active and unused. */
export function capacityOf(context: PlanContext, pool: Pool, block: BlockRecord): number {
  const offer = emptyOffer();
  addBlock(context, pool, block, offer);
  return context.model.capacity(pool.name, new RangeSet(rangesOn(offer)));
}

/** The closed addresses that are, or are about to be, the pool's. They are no room, even while they stand in it. */
export function closedIn({ closures, record, object, policy }: Pool): RangeSet {
  if (closures.length === 0) return new RangeSet();
  const ranges = [...object.entries, ...policy.addresses, ...gather(record.blocks, ({ usable }) => usable)];
  return new RangeSet(gather(closures, ({ addresses }) => gather(ranges, (range) => addresses.inside(range))));
}

/** Of two closures on one address, the earlier gives the reason. */
export function withClosure(pool: Pool, reason: Closure['reason'], addresses: RangeSet): Pool {
  return addresses.ranges.length === 0 ? pool : { ...pool, closures: [...pool.closures, { reason, addresses }] };
}

function addBlock(context: PlanContext, pool: Pool, block: BlockRecord, offer: PoolOffer): void {
  const { model } = context;
  const { name, policy, entries } = pool;
  // Nothing of a lost block goes back into the pool once it has left.
  const ranges = isIn(block, 'gone') ? gather(block.usable, (range) => entries.live.inside(range)) : block.usable;
  for (const piece of gather(ranges, (range) => cutDown(context, pool, range, entries.barred, offer))) {
    for (const range of entries.written.inside(piece)) {
      const isListed = entries.live.overlaps(range);
      const refusal = model.whyNotKeep?.(name, range, isListed);
      if (!refusal) offer.staying.push(range);
      else if (isListed) offer.rejected.push(range);
      else offer.refusals.push(refusal);
    }
    for (const range of entries.written.outside(piece)) {
      const refusal = policy.lockedBy ?? model.whyNotPublish(name, range);
      if (refusal) offer.refusals.push(refusal);
      else offer.additions.push({ block, range });
    }
  }
}

/** Returns what is on offer of `whole`, and notes the rest as withheld. Nothing `barred` is, even if a Service holds it. */
function cutDown(
  context: PlanContext,
  pool: Pool,
  whole: Range,
  barred: RangeLookup,
  offer: PoolOffer,
): readonly Range[] {
  const { name, closures, asked, unconfirmed, policy, object } = pool;
  const allowed = gather(unconfirmed?.outside(whole) ?? [whole], (range) => barred.outside(range));
  const heedsHolders = !closures.some(({ ignoresHolders }) => ignoresHolders);
  const pieces = gather(allowed, (range) => {
    const closed = new RangeSet(gather(closures, ({ addresses }) => addresses.inside(range)));
    if (closed.ranges.every((each) => heedsHolders && context.held.covers(each))) return [range];
    const isFrozen =
      policy.paused && !closures.some((each) => each.reason === 'lost' && each.addresses.overlaps(range));
    const held = closures.reduce(
      (rest, { addresses, ignoresHolders }) => (ignoresHolders ? rest.without(addresses) : rest),
      new RangeSet(context.held.inside(range)),
    );
    const needed = [held, asked, context.model.inseparable?.(name), isFrozen && new RangeSet(object.entries)];
    return narrow(
      context,
      pool,
      range,
      new RangeSet(needed.flatMap((set) => (set ? set.inside(range) : []))),
      closed.outside(range),
    );
  });
  if (pieces[0]?.first === whole.first && pieces[0].last === whole.last) return pieces;

  let rest = new RangeSet(pieces).outside(whole);
  const others = [
    { reason: 'unconfirmed', addresses: unconfirmed ?? new RangeSet() },
    { reason: 'elsewhere', addresses: barred },
    { reason: 'aggregate', addresses: new RangeSet([whole]) },
  ] as const;
  for (const { reason, addresses } of [...closures, ...others]) {
    for (const range of gather(rest, (each) => addresses.inside(each))) offer.withheld.push({ range, reason });
    rest = gather(rest, (each) => addresses.outside(each));
  }
  return pieces;
}

/**
 * What is left of `entry` once all has gone that is neither `needed` nor `open`. Speakers reject an entry that is smaller
 * than an advertisement's aggregate: with a length of 30, 192.0.2.5 stays as 192.0.2.4/30 if it is needed, and else goes.
 */
export function narrow(
  { model }: PlanContext,
  { name }: Pool,
  entry: Range,
  needed: RangeSet,
  open: readonly Range[] = [],
): readonly Range[] {
  const size = BigInt(model.smallestEntry(name, familyOf(entry.first)));
  const pieces = new RangeSet([...open, ...needed.inside(entry)]).ranges;
  if (size === 1n) return pieces;

  const isValid = (range: Range): boolean => new RangeSet([range]).firstBlock(size) !== undefined;
  const widened = ({ first, last }: Range, by: bigint): Range[] =>
    new RangeSet([entry]).inside({
      first: blockAround(first, size).first - by,
      last: blockAround(last, size).last + by,
    });
  return new RangeSet(
    pieces.flatMap((piece) => {
      if (isValid(piece)) return piece;
      if (!needed.overlaps(piece)) return [];
      // An entry may begin or end within an aggregate, as one does that follows its gateway. The next one is then needed too.
      const rounded = widened(piece, 0n);
      return rounded.every(isValid) ? rounded : widened(piece, size);
    }),
  ).ranges;
}
