// Events only mark the state dirty. The first is answered at once; those that follow share a pass.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { monotonicNow } from '../core/clock.ts';

const SHORTEST_GAP_MS = 10;
/** Planning takes at most a tenth of a core, however fast Services change. */
const REST_PER_WORK = 9;
/** A stream of changes, as in a burst, is looked at less often: this much later for each change a second beyond a few. */
const PATIENCE = { fewPerSecond: 15, perChangeMs: 5, longestMs: 500 };
/** A timer cannot be set for ever. */
const LONGEST_SLEEP_MS = 60_000;

export interface PassOutcome {
  /** When to pass again if nothing changes. */
  readonly wakeAt: number;
  /** Nothing more would happen without a change from outside, a long timer or a retry. */
  readonly isSettled: boolean;
}

export class Loop {
  #isDirty = true;
  #interrupt: (() => void) | undefined;
  #workMs = 0;
  /** Whether the cluster has changed since the last pass began. */
  #hasChanged = false;
  /** About how many changes the last second brought, as of `#changedAt`. */
  #recentChanges = 0;
  #changedAt = 0;

  wake(): void {
    this.#isDirty = true;
    this.#interrupt?.();
  }

  /** Like `wake`, but the pass may be put off a little. Providers' replies and the planner's own timers never are. */
  noteChange(): void {
    const now = performance.now();
    this.#recentChanges = this.#recentChanges * Math.exp((this.#changedAt - now) / 1000) + 1;
    this.#changedAt = now;
    if (this.#hasChanged) return;
    this.#hasChanged = true;
    this.#interrupt?.();
  }

  noteWork(durationMs: number): void {
    this.#workMs += durationMs;
  }

  /** Until `signal` is aborted or, with `untilSettled`, until a pass leaves nothing to do. */
  async run(pass: () => Promise<PassOutcome>, signal: AbortSignal, untilSettled: boolean): Promise<void> {
    signal.addEventListener('abort', () => this.wake(), { once: true });
    while (!signal.aborted) {
      const startedAt = monotonicNow();
      this.#isDirty = this.#hasChanged = false;
      this.#workMs = 0;
      const { wakeAt, isSettled } = await pass();
      if (untilSettled && isSettled && !this.#hasNews()) return;
      if (!this.#hasNews()) await this.#sleepUntil(wakeAt);
      await this.#sleepUntil(Math.min(wakeAt, startedAt + this.#patienceMs()));
      const restMs =
        startedAt + Math.min(1000, Math.max(SHORTEST_GAP_MS, this.#workMs * (1 + REST_PER_WORK))) - monotonicNow();
      await (restMs > 0 ? sleep(restMs) : nextTurn());
    }
  }

  #hasNews(): boolean {
    return this.#isDirty || this.#hasChanged;
  }

  #patienceMs(): number {
    return Math.min(PATIENCE.longestMs, (this.#recentChanges - PATIENCE.fewPerSecond) * PATIENCE.perChangeMs);
  }

  async #sleepUntil(wakeAt: number): Promise<void> {
    if (this.#isDirty || wakeAt <= monotonicNow()) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#interrupt = resolve;
      timer = setTimeout(resolve, Math.min(LONGEST_SLEEP_MS, Math.max(0, Math.ceil(wakeAt - monotonicNow()))));
    });
    clearTimeout(timer);
    this.#interrupt = undefined;
  }
}
