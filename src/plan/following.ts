// Keeps each block on the books in step with its provider, whose tags are the truth about ownership.
import { isDeepStrictEqual } from 'node:util';
import { RangeSet } from '../addresses/range-set.ts';
import type { Block } from '../providers/contract.ts';
import { callAbout, nextLook } from './calls.ts';
import { act, type Draft, nameOf, notify, type PoolDraft } from './draft.ts';
import {
  DETACHING,
  isAdoptable,
  isOwnedBy,
  type ProviderState,
  providerOf,
  type ObservedBlock,
} from '../providers/state.ts';
import { type BlockRecord, enter } from '../ledger/types.ts';
import { addressesOf, stateOf } from './records.ts';

const LONGEST_POLL_MS = 30_000;

export function followBlocks(draft: Draft, pool: PoolDraft): void {
  pool.book.blocks = pool.book.blocks.filter((record) => {
    if (record.kind === 'carved') return true;
    const facts = providerOf(record, draft.input.providers);
    if (facts) return follow(draft, pool, record, facts);
    notify(draft, pool, {
      reason: 'ProviderMissing',
      message: `Pool ${pool.name} holds blocks from ${record.source}, which is no longer configured. They stay as they are, and cannot be released until that provider is back.`,
    });
    return true;
  });
}

/** Returns whether the record stays. Only a direct read changes it. */
function follow(draft: Draft, pool: PoolDraft, record: BlockRecord, facts: ProviderState): boolean {
  const setback = facts.backoffs.get(record.id);
  if (setback?.reason === DETACHING) draft.waitsUntil(setback.until);
  else if (setback) notify(draft, pool, setback);
  if (!facts.listing || facts.busy.has(record.id)) return true;

  const sighting = facts.observed.get(record.id);
  const block = sighting?.block && belongs(draft, pool, record, sighting.block) ? sighting.block : undefined;
  const isUndecided = record.state === 'pending' || record.state === 'denied' || record.state === 'unattached';
  const isNews = block
    ? record.state === 'gone' || (isUndecided && stateOf(block) !== record.state)
    : record.state !== 'gone';
  if (!isNews) {
    if (sighting && block) advance(draft, record, facts, sighting, block);
    return true;
  }
  if (!sighting?.direct) {
    callAbout(draft, facts, record.id, { type: 'read' });
    return true;
  }
  if (block) {
    enter(Object.assign(record, addressesOf(block)), stateOf(block), draft.now);
    act(draft, 'receive', pool, record, `${facts.name} now shows it as ${block.state}`);
    return true;
  }
  if (record.state === 'releasing' && !sighting.block) {
    act(draft, 'released', pool, record, `${facts.name} has taken it back`);
    return false;
  }
  enter(record, 'gone', draft.now);
  act(
    draft,
    'lose',
    pool,
    record,
    sighting.block ? "it no longer carries this pool's tags" : `it is gone at ${facts.name}`,
  );
  return true;
}

function belongs(draft: Draft, pool: PoolDraft, record: BlockRecord, block: Block): boolean {
  if (record.kind === 'adopted') return isAdoptable(block, pool.policy.adoptTags);
  return isOwnedBy(block, { cluster: draft.input.cluster.id, pool: pool.name });
}

function advance(draft: Draft, record: BlockRecord, facts: ProviderState, sighting: ObservedBlock, block: Block): void {
  const dueAt = nextLook(record.since, sighting.at, LONGEST_POLL_MS);
  const isFirstStep = sighting.at <= record.since;
  const needsRead =
    (record.state === 'pending' && draft.hasReached(dueAt)) ||
    // A provider may have dropped what it denied.
    (record.state === 'denied' && isFirstStep);
  if (needsRead) callAbout(draft, facts, record.id, { type: 'read' });
  if (record.kind === 'adopted') followUsable(draft, record, block);
  if (record.state !== 'unattached' || facts.outage) return;
  if (isFirstStep || facts.backoffs.has(record.id) || !draft.waitsUntil(dueAt)) {
    callAbout(draft, facts, record.id, { type: 'attach', block });
  }
}

/** Whoever reserved an adopted block may record hosts in it. Those addresses leave the pool, unless a Service has one. */
function followUsable(draft: Draft, record: BlockRecord, block: Block): void {
  const inUse = record.usable.flatMap((range) => draft.mentioned.inside(range));
  const usable = new RangeSet([...block.usable, ...inUse]).ranges;
  if (!isDeepStrictEqual(usable, new RangeSet(record.usable).ranges) && draft.isConfirmed()) record.usable = usable;
}

export function reportLostBlocks(draft: Draft, pool: PoolDraft): void {
  for (const record of pool.book.blocks.filter(({ state }) => state === 'gone')) {
    notify(draft, pool, {
      reason: 'BlockLost',
      message: `${nameOf(record)} of pool ${pool.name} is gone at ${record.provider}, or has lost its tags there. Its free addresses leave the pool; move the Services that still hold one.`,
    });
  }
}
