// MetalLB goes first-fit and reserves nothing, so a fixed address is published last, and only once the Services that
// would take any address have room before it.
import type { Family } from '../addresses/address.ts';
import { contains, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { cached } from '../core/collections.ts';
import type { Demand } from '../targets/contract.ts';
import type { Draft } from './draft.ts';
import type { Addition, Holdings } from './holdings.ts';
import type { Supply } from './supply.ts';

/** How long a fixed address waits for its rivals to be served, and how long a pool stays closed to them. */
export const COURTESY_MS = 10_000;

export interface Separation {
  readonly ordinary: Range[];
  readonly last: Range[];
  /** A fixed address goes out although its rivals have no room. */
  isContested: boolean;
}

/** Whether the Services that would take any address have room before the fixed ones, or will in a moment. */
type Rivalry = 'none' | 'settled' | 'passing' | 'lasting';

/** What is in neither list waits. */
export function separatePinned(
  draft: Draft,
  holdings: Holdings,
  additions: readonly Addition[],
  pinned: RangeSet,
  demand: Demand,
  supply: Supply,
): Separation {
  const { name, object } = holdings.pool;
  const notYet = new RangeSet(holdings.layout())
    .without(new RangeSet([...object.entries, ...additions.map(({ range }) => range)]))
    .without(holdings.written);
  const canSplit = (family: Family): boolean => draft.model.smallestEntry(name, family) === 1;

  const rivalryIn = cached((family: Family): Rivalry => {
    const rivals = demand.anyAddress.filter(
      ({ growable, families }) => growable.includes(name) && families.includes(family),
    );
    if (rivals.length === 0) return 'none';
    if (!canSplit(family)) return 'lasting';
    // Counted as though no rival shares, since any of them may take a free address instead.
    if (demand.free(name, family, pinned.with(notYet.ranges)) >= rivals.length) return 'settled';
    // If those placed here only share, no room is on its way: they may be waiting for this very address.
    const isTaken = (each: Family): boolean => (supply.stocks.get(name)?.[each].taken ?? 0) > 0;
    // One that makes do with its other family comes back for this one, and room is then ordered for it.
    const isRoomComing =
      isTaken(family) || rivals.some(({ needs, families }) => needs === 'some' && families.some(isTaken));
    return isRoomComing || rivals.some((rival) => (supply.placed.get(rival) ?? name) !== name) ? 'passing' : 'lasting';
  });

  const fixed = additions.filter(({ range }) => pinned.overlaps(range));
  const held = fixed.filter(
    ({ block }) => rivalryIn(block.family) === 'passing' && draft.waitsUntil(block.since + COURTESY_MS),
  );
  // A Service takes its two addresses together, so one that went out alone would lie open to anybody.
  const absent = notYet.with(held.flatMap(({ range }) => pinned.inside(range)));
  const incomplete = demand.readyFixed.filter(({ addresses }) => addresses.some((address) => absent.has(address)));
  const waitsForOtherHalf = ({ block, range }: Addition): boolean =>
    canSplit(block.family) &&
    incomplete.some(({ addresses }) => addresses.some((address) => contains(range, address))) &&
    draft.waitsUntil(block.since + COURTESY_MS);

  const outcome: Separation = { ordinary: [], last: [], isContested: false };
  for (const addition of additions) {
    const { block, range } = addition;
    const rivalry = pinned.overlaps(range) ? rivalryIn(block.family) : undefined;
    if (rivalry && (held.includes(addition) || waitsForOtherHalf(addition))) {
      outcome.ordinary.push(...pinned.outside(range));
    } else if (!rivalry || rivalry === 'none') {
      (pinned.covers(range) ? outcome.last : outcome.ordinary).push(range);
    } else {
      outcome.ordinary.push(...(canSplit(block.family) ? pinned.outside(range) : [range]));
      if (canSplit(block.family)) outcome.last.push(...pinned.inside(range));
      outcome.isContested ||= rivalry !== 'settled';
    }
  }
  return outcome;
}
