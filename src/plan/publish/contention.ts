// Keeps a fixed address for the Service that asked for it. An allocator takes the first free address and reserves nothing:
// if 192.0.2.5 is published for one Service while another waits for any address, that rival may get it. So a fixed
// address goes last in the list, and only once its rivals have room before it.
import type { Family } from '../../addresses/address.ts';
import { contains, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import type { Pool } from '../pool.ts';
import { type Addition, layoutOf } from '../pool-entries.ts';

/** Where new addresses go in the pool's list. An address that is in neither list is held back for a later pass. */
export interface Positions {
  readonly ordinary: readonly Range[];
  readonly last: readonly Range[];
  /** A fixed address goes out although its rivals have no room. */
  readonly isContested: boolean;
}

/** There are no rivals; they have room before the fixed addresses; they will in a moment; or they will not. */
type Contention = 'none' | 'settled' | 'passing' | 'lasting';

export function positionAdditions(
  context: PlanContext,
  pool: Pool,
  additions: readonly Addition[],
  fixed: RangeSet,
  growth: Growth,
): Positions {
  const ranges = additions.map(({ range }) => range);
  if (!ranges.some((range) => fixed.overlaps(range))) return { ordinary: ranges, last: [], isContested: false };
  const stillToCome = new RangeSet(layoutOf(context, pool))
    .without(new RangeSet([...pool.object.entries, ...ranges]))
    .without(pool.entries.written);
  const canSplit = (family: Family): boolean => context.model.smallestEntry(pool.name, family) === 1;
  const unavailable = fixed.with(stillToCome.ranges);
  const contentionIn = cached((family: Family) =>
    contentionFor(pool.name, family, canSplit(family), unavailable, growth),
  );

  const deadlineOf = ({ block }: Addition): number => block.since + ALLOCATOR_WAIT_MS;
  const mayWait = additions.filter((each) => fixed.overlaps(each.range) && deadlineOf(each) > context.now);
  const forRivals = mayWait.filter(({ block }) => contentionIn(block.family) === 'passing');
  // A Service takes its two addresses together, so one that went out alone would lie open to anybody.
  const absent = stillToCome.with(forRivals.flatMap(({ range }) => fixed.inside(range)));
  const incomplete = growth.demand.readyFixed.filter(({ addresses }) => addresses.some((each) => absent.has(each)));
  const forOtherHalf = mayWait.filter(
    ({ block, range }) =>
      canSplit(block.family) && incomplete.some(({ addresses }) => addresses.some((each) => contains(range, each))),
  );
  const heldBack = new Set([...forRivals, ...forOtherHalf]);

  const [ordinary, last]: [Range[], Range[]] = [[], []];
  let isContested = false;
  for (const addition of additions) {
    const { block, range } = addition;
    const contention = fixed.overlaps(range) ? contentionIn(block.family) : 'none';
    if (heldBack.has(addition)) {
      ordinary.push(...fixed.outside(range));
    } else if (contention === 'none') {
      (fixed.covers(range) ? last : ordinary).push(range);
    } else {
      ordinary.push(...(canSplit(block.family) ? fixed.outside(range) : [range]));
      if (canSplit(block.family)) last.push(...fixed.inside(range));
      isContested ||= contention !== 'settled';
    }
  }
  for (const addition of heldBack) context.decide.waitUntil(deadlineOf(addition));
  return { ordinary, last, isContested };
}

/** `unavailable` are the addresses that rivals cannot count on. Unless `canSplit`, a fixed address is published with its block. */
function contentionFor(
  pool: string,
  family: Family,
  canSplit: boolean,
  unavailable: RangeSet,
  { demand, balances, placed }: Growth,
): Contention {
  const rivals = demand.anyAddress.filter(
    ({ growable, families }) => growable.includes(pool) && families.includes(family),
  );
  if (rivals.length === 0) return 'none';
  if (!canSplit) return 'lasting';
  // Counted as though no rival shares, since any of them may take a free address instead.
  if (demand.free(pool, family, unavailable) >= rivals.length) return 'settled';
  // If the rivals placed here only share, no room is on its way: they may be waiting for this very address.
  const isTaken = (each: Family): boolean => (balances.get(pool)?.[each].taken ?? 0) > 0;
  // A rival that makes do with its other family comes back for this one, and room is then ordered for it.
  const isRoomComing =
    isTaken(family) || rivals.some(({ needs, families }) => needs === 'some' && families.some(isTaken));
  return isRoomComing || rivals.some((rival) => (placed.get(rival) ?? pool) !== pool) ? 'passing' : 'lasting';
}
