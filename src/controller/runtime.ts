import { randomBytes } from 'node:crypto';
import type { ProviderCall } from '../providers/state.ts';
import type { Plan } from '../plan/plan.ts';
import type { ProviderError } from '../providers/contract.ts';
import type { Notice } from '../targets/contract.ts';
import type { Action } from '../core/action.ts';

/** Time, chance and leadership, which a simulation supplies as well. */
export interface Runtime {
  now(): number;
  random(): number;
  newOrderId(): string;
  /** Asked right before every write. */
  mayAct(): boolean;
  /** Aborted when acting must stop. */
  signal(): AbortSignal;
  /** Asks for another pass. */
  wake(): void;
}

/** Who is told what happens: the log, Events, metrics. */
export interface Reporter {
  planned(plan: Plan, durationMs: number): void;
  acted(action: Action): void;
  called(call: ProviderCall, durationMs: number, error: ProviderError | undefined): void;
  /** A write failed, or the ledger is unreadable. */
  hindered(notice: Notice): void;
}

export const systemRuntime: Pick<Runtime, 'now' | 'random' | 'newOrderId'> = {
  now: Date.now,
  random: Math.random,
  newOrderId: () => randomBytes(8).toString('hex'),
};
