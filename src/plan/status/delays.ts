// What holds up the addresses that a pool is counting on. Without such a cause, an order is simply under way.
import { formatRange } from '../../addresses/range.ts';
import { type Cause, causeOf } from '../../core/condition.ts';
import type { Intent } from '../../ledger/types.ts';
import { providerOf, type ProviderState } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { needOf } from '../grow/sizing.ts';
import { unreadableBlock, unsettledOrder } from '../inventory/problems.ts';
import type { Pool } from '../pool.ts';

export function delayOf(context: PlanContext, pool: Pool): Cause | undefined {
  return (
    context.ledgerFailure ??
    unsettledOrder(context, pool) ??
    failedStep(context, pool) ??
    unreadableBlock(context, pool)
  );
}

/** An order, attachment or write for the pool that this process has seen fail. */
export function failedStep(context: PlanContext, pool: Pool): Cause | undefined {
  const { name, record, provider } = pool;
  for (const intent of record.intents) {
    const asked = providerOf(intent, context.providers);
    if (!asked || !isUnclear(context, intent, asked)) continue;
    return causeOf(
      'OrderUnclear',
      `Provider ${asked.name} gave no clear answer to an order for pool ${name}. poolsync looks for that block during orderWindow before it orders again.`,
    );
  }
  const unattached = record.blocks.find(({ id, state }) => state === 'unattached' && provider.backoffs.has(id));
  return (unattached && provider.backoffs.get(unattached.id)) ?? retriedRefusal(pool) ?? context.unwritable.get(name);
}

/** The order failed without an answer, or an earlier process sent it and the provider does not list its block. */
function isUnclear({ now }: PlanContext, { order, since }: Intent, asked: ProviderState): boolean {
  const isInherited = since < now && !asked.busy.has(order) && (asked.listing?.at ?? -Infinity) > since;
  return isInherited || asked.failedOrders.has(order);
}

/** Why the last try failed, while the next is under way. It stays the cause until a try succeeds. */
export function retriedRefusal(pool: Pool): Cause | undefined {
  return pool.record.intents
    .map(({ at, family }) => pool.provider.refusals?.get(at ? formatRange(at) : needOf(pool, family)))
    .find(Boolean);
}
