// What a pass decides, beside the new ledger and the pools' entries.
import type { Action } from '../core/action.ts';
import type { Condition } from '../core/condition.ts';
import type { ProviderCall } from '../providers/state.ts';

export interface Decisions {
  readonly calls: readonly ProviderCall[];
  /** What the new ledger says has been decided. */
  readonly actions: readonly Action[];
  readonly conditions: readonly Condition[];
  /** When to plan again if nothing changes. */
  readonly requeueAt: number;
  /** Something is about to happen without outside help, so `run --once` waits for it. */
  readonly isUnderWay: boolean;
  /** A step that takes addresses away is due, and is left out until the plan is made on a fresh list. */
  readonly needsRelist: boolean;
}

/** Where the steps of a pass put what they decide. No step reads it back, so none depends on another through it. */
export class Collector {
  readonly #input: { readonly now: number; readonly isFresh: boolean };
  readonly #actions: Action[] = [];
  readonly #conditions: Condition[] = [];
  #requeueAt = Infinity;
  #isUnderWay = false;
  #needsRelist = false;

  constructor(input: { readonly now: number; readonly isFresh: boolean }) {
    this.#input = input;
  }

  action(action: Action): void {
    this.#actions.push(action);
  }

  condition(condition: Condition): void {
    this.#conditions.push(condition);
  }

  /** Asks for a pass at that time, if it is still to come. */
  requeue(at: number): void {
    if (at > this.#input.now) this.#requeueAt = Math.min(this.#requeueAt, at);
  }

  /** The same, for a wait that ends by itself within seconds. Returns whether that time is still to come. */
  waitUntil(at: number): boolean {
    const isWaiting = at > this.#input.now;
    this.requeue(at);
    this.#isUnderWay ||= isWaiting;
    return isWaiting;
  }

  /**
   * The gate before every step that takes addresses away. A watch may lag, so such a step rests on a list that was made
   * just now. If this one was not, the caller leaves the step out, and the plan is made again on a new list.
   */
  requireFreshList(): boolean {
    this.#needsRelist ||= !this.#input.isFresh;
    return this.#input.isFresh;
  }

  /** For the end of the pass. */
  finish(calls: readonly ProviderCall[]): Decisions {
    return {
      calls,
      actions: this.#actions,
      conditions: this.#conditions,
      requeueAt: this.#requeueAt,
      isUnderWay: this.#isUnderWay,
      needsRelist: this.#needsRelist,
    };
  }
}
