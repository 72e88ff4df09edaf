// Calls off the release of a block that somebody needs after all. This runs before demand is counted, so that the block
// is capacity again.
import { enter, isIn } from '../../ledger/lifecycle.ts';
import { stateOf } from '../../ledger/records.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { providerOf } from '../../providers/state.ts';
import { readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { isRetired } from '../fit.ts';
import { blockAction, type Inventory, mapBlocks, mapPools, type Pool } from '../pool.ts';
import { isInUse } from '../pool-entries.ts';

export function putBackUsedBlocks(context: PlanContext, inventory: Inventory): Inventory {
  return mapPools(inventory, (pool) =>
    mapBlocks(pool, (block) => {
      if (isIn(block, 'releasing')) return afterFailedRelease(context, pool, block);
      if (!isIn(block, 'withdrawn')) return block;
      const need = needFor(context, pool, block);
      const mayGo = pool.policy.releaseAfter !== Infinity || isRetired(pool.policy, block);
      if (need === undefined && mayGo) return block;
      context.decide.action(blockAction('reuse', pool, block, need ?? 'releaseAfter is never'));
      return enter(block, 'active', context.now);
    }),
  );
}

function needFor(context: PlanContext, pool: Pool, block: BlockRecord): string | undefined {
  if (isInUse(context, pool, block)) return 'an address of it is in use or asked for';
  return block.takenOver && 'it was taken over, and its Services may be yet to come';
}

/**
 * A delete may be slow, or another process's: 192.0.2.0/30 can still be read a second after its delete timed out, and be
 * gone the next. So the block counts as ours again only after a refusal, or a read that is orderWindow later than the try.
 */
function afterFailedRelease(context: PlanContext, pool: Pool, block: BlockRecord<'releasing'>): BlockRecord {
  const { now, config } = context;
  const provider = providerOf(block, context.providers);
  if (!provider || provider.busy.has(block.id) || block.rejected !== undefined) return block;
  const isRefused = provider.backoffs.get(block.id)?.reason === 'ProviderRefused';
  const certainAt = block.since + (isRefused ? 0 : config.orderWindow);
  const need = needFor(context, pool, block);

  const observed = provider.observed.get(block.id);
  if (!observed?.direct || observed.at < certainAt) {
    if (need !== undefined && certainAt > now) context.decide.requeue(certainAt);
    else if (need !== undefined) context.calls.request(readCall(provider, block.id));
    return block;
  }
  if (observed.block && need !== undefined) {
    context.decide.action(blockAction('reuse', pool, block, need));
    return enter(block, stateOf(observed.block), now);
  }
  if (observed.block?.state !== 'ready') return block;
  // It may be reused until the next try, for which it has already waited out the grace.
  return { ...enter(block, 'withdrawn', now), timer: now - config.releaseGrace };
}
