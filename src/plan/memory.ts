// What one pass hands to the next without storing it. Losing it costs a batch or a nudge, never an address in use.
import type { Range } from '../addresses/range.ts';
import type { RangeSet } from '../addresses/range-set.ts';
import type { Condition } from '../core/condition.ts';
import type { Remembered } from '../ledger/types.ts';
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
  /** What is remembered beyond what the ledger holds. */
  readonly unstored: readonly Remembered[];
  /** By the Service's UID. */
  readonly attempts: ReadonlyMap<string, Attempt>;
}

/** How the asking for a Service's own address has gone. */
export interface Attempt {
  /** When the Service was first found to lack it. */
  readonly since: number;
  readonly tries: number;
  /** Of the last try: its time, the Service's resourceVersion, and whether the load balancer left it unanswered. */
  readonly at: number;
  readonly version?: string;
  readonly isUnserved?: boolean;
}

/** A block that was got because a Service of this namespace asked for an address of it. */
export interface Claim {
  readonly cidr: Range;
  readonly namespace: string;
  readonly at: number;
}

/** When a pool last ordered, and whether Services were still coming. */
export interface BatchWindow {
  readonly at: number;
  readonly isBatch: boolean;
}
