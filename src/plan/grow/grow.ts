// Gets what is missing: particular addresses first, since their blocks may bring room for others, then any.
import { extended } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import type { LiveDemand } from '../demand/queue.ts';
import type { BatchWindow } from '../memory.ts';
import type { Inventory } from '../pool.ts';
import { orderShortfalls } from './batching.ts';
import { type Claimed, claimFixedAddresses } from './fixed-addresses.ts';
import { matchSupply, type Supply } from './supply.ts';

/** What the later phases need to know of this one. */
export interface Growth extends Claimed, Supply, Pick<LiveDemand, 'returning'> {
  readonly batchWindows: ReadonlyMap<string, BatchWindow>;
}

export function grow(
  context: PlanContext,
  start: Inventory,
  live: LiveDemand,
): { inventory: Inventory; growth: Growth } {
  const { inventory: claimed, demand, pending, claims } = claimFixedAddresses(context, start, live);
  const { inventory: matched, supply } = matchSupply(context, claimed, demand, live.unclaimed);
  const { inventory, batchWindows } = orderShortfalls(context, matched, supply);
  return { inventory, growth: extended(supply, { demand, pending, claims, batchWindows, returning: live.returning }) };
}
