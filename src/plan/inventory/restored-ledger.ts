// Makes up for a ledger that is missing or older than the pools, as far as the providers' tags do not.
import { formatRange, type Range, toCidrs } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import { begin, isIn } from '../../ledger/lifecycle.ts';
import { carvedWithoutNote } from '../../ledger/migrations.ts';
import { carvedRecord, measure } from '../../ledger/records.ts';
import { type BlockRecord, type Intent, isBilled, recordedRanges } from '../../ledger/types.ts';
import { originOf, providerOf, type ProviderState } from '../../providers/state.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { blockAction, type TrackedPool, mapBlocks, withRecord } from '../pool.ts';
import { search } from './listings.ts';
import { windowOf } from './open-orders.ts';

/** For this long a ledger counts as just found. A pool that goes missing later has been wiped. */
const JUST_FOUND_MS = 10_000;

/** Carved blocks have no tags. Those that the ledger lacks are known by the note on the pool object. */
export function unrecordedCarvings(context: PlanContext, pool: TrackedPool): BlockRecord[] {
  const { object, record, provider: own } = pool;
  const carved = object.note?.carved ?? (context.ledger ? undefined : carvedWithoutNote(object, own.provider));
  const entries = object.entries.filter((entry) => carved?.covers(entry));
  if (entries.length === 0) return [];
  const recorded = new RangeSet([...recordedRanges([record]), ...record.addresses, ...pool.policy.addresses]);
  const carver = [own, ...context.providers].find(({ provider }) => !provider.api);
  return entries
    .flatMap((entry) => recorded.outside(entry))
    .flatMap(toCidrs)
    .map((cidr) => ({ ...carvedRecord(cidr, carver ?? own, context.now), ...(!carver && { source: '' }) }));
}

/** Forgets the blocks that have been handed back since the ledger was written, where no provider will say so. */
export function dropSuperseded(context: PlanContext, pool: TrackedPool): TrackedPool {
  const { name, object, record, provider } = pool;
  const listed = new RangeSet(object.entries);
  const written = once(() => new RangeSet(record.entries));
  const active = once(
    () => new RangeSet(record.blocks.flatMap(({ state, usable }) => (state === 'active' ? usable : []))),
  );
  const isCarvedElsewhere = (cidr: Range): boolean =>
    context
      .listingsNear(cidr)
      .some(({ pool: other }) => other !== name && context.observation.pool(other).note?.carved.overlaps(cidr));
  // A block whose addresses are all held back leaves the pool too, a pass before the ledger says so.
  const heldBack = once(() =>
    RangeSet.of(record.remembered.map(({ address }) => address)).with(context.memory?.takenOut.get(name)?.ranges ?? []),
  );
  // The note outlasts a wipe of the entries, so a block that is in neither was taken out by us.
  const wasTakenOut = (cidr: Range, since: number): boolean =>
    since < provider.ledgerLoadedAt &&
    written().overlaps(cidr) &&
    !context.mentioned.overlaps(cidr) &&
    !heldBack().overlaps(cidr) &&
    (object.note ? !object.note.carved.overlaps(cidr) : isPoolGoneAndUnused());
  // A pool goes with its last block, note and all. Had it been wiped instead, Services would hold or await its addresses.
  const isPoolGoneAndUnused = once(
    () =>
      !object.exists &&
      context.now < provider.ledgerLoadedAt + JUST_FOUND_MS &&
      !record.entries.some((entry) => context.mentioned.overlaps(entry)) &&
      !context.observation.services.some(({ unserved }) => unserved),
  );

  return mapBlocks(pool, (block) => {
    const { cidr } = block;
    if (cidr && isIn(block, 'gone')) {
      // The provider has given some of the same addresses again, in another block.
      if (!block.usable.some((range) => active().overlaps(range))) return block;
      const usable = block.usable.flatMap((range) => active().outside(range));
      return usable.length > 0 || isBilled(block) ? { ...block, usable } : undefined;
    }
    if (!cidr || block.kind !== 'carved' || listed.overlaps(cidr)) return block;
    if (!isCarvedElsewhere(cidr) && !(isIn(block, 'active') && wasTakenOut(cidr, block.since))) return block;
    const reason = 'the pools show that it was handed back after the ledger was written';
    context.decide.action(blockAction('released', pool, block, reason));
    return undefined;
  });
}

/**
 * Holds a pool's orders while it may have a block that the ledger lacks and that a lagging list does not show yet. The
 * signs are an entry noted as ours, or what this process knew before somebody replaced the ledger.
 */
export function awaitUnrecorded(context: PlanContext, pool: TrackedPool): TrackedPool {
  const { object, record } = pool;
  const displaced = (context.displaced ?? []).filter(({ name }) => name === pool.name);
  const granted = object.entries.filter((entry) => object.note?.granted.covers(entry));
  if (displaced.length + granted.length === 0 || pool.awaitsTakeOver) return pool;

  const orders = new Set([...record.blocks, ...record.intents].map(({ order }) => order));
  const calls = displaced
    .flatMap(({ blocks }) => blocks)
    .filter(({ kind, order }) => kind === 'ordered' && !orders.has(order))
    .flatMap((block) => {
      const provider = providerOf(block, context.providers);
      return provider && !provider.observed.has(block.id) ? readCall(provider, block.id) : [];
    });
  const isOpen = (intent: Intent): boolean =>
    !orders.has(intent.order) && pool.provider.failedOrders.get(intent.order)?.isUnclear !== false;
  const recorded = new RangeSet(recordedRanges([record]));
  const windows = [
    ...displaced.flatMap(({ intents }) => intents.filter(isOpen)).map((intent) => windowOf(context, intent).closesAt),
    ...(granted.some((entry) => !recorded.covers(entry))
      ? [pool.provider.ledgerLoadedAt + context.config.orderWindow]
      : []),
  ];
  const until = Math.max(...windows);
  const isSearching = pool.provider.provider.api !== undefined && (pool.provider.listing?.at ?? -Infinity) < until;
  if (calls.length === 0 && !isSearching) return pool;
  for (const call of calls) context.calls.request(call);
  if (!pool.provider.outage) context.decide.waitUntil(Infinity);
  search(context, pool.provider, pool.provider.ledgerLoadedAt, until);
  return { ...pool, synced: false };
}

/**
 * An entry that is noted as a provider's block, which no provider has any more, came back with an old copy of the pool. It
 * is recorded as a lost block. As a hand-written entry, it would be offered for ever.
 */
export function disownUnbacked(context: PlanContext, pool: TrackedPool): TrackedPool {
  const { object, record, policy } = pool;
  const granted = object.entries.filter((entry) => object.note?.granted.covers(entry));
  if (granted.length === 0 || !pool.synced || pool.awaitsTakeOver) return pool;
  const asked = context.providers.filter((each) => each.provider.api);
  const provider = asked.find((each) => each === pool.provider) ?? asked[0];
  // `awaitUnrecorded` waits out a lagging list only at the pool's own provider, and by now that may be `static`.
  const mayHaveIt = ({ listing, outage, ledgerLoadedAt }: ProviderState): boolean =>
    !listing ||
    outage !== undefined ||
    (provider !== pool.provider && listing.at < ledgerLoadedAt + context.config.orderWindow);
  if (!provider || asked.some(mayHaveIt)) return pool;
  const known = new RangeSet([...recordedRanges([record]), ...policy.addresses]);
  const unbacked = granted.filter((entry) => !known.overlaps(entry));
  if (unbacked.length === 0) return pool;
  const lost = unbacked.map((cidr) => {
    const fields = {
      id: formatRange(cidr),
      ...originOf(provider),
      kind: 'adopted',
      ...measure(cidr),
      usable: [cidr],
    } as const;
    return begin(fields, 'gone', context.now);
  });
  for (const block of lost) context.decide.action(blockAction('lose', pool, block, 'no provider has it any more'));
  return withRecord(pool, { blocks: [...record.blocks, ...lost], entries: [...record.entries, ...unbacked] });
}
