// Gets what is missing: particular addresses first, since their blocks may bring room for others, then any.
import { extended } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, merge } from '../decisions.ts';
import type { LiveDemand } from '../demand/queue.ts';
import type { BatchWindow } from '../memory.ts';
import type { Inventory } from '../pool.ts';
import { orderShortfalls } from './batching.ts';
import { type Claimed, claimFixedAddresses } from './fixed-addresses.ts';
import { matchSupply, type Supply } from './supply.ts';

/** What the later phases need to know of this one. */
export interface Growth extends Claimed, Supply {
  readonly batchWindows: ReadonlyMap<string, BatchWindow>;
}

export function grow(
  context: PlanContext,
  inventory: Inventory,
  live: LiveDemand,
): Decided<Inventory> & { readonly growth: Growth } {
  const claimed = claimFixedAddresses(context, inventory, live);
  const matched = matchSupply(context, claimed.state, claimed.demand, live.unclaimed);
  const ordered = orderShortfalls(context, matched.state, matched.supply);
  const { demand, pending, claims } = claimed;
  return extended(merge([claimed, matched, ordered]), {
    state: ordered.state,
    growth: extended(matched.supply, { demand, pending, claims, batchWindows: ordered.batchWindows }),
  });
}
