// Puts blocks on the books that no open order accounts for: our own, found again, and those that others reserved.
import { isDeepStrictEqual } from 'node:util';
import { toCidrs } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Block } from '../providers/contract.ts';
import { callAbout } from './calls.ts';
import { act, type Draft, type PoolDraft } from './draft.ts';
import {
  hasListed,
  isAdoptable,
  isOwnedBy,
  type ProviderState,
  providerOf,
  type ObservedBlock,
} from '../providers/state.ts';
import type { BlockRecord } from '../ledger/types.ts';
import { carvedRecord, measure, recordOf } from './records.ts';

const RECENT_MS = 10_000;

/** Takes in blocks that carry the pool's tags and are not on the books: late ones, or all after a lost ledger. */
export function recoverBlocks(draft: Draft, pool: PoolDraft): void {
  const { book, facts: own } = pool;
  const owner = { cluster: draft.input.cluster.id, pool: pool.name };
  const known = new Set(book.blocks.map(({ source, id }) => `${source} ${id}`));
  const recovered: BlockRecord[] = [];
  pool.inDoubt = own.provider.api !== undefined && !hasListed(own, pool.policy.adoptTags);

  for (const facts of draft.input.providers) {
    for (const sighting of facts.observed.values()) {
      const { block } = sighting;
      if (!block || !isOwnedBy(block, owner) || known.has(`${facts.provider.source} ${block.id}`)) continue;
      if (book.intents.some(({ order }) => order === block.owner?.order) || rehome(draft, pool, block, facts)) continue;
      known.add(`${facts.provider.source} ${block.id}`);
      if (isVouchedFor(draft, pool, facts, block, sighting)) {
        recovered.push(recordOf(block, facts, { family: facts.provider.offer.families[0] ?? 4, size: 0 }, draft.now));
      }
    }
  }
  if (draft.input.ledger === undefined && pool.object.ours && !own.provider.api) {
    const carved = pool.object.entries.filter((entry) => own.provider.offer.space.covers(entry)).flatMap(toCidrs);
    recovered.push(...carved.map((cidr) => carvedRecord(cidr, own, draft.now)));
  }
  for (const record of recovered) act(draft, 'recover', pool, record, 'it is ours, and was not in the ledger');
  book.blocks.push(...recovered);
  reclaimEntries(
    pool,
    book.blocks.filter(({ kind, state }) => kind !== 'adopted' && state === 'active'),
  );
}

/** A lagging list may still show a block that has been released, so only a recent direct read counts. */
function isVouchedFor(
  draft: Draft,
  pool: PoolDraft,
  facts: ProviderState,
  block: Block,
  sighting: ObservedBlock,
): boolean {
  if (sighting.direct && draft.now - sighting.at < RECENT_MS) return true;
  pool.inDoubt = true;
  callAbout(draft, facts, block.id, { type: 'read' });
  return false;
}

/** The same block under another source: the provider's URL has changed. */
function rehome(draft: Draft, pool: PoolDraft, block: Block, facts: ProviderState): boolean {
  const twin = pool.book.blocks.find(
    ({ order, cidr, source }) =>
      order === block.owner?.order && cidr?.first === block.cidr?.first && source !== facts.provider.source,
  );
  if (twin) moveTo(draft, twin, block, facts);
  return twin !== undefined;
}

function moveTo(draft: Draft, record: BlockRecord, block: Block, facts: ProviderState): void {
  if (providerOf(record, draft.input.providers)) return;
  Object.assign(record, { id: block.id, provider: facts.name, source: facts.provider.source });
}

/** An entry within a block of ours is ours, even if the ledger has lost track of it. Else it would pin the block for ever. */
function reclaimEntries({ book, object }: PoolDraft, found: readonly BlockRecord[]): void {
  const written = new RangeSet(book.entries);
  const unnoted = object.entries.filter((entry) => !written.covers(entry));
  if (unnoted.length === 0) return;
  const usable = new RangeSet(found.flatMap((record) => record.usable));
  if (!unnoted.some((entry) => usable.covers(entry))) return;
  const ours = usable.with(book.entries);
  const live = object.entries.filter((entry) => ours.covers(entry));
  const liveSet = new RangeSet(live);
  book.entries = [...live, ...book.entries.flatMap((entry) => liveSet.outside(entry))];
  if (live.length === object.entries.length) book.created = true;
}

export function adoptBlocks(draft: Draft, pool: PoolDraft): void {
  const { facts, book } = pool;
  if (pool.policy.adoptTags.length === 0) return;
  let recorded = new RangeSet(draft.recorded());
  for (const sighting of facts.observed.values()) {
    const { block } = sighting;
    if (!block?.cidr || block.state !== 'ready' || !block.local || !isAdoptable(block, pool.policy.adoptTags)) continue;
    const { cidr } = block;
    if (recorded.overlaps(cidr)) {
      const twin = book.blocks.find((each) => each.kind === 'adopted' && isDeepStrictEqual(each.cidr, cidr));
      if (twin) moveTo(draft, twin, block, facts);
    } else if (draft.ledgerRoom > 0 && isVouchedFor(draft, pool, facts, block, sighting)) {
      const record = recordOf(block, facts, measure(cidr), draft.now);
      book.blocks.push(record);
      recorded = recorded.with([cidr]);
      if (draft.input.ledger === undefined && pool.object.ours) reclaimEntries(pool, [record]);
      act(draft, 'adopt', pool, record, `it carries the tags ${pool.policy.adoptTags.join(', ')}`);
    }
  }
}
