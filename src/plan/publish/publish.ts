// Decides each pool's entries and their order. The target turns that into writes.
import type { Address } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Action } from '../../core/action.ts';
import type { Change, Demand, Publication } from '../../targets/contract.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, forEach, merge, shortWait } from '../decisions.ts';
import { COURTESY_MS } from '../grow/fixed-addresses.ts';
import type { Growth } from '../grow/grow.ts';
import { type Inventory, type Pool, poolCondition, withRecord } from '../pool.ts';
import { type Addition, wantedEntries } from '../pool-entries.ts';
import { positionAdditions } from './contention.ts';

/** How long a block waits for those that were ordered with it, so that one edit publishes them all. */
const SIBLINGS_MS = 200;

export interface Published {
  readonly publications: readonly Publication[];
  readonly changes: readonly Change[];
}

export function publish(context: PlanContext, inventory: Inventory, growth: Growth): Decided<Inventory> & Published {
  const published = forEach([...inventory.pools.values()], (pool) => publishPool(context, pool, growth));
  const publications = published.state.map(({ publication }) => publication);
  const actions = published.state.flatMap(({ pool, publication }) => describe(context, pool, publication));
  return {
    ...published,
    state: { ...inventory, pools: new Map(published.state.map(({ pool }) => [pool.name, pool])) },
    publications,
    changes: context.model.changes(publications).map((change) => withEntryActions(change, actions)),
  };
}

function publishPool(
  context: PlanContext,
  pool: Pool,
  growth: Growth,
): Decided<{ pool: Pool; publication: Publication }> {
  const { record, policy, object } = pool;
  const { live, written, idleKept } = pool.entries;
  const { staying, additions, refusals, needsRelist } = wantedEntries(context, pool);
  const arrived = withoutEarlyArrivals(context, pool, additions);
  const owed = growth.demand.readyFixed.filter((each) => each.pool === pool.name).flatMap(({ addresses }) => addresses);
  const fixed = RangeSet.of(owed).with(idleKept.ranges);
  const positions = positionAdditions(context, pool, arrived.state, fixed, growth);
  const { ordinary, last, isContested } = positions.state;
  const lingering = lingeringEntries(context, pool);
  const reserved = reservedSince(context, pool, growth.demand, owed, isContested);

  // An entry that is leaving stays in the record until it is seen to be gone, or it would pass for hand-written.
  const stillOurs = live.with(staying);
  const kept = record.entries.flatMap((entry) => stillOurs.inside(entry));
  const tail = kept.findLastIndex((entry) => !fixed.covers(entry)) + 1;
  const entries = [...kept.slice(0, tail), ...ordinary, ...kept.slice(tail), ...last];
  const created = entries.length > 0 && (record.created || !object.exists);

  const wanted = new RangeSet([...staying, ...lingering.state, ...ordinary, ...last]);
  const publication = {
    policy,
    entries: entries.flatMap((entry) => wanted.inside(entry)),
    written: written.with(entries),
    created,
    reserved: reserved.state !== undefined,
  };
  const conditions = refusals.map((cause) => poolCondition(pool, cause));
  return {
    ...merge([{ conditions, needsRelist }, arrived, positions, lingering, reserved]),
    state: { pool: withRecord(pool, { entries, created, reservedSince: reserved.state }), publication },
  };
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
 * Every try at taking an entry out rests on a fresh list, not only the first. If the write that withdraws 192.0.2.0/30
 * fails, a Service may be given 192.0.2.1 before the retry.
 */
function lingeringEntries({ isFresh }: PlanContext, { record, entries }: Pool): Decided<readonly Range[]> {
  const leaving = record.blocks.filter(({ state }) => state === 'withdrawn' || state === 'releasing');
  const listed = isFresh ? [] : leaving.flatMap(({ usable }) => usable.flatMap((range) => entries.live.inside(range)));
  return { state: listed, needsRelist: listed.length > 0 };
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

function describe({ unwritable }: PlanContext, pool: Pool, { entries }: Publication): Action[] {
  const missing = entries.flatMap((entry) => pool.entries.live.outside(entry));
  const isRetry = unwritable.has(pool.name);
  const wiped = isRetry ? [] : missing.filter((range) => pool.entries.written.covers(range));
  const fresh = missing.filter((range) => !wiped.includes(range));
  const action = (type: Action['type'], ranges: Range[], reason: string): Action[] =>
    ranges.length === 0 ? [] : [{ type, pool: pool.name, subject: describeRanges(ranges), reason }];
  return [
    ...action('restore', wiped, 'it was missing from the pool'),
    ...action('publish', fresh, 'it is ready for use'),
  ];
}

/** A change writes its pools' entries in its first step. */
function withEntryActions(change: Change, actions: readonly Action[]): Change {
  const own = actions.filter(({ pool }) => change.pools.includes(pool));
  const steps = change.steps.map((step, index) => (index > 0 ? step : { ...step, actions: [...own, ...step.actions] }));
  return { ...change, steps };
}
