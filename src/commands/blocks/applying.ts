// Lets a command write through the controller's applier, and wait for the result.
import { setTimeout as sleep } from 'node:timers/promises';
import { Applier, type Work } from '../../controller/applier.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { monotonicNow } from '../../core/clock.ts';
import { commandRuntime, type Inspection, SILENT_REPORTER } from '../inspection.ts';

/** A running controller writes the ledger too, so a command may lose to it several times in a row. */
const MOST_CONFLICTS = 8;

export interface Result {
  /** The ledger is as the work has it. */
  readonly isRecorded: boolean;
  /** The pools are too. If not, and there is no `error`, the work is to be planned again. */
  readonly isDone: boolean;
  readonly error?: Error;
}

export function applierFor({ scope, cache }: Inspection, providers: readonly ProviderWorker[]): Applier {
  return new Applier(scope, cache, providers, commandRuntime(true), SILENT_REPORTER);
}

/** Resolves when the provider calls have ended and, after a conflict, when the next try is due. */
export async function applyNow(applier: Applier, work: Work): Promise<Result> {
  const { isRecorded, calls } = await applier.apply(work);
  await calls;
  const failures = applier.retries.all;
  const { cause } = failures.find(({ isConflict, count }) => !isConflict || count >= MOST_CONFLICTS) ?? {};
  if (cause) return { isRecorded, isDone: false, error: new Error(cause.message) };
  await sleep(Math.max(0, ...failures.map(({ retryAt }) => retryAt - monotonicNow())));
  return { isRecorded, isDone: isRecorded && failures.length === 0 };
}
