// Decides each pool's entries and their order. The target turns that into writes.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Action } from '../../core/action.ts';
import { gather } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { Change, Publication } from '../../targets/contract.ts';
import { describeRanges, rejoin } from '../../targets/entry-list.ts';
import type { EntryNote } from '../../targets/entry-notes.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import type { Memory } from '../memory.ts';
import { awaitsConfirmation } from '../inventory/confirmation.ts';
import { type Addition, offerOf, type PoolOffer, rangesOn, withClosure, type Withheld } from '../offer/offer.ts';
import { type Contention, contentionIn } from '../offer/rivals.ts';
import { ownRanges } from '../own-addresses.ts';
import { type Inventory, type Pool, poolCondition, withRecord } from '../pool.ts';
import { lingeringEntries } from './leaving.ts';

/** How long a block waits for those that were ordered with it, so that one edit publishes them all. */
const SIBLINGS_MS = 200;

export interface Published {
  readonly inventory: Inventory;
  readonly publications: readonly Publication[];
  readonly changes: readonly Change[];
  readonly takenOut: Memory['takenOut'];
  /** By pool. */
  readonly withheld: ReadonlyMap<string, readonly Withheld[]>;
  /** By the UID of a Service whose fixed address is kept out of its pool. */
  readonly contested: ReadonlyMap<string, Cause>;
}

interface PublishedPool {
  readonly pool: Pool;
  readonly publication: Publication;
  readonly withheld: readonly Withheld[];
  readonly contested: Published['contested'];
}

export function publish(context: PlanContext, inventory: Inventory, live: LiveDemand, growth: Growth): Published {
  const published = [...inventory.pools.values()].map((pool) => publishPool(context, pool, live, growth));
  const publications = published.map(({ publication }) => publication);
  const actions = published.flatMap((each) => describe(context, each));
  return {
    inventory: { ...inventory, pools: new Map(published.map(({ pool }) => [pool.name, pool])) },
    publications,
    changes: context.model.changes(publications).map((change) => withEntryActions(change, actions)),
    withheld: new Map(published.map(({ pool, withheld }) => [pool.name, withheld])),
    contested: new Map(published.flatMap(({ contested }) => [...contested])),
    takenOut: new Map(
      publications.map(({ policy, written, entries }) => [policy.name, written.without(new RangeSet(entries))]),
    ),
  };
}

function publishPool(context: PlanContext, start: Pool, live: LiveDemand, growth: Growth): PublishedPool {
  const { name, record, policy, object, entries: before } = start;
  const isOnHold = mustWait(context, start);
  const offerNow = (pool: Pool): PoolOffer => {
    const offer = offerOf(context, pool);
    return { ...offer, additions: isOnHold ? [] : withoutEarlyArrivals(context, pool, offer.additions) };
  };

  // A closed address is on offer only to a Service that would be given it, and only while no other would take it first.
  const owners = growth.demand.readyFixed.filter((each) => each.pool === name);
  const owed = RangeSet.of(gather(owners, ({ addresses }) => addresses));
  let pool = start.asked.size + owed.size > 0n ? { ...start, asked: owed } : start;
  let offer = offerNow(pool);
  const contention = owners.length > 0 ? contentionIn(context, pool, owners, rangesOn(offer), growth) : undefined;
  if (contention?.contested.ranges.length) {
    pool = withClosure({ ...pool, asked: owed.without(contention.contested) }, 'contested', contention.contested);
    offer = offerNow(pool);
  }
  for (const cause of offer.refusals) context.decide.condition(poolCondition(pool, cause));

  const needed = new RangeSet(rangesOn(offer));
  const lingering = lingeringEntries(context, pool, offer, needed, live);
  const wanted = (isOnHold ? new RangeSet(object.entries.flatMap((entry) => needed.inside(entry))) : needed).with(
    lingering,
  );
  const { entries, addresses } = nextEntries(pool, offer, owed);
  const created = entries.length + addresses.length > 0 && (record.created || !object.exists || before.own.length > 0);
  const reservedSince = policy.declared ? reservingSince(context, pool, contention, lingering) : undefined;

  return {
    pool: withRecord(pool, { entries, addresses, created, reservedSince }),
    publication: {
      policy,
      // A removed pool's object is made again only if it was ours.
      entries:
        policy.isRemoved && !policy.declared && !object.exists
          ? []
          : [...addresses, ...entries].flatMap((entry) => wanted.inside(entry)),
      written: before.written.with([...addresses, ...entries]),
      last: [...(pool.goingLast ?? []), ...(contention?.last.ranges ?? [])],
      note: noteOf(pool, addresses),
      created,
      reserved: reservedSince !== undefined,
      onlyFor: pool.onlyFor,
    },
    withheld: offer.withheld,
    contested: contention?.causes ?? new Map(),
  };
}

/** Since when the pool has been closed to Services that would take any address, if it is to stay so. */
function reservingSince(
  { now, decide, held }: PlanContext,
  { record, closures }: Pool,
  contention: Contention | undefined,
  lingering: readonly Range[],
): number | undefined {
  const since = record.reservedSince ?? (contention?.needsReserving || contention?.staysReserved ? now : undefined);
  if (since === undefined || contention?.staysReserved) return since;
  // A reserved address whose request was taken back leaves before the pool opens.
  const reserved = closures.find(({ reason }) => reason === 'reserved')?.addresses;
  const isLeaving = lingering.some((range) => reserved?.inside(range).some((each) => !held.covers(each)));
  const longestMs = isLeaving ? 3 * ALLOCATOR_WAIT_MS : contention ? ALLOCATOR_WAIT_MS : 0;
  return decide.waitUntil(since + longestMs) ? since : undefined;
}

/** What the record is to say. An entry that is leaving stays there until it is seen to be gone, or it would pass for hand-written. */
function nextEntries(pool: Pool, offer: PoolOffer, owed: RangeSet): { entries: Range[]; addresses: Range[] } {
  const { live, written, own } = pool.entries;
  const stillOurs = live.with(offer.staying);
  const unrecorded = written.without(new RangeSet(pool.record.entries)).ranges;
  const kept = [...pool.record.entries, ...unrecorded].flatMap((entry) => stillOurs.inside(entry));
  const added = offer.additions.flatMap(({ block, range }) => (block ? range : []));
  const inOrder = [
    ...kept,
    ...added.filter((range) => !owed.covers(range)),
    ...added.filter((range) => owed.covers(range)),
  ];
  const ownAdded = offer.additions.flatMap(({ block, range }) => (block ? [] : range));
  const stillOwn = new RangeSet([...own, ...ownAdded]);
  return {
    entries: rejoined(inOrder, offer.additions, written),
    addresses: ownRanges(pool).flatMap((range) => stillOwn.inside(range)),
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

function withoutEarlyArrivals({ decide }: PlanContext, pool: Pool, additions: Addition[]): Addition[] {
  if (!pool.record.intents.some(({ order }) => pool.provider.busy.has(order))) return additions;
  return additions.filter(({ block }) => !block || !decide.waitUntil(block.since + SIBLINGS_MS));
}

/** A block that is all on offer again is one entry, in the place of its first piece. */
function rejoined(entries: Range[], additions: readonly Addition[], written: RangeSet): Range[] {
  const wholes = new Set(
    additions.flatMap(({ block }) => block?.usable ?? []).filter((range) => written.overlaps(range)),
  );
  if (wholes.size === 0) return entries;
  const listed = new RangeSet(entries);
  const complete = [...wholes].filter((whole) => listed.covers(whole));
  const items = entries.map((range) => ({ range }));
  return rejoin(items, complete, (range) => [{ range }]).map(({ range }) => range);
}

const WHY_TAKEN_OUT: Partial<Record<Withheld['reason'], string>> = {
  lost: 'its block is lost',
  excluded: 'it is excluded',
  draining: 'it is draining',
  cluster: 'the cluster or its network uses it',
  kept: 'it is kept',
  reserved: 'it is reserved',
  remembered: 'it is remembered',
  spill: 'a preferred pool can still grow',
};

function describe({ unwritable, memory }: PlanContext, { pool, publication, withheld }: PublishedPool): Action[] {
  const present = pool.entries.live.with(pool.entries.own);
  const missing = publication.entries.flatMap((entry) => present.outside(entry));
  if (missing.length + withheld.length === 0) return [];
  const isRetry = unwritable.has(pool.name);
  const isWiped = (range: Range): boolean =>
    !isRetry && pool.entries.written.covers(range) && !memory?.takenOut.get(pool.name)?.covers(range);
  const [wiped, fresh] = [missing.filter(isWiped), missing.filter((range) => !isWiped(range))];
  const gone = present.without(new RangeSet(publication.entries));
  const takenOutFor = (reason: string): Range[] =>
    withheld.flatMap((each) => (each.reason === reason ? gone.inside(each.range) : []));
  const action = (type: Action['type'], ranges: readonly Range[], reason: string): Action[] =>
    ranges.length === 0 ? [] : [{ type, pool: pool.name, subject: describeRanges(ranges), reason }];
  return [
    ...action('restore', wiped, 'it was missing from the pool'),
    ...action('publish', fresh, 'it is ready for use'),
    ...Object.entries(WHY_TAKEN_OUT).flatMap(([reason, why]) =>
      action('narrow', takenOutFor(reason), `${why}, and no Service holds it`),
    ),
    ...action('narrow', takenOutFor('elsewhere'), 'the load balancer would give it out although it is spoken for'),
  ];
}

/** A change writes its pools' entries in its first step that is not about a Service. */
function withEntryActions(change: Change, actions: readonly Action[]): Change {
  const own = actions.filter(({ pool }) => change.pools.includes(pool));
  const at = change.steps.findIndex(({ write }) => write.kind.kind !== 'Service');
  const steps = change.steps.map((step, index) =>
    index !== at ? step : { ...step, actions: [...own, ...step.actions] },
  );
  return { ...change, steps };
}

/** What the pool object is to say about whose its entries are. */
function noteOf({ record, object, synced, awaitsTakeOver }: Pool, own: readonly Range[]): EntryNote {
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
    own: new RangeSet(own),
  };
}
