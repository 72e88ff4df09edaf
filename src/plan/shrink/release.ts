// Releases withdrawn blocks once they have been out of their pool for releaseGrace. `poolsync blocks release` ends here too.
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, inTurn } from '../decisions.ts';
import { blockAction, type Inventory, ownerOf, poolIn, replaceBlock } from '../pool.ts';
import { isInUse } from '../pool-entries.ts';

export type LeavingBlock = BlockRecord<'withdrawn' | 'releasing'>;

export function releaseWithdrawn(context: PlanContext, start: Inventory, name: string): Decided<Inventory> {
  const pool = poolIn(start, name);
  const outgoing = pool.record.blocks.filter((block) => isIn(block, 'withdrawn', 'releasing', 'gone'));
  return inTurn(outgoing, start, (inventory, block) => {
    const isInPool = block.usable.some((range) => pool.entries.live.overlaps(range));
    if (isIn(block, 'gone'))
      return { state: isInPool ? inventory : replaceBlock(inventory, name, block, remove(block)) };
    // An allocator that is stuck on an old config may still assign what has been taken out, so the grace starts again.
    if (isInPool || context.model.frozenBy) return { state: withTimer(inventory, name, block, undefined) };
    const isHeldBack = pool.policy.paused || isInUse(context, pool, block) || !isReachable(context, block);
    return releaseAfterGrace(context, inventory, name, block, { graceMs: context.config.releaseGrace, isHeldBack });
  });
}

/**
 * The next step for a block that is out of its pool: the grace begins, runs, or ends in the release. The record stays
 * until the provider confirms, except that of a carved block, for which there is nobody to ask.
 */
export function releaseAfterGrace(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  block: LeavingBlock,
  { graceMs, isHeldBack }: { readonly graceMs: number; readonly isHeldBack: boolean },
): Decided<Inventory> {
  const { now } = context;
  const pool = poolIn(inventory, name);
  const timer = isIn(block, 'withdrawn') ? (block.timer ?? now) : undefined;
  const waiting = withTimer(inventory, name, block, timer);
  if (timer !== undefined && timer + graceMs > now) return { state: waiting, requeueAt: timer + graceMs };
  if (isHeldBack) return { state: waiting };

  const provider = block.kind === 'carved' ? undefined : providerOf(block, context.providers);
  if (provider && !context.calls.mayCall(provider, block.id)) return { state: waiting };
  if (!context.isFresh) return { state: waiting, needsRelist: true };

  const reason = `unused for ${formatDuration(graceMs)} after leaving the pool`;
  if (!provider) {
    const state = replaceBlock(inventory, name, block, remove(block));
    return { state, actions: [blockAction('released', pool, block, reason)] };
  }
  // The state is entered anew on every try, so that each is preceded by a conditional write of the ledger.
  const releasing = replaceBlock(inventory, name, block, enter(block, 'releasing', now));
  context.calls.make({ type: 'release', provider: provider.name, subject: block.id, owner: ownerOf(context, pool) });
  return {
    state: releasing,
    actions: isIn(block, 'withdrawn') ? [blockAction('release', pool, block, reason)] : [],
  };
}

function withTimer(inventory: Inventory, name: string, block: LeavingBlock, timer: number | undefined): Inventory {
  return timer === block.timer ? inventory : replaceBlock(inventory, name, block, { ...block, timer });
}

/** Whether the block's provider is answering, and shows it. */
export function isReachable({ providers }: PlanContext, block: BlockRecord): boolean {
  if (block.kind === 'carved') return true;
  const provider = providerOf(block, providers);
  return provider?.listing !== undefined && !provider.outage && provider.observed.get(block.id)?.block !== undefined;
}
