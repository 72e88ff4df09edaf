// The first phase: brings each pool's record up to date with what its providers have shown.
import { RangeSet } from '../../addresses/range-set.ts';
import { NOTHING_ON_OFFER } from '../../config/config.ts';
import { extended } from '../../core/collections.ts';
import { emptyRecord } from '../../ledger/types.ts';
import { initialState } from '../../providers/state.ts';
import type { PoolPolicy } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, mapBlocks, type TrackedPool } from '../pool.ts';
import { entriesOf } from '../pool-entries.ts';
import { confirmBlocks } from './confirmation.ts';
import { adoptBlocks, recoverBlocks } from './discovery.ts';
import { settleOrders } from './open-orders.ts';
import { followProviders } from './outcomes.ts';
import { droppedOwner } from './problems.ts';
import { awaitTakeOver } from './restored-cluster.ts';
import { awaitUnrecorded, disownUnbacked, dropSuperseded } from './restored-ledger.ts';

type Step = (context: PlanContext, pool: TrackedPool) => TrackedPool;

export function takeInventory(context: PlanContext): Inventory {
  const { policies, ledger = [] } = context;
  const names = new Set(policies.managed.map(({ name }) => name));
  const unmanaged = ledger.filter(({ name }) => !names.has(name));
  const run = (pools: readonly TrackedPool[], ...steps: Step[]): TrackedPool[] =>
    pools.map((start) => steps.reduce((pool, step) => step(context, pool), start));

  // The join: open orders, recorded blocks, and blocks that only the providers know of.
  const stored = policies.managed.map((policy) => trackPool(context, policy));
  const joined = adoptBlocks(context, run(stored, settleOrders, followProviders, recoverBlocks), unmanaged);

  // What the join cannot show if the ledger, or the whole cluster, comes from a backup.
  const restored = awaitTakeOver(context, run(joined, dropSuperseded));
  const pools = run(restored, awaitUnrecorded, disownUnbacked, confirmBlocks, noteFirstUse);

  const records = [...unmanaged, ...pools.map(({ record }) => record)];
  const complete = pools.map((pool) =>
    extended(pool, {
      entries: entriesOf(context, pool),
      closures: [],
      asked: new RangeSet(),
      stoppedBy: droppedOwner(context, pool, records),
    }),
  );
  return { pools: new Map(complete.map((pool) => [pool.name, pool])), unmanaged };
}

function trackPool({ ledger, observation, providers }: PlanContext, policy: PoolPolicy): TrackedPool {
  const { name } = policy;
  // A removed pool's provider may have left the config with it.
  const provider =
    providers.find((each) => each.name === policy.provider) ?? initialState(policy.provider, NOTHING_ON_OFFER);
  const record = ledger?.find((each) => each.name === name) ?? emptyRecord(name);
  return { name, policy, provider, record, object: observation.pool(name), synced: false };
}

/** A block that was taken over becomes an ordinary one once a Service holds an address of it. */
function noteFirstUse(context: PlanContext, pool: TrackedPool): TrackedPool {
  return mapBlocks(pool, (block) =>
    block.takenOver && block.cidr && context.held.overlaps(block.cidr) ? { ...block, takenOver: undefined } : block,
  );
}
