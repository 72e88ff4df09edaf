// Joins the ledger with what the providers show. It only finds out; outcomes.ts says what follows from each finding.
import { isDeepStrictEqual } from 'node:util';
import { overlaps } from '../../addresses/range.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import { type BlockRecord, isBilled, type PoolRecord } from '../../ledger/types.ts';
import { hasMoved } from '../../providers/as-ordered.ts';
import type { Block } from '../../providers/contract.ts';
import { isHandedOver } from '../../providers/order-id.ts';
import { isAdoptable, isOwnedBy, type ObservedBlock, type ProviderState, providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';
import { isInherited } from './restored-cluster.ts';

/** What a provider shows of a recorded block. */
export type Finding =
  /** With the tags and the addresses that the record has. */
  | { readonly is: 'ours'; readonly block: Block }
  /** With our tags, and other addresses. */
  | { readonly is: 'moved'; readonly block: Block }
  /** We bought it, and it has lost our tags without gaining a new owner. */
  | { readonly is: 'disowned' }
  /** It has a new owner, who pays for it now. */
  | { readonly is: 'handedOver' }
  /** A read finds it gone, and the listing has yet to agree. */
  | { readonly is: 'leaving' }
  /** The same, for longer than a listing may lag. */
  | { readonly is: 'stillListed' }
  /** A read and the listing agree that it is gone. */
  | { readonly is: 'gone' };

/** A record beside its provider's view of it. */
export interface Row {
  readonly record: BlockRecord;
  readonly provider: ProviderState;
  readonly observed: ObservedBlock | undefined;
  readonly finding: Finding;
  /** Whether a read of this very block stands behind the finding. A listing may lag. */
  readonly isRead: boolean;
}

/** A block with a pool's tags that no record or open order accounts for. */
export interface Stranger {
  readonly block: Block;
  readonly provider: ProviderState;
  readonly observed: ObservedBlock;
}

/** The provider to ask about a record. Where the source does not tell accounts apart, a renamed one is known by showing it. */
export function providerFor({ providers }: PlanContext, record: BlockRecord): ProviderState | undefined {
  return (
    providerOf(record, providers) ??
    providers.find(({ provider, observed }) => provider.source === record.source && observed.get(record.id)?.block)
  );
}

/** Undefined while nothing can be said. */
export function rowOf(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  provider: ProviderState,
): Row | undefined {
  const { listing } = provider;
  if (!listing || provider.busy.has(record.id)) return undefined;
  const observed = provider.observed.get(record.id);
  const { block, listed = [], direct = false, goneAt, at = -Infinity } = observed ?? {};
  const row = (finding: Finding, isRead: boolean): Row => ({ record, provider, observed, finding, isRead });

  if (block && isNamesake(context, record, block, listed)) {
    // A read cannot tell two blocks of one id apart, so only a listing with the other and without this one settles it.
    const mayLag = record.rejected !== undefined && listing.at < record.since + context.config.orderWindow;
    const isReplaced = listed.length > 0 && listed.every((each) => isNamesake(context, record, each, listed));
    return isReplaced && !mayLag ? row({ is: 'gone' }, direct) : undefined;
  }
  if (block && goneAt === undefined) {
    if (isInherited(context, pool, record, observed)) return undefined;
    return row(findingFor(context, pool, record, provider, block), direct);
  }

  // A read from before the record's last step may be about an earlier block of the same id.
  const isRead = direct && (at >= record.since || isIn(record, 'gone'));
  const isListed = record.kind === 'ordered' && (listed.length > 0 || (isBilled(record) && listing.at < record.since));
  if (!isListed) return row({ is: 'gone' }, isRead);
  return row(
    { is: listing.at < (goneAt ?? Infinity) + context.config.orderWindow ? 'leaving' : 'stillListed' },
    isRead,
  );
}

function findingFor(
  context: PlanContext,
  pool: TrackedPool,
  record: BlockRecord,
  provider: ProviderState,
  block: Block,
): Finding {
  const { owner } = block;
  const { adoptTags } = pool.policy;
  const isOurs =
    record.kind === 'adopted' ? isStillAdopted(record, block, adoptTags) : isOwnedBy(block, ownerOf(context, pool));
  if (isOurs) return { is: hasMoved(block, record) && !isVacated(context, pool, record) ? 'moved' : 'ours', block };
  if (record.kind === 'adopted' || isAdoptable(block, adoptTags) || isHandedOver(owner?.order))
    return { is: 'handedOver' };
  // People retag blocks by hand. But what a plug-in shows may be its own mistake, such as a default for the pool.
  const isAnothers =
    owner?.cluster && owner.pool && (owner.cluster !== context.cluster.id || !provider.provider.isPlugIn);
  return { is: isAnothers && record.dispute !== 'owner' ? 'handedOver' : 'disowned' };
}

/** A block that only an edit of adoptTags has left out is not lost: it drains. */
function isStillAdopted({ adoptedBy }: BlockRecord, block: Block, adoptTags: readonly string[]): boolean {
  return (
    isAdoptable(block, adoptTags) || (!block.owner && (adoptedBy ?? adoptTags).every((tag) => block.tags.includes(tag)))
  );
}

/** Once nobody holds its former addresses, a block that we pay for may serve with its new ones. */
function isVacated({ held }: PlanContext, { record: { entries } }: TrackedPool, record: BlockRecord): boolean {
  const isLeft = record.usable.every(
    (range) => !held.overlaps(range) && !entries.some((each) => overlaps(each, range)),
  );
  return record.kind === 'ordered' && isIn(record, 'gone') && isLeft;
}

/** Whether `block` has the record's id, but is another block. */
function isNamesake(context: PlanContext, record: BlockRecord, block: Block, listed: readonly Block[]): boolean {
  const order = block.owner?.order;
  if (listed.length > 1 && order === undefined) return !isDeepStrictEqual(block.cidr, record.cidr ?? block.cidr);
  if (order === undefined || order === record.order) return false;
  // A record of that order under another id shows only that the plug-in stores order ids wrongly.
  const hasOrdered = ({ blocks, intents }: PoolRecord): boolean =>
    intents.some((each) => each.order === order) || blocks.some((each) => each.order === order && each.id === block.id);
  return listed.length > 1 || (context.ledger ?? []).some(hasOrdered);
}

/** Every block that a provider has shown under one id: nearly always one. */
function versionsOf({ block, listed = [] }: ObservedBlock): readonly Block[] {
  if (!block) return listed;
  return listed.length > 1 ? [block, ...listed.filter(({ owner }) => owner?.order !== block.owner?.order)] : [block];
}

export function strangersTo(context: PlanContext, pool: TrackedPool): Stranger[] {
  const owner = ownerOf(context, pool);
  const known = new Set(pool.record.blocks.map(({ source, id }) => `${source} ${id}`));
  const found = new Map<string, Stranger>();
  for (const provider of context.providers) {
    const { source } = provider.provider;
    // Providers on one account list the same blocks, but each has a cap of its own.
    const isOwnAccount = provider !== pool.provider && providerOf({ provider: provider.name, source }, [pool.provider]);
    if (isOwnAccount && !pool.provider.listing) continue;
    for (const observed of provider.observed.values()) {
      const versions = versionsOf(observed);
      for (const block of versions) {
        if (!isOwnedBy(block, owner)) continue;
        const order = block.owner?.order;
        const isRecorded =
          versions.length > 1
            ? pool.record.blocks.some((each) => each.order === order)
            : known.has(`${source} ${block.id}`);
        if (isRecorded || isClaimed(context, source, block)) continue;
        const [key, stranger] = [`${source} ${block.id} ${String(order)}`, { block, provider, observed }];
        const rival = found.get(key);
        if (!rival || claimOf(pool, stranger) > claimOf(pool, rival)) found.set(key, stranger);
      }
    }
  }
  return [...found.values()];
}

/** Whether it answers an open order, or is booked to the pool that ordered it although its tags name another. */
function isClaimed({ ledger = [] }: PlanContext, source: string, { id, owner }: Block): boolean {
  return ledger.some(
    ({ blocks, intents }) =>
      intents.some(({ order }) => order === owner?.order) ||
      blocks.some((each) => each.dispute === 'owner' && each.id === id && each.source === source),
  );
}

/** A block is booked to a provider that orders where it lies, and among those to its pool's. */
function claimOf(pool: TrackedPool, { block, provider }: Stranger): number {
  return (block.local ? 2 : 0) + (provider === pool.provider ? 1 : 0);
}
