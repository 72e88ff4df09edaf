// Decides a pool's entries and their order.
import type { Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Demand, Publication } from '../targets/contract.ts';
import type { Action } from '../core/action.ts';
import { describeRanges } from '../targets/entry-list.ts';
import { type Draft, notify } from './draft.ts';
import type { Holdings } from './holdings.ts';
import { COURTESY_MS, separatePinned } from './pinning.ts';
import type { Supply } from './supply.ts';

/** How long a block waits for those that were ordered with it, so that one edit publishes them all. */
const SIBLINGS_MS = 200;

export function publish(
  draft: Draft,
  holdings: Holdings,
  demand: Demand,
  supply: Supply,
): { publication: Publication; actions: Action[] } {
  const { pool, live, written } = holdings;
  const { book, policy, object } = pool;
  const { staying, additions, objections } = holdings.wanted();
  for (const objection of objections) notify(draft, pool, objection);

  const hasSiblings = book.intents.some(({ order }) => pool.facts.busy.has(order));
  const arrived = additions.filter(({ block }) => !hasSiblings || !draft.waitsUntil(block.since + SIBLINGS_MS));
  const owed = demand.readyFixed.filter((arrival) => arrival.pool === pool.name).flatMap(({ addresses }) => addresses);
  const pinned = RangeSet.of(owed).with(holdings.idleKept.ranges);
  const { ordinary, last, isContested } = separatePinned(draft, holdings, arrived, pinned, demand, supply);

  // What is leaving stays on the books until it is seen to be gone, or it would pass for hand-written.
  const wanted = new RangeSet([...staying, ...lingering(draft, holdings), ...ordinary, ...last]);
  const stillOurs = live.with(staying);
  const kept = book.entries.flatMap((entry) => stillOurs.inside(entry));
  const tail = kept.findLastIndex((entry) => !pinned.covers(entry)) + 1;
  book.entries = [...kept.slice(0, tail), ...ordinary, ...kept.slice(tail), ...last];
  if (!object.exists && book.entries.length > 0) book.created = true;
  if (book.entries.length === 0) delete book.created;

  const isComingBack = owed.some((address) => written.has(address) && !live.has(address));
  const hasRivals = demand.anyAddress.some(({ growable }) => growable.includes(pool.name));
  if (policy.declared && hasRivals && owed.length > 0 && (isContested || isComingBack))
    book.reservedSince ??= draft.now;
  if (book.reservedSince !== undefined && (owed.length === 0 || !draft.waitsUntil(book.reservedSince + COURTESY_MS))) {
    delete book.reservedSince;
  }

  const publication = {
    policy,
    entries: book.entries.flatMap((entry) => wanted.inside(entry)),
    written: written.with(book.entries),
    created: book.created ?? false,
    reserved: book.reservedSince !== undefined,
  };
  return { publication, actions: describe(draft, holdings, publication) };
}

/** Every try at taking an entry out rests on a fresh list, not only the first: a Service may have landed in it since. */
function lingering(draft: Draft, { pool, live }: Holdings): Range[] {
  const leaving = pool.book.blocks.filter(({ state }) => state === 'withdrawn' || state === 'releasing');
  const listed = leaving.flatMap(({ usable }) => usable.flatMap((range) => live.inside(range)));
  return listed.length === 0 || draft.isConfirmed() ? [] : listed;
}

function describe(draft: Draft, { pool, live, written }: Holdings, { entries }: Publication): Action[] {
  const missing = entries.flatMap((entry) => live.outside(entry));
  const isRetry = draft.input.unwritable.has(pool.name);
  const wiped = isRetry ? [] : missing.filter((range) => written.covers(range));
  const fresh = missing.filter((range) => !wiped.includes(range));
  const action = (type: Action['type'], ranges: Range[], reason: string): Action[] =>
    ranges.length === 0 ? [] : [{ type, pool: pool.name, subject: describeRanges(ranges), reason }];
  return [
    ...action('restore', wiped, 'it was missing from the pool'),
    ...action('publish', fresh, 'it is ready for use'),
  ];
}
