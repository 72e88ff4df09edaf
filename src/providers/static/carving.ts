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
  const space = new FreeSpace(request.space);
  let missing = request.needed;

  for (let next = request.sizes; next.length > 0;) {
    const before = pieces.length;
    for (const wanted of next) {
      // Smaller blocks do where the ranges hold no whole one, so that all of them can be used.
      let [size, left] = [wanted, wanted];
      while (size >= smallest && left > 0 && (size === wanted || missing > 0) && pieces.length < mostBlocks) {
        const cidr = size <= left ? space.take(BigInt(size)) : undefined;
        if (!cidr) {
          size /= 2;
          continue;
        }
        const usable = request.usableIn(new RangeSet([cidr]));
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

/** Hands out blocks without going again through the ranges that have none of that size left. */
class FreeSpace {
  /** What is left of each range. */
  readonly #rests: RangeSet[];
  /** By size: the first range that may still hold such a block. */
  readonly #firstToTry = new Map<bigint, number>();

  constructor({ ranges }: RangeSet) {
    this.#rests = ranges.map((range) => new RangeSet([range]));
  }

  take(size: bigint): Range | undefined {
    for (let index = this.#firstToTry.get(size) ?? 0; ; index++) {
      const rest = this.#rests[index];
      const cidr = rest?.firstBlock(size);
      if (rest && !cidr) continue;
      this.#firstToTry.set(size, index);
      if (rest && cidr) this.#rests[index] = rest.without(new RangeSet([cidr]));
      return cidr;
    }
  }
}
