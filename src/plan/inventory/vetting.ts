// Holds a plug-in's blocks against what was ordered. One that fails is recorded as `denied` and without its addresses:
// it is never published, stops the pool's orders, and can be handed back with `poolsync blocks release`.
import { isDeepStrictEqual } from 'node:util';
import { formatRange, overlaps, type Range } from '../../addresses/range.ts';
import { begin } from '../../ledger/lifecycle.ts';
import { addressesOf, measure, recordOf } from '../../ledger/records.ts';
import type { BlockFields, BlockRecord, Dispute } from '../../ledger/types.ts';
import { hasMoved, whyNotAsOrdered } from '../../providers/as-ordered.ts';
import type { Block } from '../../providers/contract.ts';
import { originOf, type ProviderState } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';

/** An open order, or a record. The size is 0 for a block whose order is not known, as after a lost ledger. */
export type Ordered = Pick<BlockFields, 'family' | 'size' | 'at' | 'order' | 'cidr' | 'rejected'> & {
  readonly since: number;
};

/** The record of a block that carries our tags. */
export function vettedRecord(
  context: PlanContext,
  provider: ProviderState,
  block: Block,
  ordered: Ordered,
): BlockRecord {
  if (!provider.provider.isPlugIn) return recordOf(block, provider, ordered, context.now);
  const rejected = whyRejected(context, provider, block, ordered);
  const state = rejected === undefined ? block.state : 'denied';
  const record = recordOf({ ...block, state, cidr: undefined }, provider, ordered, context.now);
  return withVerdict({ ...record, at: ordered.at }, block, rejected);
}

/** The record of a block that we pay for, and cannot use from the start. */
export function disputedRecord(
  { now }: PlanContext,
  provider: ProviderState,
  block: Block,
  ordered: Ordered,
  dispute: Dispute,
): BlockRecord {
  const { family, size, at, order } = ordered;
  const fields = { id: block.id, ...originOf(provider), kind: 'ordered', family, size, at, order, usable: [] } as const;
  return begin({ ...fields, dispute, billed: billedFor(block, ordered) }, 'gone', now);
}

/** `record` with the addresses of `block`, or with the reason not to use them. */
export function withVerdict<Record extends BlockRecord>(
  record: Record,
  block: Block,
  rejected: string | undefined,
): Record {
  if (rejected !== undefined)
    return { ...record, cidr: undefined, usable: [], rejected, billed: billedFor(block, record) };
  // A pending block is vetted again when it is granted, so its record keeps all that was ordered.
  const at = block.state === 'ready' ? undefined : record.at;
  return { ...record, ...addressesOf(block), rejected, billed: undefined, at };
}

function billedFor({ cidr }: Block, ordered: Ordered): number | undefined {
  const came = cidr && measure(cidr);
  return came?.family === ordered.family && came.size > ordered.size ? came.size : undefined;
}

/** Completes the sentence "The block is not used, because ...". */
export function whyRejected(
  context: PlanContext,
  state: ProviderState,
  block: Block,
  ordered: Ordered,
): string | undefined {
  const { provider } = state;
  const { id, cidr, flaw } = block;
  if (flaw !== undefined || !(provider.isPlugIn || hasMoved(block, ordered) || ordered.rejected !== undefined))
    return flaw;
  if (isIdTaken(context, state, block, ordered)) return 'another block has the same id';
  if (!cidr) return undefined;
  const mismatch = ordered.size > 0 ? whyNotAsOrdered(cidr, ordered) : undefined;
  if (mismatch !== undefined) return mismatch;
  const other = otherBlocks(context, provider.source, id).find((each) => overlaps(each, cidr));
  return other && `${formatRange(cidr)} overlaps this cluster's block ${formatRange(other)}`;
}

/** An id may be given again once its block is gone, but not if the new block is what pushed the old one out. */
function isIdTaken(context: PlanContext, provider: ProviderState, block: Block, ordered: Ordered): boolean {
  const { source } = provider.provider;
  const isFree = (other: BlockRecord): boolean =>
    other.state === 'releasing' ||
    other.rejected !== undefined ||
    (other.state === 'gone' && (other.since < ordered.since || isDeepStrictEqual(other.cidr, block.cidr)));
  const namesakes = (context.ledger ?? [])
    .flatMap(({ blocks }) => blocks)
    .filter((each) => each.id === block.id && each.source === source && each.order !== ordered.order);
  if (namesakes.length > 0) return !namesakes.every(isFree);
  // After a lost ledger, the one to keep is the one in use, or else the one that a read gives.
  const { block: read, listed = [] } = provider.observed.get(block.id) ?? {};
  if (listed.length < 2) return false;
  const isUsed = ({ cidr }: Block): boolean =>
    !!cidr && (context.mentioned.overlaps(cidr) || context.listingsNear(cidr).length > 0);
  return !isUsed(block) && (listed.some(isUsed) || read?.owner?.order !== block.owner?.order);
}

/** Those in the ledger, and those that may enter it in this very pass. */
function otherBlocks({ ledger = [], providers, cluster }: PlanContext, source: string, id: string): Range[] {
  // A plug-in may give the addresses of a released block again before the ledger shows the release.
  const recorded = ledger
    .flatMap(({ blocks }) => blocks)
    .filter((each) => each.state !== 'gone' && (each.state !== 'releasing' || each.source !== source));
  const arriving = providers.flatMap(({ provider, observed }) =>
    [...observed.values()].flatMap(({ block, direct }) =>
      direct && block?.owner?.cluster === cluster.id ? { id: block.id, cidr: block.cidr, source: provider.source } : [],
    ),
  );
  return [...recorded, ...arriving].flatMap((each) =>
    each.cidr && (each.id !== id || each.source !== source) ? each.cidr : [],
  );
}
