// Picks blocks out of a static provider's ranges, lowest first.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { type SizeLimits, sizeOrders } from '../../plan/sizing.ts';

interface Piece {
  readonly cidr: Range;
  readonly size: number;
  readonly usable: number;
}

export interface Quarry {
  readonly space: RangeSet;
  readonly limits: SizeLimits;
  /** Less than the block's size if the allocator skips an address of it, such as one that ends in .255. */
  usableIn(block: RangeSet): number;
}

/** Blocks of `sizes`, and more if skipped addresses leave them short of `needed`, less any that this makes needless. */
export function carve(quarry: Quarry, sizes: readonly number[], needed: number): Range[] {
  const pieces: Piece[] = [];
  let { space, limits } = quarry;
  let missing = needed;

  for (let next = sizes; next.length > 0;) {
    const before = pieces.length;
    for (const wanted of next) {
      // Smaller blocks do where the ranges hold no whole one, so that all of them can be used.
      let [size, left] = [wanted, wanted];
      while (size >= limits.smallest && left > 0 && (size === wanted || missing > 0) && limits.mostBlocks > 0) {
        const cidr = size <= left ? space.firstBlock(BigInt(size)) : undefined;
        if (!cidr) {
          size /= 2;
          continue;
        }
        const block = new RangeSet([cidr]);
        space = space.without(block);
        const usable = quarry.usableIn(block);
        if (usable === 0) continue;
        pieces.push({ cidr, size, usable });
        limits = { ...limits, room: limits.room - size, mostBlocks: limits.mostBlocks - 1 };
        left -= size;
        missing -= usable;
      }
    }
    // Made up for at once, or a dual-stack Service could be served elsewhere and leave its other half idle.
    const hasLoss = pieces.slice(before).some(({ size, usable }) => usable < size);
    next = hasLoss && missing > 0 ? sizeOrders(missing, limits) : [];
  }

  const kept: Range[] = [];
  for (const { cidr, size, usable } of pieces) {
    if (usable < size && missing + usable <= 0) missing += usable;
    else kept.push(cidr);
  }
  return kept;
}
