// How our addresses are listed in a pool. Cilium knows an entry by its first and last address, and its holders must win
// their addresses back if either changes. So no entry is ever recut under a holder, and each address is an entry of its own.
import { familyOf, formatAddress } from '../../addresses/address.ts';
import { blockAround, type Range, sizeOf } from '../../addresses/range.ts';
import { areApart, RangeSet } from '../../addresses/range-set.ts';
import type { Publication } from '../contract.ts';
import { type Entry, usableIn } from './pools.ts';

/**
 * Of each family. Cilium writes the pool's status for every Service that it serves, and the API server goes through all
 * entries each time: 200 entries about double the cost of serving a Service. But only an address that is an entry of its
 * own can be kept for a Service that has gone, so a pool that is to do that pays the price.
 */
const MOST_SINGLES = { usually: 64, whereRemembering: 512 };
/** The guard compares each entry with each, and the API server gives up on that at about 1,000. */
const MOST_ENTRIES = 640;
const CHUNK = 64n;
/** A range that is larger, such as an IPv6 /64, is cut up only at its start, which Cilium hands out first. */
const LARGEST_CUT_UP = 4096n;
const START_OF_LARGE = 256n;

export interface Use {
  /** What Services show. */
  readonly shown: () => RangeSet;
  /** What Services that lack an address show or ask for. */
  readonly exposed: () => RangeSet;
}

/**
 * The list with our entries brought in line, or `live` itself. Everything else keeps its spelling and order, and no entry
 * goes of which a Service shows an address.
 *
 * Cilium tries new entries last, wherever they stand. But at a restart it goes by the list, and serves all Services that
 * lack an address in any order: a newcomer may get the IPv4 address of one that still waits for IPv6. So such entries go last.
 */
export function editEntries(
  live: readonly Entry[],
  { policy, entries, written, last = [] }: Pick<Publication, 'policy' | 'entries' | 'written' | 'last'>,
  { shown, exposed }: Use,
): readonly Entry[] {
  const desired = new RangeSet(entries);
  const edited = live.filter(
    ({ range }) => !range || !written.covers(range) || desired.covers(range) || shown().overlaps(range),
  );
  const present = new RangeSet([...usableIn(edited), ...edited.flatMap(({ ends }) => ends)]);
  const absent = withoutRepeats(entries).flatMap((entry) => present.outside(entry));
  if (absent.length === 0 && edited.length === live.length) return live;

  const counts = { 4: 0, 6: 0 };
  for (const { first } of usableIn(edited)) counts[familyOf(first)]++;
  const isRemembering = policy.remember > 0 || policy.reservations.length > 0;
  const mostSingles = isRemembering ? MOST_SINGLES.whereRemembering : MOST_SINGLES.usually;
  const tail = exposed().with(last);
  for (const missing of absent.flatMap((each) => [...tail.outside(each), ...tail.inside(each)])) {
    const family = familyOf(missing.first);
    const cutUpTo = sizeOf(missing) > LARGEST_CUT_UP ? missing.first + START_OF_LARGE - 1n : missing.last;
    for (let first = missing.first; first <= missing.last;) {
      const end = first > cutUpTo ? missing.last : endOfEntry(first, counts[family], mostSingles);
      const range = { first, last: end === undefined || end > missing.last ? missing.last : end };
      edited.push(entryFor(range));
      counts[family]++;
      first = range.last + 1n;
    }
  }
  const goesLast = ({ range }: Entry): number => Number(!!range && written.covers(range) && tail.overlaps(range));
  return edited.sort((a, b) => goesLast(a) - goesLast(b));
}

/** Undefined once the pool has so many entries that ranges are listed whole. */
function endOfEntry(first: bigint, listed: number, mostSingles: number): bigint | undefined {
  if (listed < mostSingles) return first;
  return listed < MOST_ENTRIES ? blockAround(first, CHUNK).last : undefined;
}

/** One duplicate makes the pool conflict with itself at Cilium's next restart, which renumbers every holder. */
function withoutRepeats(ranges: readonly Range[]): readonly Range[] {
  return areApart(ranges) ? ranges : new RangeSet(ranges).ranges;
}

/** Never a `cidr`, whose ends the pool's `allowFirstLastIPs` could withhold. */
function entryFor(range: Range): Entry {
  const start = formatAddress(range.first);
  return {
    block: range.first === range.last ? { start } : { start, stop: formatAddress(range.last) },
    range,
    ends: [],
  };
}

/** The entries of several addresses that cannot be cut, because one of those is held. */
export function inseparableIn(live: readonly Entry[], held: () => RangeSet): RangeSet {
  return new RangeSet(usableIn(live).filter((range) => range.first < range.last && held().overlaps(range)));
}
