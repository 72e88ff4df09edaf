// A ledger from a backup may name a block that has been released since, and a lagging list may still show it. So no address
// enters a pool on the ledger's word alone. What stands in the pool stays there meanwhile.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';

interface Unconfirmed {
  readonly record: BlockRecord;
  /** Its addresses that are not in the pool. */
  readonly missing: readonly Range[];
  /** Missing if there is nobody to ask for now. */
  readonly provider: ProviderState | undefined;
}

/** Asks about each such block. One about which no answer can be had is no room, so that another pool may grow. */
export function confirmBlocks(context: PlanContext, pool: TrackedPool): TrackedPool {
  const blocks = unconfirmedBlocks(context, pool);
  if (blocks.length === 0) return pool;
  const unanswered = blocks.filter(
    ({ provider, record }) => !provider || provider.backoffs.get(record.id)?.reason === 'ProviderRefused',
  );
  for (const { provider, record } of blocks)
    if (provider?.listing) context.calls.request(readCall(provider, record.id));
  return { ...pool, unconfirmed: new RangeSet(unanswered.flatMap(({ missing }) => missing)) };
}

/** Whether a block that counts as room has yet to be confirmed. It may have been put back in this very pass. */
export function awaitsConfirmation(context: PlanContext, pool: TrackedPool): boolean {
  return unconfirmedBlocks(context, pool).some(
    ({ missing }) => !missing.every((each) => pool.unconfirmed?.covers(each)),
  );
}

function unconfirmedBlocks(context: PlanContext, pool: TrackedPool): Unconfirmed[] {
  const listed = once(() => new RangeSet(pool.object.entries));
  return pool.record.blocks.flatMap((record) => {
    if (record.kind === 'carved' || !isIn(record, 'active', 'draining')) return [];
    const provider = providerOf(record, context.providers);
    const { block, isCertain } = provider?.observed.get(record.id) ?? {};
    const isAnothers = block?.owner !== undefined && !isOwnedBy(block, ownerOf(context, pool));
    if (block && isCertain && !isAnothers) return [];
    const missing = record.usable.flatMap((range) => listed().outside(range));
    return missing.length === 0
      ? []
      : { record, missing, provider: isAnothers || provider?.outage ? undefined : provider };
  });
}
