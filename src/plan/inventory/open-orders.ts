// Settles open orders. No provider has an idempotent create, so an order is repeated only once it is known to have failed.
import type { BlockRecord, Intent } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import { nextLook } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { blockAction, ownerOf, poolCondition, type TrackedPool, withRecord } from '../pool.ts';
import { vettedRecord } from './vetting.ts';

export const LONGEST_LOOK_MS = 15_000;

export function settleOrders(context: PlanContext, pool: TrackedPool): TrackedPool {
  if (pool.record.intents.length === 0) return pool;
  const settled = pool.record.intents.flatMap((intent) => settle(context, pool, intent) ?? []);
  const blocks = [...pool.record.blocks, ...settled.filter((each) => 'id' in each)];
  const intents = settled.filter((each): each is Intent => !('id' in each));
  return withRecord(pool, { blocks, intents });
}

/** The order stays open, becomes a block, or is dropped. */
function settle(context: PlanContext, pool: TrackedPool, intent: Intent): Intent | BlockRecord | undefined {
  const provider = providerOf(intent, context.providers);
  if (!provider) {
    const missing = poolCondition(pool, {
      reason: 'ProviderMissing',
      message: `Order ${intent.order} went to ${intent.source}, which is no longer configured, and may have been filled.`,
      fix: 'Put that provider back until it is settled.',
    });
    context.decide.condition(missing);
    return intent;
  }
  if (provider.busy.has(intent.order)) return intent;

  const block = blockFor(context, pool, intent, provider);
  if (block) {
    const record = vettedRecord(context, provider, block, intent);
    const reason = `${provider.name} answered order ${intent.order}: ${record.rejected ?? block.state}`;
    context.decide.action(blockAction('receive', pool, record, reason));
    return record;
  }
  if (provider.failedOrders.get(intent.order)?.isUnclear === false) return undefined;
  if ((provider.listing?.at ?? -Infinity) < windowOf(context, intent).closesAt) return intent;
  const reason = 'the provider listed no such block within orderWindow';
  context.decide.action({ type: 'abandon', pool: pool.name, subject: `order ${intent.order}`, reason });
  return undefined;
}

function blockFor(context: PlanContext, pool: TrackedPool, intent: Intent, provider: ProviderState): Block | undefined {
  for (const { block } of provider.observed.values()) {
    if (block?.owner?.order === intent.order && isOwnedBy(block, ownerOf(context, pool))) return block;
  }
  return undefined;
}

/** A call that timed out may have been carried out at its very end, so the window opens then. */
export function windowOf({ providers, config }: PlanContext, intent: Intent): { sentAt: number; closesAt: number } {
  const sentAt = providerOf(intent, providers)?.failedOrders.get(intent.order)?.at ?? intent.since;
  return { sentAt, closesAt: sentAt + config.orderWindow };
}

/** When `provider` should next be listed, to look for the block of an order whose outcome is not known. */
export function nextSearchAt(context: PlanContext, provider: ProviderState, intent: Intent): number {
  if (providerOf(intent, context.providers) !== provider || provider.busy.has(intent.order)) return Infinity;
  const { sentAt, closesAt } = windowOf(context, intent);
  const listedAt = provider.listing?.at ?? -Infinity;
  return listedAt < sentAt ? sentAt : Math.min(closesAt, nextLook(sentAt, listedAt, LONGEST_LOOK_MS));
}

/** Until when the order's addresses are counted on. Afterwards another pool may grow, but the cap still counts them. */
export function expectedUntil(context: PlanContext, intent: Intent): number {
  const provider = providerOf(intent, context.providers);
  const canLearnOutcome = provider && (!provider.outage || provider.busy.has(intent.order));
  return canLearnOutcome ? Infinity : windowOf(context, intent).closesAt;
}
