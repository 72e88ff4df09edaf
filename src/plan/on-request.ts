// The pass that `poolsync blocks release` asks for. It withdraws the named blocks, and leaves the rest to the usual phases,
// so that the command and the controller can each go on where the other stopped. It orders nothing.
import { RangeSet } from '../addresses/range-set.ts';
import { NOTHING_ON_OFFER } from '../config/config.ts';
import { withDefaults } from '../config/pool.ts';
import { enter, isIn } from '../ledger/lifecycle.ts';
import { addressesOf } from '../ledger/records.ts';
import { type BlockRecord, holdsAnything, type LastSettings, type Ledger } from '../ledger/types.ts';
import { isRead, type ProviderCall, providerOf, taggedPools } from '../providers/state.ts';
import type { Change, PoolPolicy, Publication } from '../targets/contract.ts';
import { contextOf, type PlanContext, type PlanInput } from './context.ts';
import type { Decisions } from './decisions.ts';
import { takeInventory } from './inventory/inventory.ts';
import { isLeftover } from './policies.ts';
import { inStoredOrder, type Inventory, mapBlocks, mapPools, type Pool, poolIn, withRecord } from './pool.ts';
import { putBackUsedBlocks } from './shrink/put-back.ts';
import { releaseWithdrawn } from './shrink/release.ts';

/** The inventory of every pool that has blocks: managed, disabled or left over. */
export interface Snapshot {
  readonly context: PlanContext;
  readonly inventory: Inventory;
  /** What would complete the picture. */
  readonly reads: readonly ProviderCall[];
}

export interface ReleaseRequest {
  /** By `keyOf`. */
  readonly blocks: ReadonlySet<string>;
  /** Whether they have been withdrawn. One that is active by then has been put back, and stays. */
  readonly hasBegun: boolean;
}

export interface ReleasePlan extends Decisions {
  readonly ledger: Ledger;
  readonly changes: readonly Change[];
}

export function keyOf({ source, id }: Pick<BlockRecord, 'source' | 'id'>): string {
  return `${source} ${id}`;
}

export function takeSnapshot(input: PlanInput): Snapshot {
  const context = contextOf(input);
  const { policies, providers, cluster, ledger = [] } = context;
  const names = new Set([...ledger.map(({ name }) => name), ...taggedPools(providers, cluster.id)]);
  for (const { name } of policies.managed) names.delete(name);
  const allManaged = Object.assign(contextOf(input), {
    policies: { ...policies, managed: [...policies.managed, ...[...names].map((name) => barePolicy(name, false))] },
  });
  const inventory = takeInventory(allManaged);
  const { calls, requeueAt } = allManaged.decide.finish(allManaged.calls.made);
  context.decide.requeue(requeueAt);
  return { context, inventory, reads: calls.filter(isRead) };
}

export function planRelease({ context, inventory }: Snapshot, { blocks, hasBegun }: ReleaseRequest): ReleasePlan {
  const isRequested = (block: BlockRecord): boolean => blocks.has(keyOf(block));

  // The phases see only the requested blocks, and no setting that would hold them back.
  const requested = mapPools(inventory, (pool) =>
    mapBlocks(
      {
        ...pool,
        policy: { ...pool.policy, paused: false, releaseAfter: 0, ...(pool.policy.isRemoved && { keep: [] }) },
      },
      (block) =>
        !isRequested(block) ? undefined : hasBegun ? block : withdraw(context, { ...block, takenOver: undefined }),
    ),
  );
  const released = [...inventory.pools.keys()].reduce(
    (sofar, name) => releaseWithdrawn(context, sofar, name),
    putBackUsedBlocks(context, requested),
  );

  const records = [...inventory.pools.values()].flatMap((pool) => {
    const stored = context.ledger?.find(({ name }) => name === pool.name);
    const before = [...pool.record.blocks, ...(stored?.blocks ?? [])].filter(isRequested);
    // The records of other managed pools are the controller's business, unless the whole ledger is being rebuilt.
    if (before.length === 0 && context.ledger && !isLeftover(context.policies, pool.name)) return stored ?? [];
    const after = new Map(poolIn(released, pool.name).record.blocks.map((block) => [keyOf(block), block]));
    const gone = new RangeSet(before.flatMap((block) => (after.has(keyOf(block)) ? [] : block.usable)));
    const { record } = withRecord(
      mapBlocks(pool, (block) => (isRequested(block) ? after.get(keyOf(block)) : block)),
      { entries: pool.record.entries.flatMap((entry) => gone.outside(entry)), settings: withoutKept(pool, before) },
    );
    return holdsAnything(record) ? record : [];
  });

  const publications = [...released.pools.values()].flatMap((pool) => publicationOf(context, pool) ?? []);
  const policies = publications.map(({ policy }) => policy);
  const changes = context.observation.model(policies, context.families).changes(publications, { isPartial: true });
  return {
    ...context.decide.finish(context.calls.made),
    ledger: inStoredOrder(context, records),
    changes: changes.filter(({ pools }) => pools.length > 0),
  };
}

/** Nobody can edit a removed pool's `keep`, so asking for the block lifts that. The controller would put it back otherwise. */
function withoutKept({ policy, record: { settings } }: Pool, blocks: readonly BlockRecord[]): LastSettings | undefined {
  if (!policy.isRemoved || !settings) return settings;
  const leaving = new RangeSet(blocks.flatMap(({ cidr }) => cidr ?? []));
  return { ...settings, keep: settings.keep.filter((address) => !leaving.has(address)) };
}

function withdraw({ now, providers }: PlanContext, record: BlockRecord): BlockRecord {
  // A block that has lost its owner is not ours to delete, so it only leaves the books.
  if (isIn(record, 'gone')) return record.dispute === 'owner' ? { ...record, dispute: undefined } : record;
  if (isIn(record, 'withdrawn', 'releasing')) return record;
  if (!isIn(record, 'pending', 'denied')) return enter(record, 'withdrawn', now);
  // A reservation that was never granted has been in no pool, and needs no grace.
  const block = providerOf(record, providers)?.observed.get(record.id)?.block;
  return enter({ ...record, ...(block && record.rejected === undefined && addressesOf(block)) }, 'releasing', now);
}

/** Only the entries of these blocks change. A pool of ours goes with its last entry, and comes back with its first. */
function publicationOf(context: PlanContext, { name, policy, object, record, entries }: Pool): Publication | undefined {
  const usable = (isActive: boolean): RangeSet =>
    new RangeSet(record.blocks.flatMap((block) => (isIn(block, 'active') === isActive ? block.usable : [])));
  const leaving = usable(false).ranges.flatMap((range) => entries.live.inside(range));
  // The settings of a leftover pool went with its object, and default ones could hand its addresses to anybody.
  const hasPlace = object.exists || object.mayBeEmptied || policy.declared;
  const returning = (hasPlace ? record.entries : [])
    .flatMap((entry) => usable(true).inside(entry))
    .flatMap((range) => entries.live.outside(range))
    .flatMap((range) => entries.barred.outside(range));
  const written = new RangeSet([...leaving, ...returning]);
  if (written.size === 0n) return undefined;
  const isEmptied = returning.length === 0 && object.entries.every((entry) => written.covers(entry));
  const applied = object.exists
    ? barePolicy(name, isEmptied && object.ours)
    : (context.policies.managed.find((each) => each.name === name) ?? policy);
  return { policy: applied, entries: returning, written, created: record.created, reserved: false };
}

/** For a pool whose settings are unknown, or must not be applied. */
function barePolicy(name: string, declared: boolean): PoolPolicy {
  return {
    ...withDefaults({ name, provider: '' }, NOTHING_ON_OFFER.offer),
    declared,
    isTakingOver: false,
    lockedBy: undefined,
  };
}
