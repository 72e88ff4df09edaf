// One pass of a deliberate release, made on a fresh list. It only starts a block on its way: the grace and the release
// itself are the planner's, so that the command and the controller can each go on where the other stopped.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Work } from '../../controller/applier.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import { addressesOf, stateOf } from '../../ledger/records.ts';
import { type BlockRecord, holdsAnything, type Ledger } from '../../ledger/types.ts';
import { readCall } from '../../plan/calls.ts';
import type { PlanContext } from '../../plan/context.ts';
import { type Decisions, merge } from '../../plan/decisions.ts';
import { isLeftover, isManaged } from '../../plan/policies.ts';
import {
  inStoredOrder,
  type Inventory,
  ownerOf,
  type Pool,
  poolIn,
  replaceBlock,
  withPool,
  withRecord,
} from '../../plan/pool.ts';
import { type LeavingBlock, releaseAfterGrace } from '../../plan/shrink/release.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import type { Change, Publication } from '../../targets/contract.ts';
import { keyOf, listBlocks, type ListedBlock } from './listed-blocks.ts';
import { type ControllerState, poolOf, refusals, useOf } from './refusals.ts';
import { barePolicy, poolsListing, type Snapshot } from './snapshot.ts';

export interface Outcome {
  readonly result: 'released' | 'refused' | 'kept' | 'failed';
  readonly reason: string;
}

export interface ReleaseJob {
  /** Those without an outcome yet. */
  readonly items: readonly ListedBlock[];
  /** Whether the ledger has been told. */
  readonly hasBegun: boolean;
  readonly controller: ControllerState;
  readonly graceMs: number;
}

export interface ReleaseStep extends Required<Omit<Work, 'trials'>> {
  /** By `keyOf`. They hold once the work has been applied. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
  readonly requeueAt: number;
}

/** What one pass does with one block. */
type Progress = Partial<Decisions> & {
  readonly state: Inventory;
  readonly outcome?: Outcome;
  /** Entries to take out of the block's pool, and to put back. */
  readonly leaving?: readonly Range[];
  readonly returning?: readonly Range[];
};

export function releaseStep(snapshot: Snapshot, job: ReleaseJob): ReleaseStep {
  const { context } = snapshot;
  const { providers, cluster } = context;
  const current = new Map(listBlocks(providers, snapshot).map((item) => [keyOf(item), item]));
  const items = job.items.map((item) => current.get(keyOf(item)) ?? item);
  const refused = job.hasBegun
    ? []
    : refusals(items, { cluster: cluster.id, providers, snapshot, controller: job.controller });

  const reads = context.calls.made.length;
  const byPool = new Map<string, Progress[]>();
  const outcomes = new Map<string, Outcome>();
  let { inventory } = snapshot;
  for (const [index, item] of items.entries()) {
    const record = poolOf(snapshot, item)?.record.blocks.find((each) => keyOf(each) === keyOf(item));
    const reason = refused[index];
    if (reason !== undefined) {
      outcomes.set(keyOf(item), { result: 'refused', reason });
    } else if (!record) {
      outcomes.set(keyOf(item), current.has(keyOf(item)) ? STILL_SHOWN : GONE_ALREADY);
    } else {
      const progress = advance({ context, inventory }, job, item, record);
      inventory = progress.state;
      byPool.set(item.pool, [...(byPool.get(item.pool) ?? []), progress]);
      if (progress.outcome) outcomes.set(keyOf(item), progress.outcome);
    }
  }

  const { calls, actions, requeueAt } = merge([
    context.decide.finish(context.calls.made.slice(reads)),
    ...[...byPool.values()].flat(),
  ]);
  const changes = changesFor({ context, inventory }, byPool);
  for (const item of items) {
    const [listedIn] = poolsListing(context, item.cidr);
    if (listedIn === undefined || outcomes.has(keyOf(item)) || calls.length > 0) continue;
    if (changes.some(({ pools }) => pools.includes(listedIn))) continue;
    const reason = `its entry cannot be taken out of pool ${listedIn}: see \`poolsync doctor\``;
    outcomes.set(keyOf(item), { result: 'failed', reason });
  }
  return { ledger: ledgerOf({ context, inventory }, byPool), actions, changes, calls, outcomes, requeueAt };
}

const GONE_ALREADY: Outcome = { result: 'released', reason: 'it is gone already' };
const STILL_SHOWN: Outcome = {
  result: 'failed',
  reason: 'it has left the ledger, yet its provider still shows it: try again',
};

function advance({ context, inventory }: Snapshot, job: ReleaseJob, item: ListedBlock, record: BlockRecord): Progress {
  if (isIn(record, 'withdrawn', 'releasing')) return moveOn({ context, inventory }, job, item, record);
  if (job.hasBegun && !isIn(record, 'gone'))
    return { state: inventory, outcome: { result: 'kept', reason: 'the controller has put it back' } };
  // A reservation that was never granted has been in no pool, and needs no grace.
  const leaving = isIn(record, 'pending', 'denied')
    ? enter(
        { ...record, ...(item.block && record.rejected === undefined && addressesOf(item.block)) },
        'releasing',
        context.now,
      )
    : enter(record, 'withdrawn', context.now);
  return moveOn({ context, inventory: replaceBlock(inventory, item.pool, record, leaving) }, job, item, leaving);
}

function moveOn(snapshot: Snapshot, { graceMs }: ReleaseJob, item: ListedBlock, record: LeavingBlock): Progress {
  const { context, inventory } = snapshot;
  const pool = poolIn(inventory, item.pool);
  const provider = record.kind === 'carved' ? undefined : providerOf(record, context.providers);
  const observed = provider?.observed.get(record.id);
  const isListed = poolsListing(context, item.cidr).length > 0;
  const isLost = observed && (!observed.block || !isOwnedBy(observed.block, ownerOf(context, pool)));
  if (isLost && !isListed) {
    const outcome: Outcome = observed.block
      ? { result: 'refused', reason: "it no longer carries this pool's tags, and has only been taken out of the pool" }
      : { result: 'released', reason: `${record.provider} has taken it back` };
    return {
      state: forgetEntries(replaceBlock(inventory, pool.name, record, remove(record)), pool.name, record),
      outcome,
    };
  }
  const failure = provider && failureOf(provider, record.id);
  if (failure !== undefined)
    return { state: inventory, outcome: { result: 'failed', reason: `${failure}. Run this again to finish` } };

  const use = useOf(snapshot, item);
  if (use !== undefined) return putBack(snapshot, pool, record, provider, use);
  if (isListed) {
    const withdrawn = enter(record, 'withdrawn', record.since);
    return { state: replaceBlock(inventory, pool.name, record, withdrawn), leaving: record.usable };
  }
  const next = releaseAfterGrace(context, inventory, pool.name, record, { graceMs, isHeldBack: false });
  if (poolIn(next, pool.name).record.blocks.length === pool.record.blocks.length) return { state: next };
  const outcome: Outcome = { result: 'released', reason: 'its addresses are free again' };
  return { state: forgetEntries(next, pool.name, record), outcome };
}

/** What ends the tries at a block. The pause while it detaches does not. */
export function failureOf({ backoffs, outage }: ProviderState, id: string): string | undefined {
  const backoff = backoffs.get(id);
  return (backoff && backoff.reason !== 'Detaching' ? backoff : outage)?.message;
}

function putBack(
  { context, inventory }: Snapshot,
  pool: Pool,
  record: LeavingBlock,
  provider: ProviderState | undefined,
  use: string,
): Progress {
  const observed = provider?.observed.get(record.id);
  // After a try at releasing it, only a direct read shows what is left of it.
  if (provider && (!observed || (observed.block && !observed.direct)))
    return { state: inventory, calls: [readCall(provider, record.id)] };
  const shown = !observed ? 'active' : observed.block ? stateOf(observed.block) : 'gone';
  const found = shown === 'active' && record.rejected !== undefined ? 'denied' : shown;
  const state = replaceBlock(inventory, pool.name, record, enter(record, found, context.now));
  // The settings of a leftover pool went with its object, and default ones could hand its addresses to anybody.
  const hasPlace =
    pool.object.exists || pool.object.mayBeEmptied || (isManaged(context.policies, pool.name) && pool.policy.declared);
  if (found !== 'active' || !hasPlace) {
    const reason = `${use}. The controller publishes it again once it manages pool ${pool.name}`;
    return { state, outcome: { result: 'kept', reason } };
  }
  const listed = new RangeSet(context.observation.listings.map(({ range }) => range));
  const missing = new RangeSet(pool.record.entries).without(listed);
  const returning = record.usable.flatMap((range) => missing.inside(range));
  return { state, returning, outcome: { result: 'kept', reason: `${use}, so it is back in its pool` } };
}

function forgetEntries(inventory: Inventory, name: string, { usable }: BlockRecord): Inventory {
  const pool = poolIn(inventory, name);
  const released = new RangeSet(usable);
  return withPool(
    inventory,
    withRecord(pool, { entries: pool.record.entries.flatMap((each) => released.outside(each)) }),
  );
}

/** Only entries change. The one exception is a pool of ours, which goes with its last entry and comes back with its first. */
function changesFor({ context, inventory }: Snapshot, byPool: ReadonlyMap<string, readonly Progress[]>): Change[] {
  const publications = [...byPool].flatMap(([name, steps]): Publication[] => {
    const { object, policy, record } = poolIn(inventory, name);
    const entries = steps.flatMap(({ returning = [] }) => returning);
    const written = new RangeSet([...steps.flatMap(({ leaving = [] }) => leaving), ...entries]);
    if (written.size === 0n) return [];
    const isEmptied = entries.length === 0 && object.entries.every((entry) => written.covers(entry));
    const applied = object.exists ? barePolicy(name, isEmptied && object.ours) : policy;
    return [{ policy: applied, entries, written, created: record.created, reserved: false }];
  });
  const policies = publications.map(({ policy }) => policy);
  const model = context.observation.model(policies, context.families);
  return model.changes(publications).filter(({ pools }) => pools.length > 0);
}

/** The records of other managed pools are the controller's business, unless the whole ledger is being rebuilt. */
function ledgerOf({ context, inventory }: Snapshot, touched: ReadonlyMap<string, unknown>): Ledger {
  const records = [...inventory.pools.values()].flatMap(({ name, record }) => {
    if (isOursToWrite(context, name) || touched.has(name)) return holdsAnything(record) ? record : [];
    return context.ledger?.find((each) => each.name === name) ?? [];
  });
  return inStoredOrder(context, records);
}

function isOursToWrite({ ledger, policies }: PlanContext, pool: string): boolean {
  return !ledger || isLeftover(policies, pool);
}
