// Cuts an entry down to the addresses that are still needed.
import { familyOf } from '../addresses/address.ts';
import { blockAround, type Range, single } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { PlanContext } from './context.ts';
import type { Pool } from './pool.ts';

/**
 * What belongs in the pool of a range that may be draining: its open addresses, those that Services hold or are about to
 * be given, and those under `keep`. A paused pool loses nothing that it has.
 */
export function remainsOf(context: PlanContext, pool: Pool, range: Range): readonly Range[] {
  const { drain, policy, object } = pool;
  if (!drain?.closed.overlaps(range)) return [range];
  const pinned = new RangeSet([...policy.keep.map(single), ...(policy.paused ? object.entries : [])]);
  const needed = new RangeSet([context.held, drain.asked, pinned].flatMap((set) => set.inside(range)));
  return narrow(context, pool, range, needed, new RangeSet(drain.closed.outside(range)));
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
  open = new RangeSet(),
): readonly Range[] {
  const size = BigInt(model.smallestEntry(name, familyOf(entry.first)));
  const pieces = new RangeSet([...open.inside(entry), ...needed.inside(entry)]).ranges;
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
