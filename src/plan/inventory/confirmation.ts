// A ledger from a backup may name a block that has been released since, and a lagging list may still show it. So no address
// enters a pool on the ledger's word alone. What stands in the pool stays there meanwhile.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import type { Decided } from '../decisions.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';

export function confirmBlocks(context: PlanContext, pool: TrackedPool): Decided<TrackedPool> {
  const listed = new RangeSet(pool.object.entries);
  const awaited: [ProviderState, BlockRecord][] = [];
  const withheld: Range[] = [];
  for (const record of pool.record.blocks) {
    if (record.kind === 'carved' || !isIn(record, 'active', 'draining')) continue;
    const missing = record.usable.flatMap((range) => listed.outside(range));
    if (missing.length === 0) continue;
    const provider = providerOf(record, context.providers);
    const observed = provider?.observed.get(record.id);
    const isAnothers = observed?.block?.owner && !isOwnedBy(observed.block, ownerOf(context, pool));
    if (observed?.block && observed.isCertain && !isAnothers) continue;
    const isRefused = provider?.backoffs.get(record.id)?.reason === 'ProviderRefused';
    if (!provider || provider.outage || isRefused || isAnothers) withheld.push(...missing);
    if (provider && !isAnothers && !provider.outage) awaited.push([provider, record]);
  }
  const held = new RangeSet(withheld);
  const isAwaited = awaited.some(([, { cidr }]) => !cidr || !held.overlaps(cidr));
  return {
    state: { ...pool, unconfirmed: { isAwaited, withheld: held } },
    calls: awaited.filter(([{ listing }]) => listing).map(([provider, { id }]) => readCall(provider, id)),
  };
}
