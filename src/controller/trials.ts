// Makes a plan's dry runs, so that nothing is ordered for a pool whose other objects the API server would refuse.
import type { Write } from '../kube/cluster.ts';
import type { Change } from '../targets/contract.ts';
import { isRefusal, type Retries } from './retries.ts';

/** A dry run that gets no verdict, as when a webhook is down, holds nothing up. It is repeated in a pass after this time. */
const UNANSWERED_MS = 30_000;

export interface TrialRunner {
  now(): number;
  write(write: Write): Promise<void>;
  /** Backs the change off, and reports it. */
  failed(change: Change, error: unknown): void;
}

export class Trials {
  readonly #retries: Retries;
  readonly #runner: TrialRunner;
  /** By key: the writes that were last tried, and until when they need no other try. */
  readonly #tried = new Map<string, { text: string; until: number }>();

  constructor(retries: Retries, runner: TrialRunner) {
    this.#retries = retries;
    this.#runner = runner;
  }

  /** Those of a plan's trials that are new, or whose refusal is to be checked again. */
  due(trials: readonly Change[]): Change[] {
    const keys = new Set(trials.map(({ key }) => key));
    for (const key of this.#tried.keys()) if (!keys.has(key)) this.#tried.delete(key);
    return trials.filter(({ key, steps }) => {
      if (this.#retries.get(key)?.refusal) return this.#retries.isDue(key);
      const tried = this.#tried.get(key);
      return tried?.text !== JSON.stringify(steps) || tried.until <= this.#runner.now();
    });
  }

  /** Resolves to whether a refusal has begun or ended, which the plan could not know. */
  async run(trial: Change): Promise<boolean> {
    const { key, steps } = trial;
    const wasRefused = this.#retries.get(key)?.refusal !== undefined;
    const text = JSON.stringify(steps);
    try {
      for (const { write } of steps) await this.#runner.write({ ...write, isDryRun: true });
    } catch (error) {
      this.#tried.set(key, { text, until: this.#runner.now() + UNANSWERED_MS });
      if (wasRefused || isRefusal(error)) this.#runner.failed(trial, error);
      return !wasRefused && isRefusal(error);
    }
    this.#tried.set(key, { text, until: Infinity });
    if (wasRefused) this.#retries.succeeded(key);
    return wasRefused;
  }
}
