import { type Address, compareAddresses, type Family, familyOf } from './address.ts';
import { covers, type Range, single, sizeOf, toCidrs } from './range.ts';

/** An immutable set of addresses, kept as sorted ranges that neither overlap nor touch. */
export class RangeSet {
  readonly ranges: readonly Range[];

  constructor(ranges: readonly Range[] = []) {
    // A pass makes dozens of sets for each pool, most of them from the parts of another set.
    this.ranges = needMerging(ranges) ? merged(ranges) : ranges.slice();
  }

  static of(addresses: readonly Address[]): RangeSet {
    if (addresses.length <= 1) return new RangeSet(addresses.map(single));
    const { ipv4, ipv6 } = sortedByFamily(addresses);
    const runs = ipv6.map(single);
    for (let start = 0, end = 0; end < ipv4.length; end++) {
      const last = ipv4[end] as number;
      if (end + 1 < ipv4.length && (ipv4[end + 1] as number) <= last + 1) continue;
      runs.push({ first: BigInt(ipv4[start] as number), last: BigInt(last) });
      start = end + 1;
    }
    return new RangeSet(runs);
  }

  get size(): bigint {
    return this.ranges.reduce((sum, range) => sum + sizeOf(range), 0n);
  }

  has(address: Address): boolean {
    const range = this.ranges[firstReaching(this.ranges, address)];
    return range !== undefined && range.first <= address;
  }

  covers(inner: Range): boolean {
    const range = this.ranges[firstReaching(this.ranges, inner.first)];
    return range !== undefined && covers(range, inner);
  }

  overlaps(other: Range): boolean {
    const range = this.ranges[firstReaching(this.ranges, other.first)];
    return range !== undefined && range.first <= other.last;
  }

  /** The parts of `other` that are in the set. */
  inside(other: Range): Range[] {
    const parts: Range[] = [];
    for (let index = firstReaching(this.ranges, other.first); ; index++) {
      const range = this.ranges[index];
      if (range === undefined || range.first > other.last) return parts;
      parts.push({
        first: range.first > other.first ? range.first : other.first,
        last: range.last < other.last ? range.last : other.last,
      });
    }
  }

  /** The parts of `other` that are not in the set. */
  outside(other: Range): Range[] {
    if (!this.overlaps(other)) return [other];
    const parts: Range[] = [];
    let first = other.first;
    for (const range of this.inside(other)) {
      if (range.first > first) parts.push({ first, last: range.first - 1n });
      first = range.last + 1n;
    }
    if (first <= other.last) parts.push({ first, last: other.last });
    return parts;
  }

  with(ranges: readonly Range[]): RangeSet {
    return ranges.every((range) => this.covers(range)) ? this : new RangeSet(this.ranges.concat(ranges));
  }

  without(other: RangeSet): RangeSet {
    if (this.ranges.length === 0 || other.ranges.length === 0) return this;
    return new RangeSet(this.ranges.flatMap((range) => other.outside(range)));
  }

  intersection(other: RangeSet): RangeSet {
    return new RangeSet(this.ranges.flatMap((range) => other.inside(range)));
  }

  only(family: Family): RangeSet {
    return new RangeSet(this.ranges.filter((range) => familyOf(range.first) === family));
  }

  /** The lowest CIDR block of `size` addresses, a power of two, that lies wholly in the set. */
  firstBlock(size: bigint): Range | undefined {
    for (const range of this.ranges) {
      const room = toCidrs(range).find((cidr) => sizeOf(cidr) >= size);
      if (room) return { first: room.first, last: room.first + size - 1n };
    }
    return undefined;
  }
}

/** Every address of both families. */
export const EVERYTHING = new RangeSet([
  { first: 0n, last: 2n ** 32n - 1n },
  { first: 2n ** 128n, last: 2n ** 129n - 1n },
]);

function needMerging(ranges: readonly Range[]): boolean {
  for (let index = 1; index < ranges.length; index++)
    if ((ranges[index] as Range).first <= (ranges[index - 1] as Range).last + 1n) return true;
  return false;
}

function merged(ranges: readonly Range[]): Range[] {
  const runs: Range[] = [];
  for (const range of ranges.toSorted((a, b) => compareAddresses(a.first, b.first))) {
    const previous = runs.at(-1);
    if (previous === undefined || range.first > previous.last + 1n) runs.push(range);
    else if (range.last > previous.last) runs[runs.length - 1] = { first: previous.first, last: range.last };
  }
  return runs;
}

/** Every pass sorts the addresses of every Service, and a typed array sorts many times faster than objects. */
function sortedByFamily(addresses: readonly Address[]): { ipv4: Uint32Array; ipv6: Address[] } {
  const ipv4 = new Uint32Array(addresses.length);
  const ipv6: Address[] = [];
  let count = 0;
  addresses.forEach((address) => {
    if (familyOf(address) === 4) ipv4[count++] = Number(address);
    else ipv6.push(address);
  });
  return { ipv4: ipv4.subarray(0, count).sort(), ipv6: ipv6.sort(compareAddresses) };
}

/** The addresses that are in the list more than once. */
export function repeatedIn(addresses: readonly Address[]): RangeSet {
  const { ipv4, ipv6 } = sortedByFamily(addresses);
  return RangeSet.of([
    ...Array.from(
      ipv4.filter((address, index) => address === ipv4[index + 1]),
      BigInt,
    ),
    ...ipv6.filter((address, index) => address === ipv6[index + 1]),
  ]);
}

export function areApart(ranges: readonly Range[]): boolean {
  return new RangeSet(ranges).size === ranges.reduce((sum, range) => sum + sizeOf(range), 0n);
}

/** The index of the first of these sorted, disjoint ranges that ends at or after `address`. */
export function firstReaching(ranges: readonly Range[], address: Address): number {
  let low = 0;
  let high = ranges.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((ranges[middle] as Range).last < address) low = middle + 1;
    else high = middle;
  }
  return low;
}
