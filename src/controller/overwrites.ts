// Notices a pool whose entries have to be put back again and again.
import type { Action } from '../core/action.ts';
import { type Condition, conditionOn } from '../core/condition.ts';
import type { Observation } from '../targets/contract.ts';

const WINDOW_MS = 600_000;
const WORTH_A_WARNING = 3;

export class Overwrites {
  /** By pool: the times of its last few restores. */
  readonly #restoredAt = new Map<string, number[]>();

  note({ type, pool }: Action, now: number): void {
    if (type !== 'restore') return;
    this.#restoredAt.set(pool, [...(this.#restoredAt.get(pool) ?? []), now].slice(-WORTH_A_WARNING));
  }

  conditions(observe: () => Observation, now: number): Condition[] {
    return [...this.#restoredAt]
      .filter(([, times]) => times.filter((time) => time > now - WINDOW_MS).length === WORTH_A_WARNING)
      .map(([pool]) =>
        conditionOn(observe().pool(pool).ref, {
          reason: 'PoolOverwritten',
          message: `Something overwrites pool ${pool} repeatedly, which can renumber Services each time.`,
          fix: 'Find the tool that applies it, and make it leave the addresses alone.',
        }),
      );
  }
}
