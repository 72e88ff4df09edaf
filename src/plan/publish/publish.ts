// Decides each pool's entries and their order. The target turns that into writes.
import type { Address } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Action } from '../../core/action.ts';
import { extended } from '../../core/collections.ts';
import type { Change, Demand, Publication } from '../../targets/contract.ts';
import { describeRanges, rejoin } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, decided, forEach, shortWait } from '../decisions.ts';
import { COURTESY_MS } from '../grow/fixed-addresses.ts';
import type { Growth } from '../grow/grow.ts';
import type { Memory } from '../memory.ts';
import { awaitsConfirmation } from '../inventory/confirmation.ts';
import { ownRanges } from '../own-addresses.ts';
import { type Inventory, type Pool, poolCondition, withRecord } from '../pool.ts';
import { type Addition, wantedEntries } from '../pool-entries.ts';
import { positionAdditions } from './contention.ts';
import { leavingEntries } from './leaving.ts';
import { noteOf } from './note.ts';

/** How long a block waits for those that were ordered with it, so that one edit publishes them all. */
const SIBLINGS_MS = 200;

export interface Published {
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

export function publish(context: PlanContext, inventory: Inventory, growth: Growth): Decided<Inventory> & Published {
  const published = forEach([...inventory.pools.values()], (pool) => publishPool(context, pool, growth));
  const publications = published.state.map(({ publication }) => publication);
  const actions = published.state.flatMap((each) => describe(context, each));
  return extended(published, {
    state: { ...inventory, pools: new Map(published.state.map(({ pool }) => [pool.name, pool])) },
    publications,
    changes: context.model.changes(publications).map((change) => withEntryActions(change, actions)),
    takenOut: new Map(
      publications.map(({ policy, written, entries }) => [policy.name, written.without(new RangeSet(entries))]),
    ),
  });
}

function publishPool(context: PlanContext, pool: Pool, growth: Growth): Decided<PublishedPool> {
  const { record, policy, object } = pool;
  const { live, written, idleKept } = pool.entries;
  const { own, staying, additions, refusals, needsRelist } = wantedEntries(context, pool);
  const isOnHold = mustWait(context, pool);
  const arrived = withoutEarlyArrivals(context, pool, isOnHold ? [] : additions);
  const owed = growth.demand.readyFixed.filter((each) => each.pool === pool.name).flatMap(({ addresses }) => addresses);
  const fixed = RangeSet.of(owed).with(idleKept.ranges);
  const positions = positionAdditions(context, pool, arrived.state, fixed, growth);
  const { ordinary, last, isContested } = positions.state;
  const needed = new RangeSet([...own, ...staying, ...ordinary, ...last]);
  const leaving = leavingEntries(context, pool, needed);
  const { lingering, drained } = leaving.state;
  const reserved = reservedSince(context, pool, growth.demand, owed, isContested);

  // An entry that is leaving stays in the record until it is seen to be gone, or it would pass for hand-written.
  const stillOurs = live.with(staying);
  const kept = record.entries.flatMap((entry) => stillOurs.inside(entry));
  const tail = kept.findLastIndex((entry) => !fixed.covers(entry)) + 1;
  const inOrder = [...kept.slice(0, tail), ...ordinary, ...kept.slice(tail), ...last];
  const entries = rejoined(inOrder, arrived.state, written, fixed);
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
    reserved: reserved.state !== undefined,
  };
  const conditions = refusals.map((cause) => poolCondition(pool, cause));
  return decided([{ conditions, needsRelist }, arrived, positions, leaving, reserved], {
    pool: withRecord(pool, { entries, addresses, created, reservedSince: reserved.state }),
    publication,
    drained,
  });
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
  { now }: PlanContext,
  pool: Pool,
  additions: readonly Addition[],
): Decided<readonly Addition[]> {
  if (!pool.record.intents.some(({ order }) => pool.provider.busy.has(order))) return { state: additions };
  const dueAt = ({ block }: Addition): number => block.since + SIBLINGS_MS;
  return { state: additions.filter((each) => dueAt(each) <= now), ...shortWait(additions.map(dueAt), now) };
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
  { now }: PlanContext,
  { name, policy, record, entries }: Pool,
  demand: Demand,
  owed: readonly Address[],
  isContested: boolean,
): Decided<number | undefined> {
  if (owed.length === 0) return { state: undefined };
  const isComingBack = owed.some((address) => entries.written.has(address) && !entries.live.has(address));
  const hasRivals = demand.anyAddress.some(({ growable }) => growable.includes(name));
  const since =
    record.reservedSince ?? (policy.declared && hasRivals && (isContested || isComingBack) ? now : undefined);
  if (since === undefined || since + COURTESY_MS <= now) return { state: undefined };
  return { state: since, ...shortWait([since + COURTESY_MS], now) };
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
