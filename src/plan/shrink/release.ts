// Releases withdrawn blocks once they have been out of their pool for releaseGrace. `poolsync blocks release` ends here too.
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import { type BlockRecord, isBilled } from '../../ledger/types.ts';
import { providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { blockAction, type Inventory, ownerOf, poolIn, recordsIn, replaceBlock } from '../pool.ts';
import { isInUse, isListedAsOwn, standsInPool } from '../pool-entries.ts';
import { hasRunFor, withTimer } from './timer.ts';

type LeavingBlock = BlockRecord<'withdrawn' | 'releasing'>;

export function releaseWithdrawn(context: PlanContext, start: Inventory, name: string): Inventory {
  const pool = poolIn(start, name);
  const outgoing = pool.record.blocks.filter((block) => isIn(block, 'withdrawn', 'releasing', 'gone'));
  return outgoing.reduce((inventory, block) => {
    const isInPool = standsInPool(pool, block);
    if (isIn(block, 'gone'))
      return isInPool || isBilled(block) || isListedAsOwn(context, block)
        ? inventory
        : replaceBlock(inventory, name, block, remove(block));
    // An allocator that is stuck on an old config may still assign what has been taken out, so the grace starts again.
    if (isInPool || context.model.frozenBy?.(name))
      return replaceBlock(inventory, name, block, withTimer(context, block, false));
    const isHeldBack =
      pool.policy.paused ||
      block.takenOver === true ||
      isInUse(context, pool, block) ||
      !isReachable(context, block) ||
      sharesId(inventory, block);
    return releaseAfterGrace(context, inventory, name, block, isHeldBack);
  }, start);
}

/**
 * The next step for a block that is out of its pool: the grace begins, runs, or ends in the release. The record stays
 * until the provider confirms, except that of a carved block, for which there is nobody to ask.
 */
function releaseAfterGrace(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  block: LeavingBlock,
  isHeldBack: boolean,
): Inventory {
  const { now, decide, calls } = context;
  const graceMs = context.config.releaseGrace;
  const pool = poolIn(inventory, name);
  const isFirstTry = block.state === 'withdrawn';
  const timed = withTimer(context, block, isFirstTry);
  const provider = block.kind === 'carved' ? undefined : providerOf(block, context.providers);
  const isDue =
    (!isFirstTry || hasRunFor(context, timed, graceMs)) &&
    !isHeldBack &&
    (!provider || calls.mayCall(provider, block.id));
  if (!isDue || !decide.requireFreshList()) return replaceBlock(inventory, name, block, timed);

  const reason = `unused for ${formatDuration(graceMs)} after leaving the pool`;
  if (!provider) {
    decide.action(blockAction('released', pool, block, reason));
    return replaceBlock(inventory, name, block, remove(block));
  }
  if (isFirstTry) decide.action(blockAction('release', pool, block, reason));
  calls.make({
    type: 'release',
    provider: provider.name,
    subject: block.id,
    owner: ownerOf(context, pool),
    cidr: block.cidr,
  });
  // The state is entered anew on every try, so that each is preceded by a conditional write of the ledger.
  return replaceBlock(inventory, name, block, enter(block, 'releasing', now));
}

/** Whether the block's provider is answering, and shows it. */
export function isReachable({ providers }: PlanContext, block: BlockRecord): boolean {
  if (block.kind === 'carved') return true;
  const provider = providerOf(block, providers);
  const observed = provider?.observed.get(block.id);
  return (
    provider?.listing !== undefined &&
    !provider.outage &&
    observed?.block !== undefined &&
    observed.goneAt === undefined
  );
}

/** A plug-in that has given two blocks one id may delete either, so neither goes while the other is needed. */
function sharesId(inventory: Inventory, block: BlockRecord): boolean {
  return recordsIn(inventory).some(({ blocks }) =>
    blocks.some(
      (other) =>
        other !== block &&
        other.id === block.id &&
        other.source === block.source &&
        !isIn(other, 'releasing', 'denied') &&
        (isBilled(other) || other.kind === 'adopted'),
    ),
  );
}
