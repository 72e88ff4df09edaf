// What one pass hands to the next without storing it. Losing it costs a batch or a nudge, never an address.
import type { Queue } from '../targets/contract.ts';

export interface Memory {
  readonly queue: Queue;
  /** Kept for the target, which alone knows its shape. */
  readonly nudges: unknown;
  /** By pool. */
  readonly batchWindows: ReadonlyMap<string, BatchWindow>;
}

/** When a pool last ordered, and how long it then waits while Services keep coming. */
export interface BatchWindow {
  readonly at: number;
  readonly gapMs: number;
}
