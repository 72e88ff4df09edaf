// Calls off the release of a block that somebody needs after all. This runs before demand is counted, so that the block
// is capacity again.
import { enter, isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { providerOf } from '../../providers/state.ts';
import { admitCalls, readCall } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import type { Decided } from '../decisions.ts';
import { isRetired } from '../fit.ts';
import { blockAction, type Inventory, type Pool, updateBlocks, updatePools } from '../pool.ts';
import { isInUse } from '../pool-entries.ts';

const IN_USE = 'an address of it is in use or asked for';

export function putBackUsedBlocks(context: PlanContext, inventory: Inventory): Decided<Inventory> {
  const putBack = updatePools(inventory, (pool) =>
    updateBlocks(pool, (block) => {
      if (isIn(block, 'releasing')) return afterFailedRelease(context, pool, block);
      if (!isIn(block, 'withdrawn')) return { state: block };
      const isNeeded = isInUse(context, pool, block);
      const mayGo = pool.policy.releaseAfter !== Infinity || isRetired(pool.policy, block);
      if (!isNeeded && mayGo) return { state: block };
      const action = blockAction('reuse', pool, block, isNeeded ? IN_USE : 'releaseAfter is never');
      return { state: enter(block, 'active', context.now), actions: [action] };
    }),
  );
  return admitCalls(context, putBack);
}

/**
 * A delete may be slow, or another process's: 192.0.2.0/30 can still be read a second after its delete timed out, and be
 * gone the next. So the block counts as ours again only after a refusal, or a read that is orderWindow later than the try.
 */
function afterFailedRelease(context: PlanContext, pool: Pool, block: BlockRecord<'releasing'>): Decided<BlockRecord> {
  const { now, config } = context;
  const provider = providerOf(block, context.providers);
  if (!provider || provider.busy.has(block.id) || block.rejected !== undefined) return { state: block };
  const isRefused = provider.backoffs.get(block.id)?.reason === 'ProviderRefused';
  const certainAt = block.since + (isRefused ? 0 : config.orderWindow);
  const isNeeded = isInUse(context, pool, block);

  const observed = provider.observed.get(block.id);
  if (!observed?.direct || observed.at < certainAt) {
    if (!isNeeded) return { state: block };
    return certainAt > now
      ? { state: block, requeueAt: certainAt }
      : { state: block, calls: [readCall(provider, block.id)] };
  }
  if (observed.block && isNeeded) {
    const state = enter(block, observed.block.state === 'unattached' ? 'unattached' : 'active', now);
    return { state, actions: [blockAction('reuse', pool, block, IN_USE)] };
  }
  if (observed.block?.state !== 'ready') return { state: block };
  // It may be reused until the next try, for which it has already waited out the grace.
  return { state: { ...enter(block, 'withdrawn', now), timer: now - config.releaseGrace } };
}
