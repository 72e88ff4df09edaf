// The first phase: brings each pool's record up to date with what its providers have shown.
import { extended } from '../../core/collections.ts';
import { emptyRecord } from '../../ledger/types.ts';
import type { ProviderState } from '../../providers/state.ts';
import type { PoolPolicy } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import type { Inventory, TrackedPool } from '../pool.ts';
import { entriesOf } from '../pool-entries.ts';
import { confirmBlocks } from './confirmation.ts';
import { adoptBlocks, recoverBlocks } from './discovery.ts';
import { awaitUnrecorded, disownUnbacked, dropSuperseded } from './restored-ledger.ts';
import { settleOrders } from './open-orders.ts';
import { followProviders } from './provider-changes.ts';
import { followLabels } from './relabelling.ts';
import { awaitTakeOver } from './restored-cluster.ts';

type Step = (context: PlanContext, pool: TrackedPool) => TrackedPool;

export function takeInventory(context: PlanContext): Inventory {
  const pools = context.policies.managed.map((policy) =>
    trackPool(context, policy, context.providers.find(({ name }) => name === policy.provider) as ProviderState),
  );
  const steps = [settleOrders, followLabels, followProviders, recoverBlocks, dropSuperseded];
  return inventoryOf(context, pools, steps, [awaitUnrecorded, disownUnbacked, confirmBlocks]);
}

/** The pool with its stored record. */
export function trackPool(
  { ledger, observation }: PlanContext,
  policy: PoolPolicy,
  provider: ProviderState,
): TrackedPool {
  const { name } = policy;
  const record = ledger?.find((each) => each.name === name) ?? emptyRecord(name);
  return { name, policy, provider, record, object: observation.pool(name), synced: false };
}

/** Takes `pools` through `steps`, through adoption, and through `checks` of the record that they have by then. */
export function inventoryOf(
  context: PlanContext,
  pools: readonly TrackedPool[],
  steps: readonly Step[],
  checks: readonly Step[] = [],
): Inventory {
  const names = new Set(pools.map(({ name }) => name));
  const unmanaged = context.ledger?.filter(({ name }) => !names.has(name)) ?? [];
  const run = (some: readonly Step[], start: readonly TrackedPool[]): readonly TrackedPool[] =>
    some.reduce((all, step) => all.map((pool) => step(context, pool)), start);
  const checked = run(checks, awaitTakeOver(context, adoptBlocks(context, run(steps, pools), unmanaged)));
  const sorted = checked.map((pool) => [pool.name, extended(pool, { entries: entriesOf(context, pool) })] as const);
  return { pools: new Map(sorted), unmanaged };
}
