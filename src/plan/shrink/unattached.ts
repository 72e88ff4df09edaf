// Gives up a block that is billed and was never attached, once nobody has waited for it for releaseAfter.
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { Family } from '../../addresses/address.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import type { Decided } from '../decisions.ts';
import type { Balance } from '../grow/capacity.ts';
import { whyNotAttached } from '../inventory/attachment.ts';
import { blockAction, type Pool, updateBlocks } from '../pool.ts';
import { isInUse } from '../pool-entries.ts';
import { isReachable } from './release.ts';

export function withdrawUnattached(
  context: PlanContext,
  pool: Pool,
  balances: Readonly<Record<Family, Balance>>,
  demand: Demand,
): Decided<Pool> {
  const { now } = context;
  const { releaseAfter, paused } = pool.policy;
  // minFree waits too. Releasing the block would only have the pool buy the next.
  const isAwaited = (block: BlockRecord): boolean =>
    balances[block.family].free < balances[block.family].headroom ||
    isInUse(context, pool, block) ||
    demand.anyAddress.some(({ growable, families }) => families.includes(block.family) && growable.includes(pool.name));

  return updateBlocks(pool, (block) => {
    if (!isIn(block, 'unattached') || block.kind === 'adopted' || releaseAfter === Infinity) return { state: block };
    const timer = isAwaited(block) ? undefined : (block.timer ?? now);
    const state = timer === block.timer ? block : { ...block, timer };
    if (timer === undefined || paused) return { state };
    if (timer + releaseAfter > now) return { state, requeueAt: timer + releaseAfter };
    // While the provider is only slow, the block may yet become an ordinary idle one.
    if (!whyNotAttached(context, block) || !isReachable(context, block)) return { state };
    const reason = `it was never attached, and nobody has waited for it for ${formatDuration(releaseAfter)}`;
    return { state: enter(block, 'withdrawn', now), actions: [blockAction('withdraw', pool, block, reason)] };
  });
}
