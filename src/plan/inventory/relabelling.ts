// Follows what may change about a block that stays ours: its provider's name in the config, and its order tag at a take-over.
import { isOwnedBy, originOf, providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { ownerOf, type TrackedPool, mapBlocks } from '../pool.ts';

export function followLabels(context: PlanContext, pool: TrackedPool): TrackedPool {
  return mapBlocks(pool, (record) => {
    const known = providerOf(record, context.providers);
    // Where the source does not tell accounts apart, the account is the one that shows the block.
    const provider =
      known ??
      context.providers.find(
        ({ provider: { source }, observed }) => source === record.source && observed.get(record.id)?.block,
      );
    const block = provider?.observed.get(record.id)?.block;
    const order = block && isOwnedBy(block, ownerOf(context, pool)) ? block.owner?.order : record.order;
    if (!provider || (known && order === record.order)) return record;
    return { ...record, ...originOf(provider), ...(order !== undefined && { order }) };
  });
}
