// Decides each pool's entries and their order. The target turns that into writes.
import type { Address } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Action } from '../../core/action.ts';
import type { Change, Demand, Publication } from '../../targets/contract.ts';
import { describeRanges, rejoin } from '../../targets/entry-list.ts';
import type { EntryNote } from '../../targets/entry-notes.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import type { Memory } from '../memory.ts';
import { awaitsConfirmation } from '../inventory/confirmation.ts';
import { ownRanges } from '../own-addresses.ts';
import { type Inventory, type Pool, poolCondition, withRecord } from '../pool.ts';
import { type Addition, wantedEntries } from '../pool-entries.ts';
import { positionAdditions } from './contention.ts';
import { leavingEntries } from './leaving.ts';

/** How long a block waits for those that were ordered with it, so that one edit publishes them all. */
const SIBLINGS_MS = 200;

export interface Published {
  readonly inventory: Inventory;
  readonly publications: readonly Publication[];
  readonly changes: readonly Change[];
  readonly takenOut: Memory['takenOut'];
}

interface PublishedPool {
  readonly pool: Pool;
  readonly publication: Publication;
  /** The draining addresses that leave with this publication. */
  readonly drained: readonly Range[];
}

export function publish(context: PlanContext, inventory: Inventory, growth: Growth): Published {
  const published = [...inventory.pools.values()].map((pool) => publishPool(context, pool, growth));
  const publications = published.map(({ publication }) => publication);
  const actions = published.flatMap((each) => describe(context, each));
  return {
    inventory: { ...inventory, pools: new Map(published.map(({ pool }) => [pool.name, pool])) },
    publications,
    changes: context.model.changes(publications).map((change) => withEntryActions(change, actions)),
    takenOut: new Map(
      publications.map(({ policy, written, entries }) => [policy.name, written.without(new RangeSet(entries))]),
    ),
  };
}

function publishPool(context: PlanContext, pool: Pool, growth: Growth): PublishedPool {
  const { record, policy, object } = pool;
  const { live, written, idleKept } = pool.entries;
  const { own, staying, additions, refusals } = wantedEntries(context, pool);
  for (const cause of refusals) context.decide.condition(poolCondition(pool, cause));
  const isOnHold = mustWait(context, pool);
  const arrived = withoutEarlyArrivals(context, pool, isOnHold ? [] : additions);
  const owed = growth.demand.readyFixed.filter((each) => each.pool === pool.name).flatMap(({ addresses }) => addresses);
  const fixed = RangeSet.of(owed).with(idleKept.ranges);
  const { ordinary, last, isContested } = positionAdditions(context, pool, arrived, fixed, growth);
  const needed = new RangeSet([...own, ...staying, ...ordinary, ...last]);
  const { lingering, drained } = leavingEntries(context, pool, needed);
  const reserved = reservedSince(context, pool, growth.demand, owed, isContested);

  // An entry that is leaving stays in the record until it is seen to be gone, or it would pass for hand-written.
  const stillOurs = live.with(staying);
  const kept = record.entries.flatMap((entry) => stillOurs.inside(entry));
  const tail = kept.findLastIndex((entry) => !fixed.covers(entry)) + 1;
  const inOrder = [...kept.slice(0, tail), ...ordinary, ...kept.slice(tail), ...last];
  const entries = rejoined(inOrder, arrived, written, fixed);
  const stillOwn = new RangeSet([...pool.entries.own, ...own]);
  const addresses = ownRanges(pool).flatMap((range) => stillOwn.inside(range));
  const created =
    entries.length + addresses.length > 0 && (record.created || !object.exists || pool.entries.own.length > 0);

  const wanted = (isOnHold ? new RangeSet(object.entries.flatMap((entry) => needed.inside(entry))) : needed).with(
    lingering,
  );
  const publication = {
    policy,
    entries: [...addresses, ...entries].flatMap((entry) => wanted.inside(entry)),
    written: written.with([...addresses, ...entries]),
    note: noteOf(pool),
    created,
    reserved: reserved !== undefined,
  };
  return {
    pool: withRecord(pool, { entries, addresses, created, reservedSince: reserved }),
    publication,
    drained,
  };
}

/** Nothing enters a pool while addresses that Services may already have are about to. It would move those Services. */
function mustWait(context: PlanContext, pool: Pool): boolean {
  const { record, provider } = pool;
  const isClaiming = record.intents.some(
    ({ order, at }) => at && provider.busy.has(order) && context.held.overlaps(at),
  );
  return isClaiming || awaitsConfirmation(context, pool);
}

function withoutEarlyArrivals(
  { decide }: PlanContext,
  pool: Pool,
  additions: readonly Addition[],
): readonly Addition[] {
  if (!pool.record.intents.some(({ order }) => pool.provider.busy.has(order))) return additions;
  return additions.filter(({ block }) => !decide.waitUntil(block.since + SIBLINGS_MS));
}

/**
 * A block that comes back after a drain is one entry again, in the place of its first piece. One with a `fixed` address
 * stays in pieces, since their order is what keeps that address for its Service.
 */
function rejoined(entries: Range[], additions: readonly Addition[], written: RangeSet, fixed: RangeSet): Range[] {
  const wholes = new Set(additions.flatMap(({ block }) => block.usable).filter((range) => written.overlaps(range)));
  if (wholes.size === 0) return entries;
  const listed = new RangeSet(entries);
  const complete = [...wholes].filter((whole) => listed.covers(whole) && !fixed.overlaps(whole));
  const items = entries.map((range) => ({ range }));
  return rejoin(items, complete, (range) => [{ range }]).map(({ range }) => range);
}

/** Since when the pool is closed to Services that would take any address, while others collect the fixed ones `owed` to them. */
function reservedSince(
  { now, decide }: PlanContext,
  { name, policy, record, entries }: Pool,
  demand: Demand,
  owed: readonly Address[],
  isContested: boolean,
): number | undefined {
  if (owed.length === 0) return undefined;
  const isComingBack = owed.some((address) => entries.written.has(address) && !entries.live.has(address));
  const hasRivals = demand.anyAddress.some(({ growable }) => growable.includes(name));
  const since =
    record.reservedSince ?? (policy.declared && hasRivals && (isContested || isComingBack) ? now : undefined);
  return since !== undefined && decide.waitUntil(since + ALLOCATOR_WAIT_MS) ? since : undefined;
}

function describe({ unwritable, memory }: PlanContext, { pool, publication, drained }: PublishedPool): Action[] {
  const present = pool.entries.live.with(pool.entries.own);
  const missing = publication.entries.flatMap((entry) => present.outside(entry));
  const isRetry = unwritable.has(pool.name);
  const isWiped = (range: Range): boolean =>
    !isRetry && pool.entries.written.covers(range) && !memory?.takenOut.get(pool.name)?.covers(range);
  const [wiped, fresh] = [missing.filter(isWiped), missing.filter((range) => !isWiped(range))];
  const action = (type: Action['type'], ranges: readonly Range[], reason: string): Action[] =>
    ranges.length === 0 ? [] : [{ type, pool: pool.name, subject: describeRanges(ranges), reason }];
  return [
    ...action('restore', wiped, 'it was missing from the pool'),
    ...action('publish', fresh, 'it is ready for use'),
    ...action('narrow', drained, 'it is draining, and no Service holds it'),
  ];
}

/** A change writes its pools' entries in its first step. */
function withEntryActions(change: Change, actions: readonly Action[]): Change {
  const own = actions.filter(({ pool }) => change.pools.includes(pool));
  const steps = change.steps.map((step, index) => (index > 0 ? step : { ...step, actions: [...own, ...step.actions] }));
  return { ...change, steps };
}

/** What the pool object is to say about whose its entries are. */
function noteOf({ record, object, synced, awaitsTakeOver }: Pool): EntryNote {
  // Until every block has been found, the old note may know more than the record.
  const old = synced && !awaitsTakeOver ? undefined : object.note;
  // A provider's entry that the record lacks stays noted while it stands there, or it would pass for hand-written.
  const standing = object.entries.filter((entry) => object.note?.granted.covers(entry));
  const addressesOf = (isCarved: boolean, noted: readonly Range[] = []): RangeSet => {
    const blocks = record.blocks.filter(({ kind }) => (kind === 'carved') === isCarved);
    return new RangeSet([...blocks.flatMap(({ usable }) => usable), ...noted]);
  };
  return {
    carved: addressesOf(true, old?.carved.ranges),
    granted: addressesOf(false, old?.granted.ranges ?? standing),
  };
}
