// Picks blocks out of a static provider's ranges, lowest first.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { CarveRequest } from '../contract.ts';

interface Piece {
  readonly cidr: Range;
  readonly size: number;
  readonly usable: number;
}

/** Blocks of `sizes`, and more if skipped addresses leave them short of `needed`, less any that this makes needless. */
export function carve(request: CarveRequest): Range[] {
  const pieces: Piece[] = [];
  const { smallest, mostBlocks } = request;
  let { space, needed: missing } = request;

  for (let next = request.sizes; next.length > 0;) {
    const before = pieces.length;
    for (const wanted of next) {
      // Smaller blocks do where the ranges hold no whole one, so that all of them can be used.
      let [size, left] = [wanted, wanted];
      while (size >= smallest && left > 0 && (size === wanted || missing > 0) && pieces.length < mostBlocks) {
        const cidr = size <= left ? space.firstBlock(BigInt(size)) : undefined;
        if (!cidr) {
          size /= 2;
          continue;
        }
        const block = new RangeSet([cidr]);
        space = space.without(block);
        const usable = request.usableIn(block);
        if (usable === 0) continue;
        pieces.push({ cidr, size, usable });
        left -= size;
        missing -= usable;
      }
    }
    // A skipped address is made up for at once. Otherwise a dual-stack Service could be served elsewhere and leave its other half idle.
    const hasLoss = pieces.slice(before).some(({ size, usable }) => usable < size);
    next =
      hasLoss && missing > 0
        ? request.sizesFor(
            missing,
            pieces.map(({ size }) => size),
          )
        : [];
  }

  const kept: Range[] = [];
  for (const { cidr, size, usable } of pieces) {
    if (usable < size && missing + usable <= 0) missing += usable;
    else kept.push(cidr);
  }
  return kept;
}
