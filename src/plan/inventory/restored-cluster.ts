// A cluster that is restored from a backup gets a new UID, so its blocks carry what is now another cluster's tags. Ordering
// them anew would double the bill, and taking them unasked could rob a cluster that is still alive. So the pools stand still.
import { RangeSet } from '../../addresses/range-set.ts';
import { gather, perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { Owner } from '../../providers/contract.ts';
import { isOrderOf } from '../../providers/order-id.ts';
import { type ObservedBlock, providerOf } from '../../providers/state.ts';
import type { Observation } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { poolCondition, type TrackedPool } from '../pool.ts';
import { search } from './listings.ts';

/** Whether the record came with a restore. If not, other tags on its block mean that it has been taken from us. */
export function isInherited(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  observed: ObservedBlock | undefined,
): boolean {
  return record.kind === 'ordered' && record.state !== 'gone' && !!formerOwner(context, pool, observed, record.order);
}

export function awaitTakeOver(context: PlanContext, pools: readonly TrackedPool[]): readonly TrackedPool[] {
  const others = context.providers
    .flatMap(({ observed }) => [...observed.values()])
    .filter(({ block }) => block?.owner && block.owner.cluster !== context.cluster.id);
  if (others.length === 0) return pools;
  const former = new Set(pools.flatMap((pool) => formerOwnersOf(context, pool, others)));

  // The old cluster may also have ordered for a pool that had nothing at the time of the backup.
  const owners = others.flatMap(({ block }) => (block?.owner && former.has(block.owner.cluster) ? block.owner : []));
  return pools.map((pool) => {
    const owner = owners.find((each) => each.pool === pool.name) ?? ownerBeforeMove(context, pool);
    if (!owner) return pool;
    const awaitsTakeOver = takeOverNeeded(pool.name, owner);
    context.decide.condition(poolCondition(pool, awaitsTakeOver));
    search(context, pool.provider, pool.provider.ledgerLoadedAt, Infinity);
    return { ...pool, awaitsTakeOver };
  });
}

/**
 * After a move to another load balancer, the ledger and the pools are new, and only the Services tell of the old blocks.
 * A pool that has blocks of its own is past that, so no Service can make it stand still.
 */
function ownerBeforeMove({ observation, cluster }: PlanContext, { record, provider }: TrackedPool): Owner | undefined {
  if (record.blocks.length > 0) return undefined;
  const inherited = inheritedIn(observation);
  return [...provider.observed.values()]
    .map(({ block }) => block)
    .find((block) => block?.cidr && block.owner?.cluster.startsWith(`${cluster.id}/`) && inherited.overlaps(block.cidr))
    ?.owner;
}

const inheritedIn = perObject(({ services }: Observation) =>
  RangeSet.of(gather(services, ({ inherited = [] }) => inherited)),
);

/** Going by the ledger or, if that was not restored, by the pool's entries. */
function formerOwnersOf(context: PlanContext, pool: TrackedPool, others: readonly ObservedBlock[]): string[] {
  const { object, record } = pool;
  const byLedger = record.blocks.flatMap((block) => {
    const observed = providerOf(block, context.providers)?.observed.get(block.id);
    return isInherited(context, pool, block, observed) ? (observed?.block?.owner?.cluster ?? []) : [];
  });
  const [ids, written] = [new Set(record.blocks.map(({ id }) => id)), new RangeSet(record.entries)];
  const unrecorded = new RangeSet(
    object.entries.filter((entry) => !written.covers(entry) && (object.note?.granted.covers(entry) ?? object.ours)),
  );
  if (unrecorded.size === 0n) return byLedger;
  const byEntries = others.flatMap((observed) => {
    const { block } = observed;
    if (!block?.cidr || ids.has(block.id) || !unrecorded.overlaps(block.cidr)) return [];
    return formerOwner(context, pool, observed, block.owner?.order) ?? [];
  });
  return [...byLedger, ...byEntries];
}

/** The cluster that the block's tags name, unless the block is known to have been this very install's. */
function formerOwner(
  { cluster, config }: PlanContext,
  pool: TrackedPool,
  observed: ObservedBlock | undefined,
  order: string | undefined,
): string | undefined {
  const owner = observed?.block?.owner;
  if (!owner?.cluster || owner.cluster === cluster.id || owner.pool !== pool.name) return undefined;
  const install = { cluster: cluster.id, namespace: config.target.namespace };
  return observed?.formerCluster === cluster.id || isOrderOf(install, order) ? undefined : owner.cluster;
}

function takeOverNeeded(pool: string, { cluster: owner, pool: formerName }: Owner): Cause {
  const renaming = formerName === pool ? '' : ` --pool ${formerName}=${pool}`;
  return {
    reason: 'TakeOverNeeded',
    message: `The blocks of pool ${pool} are tagged for ${owner}, as they are after a restore into a new cluster or namespace, or a change of load balancer. Nothing is ordered, released or moved to another server for the pool meanwhile.`,
    fix: `Make sure that the old poolsync no longer runs, and then run: poolsync blocks take-over --cluster-id ${owner}${renaming}`,
  };
}
