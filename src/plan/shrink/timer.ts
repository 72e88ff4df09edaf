// The one timer of a block. It runs while the block is idle or, once that is withdrawn, while it is out of its pool.
import type { BlockRecord } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';

/** Starts the timer, lets it run on, or clears it. */
export function withTimer<Block extends BlockRecord>({ now }: PlanContext, block: Block, isRunning: boolean): Block {
  const timer = isRunning ? (block.timer ?? now) : undefined;
  return timer === block.timer ? block : { ...block, timer };
}

/** Whether the timer has run for this long. If it is still running, a pass is due at that moment. */
export function hasRunFor({ now, decide }: PlanContext, { timer }: BlockRecord, durationMs: number): boolean {
  if (timer === undefined) return false;
  decide.requeue(timer + durationMs);
  return timer + durationMs <= now;
}
