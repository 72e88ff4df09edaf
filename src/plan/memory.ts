// What one pass hands to the next without storing it. Losing it costs a batch or a nudge, never an address.
import type { Range } from '../addresses/range.ts';
import type { RangeSet } from '../addresses/range-set.ts';
import type { Condition } from '../core/condition.ts';
import type { Queue } from '../targets/contract.ts';

export interface Memory {
  readonly plannedAt: number;
  readonly queue: Queue;
  /** Kept for the target, which alone knows its shape. */
  readonly nudges: unknown;
  /** By pool. */
  readonly batchWindows: ReadonlyMap<string, BatchWindow>;
  readonly conditions: readonly Condition[];
  /** By pool: entries of ours that the pass itself took out, and whose absence is so nobody else's doing. */
  readonly takenOut: ReadonlyMap<string, RangeSet>;
  readonly claims: readonly Claim[];
}

/** A block that was got because a Service of this namespace asked for an address of it. */
export interface Claim {
  readonly cidr: Range;
  readonly namespace: string;
  readonly at: number;
}

/** When a pool last ordered, and how long it then waits at least while Services keep coming. */
export interface BatchWindow {
  readonly at: number;
  readonly gapMs: number;
}
