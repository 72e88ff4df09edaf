// Holds a plug-in's blocks against what was ordered. One that fails is recorded as `denied` and without its addresses:
// it is never published, stops the pool's orders, and can be handed back with `poolsync blocks release`.
import { formatRange, overlaps, type Range } from '../../addresses/range.ts';
import type { Cause } from '../../core/condition.ts';
import { addressesOf, recordOf } from '../../ledger/records.ts';
import type { BlockFields, BlockRecord } from '../../ledger/types.ts';
import { whyNotAsOrdered } from '../../providers/as-ordered.ts';
import type { Block } from '../../providers/contract.ts';
import type { ProviderState } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';

/** The size is 0 for a block whose order is not known, as after a lost ledger. */
type Ordered = Pick<BlockFields, 'family' | 'size' | 'at'>;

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

/** `record` with the addresses of `block`, or with the reason not to use them. */
export function withVerdict<Record extends BlockRecord>(
  record: Record,
  block: Block,
  rejected: string | undefined,
): Record {
  if (rejected !== undefined) return { ...record, cidr: undefined, usable: [], rejected };
  // A pending block is vetted again when it is granted, so its record keeps all that was ordered.
  return { ...record, ...addressesOf(block), rejected, at: block.state === 'ready' ? undefined : record.at };
}

/** Completes the sentence "The block is not used, because ...". */
export function whyRejected(
  context: PlanContext,
  provider: ProviderState,
  { id, cidr, flaw }: Block,
  ordered: Ordered,
): string | undefined {
  if (!provider.provider.isPlugIn || flaw !== undefined || !cidr) return flaw;
  const mismatch = ordered.size > 0 ? whyNotAsOrdered(cidr, ordered) : undefined;
  if (mismatch !== undefined) return mismatch;
  const other = otherBlocks(context, provider.provider.source, id).find((each) => overlaps(each, cidr));
  return other && `${formatRange(cidr)} overlaps this cluster's block ${formatRange(other)}`;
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

export function rejection(
  pool: string,
  { id, provider, kind }: Pick<BlockFields, 'id' | 'provider' | 'kind'>,
  why: string,
): Cause {
  const release = kind === 'adopted' ? '.' : `, or run: poolsync blocks release ${id}`;
  return {
    reason: 'BlockRejected',
    message: `Block ${id} from ${provider} is not used in pool ${pool}, because ${why}.`,
    fix: `Mend the plug-in, with the help of \`poolsync provider check\`. Then correct the block there${release}`,
  };
}
