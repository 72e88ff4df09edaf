// Blocks that carry no traffic, because their provider has yet to grant or attach them, or has detached them.
import type { Cause } from '../../core/condition.ts';
import { formatDuration } from '../../core/durations.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import { type BlockRecord, nameOf } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { providerOf } from '../../providers/state.ts';
import { LONGEST_POLL_MS, nextLook, readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { poolCondition, type TrackedPool } from '../pool.ts';
import type { Row } from './join.ts';

/** A provider may accept each try and never complete one. */
const PATIENCE_MS = 600_000;

/** Why a block that has been granted is not to be counted on. Another from its provider would fare no better. */
export function whyNotAttached({ providers, now }: PlanContext, block: BlockRecord): Cause | undefined {
  if (!isIn(block, 'unattached', 'withdrawn')) return undefined;
  const provider = providerOf(block, providers);
  const backoff = provider?.attachingSince.has(block.id) ? provider.backoffs.get(block.id) : undefined;
  if (backoff?.reason === 'ProviderRefused' || backoff?.reason === 'ProviderExhausted') return backoff;
  return overdue(block, now);
}

export function isSeenUnattached({ providers }: PlanContext, block: BlockRecord): boolean {
  return providerOf(block, providers)?.observed.get(block.id)?.block?.state === 'unattached';
}

function overdue(block: BlockRecord, now: number): Cause | undefined {
  if (block.state !== 'unattached' || now < block.since + PATIENCE_MS) return undefined;
  return {
    reason: 'BlockUnattached',
    message: `${block.provider} has not attached ${nameOf(block)} within ${formatDuration(PATIENCE_MS)}, so its pool orders nothing more.`,
    fix: 'Look at that block at the provider. poolsync keeps trying, and releases it once nobody waits for it.',
  };
}

/** Moves a block on towards `active`: polls one that awaits approval, and attaches one that has been granted. */
export function bringIntoService(context: PlanContext, pool: TrackedPool, row: Row, block: Block): void {
  const { now, decide, calls } = context;
  const { record, provider, observed } = row;
  const seenAt = observed?.at ?? now;
  const dueAt = nextLook(record.since, seenAt, LONGEST_POLL_MS);
  const isFirstStep = seenAt <= record.since;
  const attach = { type: 'attach', provider: provider.name, subject: record.id, block } as const;
  if (isIn(record, 'pending')) {
    if (dueAt > now) decide.requeue(dueAt);
    else calls.request(readCall(provider, record.id));
  } else if (isIn(record, 'denied')) {
    // It is read once more, since its provider may have dropped it.
    if (isFirstStep) calls.request(readCall(provider, record.id));
  } else if (isIn(record, 'unattached')) {
    const delay = overdue(record, now);
    if (delay) decide.condition(poolCondition(pool, delay));
    if (provider.outage) return;
    if (isFirstStep || provider.backoffs.has(record.id) || !decide.waitUntil(dueAt)) calls.request(attach);
  } else if (isIn(record, 'active', 'draining') && block.state === 'unattached') {
    reattach(context, pool, row, block);
  } else if (isIn(record, 'active') && block.needsAttach) {
    calls.request(attach);
  }
}

/** A block that is in its pool stays there, since its holders would lose their addresses as well as their traffic. */
function reattach({ now, decide, calls }: PlanContext, pool: TrackedPool, row: Row, block: Block): void {
  const { record, provider, isRead, observed: { at = now } = {} } = row;
  const since = provider.attachingSince.get(record.id);
  const isAdopted = record.kind === 'adopted';
  // Just after its first attachment, a lagging list may still show the block as it was.
  if (!isRead && since === undefined && !isAdopted) {
    calls.request(readCall(provider, record.id));
    return;
  }

  decide.condition(
    poolCondition(pool, {
      reason: 'BlockDetached',
      message: `${nameOf(record)} of pool ${pool.name} is detached at ${provider.name}, so no traffic reaches its addresses.`,
      fix: isAdopted
        ? 'Attach it there: poolsync changes no block that it has adopted.'
        : 'poolsync is attaching it again. Find out what detached it.',
    }),
  );
  if (isAdopted || provider.outage) return;
  const dueAt = since === undefined || provider.backoffs.has(record.id) ? now : nextLook(since, at, LONGEST_POLL_MS);
  if (dueAt > now) decide.requeue(dueAt);
  else calls.request({ type: 'attach', provider: provider.name, subject: record.id, block });
}
