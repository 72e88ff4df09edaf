// Settles open orders. No provider has an idempotent create, so an order is repeated only once it is known to have failed.
import type { BlockRecord, Intent } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { blockAction, ownerOf, poolCondition, type TrackedPool, withRecord } from '../pool.ts';
import { search } from './listings.ts';
import { disputedRecord, vettedRecord } from './vetting.ts';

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
  // A block is booked to an account, which a plug-in names only in its first answer.
  if (provider.busy.has(intent.order) || provider.provider.isProvisional) return intent;

  const failure = provider.failedOrders.get(intent.order);
  const { sentAt, closesAt } = windowOf(context, intent);
  const isClosed = (provider.listing?.at ?? -Infinity) >= closesAt;
  const { answer: id = failure?.answer } = intent;
  const tagged = blockFor(context, intent, provider);
  const block = tagged ?? failure?.stray ?? (isClosed ? unrecorded(context, provider, id) : undefined);
  if (block) {
    const isOurs = block === tagged && block !== failure?.stray && isOwnedBy(block, ownerOf(context, pool));
    const record = isOurs
      ? vettedRecord(context, provider, block, intent)
      : disputedRecord(context, provider, block, intent, 'owner');
    const answer = isOurs ? (record.rejected ?? block.state) : 'it does not have the owner that was sent';
    context.decide.action(
      blockAction('receive', pool, record, `${provider.name} answered order ${intent.order}: ${answer}`),
    );
    return record;
  }
  if (failure?.isUnclear === false) return undefined;
  if (!isClosed) {
    search(context, provider, sentAt, closesAt);
    return id === intent.answer ? intent : { ...intent, answer: id };
  }
  const reason = 'the provider listed no such block within orderWindow';
  context.decide.action({ type: 'abandon', pool: pool.name, subject: `order ${intent.order}`, reason });
  return undefined;
}

/** The order's id is enough to know it by, should a plug-in have stored the pool wrongly. */
function blockFor({ cluster }: PlanContext, { order }: Intent, provider: ProviderState): Block | undefined {
  const isIt = (block: Block | undefined): boolean =>
    block?.owner?.order === order && block.owner.cluster === cluster.id;
  for (const { block, listed = [] } of provider.observed.values()) {
    const found = isIt(block) ? block : listed.find(isIt);
    if (found) return found;
  }
  return undefined;
}

/** The block of that id, unless it is an earlier one: a plug-in may repeat an id. */
function unrecorded({ ledger = [] }: PlanContext, provider: ProviderState, id: string | undefined): Block | undefined {
  const isIt = (record: BlockRecord): boolean => record.id === id && record.source === provider.provider.source;
  return id === undefined || ledger.some(({ blocks }) => blocks.some(isIt))
    ? undefined
    : provider.observed.get(id)?.block;
}

/** A call that timed out may have been carried out at its very end, so the window opens then. */
export function windowOf({ providers, config }: PlanContext, intent: Intent): { sentAt: number; closesAt: number } {
  const sentAt = providerOf(intent, providers)?.failedOrders.get(intent.order)?.at ?? intent.since;
  return { sentAt, closesAt: sentAt + config.orderWindow };
}

/** Until when the order's addresses are counted on. Afterwards another pool may grow, but the cap still counts them. */
export function expectedUntil(context: PlanContext, intent: Intent): number {
  const provider = providerOf(intent, context.providers);
  const canLearnOutcome = provider && (!provider.outage || provider.busy.has(intent.order));
  return canLearnOutcome ? Infinity : windowOf(context, intent).closesAt;
}
