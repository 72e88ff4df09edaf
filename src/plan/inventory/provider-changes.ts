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
import { blockAction, ownerOf, poolCondition, type TrackedPool, mapBlocks } from '../pool.ts';
import { overdue, reattach } from './attachment.ts';
import { isInherited } from './restored-cluster.ts';
import { contests } from './contested.ts';
import { whyRejected, withVerdict } from './vetting.ts';

export function followProviders(context: PlanContext, pool: TrackedPool): TrackedPool {
  return mapBlocks(pool, (record) => {
    if (record.kind === 'carved') return record;
    const provider = providerOf(record, context.providers);
    if (!provider) {
      // A provider that has been renamed is recognised by its first listing.
      const isUnlisted = context.providers.some((each) => each.provider.source === record.source && !each.listing);
      if (isUnlisted) return record;
      const missing = poolCondition(pool, {
        reason: 'ProviderMissing',
        message: `Pool ${pool.name} holds blocks from ${record.provider} (${record.source}), which is no longer configured.`,
        fix: 'They stay as they are, and cannot be released until that provider is back.',
      });
      context.decide.condition(missing);
      return record;
    }
    const backoff = provider.backoffs.get(record.id);
    if (backoff?.reason === 'Detaching') context.decide.waitUntil(backoff.until);
    else if (backoff) context.decide.condition(poolCondition(pool, backoff));
    return follow(context, pool, record, provider);
  });
}

function follow(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  provider: ProviderState,
): BlockRecord | undefined {
  if (!provider.listing || provider.busy.has(record.id)) return record;
  const observed = provider.observed.get(record.id);
  const confirmFirst = (): BlockRecord => {
    context.calls.request(readCall(provider, record.id));
    return record;
  };

  if (observed?.block && belongsTo(context, pool, record, observed.block)) {
    const { block } = observed;
    const isUnused = isIn(record, 'pending', 'denied', 'unattached', 'gone');
    const rejected = isUnused ? whyRejected(context, provider, block, record) : undefined;
    const state = rejected === undefined ? stateOf(block) : 'denied';
    if (!isUnused || (state === record.state && rejected === record.rejected)) {
      const seen = block.tokenHash === record.tokenHash ? record : { ...record, tokenHash: block.tokenHash };
      const usable = record.kind === 'adopted' ? followUsable(context, seen, block) : seen;
      const causes = isUnused
        ? [overdue(record, context.now)]
        : contests(context.observation, pool.name, record, block);
      for (const cause of causes) if (cause) context.decide.condition(poolCondition(pool, cause));
      nextStep(context, record, provider, block, observed.at);
      reattach(context, pool, record, provider, observed);
      return usable;
    }
    if (!observed.direct) return confirmFirst();
    const changed = enter(withVerdict(record, block, rejected), state, context.now);
    const reason = rejected ?? `${provider.name} now shows it as ${block.state}`;
    context.decide.action(blockAction('receive', pool, changed, reason));
    return changed;
  }

  if (isIn(record, 'gone') || isInherited(context, pool, record, observed)) return record;
  if (!observed?.direct) return confirmFirst();
  if (isIn(record, 'releasing') && !observed.block) {
    const reason = `${provider.name} has taken it back`;
    context.decide.action(blockAction('released', pool, record, reason));
    return remove(record);
  }
  const reason = observed.block ? "it no longer carries this pool's tags" : `it is gone at ${provider.name}`;
  context.decide.action(blockAction('lose', pool, record, reason));
  return enter(record, 'gone', context.now);
}

function belongsTo(context: PlanContext, pool: TrackedPool, record: BlockRecord, block: Block): boolean {
  return record.kind === 'adopted'
    ? isAdoptable(block, pool.policy.adoptTags)
    : isOwnedBy(block, ownerOf(context, pool));
}

/** Moves a block on towards `active`: polls one that awaits approval, and attaches one that has been granted. */
function nextStep(
  { now, decide, calls }: PlanContext,
  record: BlockRecord,
  provider: ProviderState,
  block: Block,
  seenAt: number,
): void {
  const dueAt = nextLook(record.since, seenAt, LONGEST_POLL_MS);
  const isFirstStep = seenAt <= record.since;
  const attach = { type: 'attach', provider: provider.name, subject: record.id, block } as const;
  if (record.state === 'pending') {
    if (dueAt > now) decide.requeue(dueAt);
    else calls.request(readCall(provider, record.id));
  } else if (record.state === 'denied') {
    // It is read once more, since its provider may have dropped it.
    if (isFirstStep) calls.request(readCall(provider, record.id));
  } else if (record.state === 'active') {
    if (block.needsAttach) calls.request(attach);
  } else if (record.state === 'unattached' && !provider.outage) {
    if (isFirstStep || provider.backoffs.has(record.id) || !decide.waitUntil(dueAt)) calls.request(attach);
  }
}

/** Whoever reserved an adopted block may record hosts in it. Those addresses leave the pool, unless a Service has one. */
function followUsable({ mentioned, decide }: PlanContext, record: BlockRecord, block: Block): BlockRecord {
  const inUse = record.usable.flatMap((range) => mentioned.inside(range));
  const usable = new RangeSet([...block.usable, ...inUse]).ranges;
  if (isDeepStrictEqual(usable, new RangeSet(record.usable).ranges)) return record;
  return decide.requireFreshList() ? { ...record, usable } : record;
}
