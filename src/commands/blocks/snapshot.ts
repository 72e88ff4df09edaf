// This cluster's blocks as the planner would see them, for every pool: managed, disabled or left over.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { withDefaults } from '../../config/pool.ts';
import { contextOf, type PlanContext, type PlanInput } from '../../plan/context.ts';
import { recoverBlocks } from '../../plan/inventory/discovery.ts';
import { inventoryOf, trackPool } from '../../plan/inventory/inventory.ts';
import { settleOrders } from '../../plan/inventory/open-orders.ts';
import { followLabels } from '../../plan/inventory/relabelling.ts';
import type { Inventory } from '../../plan/pool.ts';
import type { Offer } from '../../providers/contract.ts';
import { initialState, taggedPools } from '../../providers/state.ts';
import type { PoolPolicy } from '../../targets/contract.ts';

export interface Snapshot {
  readonly context: PlanContext;
  /** The calls of its context are the reads that would complete the picture. */
  readonly inventory: Inventory;
}

const NO_OFFER: Offer = {
  families: [],
  smallestBlock: 1,
  largestBlock: 1,
  reservedPerBlock: 0,
  billed: false,
  space: new RangeSet(),
};

/** The ledger, plus what carries this cluster's tags and is missing from it. */
export function takeSnapshot(input: PlanInput): Snapshot {
  const context = contextOf(input);
  const { policies, providers, cluster, ledger = [] } = context;
  const known = [...policies.managed, ...ledger].map(({ name }) => name);
  const pools = [...new Set([...known, ...taggedPools(providers, cluster.id)])].map((name) => {
    const policy = policies.managed.find((each) => each.name === name) ?? barePolicy(name, false);
    const provider = providers.find((each) => each.name === policy.provider);
    return trackPool(context, policy, provider ?? initialState('', { source: '', offer: NO_OFFER }));
  });
  return { context, inventory: inventoryOf(context, pools, [settleOrders, followLabels, recoverBlocks]) };
}

/** For a pool whose settings are unknown, or must not be applied. */
export function barePolicy(name: string, declared: boolean): PoolPolicy {
  return { ...withDefaults({ name, provider: '' }, NO_OFFER), declared, isTakingOver: false, lockedBy: undefined };
}

/** The pools in which any of these addresses stand. */
export function poolsListing({ observation }: PlanContext, cidr: Range | undefined): string[] {
  const addresses = new RangeSet(cidr && [cidr]);
  return observation.listings.filter(({ range }) => addresses.overlaps(range)).map(({ pool }) => pool);
}
