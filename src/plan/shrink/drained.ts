// Withdraws a draining block once it has been idle for releaseAfter. By then none of its addresses is in the pool.
import type { Family } from '../../addresses/address.ts';
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import type { PlanContext } from '../context.ts';
import type { Decided } from '../decisions.ts';
import { isRetired } from '../fit.ts';
import type { Balance } from '../grow/capacity.ts';
import { blockAction, type Pool, updateBlocks } from '../pool.ts';
import { isInUse } from '../pool-entries.ts';
import { isReachable } from './release.ts';

export function withdrawDrained(
  context: PlanContext,
  pool: Pool,
  balances: Readonly<Record<Family, Balance>>,
): Decided<Pool> {
  const { now } = context;
  const { releaseAfter, paused } = pool.policy;
  if (!pool.drain) return { state: pool };
  return updateBlocks(pool, (block) => {
    if (!isIn(block, 'draining')) return { state: block };
    const isIdle = !isInUse(context, pool, block) && !block.usable.some((range) => pool.entries.live.overlaps(range));
    const timer = isIdle ? (block.timer ?? now) : undefined;
    const state = timer === block.timer ? block : { ...block, timer };
    if (timer === undefined || paused || context.model.frozenBy || !isReachable(context, block)) return { state };
    if (timer + releaseAfter > now) return { state, requeueAt: timer + releaseAfter };
    if (!isRetired(pool.policy, block) && !isReplaced(pool, balances[block.family])) return { state };
    if (!context.isFresh) return { state, needsRelist: true };

    const reason = `drained, and idle for ${formatDuration(releaseAfter)}`;
    return block.kind === 'adopted'
      ? { state: remove(block), actions: [blockAction('withdraw', pool, block, `${reason}; it is no longer adopted`)] }
      : { state: enter(block, 'withdrawn', now), actions: [blockAction('withdraw', pool, block, reason)] };
  });
}

/** A block that drains by itself is the pool's last resort until the room that replaces it has come. */
function isReplaced({ synced, drain }: Pool, { family, free, incoming, taken, headroom, shortfall }: Balance): boolean {
  const isOnItsWay = free < taken + headroom && (incoming > 0 || shortfall > 0);
  return synced && !isOnItsWay && !drain?.stalled.includes(family);
}
