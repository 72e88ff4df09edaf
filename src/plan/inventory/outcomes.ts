// What becomes of each record, given what its provider shows. A block that we may have bought stays on the books until a
// read and the listing agree that it is gone, or it has a new owner.
import { isDeepStrictEqual } from 'node:util';
import { RangeSet } from '../../addresses/range-set.ts';
import { type BlockState, enter, isIn, remove } from '../../ledger/lifecycle.ts';
import { stateOf } from '../../ledger/records.ts';
import type { BlockRecord, Dispute } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { isHandedOver } from '../../providers/order-id.ts';
import { isAdoptable, isOwnedBy, originOf, type ProviderState, providerOf } from '../../providers/state.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { blockAction, mapBlocks, ownerOf, poolCondition, type TrackedPool } from '../pool.ts';
import { bringIntoService } from './attachment.ts';
import { type Finding, providerFor, type Row, rowOf } from './join.ts';
import { search } from './listings.ts';
import { contests } from './problems.ts';
import { whyRejected, withVerdict } from './vetting.ts';

/**
 * - `keep`: the record stands.
 * - `vet`: the block is held against its order, and takes the state that its provider gives it.
 * - `lose`: it is `gone`. Its free addresses leave the pool, and its record leaves with its last holder.
 * - A dispute: the same, but it still counts against the caps, and stays in the ledger.
 * - `remove`: it has been released.
 */
type Outcome = 'keep' | 'vet' | 'lose' | 'remove' | Dispute;

const COLUMN = {
  pending: 0,
  denied: 0,
  unattached: 0,
  active: 1,
  draining: 1,
  withdrawn: 1,
  releasing: 2,
  gone: 3,
} as const satisfies Record<BlockState, number>;

// prettier-ignore
const TABLE: Record<Finding['is'], readonly [Outcome, Outcome, Outcome, Outcome]> = {
  //            not in use yet  in use       releasing    gone
  ours:        ['vet',          'keep',      'keep',      'vet'],
  moved:       ['vet',          'addresses', 'addresses', 'addresses'],
  disowned:    ['owner',        'owner',     'owner',     'owner'],
  handedOver:  ['lose',         'lose',      'lose',      'lose'],
  leaving:     ['listing',      'listing',   'keep',      'listing'],
  stillListed: ['listing',      'listing',   'listing',   'listing'],
  gone:        ['lose',         'lose',      'remove',    'lose'],
};

export function followProviders(context: PlanContext, pool: TrackedPool): TrackedPool {
  const { decide } = context;
  return mapBlocks(pool, (record) => {
    if (record.kind === 'carved') return record;
    const provider = providerFor(context, record);
    if (!provider) {
      reportMissing(context, pool, record);
      return record;
    }
    const backoff = provider.backoffs.get(record.id);
    if (backoff?.reason === 'Detaching') decide.waitUntil(backoff.until);
    else if (backoff) decide.condition(poolCondition(pool, backoff));

    const row = rowOf(context, pool, record, provider);
    awaitListing(context, record, provider, row);
    const next = row ? follow(context, pool, row) : record;
    return next && relabelled(context, pool, next, provider, row);
  });
}

function follow(context: PlanContext, pool: TrackedPool, row: Row): BlockRecord | undefined {
  const { record, provider, finding, observed } = row;
  const next = apply(context, row, TABLE[finding.is][COLUMN[record.state as BlockState]]);
  if (next === record) {
    // A listing has shown the block again since a read found it gone.
    if (observed?.goneAt !== undefined && !row.isRead) context.calls.request(readCall(provider, record.id));
    return finding.is === 'ours' ? tend(context, pool, row, finding.block) : record;
  }
  if (!row.isRead) {
    context.calls.request(readCall(provider, record.id));
    return record;
  }

  if (!next) {
    context.decide.action(blockAction('released', pool, record, `${provider.name} has taken it back`));
  } else if (!isIn(next, 'gone')) {
    const reason =
      next.rejected ?? `${provider.name} now shows it as ${next.state === 'active' ? 'ready' : next.state}`;
    context.decide.action(blockAction('receive', pool, next, reason));
  } else if (!isIn(record, 'gone')) {
    context.decide.action(blockAction('lose', pool, record, whyLost(row)));
  }
  return next;
}

/** Returns the very same record if nothing changes. */
function apply(context: PlanContext, { record, provider, finding }: Row, outcome: Outcome): BlockRecord | undefined {
  if (outcome === 'keep') return record;
  if (outcome === 'remove') return isIn(record, 'releasing') ? remove(record) : record;
  if (outcome === 'vet') {
    if (!('block' in finding) || !isIn(record, 'pending', 'denied', 'unattached', 'gone')) return record;
    const rejected = whyRejected(context, provider, finding.block, record);
    const state = rejected === undefined ? stateOf(finding.block) : 'denied';
    if (state === record.state && rejected === record.rejected) return record;
    return enter(withVerdict({ ...record, dispute: undefined }, finding.block, rejected), state, context.now);
  }
  const dispute = outcome === 'lose' ? undefined : outcome;
  if (!isIn(record, 'gone')) return enter({ ...record, rejected: undefined, dispute }, 'gone', context.now);
  return dispute === record.dispute ? record : { ...record, dispute };
}

function whyLost({ finding, provider }: Row): string {
  if (finding.is === 'moved') return `${provider.name} has changed its addresses`;
  const isThere = finding.is === 'disowned' || finding.is === 'handedOver';
  return isThere ? "it no longer carries this pool's tags" : `it is gone at ${provider.name}`;
}

/** For a block that is as its record has it. */
function tend(context: PlanContext, pool: TrackedPool, row: Row, block: Block): BlockRecord {
  const { record } = row;
  bringIntoService(context, pool, row, block);
  if (COLUMN[record.state as BlockState] > 0)
    for (const cause of contests(context, pool, record, block)) context.decide.condition(poolCondition(pool, cause));
  const seen = block.tokenHash === record.tokenHash ? record : { ...record, tokenHash: block.tokenHash };
  if (record.kind !== 'adopted') return seen;
  const { adoptTags } = pool.policy;
  const isNewMatch = isAdoptable(block, adoptTags) && !isDeepStrictEqual(adoptTags, record.adoptedBy);
  return followUsable(context, isNewMatch ? { ...seen, adoptedBy: adoptTags } : seen, block);
}

/** Whoever reserved an adopted block may record hosts in it. Those addresses leave the pool, unless a Service has one. */
function followUsable({ mentioned, decide }: PlanContext, record: BlockRecord, block: Block): BlockRecord {
  const inUse = record.usable.flatMap((range) => mentioned.inside(range));
  const usable = new RangeSet([...block.usable, ...inUse]).ranges;
  if (isDeepStrictEqual(usable, new RangeSet(record.usable).ranges)) return record;
  return decide.requireFreshList() ? { ...record, usable } : record;
}

/** Follows what may change about a block that stays ours: its provider's name in the config, and its order at a take-over. */
function relabelled(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  provider: ProviderState,
  row: Row | undefined,
): BlockRecord {
  const block = row && 'block' in row.finding ? row.finding.block : undefined;
  const order = block && isOwnedBy(block, ownerOf(context, pool)) ? block.owner?.order : record.order;
  if (order === record.order)
    return providerOf(record, context.providers) ? record : { ...record, ...originOf(provider) };
  return { ...record, ...originOf(provider), order, takenOver: isHandedOver(order) || undefined };
}

/** Has the provider listed again, and soon, while its last listing is all that keeps a record from its next step. */
function awaitListing(context: PlanContext, record: BlockRecord, provider: ProviderState, row: Row | undefined): void {
  const isReleased = isIn(record, 'releasing') && (row ? row.finding.is === 'leaving' : !provider.busy.has(record.id));
  if (!isReleased && record.dispute !== 'listing' && record.rejected === undefined) return;
  const since = Math.max(record.since, row?.observed?.goneAt ?? -Infinity);
  const isSearching = search(context, provider, since, since + context.config.orderWindow);
  if (isSearching && isReleased) context.decide.waitUntil(Infinity);
}

function reportMissing({ providers, decide }: PlanContext, pool: TrackedPool, record: BlockRecord): void {
  // A provider that has been renamed is recognised by its first listing.
  if (providers.some(({ provider, listing }) => provider.source === record.source && !listing)) return;
  decide.condition(
    poolCondition(pool, {
      reason: 'ProviderMissing',
      message: `Pool ${pool.name} holds blocks from ${record.provider} (${record.source}), which is no longer configured.`,
      fix: 'They stay as they are, and cannot be released until that provider is back.',
    }),
  );
}
