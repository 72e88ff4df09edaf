import { type Address, compareAddresses } from './address.ts';
import { firstReaching, RangeSet } from './range-set.ts';
import { type Range, single } from './range.ts';

type RangesOf<T> = (item: T) => Range | readonly Range[];

function sortedByRange<T>(items: Iterable<T>, rangesOf: RangesOf<T>): [Range, T][] {
  const owned: [Range, T][] = [];
  for (const item of items) {
    const ranges = rangesOf(item);
    for (const range of 'first' in ranges ? [ranges] : ranges) owned.push([range, item]);
  }
  return owned.sort(([a], [b]) => compareAddresses(a.first, b.first));
}

/** Finds the item that has an address. Their ranges must not overlap. */
export function indexRanges<T>(items: Iterable<T>, rangesOf: RangesOf<T>): (address: Address) => T | undefined {
  const sorted = sortedByRange(items, rangesOf);
  const ranges = sorted.map(([range]) => range);
  return (address) => {
    const found = sorted[firstReaching(ranges, address)];
    return found && found[0].first <= address ? found[1] : undefined;
  };
}

/** Finds the items whose ranges overlap a range, lowest first. Their ranges may overlap each other. */
export function indexOverlaps<T>(items: Iterable<T>, rangesOf: RangesOf<T>): (range: Range) => T[] {
  const sorted = sortedByRange(items, rangesOf);
  // For each, the one that reaches furthest of it and all before it. Those ends ascend, so they can be searched.
  let furthest: Range | undefined;
  const reach = sorted.map(([range]) => (furthest = furthest && furthest.last > range.last ? furthest : range));
  return ({ first, last }) => {
    const owners: T[] = [];
    for (let index = firstReaching(reach, first); ; index++) {
      const found = sorted[index];
      if (!found || found[0].first > last) return owners;
      if (found[0].last >= first) owners.push(found[1]);
    }
  };
}

const EMPTY = new RangeSet();

/** A set that can be asked about a range, but not listed. */
export type RangeLookup = Pick<RangeSet, 'has' | 'covers' | 'overlaps' | 'inside' | 'outside'>;

/** For a set that would be costly to build whole. `partsNear` gives at least those of its parts that overlap a range. */
export function lookupBy(partsNear: (range: Range) => readonly Range[]): RangeLookup {
  return new PartialSet(partsNear);
}

/** A class, since a pass keeps several for each pool, and closures for each method would take more memory. */
class PartialSet implements RangeLookup {
  readonly #partsNear: (range: Range) => readonly Range[];

  constructor(partsNear: (range: Range) => readonly Range[]) {
    this.#partsNear = partsNear;
  }

  has(address: Address): boolean {
    return this.overlaps(single(address));
  }

  covers(range: Range): boolean {
    return this.#near(range).covers(range);
  }

  overlaps(range: Range): boolean {
    return this.#near(range).overlaps(range);
  }

  inside(range: Range): Range[] {
    return this.#near(range).inside(range);
  }

  outside(range: Range): Range[] {
    return this.#near(range).outside(range);
  }

  #near(range: Range): RangeSet {
    const parts = this.#partsNear(range);
    return parts.length > 0 ? new RangeSet(parts) : EMPTY;
  }
}
