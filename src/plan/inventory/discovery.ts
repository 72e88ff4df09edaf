// Records blocks that no open order accounts for: our own, found again, and those that others reserved.
import { isDeepStrictEqual } from 'node:util';
import { familyOf } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import { ofAnotherInstall } from '../../ledger/migrations.ts';
import { measure, recordOf } from '../../ledger/records.ts';
import { type BlockRecord, type Ledger, recordedRanges, roomIn } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';
import { isHandedOver } from '../../providers/order-id.ts';
import {
  hasListed,
  isAdoptable,
  type ObservedBlock,
  originOf,
  type ProviderState,
  providerOf,
} from '../../providers/state.ts';
import { heldBy } from '../../targets/service.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { isRetired } from '../fit.ts';
import { blockAction, poolCondition, type TrackedPool, withRecord } from '../pool.ts';
import { type Stranger, strangersTo } from './join.ts';
import { rejection } from './problems.ts';
import { unrecordedCarvings } from './restored-ledger.ts';
import { disputedRecord, vettedRecord } from './vetting.ts';

const RECENT_MS = 10_000;

/** Takes in blocks that carry the pool's tags and are not in its record: late ones, or all after a lost ledger. */
export function recoverBlocks(context: PlanContext, pool: TrackedPool): TrackedPool {
  const { provider: own, record } = pool;
  const strangers = strangersTo(context, pool);
  const anothers = once(() => blocksOfAnotherInstall(context, strangers));
  const recovered: BlockRecord[] = [];
  let isComplete = true;
  let { blocks } = record;

  for (const { block, provider, observed } of strangers) {
    const { source, offer } = provider.provider;
    const order = block.owner?.order;
    const twin = blocks.find(
      (each) => each.order === order && each.cidr?.first === block.cidr?.first && each.source !== source,
    );
    if (twin) {
      blocks = withNewOrigin(context, blocks, twin, block, provider);
    } else if (anothers().includes(block)) {
      continue;
    } else if (isConfirmed(context, observed)) {
      const family = block.cidr ? familyOf(block.cidr.first) : (offer.families[0] ?? 4);
      const ordered = { family, size: 0, order, since: context.now };
      const found = observed.block
        ? vettedRecord(context, provider, block, ordered)
        : disputedRecord(context, provider, block, ordered, 'listing');
      recovered.push(isHandedOver(order) ? { ...found, takenOver: true } : found);
    } else {
      context.calls.request(readCall(provider, block.id));
      isComplete = false;
    }
  }
  recovered.push(...unrecordedCarvings(context, pool));

  blocks = [...blocks, ...recovered];
  const synced = isComplete && (!own.provider.api || hasListed(own, pool.policy.adoptTags));
  // An entry of an adopted block may be hand-written, unless the pool's note says that we wrote it.
  const isOurs = ({ kind, cidr }: BlockRecord): boolean =>
    kind !== 'adopted' || (cidr !== undefined && pool.object.note?.granted.overlaps(cidr) === true);
  const inPool = blocks.filter((block) => isOurs(block) && (block.state === 'active' || block.state === 'draining'));
  for (const block of recovered.filter(({ state }) => state !== 'gone'))
    context.decide.action(blockAction('recover', pool, block, 'it is ours, and was not in the ledger'));
  return reclaimEntries(withRecord({ ...pool, synced }, { blocks }), inPool);
}

function blocksOfAnotherInstall(context: PlanContext, strangers: readonly Stranger[]): Block[] {
  const unplaced = strangers
    .map(({ block }) => block)
    .filter(({ cidr }) => !cidr || context.listingsNear(cidr).length === 0);
  return ofAnotherInstall(unplaced, () => {
    const { services, classes } = context.observation;
    const others = services.filter(({ loadBalancerClass: own }) => own !== undefined && !classes.includes(own));
    return heldBy(others);
  });
}

/** Where a block matches the `adoptTags` of several pools, the first gets it. */
export function adoptBlocks(
  context: PlanContext,
  pools: readonly TrackedPool[],
  unmanaged: Ledger,
): readonly TrackedPool[] {
  const all = [...pools];
  for (const [index, pool] of pools.entries()) {
    if (pool.policy.adoptTags.length > 0)
      all[index] = adoptInto(context, pool, [...unmanaged, ...all.map(({ record }) => record)]);
  }
  return all;
}

function adoptInto(context: PlanContext, adopter: TrackedPool, ledger: Ledger): TrackedPool {
  const { provider, policy } = adopter;
  let pool = adopter;
  // What an adopted block was before its addresses changed is not in the way of what it is now.
  const present = ledger.map((each) => ({
    ...each,
    blocks: each.blocks.filter(({ kind, dispute }) => kind !== 'adopted' || dispute !== 'addresses'),
  }));
  let recorded = new RangeSet(recordedRanges(present));
  let room = roomIn(ledger);
  for (const observed of provider.observed.values()) {
    const { block } = observed;
    if (!block || !isAdoptable(block, policy.adoptTags)) continue;
    const { blocks } = pool.record;
    const { cidr, flaw } = block;
    if (flaw !== undefined) {
      const unfit = rejection(pool.name, { id: block.id, provider: provider.name, kind: 'adopted' }, flaw);
      if (!blocks.some(({ id }) => id === block.id)) context.decide.condition(poolCondition(pool, unfit));
      continue;
    }
    if (!cidr || block.state !== 'ready' || !block.local) continue;
    if (recorded.overlaps(cidr)) {
      const twin = blocks.find((each) => each.kind === 'adopted' && isDeepStrictEqual(each.cidr, cidr));
      if (twin) pool = withRecord(pool, { blocks: withNewOrigin(context, blocks, twin, block, provider) });
      continue;
    }
    const isIdTaken = blocks.some(
      (each) => each.id === block.id && each.state !== 'gone' && providerOf(each, [provider]),
    );
    if (room <= 0 || isIdTaken || isRetired(policy, block)) continue;
    if (!isConfirmed(context, observed)) {
      context.calls.request(readCall(provider, block.id));
      pool = { ...pool, synced: false };
      continue;
    }

    const record = recordOf(block, provider, measure(cidr), context.now);
    recorded = recorded.with([cidr]);
    room--;
    context.decide.action(blockAction('adopt', pool, record, `it carries the tags ${policy.adoptTags.join(', ')}`));
    pool = withRecord(pool, { blocks: [...blocks, record] });
    const wasWritten = pool.object.note?.granted.overlaps(cidr) ?? (context.ledger === undefined && pool.object.ours);
    if (wasWritten) pool = reclaimEntries(pool, [record]);
  }
  return pool;
}

/** A lagging list may still show a block that has been released, so only a recent direct read counts. */
function isConfirmed({ now }: PlanContext, { direct, at }: ObservedBlock): boolean {
  return direct && now - at < RECENT_MS;
}

/** `twin` is the record of `block` under another source. If that source has left the config, its URL has changed. */
function withNewOrigin(
  { providers }: PlanContext,
  blocks: readonly BlockRecord[],
  twin: BlockRecord,
  block: Block,
  provider: ProviderState,
): readonly BlockRecord[] {
  if (providerOf(twin, providers)) return blocks;
  return blocks.map((each) => (each === twin ? { ...twin, id: block.id, ...originOf(provider) } : each));
}

/** An entry within a block of ours is ours, even if the ledger has lost track of it. As hand-written, it would keep the block for ever. */
function reclaimEntries(pool: TrackedPool, blocks: readonly BlockRecord[]): TrackedPool {
  const { record, object } = pool;
  const written = new RangeSet(record.entries);
  const unnoted = object.entries.filter((entry) => !written.covers(entry));
  if (unnoted.length === 0) return pool;
  const usable = new RangeSet(blocks.flatMap((block) => block.usable));
  if (!unnoted.some((entry) => usable.covers(entry))) return pool;
  const ours = usable.with(record.entries);
  const live = object.entries.filter((entry) => ours.covers(entry));
  const liveSet = new RangeSet(live);
  return withRecord(pool, {
    entries: [...live, ...record.entries.flatMap((entry) => liveSet.outside(entry))],
    created: record.created || live.length === object.entries.length,
  });
}
