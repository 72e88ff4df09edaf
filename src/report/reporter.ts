import type { Action } from '../core/action.ts';
import type { Condition } from '../core/condition.ts';
import type { Plan } from '../plan/plan.ts';
import type { Problems } from '../plan/status/problems.ts';
import type { ProviderError } from '../providers/contract.ts';
import type { ProviderCall } from '../providers/state.ts';

/** The planner's calls, and those of a Router. */
export type CallType = ProviderCall['type'] | 'servers' | 'move' | 'poll';

export interface Call {
  readonly provider: string;
  readonly type: CallType;
}

/** Who is told what happens: the log, Events, metrics. */
export interface Reporter {
  planned(plan: Plan, durationMs: number): void;
  /** Takes the place of `planned` while nothing can be planned. */
  halted?(problems: Problems): void;
  acted(action: Action): void;
  called(call: Call, durationMs: number, error: ProviderError | undefined): void;
  /** A request to the API server failed, or the ledger is unreadable. */
  failed(condition: Condition): void;
}
