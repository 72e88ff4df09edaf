// Keeps each block's record in step with its provider, whose tags are the truth about ownership. A listing may lag, so
// it only prompts a direct read of the block, and only that read changes the record.
import { isDeepStrictEqual } from 'node:util';
import { RangeSet } from '../../addresses/range-set.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import { stateOf } from '../../ledger/records.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { isAdoptable, isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import { LONGEST_POLL_MS, nextLook, readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, decided, type Decisions, shortWait } from '../decisions.ts';
import { blockAction, ownerOf, poolCondition, type TrackedPool, updateBlocks } from '../pool.ts';
import { overdue, reattach } from './attachment.ts';
import { isInherited } from './restored-cluster.ts';
import { contests } from './contested.ts';
import { whyRejected, withVerdict } from './vetting.ts';

export function followProviders(context: PlanContext, pool: TrackedPool): Decided<TrackedPool> {
  return updateBlocks(pool, (record) => {
    if (record.kind === 'carved') return { state: record };
    const provider = providerOf(record, context.providers);
    if (!provider) {
      // A provider that has been renamed is recognised by its first listing.
      const isUnlisted = context.providers.some((each) => each.provider.source === record.source && !each.listing);
      if (isUnlisted) return { state: record };
      const missing = poolCondition(pool, {
        reason: 'ProviderMissing',
        message: `Pool ${pool.name} holds blocks from ${record.provider} (${record.source}), which is no longer configured.`,
        fix: 'They stay as they are, and cannot be released until that provider is back.',
      });
      return { state: record, conditions: [missing] };
    }
    const followed = follow(context, pool, record, provider);
    const backoff = provider.backoffs.get(record.id);
    if (!backoff) return followed;
    const delay =
      backoff.reason === 'Detaching'
        ? shortWait([backoff.until], context.now)
        : { conditions: [poolCondition(pool, backoff)] };
    return decided([delay, followed], followed.state);
  });
}

function follow(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  provider: ProviderState,
): Decided<BlockRecord | undefined> {
  if (!provider.listing || provider.busy.has(record.id)) return { state: record };
  const observed = provider.observed.get(record.id);
  const confirmFirst = { state: record, calls: [readCall(provider, record.id)] };

  if (observed?.block && belongsTo(context, pool, record, observed.block)) {
    const { block } = observed;
    const isUnused = isIn(record, 'pending', 'denied', 'unattached', 'gone');
    const rejected = isUnused ? whyRejected(context, provider, block, record) : undefined;
    const state = rejected === undefined ? stateOf(block) : 'denied';
    if (!isUnused || (state === record.state && rejected === record.rejected)) {
      const seen = block.tokenHash === record.tokenHash ? record : { ...record, tokenHash: block.tokenHash };
      const usable = record.kind === 'adopted' ? followUsable(context, seen, block) : { state: seen };
      const causes = isUnused
        ? [overdue(record, context.now)]
        : contests(context.observation, pool.name, record, block);
      const conditions = causes.flatMap((cause) => (cause ? poolCondition(pool, cause) : []));
      const next = nextStep(context, record, provider, block, observed.at);
      const reattached = reattach(context, pool, record, provider, observed);
      return decided([usable, { conditions }, next, reattached], usable.state);
    }
    if (!observed.direct) return confirmFirst;
    const changed = enter(withVerdict(record, block, rejected), state, context.now);
    const reason = rejected ?? `${provider.name} now shows it as ${block.state}`;
    return { state: changed, actions: [blockAction('receive', pool, changed, reason)] };
  }

  if (isIn(record, 'gone') || isInherited(context, pool, record, observed)) return { state: record };
  if (!observed?.direct) return confirmFirst;
  if (isIn(record, 'releasing') && !observed.block) {
    const reason = `${provider.name} has taken it back`;
    return { state: remove(record), actions: [blockAction('released', pool, record, reason)] };
  }
  const reason = observed.block ? "it no longer carries this pool's tags" : `it is gone at ${provider.name}`;
  return { state: enter(record, 'gone', context.now), actions: [blockAction('lose', pool, record, reason)] };
}

function belongsTo(context: PlanContext, pool: TrackedPool, record: BlockRecord, block: Block): boolean {
  return record.kind === 'adopted'
    ? isAdoptable(block, pool.policy.adoptTags)
    : isOwnedBy(block, ownerOf(context, pool));
}

/** Moves a block on towards `active`: polls one that awaits approval, and attaches one that has been granted. */
function nextStep(
  { now }: PlanContext,
  record: BlockRecord,
  provider: ProviderState,
  block: Block,
  seenAt: number,
): Partial<Decisions> {
  const dueAt = nextLook(record.since, seenAt, LONGEST_POLL_MS);
  const isFirstStep = seenAt <= record.since;
  if (record.state === 'pending')
    return dueAt > now ? { requeueAt: dueAt } : { calls: [readCall(provider, record.id)] };
  // A denied reservation is read once more, since its provider may have dropped it.
  if (record.state === 'denied' && isFirstStep) return { calls: [readCall(provider, record.id)] };
  const attach = { calls: [{ type: 'attach', provider: provider.name, subject: record.id, block } as const] };
  if (record.state === 'active' && block.needsAttach) return attach;
  if (record.state !== 'unattached' || provider.outage) return {};
  if (!isFirstStep && !provider.backoffs.has(record.id) && dueAt > now) return shortWait([dueAt], now);
  return attach;
}

/** Whoever reserved an adopted block may record hosts in it. Those addresses leave the pool, unless a Service has one. */
function followUsable({ mentioned, isFresh }: PlanContext, record: BlockRecord, block: Block): Decided<BlockRecord> {
  const inUse = record.usable.flatMap((range) => mentioned.inside(range));
  const usable = new RangeSet([...block.usable, ...inUse]).ranges;
  if (isDeepStrictEqual(usable, new RangeSet(record.usable).ranges)) return { state: record };
  return isFresh ? { state: { ...record, usable } } : { state: record, needsRelist: true };
}
