// A block that may be the pool's, and that cannot be read. Until it can, the pool does not know what it holds.
import type { Cause } from '../../core/condition.ts';
import { isAdoptable, isOwnedBy } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';

export function unreadableBlock(context: PlanContext, pool: TrackedPool): Cause | undefined {
  if (pool.synced) return undefined;
  for (const { backoffs, observed } of context.providers) {
    for (const [id, { message }] of backoffs) {
      const block = observed.get(id)?.block;
      if (!block || pool.record.blocks.some((each) => each.id === id)) continue;
      if (!isOwnedBy(block, ownerOf(context, pool)) && !isAdoptable(block, pool.policy.adoptTags)) continue;
      return {
        reason: 'BlockUnreadable',
        message: `Block ${id} carries the tags of pool ${pool.name} and cannot be read, so that pool orders nothing. ${message}`,
        fix: "Let poolsync's key read that block, or take the tags off it at the provider.",
      };
    }
  }
  return undefined;
}
