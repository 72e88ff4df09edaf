// Edits a list of address ranges in which entries of ours stand among those of other people.
import { count0Or255, covers, formatRange, overlaps, type Range, sizeOf } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Publication } from './contract.ts';

export interface Entry {
  readonly text: string;
  /** Missing when the load balancer cannot read the text. */
  readonly range: Range | undefined;
}

export function rangesOf(entries: readonly Entry[]): Range[] {
  return entries.map(({ range }) => range).filter((range) => range !== undefined);
}

/**
 * The list with our entries brought in line. Everything else keeps its text and place. New entries go last, and
 * missing ones back before those that followed them.
 */
export function editEntries(
  live: readonly Entry[],
  { entries, written, last = [], head = [] }: Pick<Publication, 'entries' | 'written' | 'last' | 'head'>,
  format: (range: Range) => Entry[],
): Entry[] {
  const desired = new RangeSet(entries);
  const before = new RangeSet(rangesOf(live));
  const inPieces = entries.filter((entry) => before.overlaps(entry) && !before.covers(entry));
  const edited = rejoin(live, inPieces, format).flatMap((entry) =>
    entry.range && written.covers(entry.range) && !desired.covers(entry.range)
      ? desired.inside(entry.range).flatMap(format)
      : [entry],
  );
  const present = new RangeSet(rangesOf(edited));
  let missing: Entry[] = [];
  for (const entry of entries) {
    const mayFollow = missing.length > 0 && present.overlaps(entry);
    const follower = mayFollow ? edited.findIndex(({ range }) => range && covers(entry, range)) : -1;
    if (follower >= 0) {
      edited.splice(follower, 0, ...missing);
      missing = [];
    }
    missing.push(...present.outside(entry).flatMap(format));
  }
  const ordered = last.reduce(
    (list, range) => [...without(list, desired.inside(range), format), ...desired.inside(range).flatMap(format)],
    [...edited, ...missing],
  );
  return head.length === 0 ? ordered : [...head.flatMap(format), ...without(ordered, head, format)];
}

function without(list: readonly Entry[], ranges: readonly Range[], format: (range: Range) => Entry[]): Entry[] {
  const moving = new RangeSet(ranges);
  return list.flatMap((entry) =>
    entry.range && moving.overlaps(entry.range) ? moving.outside(entry.range).flatMap(format) : entry,
  );
}

/** Each of `wholes` takes the place of its first piece in the list, and its other pieces go. */
export function rejoin<Item extends Pick<Entry, 'range'>>(
  items: readonly Item[],
  wholes: readonly Range[],
  format: (range: Range) => Item[],
): readonly Item[] {
  return wholes.reduce((list, whole) => {
    const pieces = list.filter(({ range }) => range && overlaps(range, whole));
    if (!pieces.every(({ range }) => range && covers(whole, range))) return list;
    return list.flatMap((item) => (item === pieces[0] ? format(whole) : pieces.includes(item) ? [] : item));
  }, items);
}

export function sameEntries(a: readonly Entry[], b: readonly Entry[]): boolean {
  return a.length === b.length && a.every(({ text }, index) => text === b[index]?.text);
}

export function describeRanges(ranges: readonly Range[]): string {
  return ranges.slice(0, 8).map(formatRange).join(', ') + (ranges.length > 8 ? ` and ${ranges.length - 8} more` : '');
}

/** More than any cluster can use, and still exact as a number: what an IPv6 /64 counts as. */
export const PLENTY = 2 ** 40;

export function countAddresses(addresses: RangeSet, skip0And255: boolean): number {
  const count = addresses.ranges.reduce(
    (sum, range) => sum + sizeOf(range) - (skip0And255 ? count0Or255(range) : 0n),
    0n,
  );
  return Math.min(Number(count), PLENTY);
}
