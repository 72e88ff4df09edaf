// Makes a plan's dry runs, so that nothing is ordered for a pool whose other objects the API server would refuse.
import type { Write } from '../kube/cluster.ts';
import type { Change } from '../targets/contract.ts';
import { isRefusal, type Retries } from './retries.ts';

/** A webhook that hangs would cost each dry run its whole deadline. So after one without a verdict, new ones wait. */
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
  /** By key: the writes that last passed. */
  readonly #passed = new Map<string, string>();
  #pausedUntil = -Infinity;

  constructor(retries: Retries, runner: TrialRunner) {
    this.#retries = retries;
    this.#runner = runner;
  }

  /** Those of a plan's trials that are new, or whose refusal is to be checked again. */
  due(trials: readonly Change[]): Change[] {
    const keys = new Set(trials.map(({ key }) => key));
    for (const key of this.#passed.keys()) if (!keys.has(key)) this.#passed.delete(key);
    return trials.filter(({ key, steps }) =>
      this.#retries.get(key)?.refusal ? this.#retries.isDue(key) : this.#passed.get(key) !== JSON.stringify(steps),
    );
  }

  /** Resolves to whether a refusal has begun or ended, which the plan could not know. */
  async run(trial: Change): Promise<boolean> {
    const { key, steps } = trial;
    const wasRefused = this.#retries.get(key)?.refusal !== undefined;
    if (!wasRefused && this.#runner.now() < this.#pausedUntil) return false;
    try {
      for (const { write } of steps) await this.#runner.write({ ...write, isDryRun: true });
    } catch (error) {
      if (!isRefusal(error)) this.#pausedUntil = this.#runner.now() + UNANSWERED_MS;
      if (wasRefused || isRefusal(error)) this.#runner.failed(trial, error);
      return !wasRefused && isRefusal(error);
    }
    this.#passed.set(key, JSON.stringify(steps));
    if (wasRefused) this.#retries.succeeded(key);
    return wasRefused;
  }
}
