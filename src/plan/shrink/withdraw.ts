// Finds the blocks that a pool can do without, and withdraws those that have been surplus for releaseAfter.
import { RangeSet } from '../../addresses/range-set.ts';
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, requeueAtFirst } from '../decisions.ts';
import type { Balance } from '../grow/capacity.ts';
import { blockAction, type Pool, updateBlocks } from '../pool.ts';
import { capacityOf, isInUse, mayBeEmptied } from '../pool-entries.ts';
import { isReachable } from './release.ts';

/** `isAwaited`: a waiting Service may use this pool, so the allocator could put it into the very block that is leaving. */
export function withdrawSurplus(
  context: PlanContext,
  pool: Pool,
  balance: Balance,
  demand: Demand,
  isAwaited: boolean,
): Decided<Pool> {
  const { now, isFresh } = context;
  const { releaseAfter, paused } = pool.policy;
  const surplus = surplusBlocks(context, pool, balance);
  const dueAt = (block: BlockRecord): number => (block.timer ?? now) + releaseAfter;
  const candidates = paused || isAwaited || !pool.synced || context.model.frozenBy ? [] : [...surplus];
  const due = candidates.filter((block) => dueAt(block) <= now && isReachable(context, block));
  // The blocks' capacities need not add up, since an allocator may merge entries before it trims their ends.
  const freeWithout = (): number =>
    demand.free(
      pool.name,
      balance.family,
      new RangeSet([...due.flatMap(({ usable }) => usable), ...(pool.drain?.closed.ranges ?? [])]),
    );
  while (due.length > 0 && freeWithout() < balance.taken + balance.headroomToKeep) due.pop();

  const leaving = new Set(isFresh ? due : []);
  const { state } = updateBlocks(pool, (block) => {
    if (!isIn(block, 'active') || !isReleasable(block, balance)) return { state: block };
    if (leaving.has(block)) return { state: enter(block, 'withdrawn', now) };
    // The timer runs only while the block is both idle and surplus, so that headroom does not flap.
    const timer = surplus.has(block) ? (block.timer ?? now) : undefined;
    return { state: timer === block.timer ? block : { ...block, timer } };
  });
  return {
    state,
    actions: [...leaving].map((block) =>
      blockAction('withdraw', pool, block, `idle for ${formatDuration(releaseAfter)}`),
    ),
    needsRelist: due.length > 0 && !isFresh,
    ...requeueAtFirst(candidates.map(dueAt), now),
  };
}

function isReleasable(block: BlockRecord, { family }: Balance): boolean {
  return block.family === family && block.kind !== 'adopted';
}

/** The idle blocks without which the pool still has enough: the longest surplus first, then the largest, then the newest. */
function surplusBlocks(context: PlanContext, pool: Pool, balance: Balance): Set<BlockRecord> {
  const surplus = new Set<BlockRecord>();
  if (pool.policy.releaseAfter === Infinity) return surplus;
  const active = pool.record.blocks.filter(({ state }) => state === 'active');
  const idle = active
    .filter((block) => isReleasable(block, balance) && !isInUse(context, pool, block))
    .reverse()
    .sort((a, b) => (a.timer ?? context.now) - (b.timer ?? context.now) || b.size - a.size);

  const staying = active.filter((block) => block.family === balance.family || block.timer === undefined);
  const most = mayBeEmptied(pool) ? Infinity : staying.length - 1;
  let { free } = balance;
  for (const block of idle) {
    const capacity = capacityOf(context, pool, block);
    if (Math.max(0, free - capacity) < balance.taken + balance.headroomToKeep || surplus.size >= most) continue;
    free -= capacity;
    surplus.add(block);
  }
  return surplus;
}
