// Settles open orders. No provider has an idempotent create, so an order is repeated only once it is known to have failed.
import type { Cause } from '../core/condition.ts';
import { recordOf } from './records.ts';
import { nextLook } from './calls.ts';
import { act, type Draft, notify, type PoolDraft } from './draft.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../providers/state.ts';
import type { Intent } from '../ledger/types.ts';

const LONGEST_LOOK_MS = 15_000;

/** Returns the providers that should be listed now. */
export function settleIntents(draft: Draft, pool: PoolDraft): string[] {
  const lookedFor: string[] = [];
  pool.book.intents = pool.book.intents.filter((intent) => {
    const facts = providerOf(intent, draft.input.providers);
    if (!facts) {
      notify(draft, pool, {
        reason: 'ProviderMissing',
        message: `Order ${intent.order} went to ${intent.source}, which is no longer configured, and may have been filled. Put that provider back until it is settled.`,
      });
      return true;
    }
    if (facts.busy.has(intent.order)) return true;
    if (receive(draft, pool, intent, facts)) return false;
    if (facts.failedOrders.get(intent.order)?.isUnclear === false) return false;

    const { sentAt, closesAt } = windowOf(draft, intent);
    const listedAt = facts.listing?.at ?? -Infinity;
    if (listedAt >= closesAt) {
      const reason = 'the provider listed no such block within orderWindow';
      draft.actions.push({ type: 'abandon', pool: pool.name, subject: `order ${intent.order}`, reason });
      return false;
    }
    const dueAt = listedAt < sentAt ? sentAt : Math.min(closesAt, nextLook(sentAt, listedAt, LONGEST_LOOK_MS));
    if (draft.hasReached(dueAt)) lookedFor.push(facts.name);
    return true;
  });
  return lookedFor;
}

function receive(draft: Draft, pool: PoolDraft, intent: Intent, facts: ProviderState): boolean {
  const owner = { cluster: draft.input.cluster.id, pool: pool.name };
  for (const { block } of facts.observed.values()) {
    if (block?.owner?.order !== intent.order || !isOwnedBy(block, owner)) continue;
    const record = recordOf(block, facts, intent, draft.now);
    pool.book.blocks.push(record);
    act(draft, 'receive', pool, record, `${facts.name} answered order ${intent.order}: ${block.state}`);
    return true;
  }
  return false;
}

/** A call that timed out may have been carried out at its very end, so the window opens then. */
function windowOf(draft: Draft, intent: Intent): { sentAt: number; closesAt: number } {
  const sentAt = providerOf(intent, draft.input.providers)?.failedOrders.get(intent.order)?.at ?? intent.since;
  return { sentAt, closesAt: sentAt + draft.input.config.orderWindow };
}

/** Whether its addresses are still counted on. Afterwards another pool may grow, but the cap still counts it. */
export function isExpected(draft: Draft, intent: Intent): boolean {
  const facts = providerOf(intent, draft.input.providers);
  if (facts && !facts.outage) return true;
  return (facts?.busy.has(intent.order) ?? false) || !draft.hasReached(windowOf(draft, intent).closesAt);
}

/** Known only to the process that sent the order; others find it in the book's `trouble`. */
export function unclearOrder(draft: Draft, pool: PoolDraft): Cause | undefined {
  for (const intent of pool.book.intents) {
    const facts = providerOf(intent, draft.input.providers);
    if (!facts?.failedOrders.has(intent.order)) continue;
    return {
      reason: 'OrderUnclear',
      message: `Provider ${facts.name} gave no clear answer to an order for pool ${pool.name}. poolsync looks for that block during orderWindow before it orders again.`,
    };
  }
  return undefined;
}
