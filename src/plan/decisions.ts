// What a pass decides, beside the new ledger and the pools' entries.
import type { Action } from '../core/action.ts';
import type { Condition } from '../core/condition.ts';
import type { ProviderCall } from '../providers/state.ts';
import type { PlanContext } from './context.ts';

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

/** Hands the result of a step that still returns its decisions to the collector. */
export function collect<State>({ decide, calls }: PlanContext, step: Partial<Decisions> & { state?: State }): State {
  for (const call of step.calls ?? []) calls.make(call);
  for (const action of step.actions ?? []) decide.action(action);
  for (const condition of step.conditions ?? []) decide.condition(condition);
  decide.requeue(step.requeueAt ?? Infinity);
  if (step.isUnderWay) decide.waitUntil(Infinity);
  if (step.needsRelist) decide.requireFreshList();
  return step.state as State;
}

/** A step's new state, and what it decided on the way there. */
export type Decided<State> = Partial<Decisions> & { readonly state: State };

const NOTHING: readonly never[] = [];

export function merge(parts: readonly Partial<Decisions>[]): Decisions {
  const { calls, actions, conditions, requeueAt, isUnderWay, needsRelist } = decided(parts, undefined);
  return { calls, actions, conditions, requeueAt, isUnderWay, needsRelist };
}

/** A new state, with all the decisions that led to it. */
export function decided<State>(parts: readonly Partial<Decisions>[], state: State): Decisions & { state: State } {
  let calls: ProviderCall[] | undefined;
  let actions: Action[] | undefined;
  let conditions: Condition[] | undefined;
  let requeueAt = Infinity;
  let isUnderWay = false;
  let needsRelist = false;
  // This runs for every block in every step, and nearly always finds nothing.
  for (const part of parts) {
    if (part.calls?.length) (calls ??= []).push(...part.calls);
    if (part.actions?.length) (actions ??= []).push(...part.actions);
    if (part.conditions?.length) (conditions ??= []).push(...part.conditions);
    requeueAt = Math.min(requeueAt, part.requeueAt ?? Infinity);
    isUnderWay ||= part.isUnderWay ?? false;
    needsRelist ||= part.needsRelist ?? false;
  }
  return {
    calls: calls ?? NOTHING,
    actions: actions ?? NOTHING,
    conditions: conditions ?? NOTHING,
    requeueAt,
    isUnderWay,
    needsRelist,
    state,
  };
}

/** Runs `step` on the state of `before`, and keeps the decisions of both. */
export function andThen<Before, After>(
  before: Decided<Before>,
  step: (state: Before) => Decided<After>,
): Decided<After> {
  const after = step(before.state);
  return decided([before, after], after.state);
}

/** Runs `step` on every item. An item whose new state is undefined is dropped. */
export function forEach<Item, State>(
  items: readonly Item[],
  step: (item: Item) => Decided<State | undefined>,
): Decided<State[]> {
  const results = items.map(step);
  return decided(
    results,
    results.map(({ state }) => state).filter((state) => state !== undefined),
  );
}

/** Runs `step` for one item after another, each time on the state that the last left. */
export function inTurn<Item, State>(
  items: Iterable<Item>,
  initial: State,
  step: (state: State, item: Item) => Decided<State>,
): Decided<State> {
  const results: Decided<State>[] = [];
  let state = initial;
  for (const item of items) {
    const result = step(state, item);
    results.push(result);
    state = result.state;
  }
  return decided(results, state);
}

/** Asks for a pass at the first of these times that is still to come. */
export function requeueAtFirst(times: readonly number[], now: number): Pick<Decisions, 'requeueAt'> {
  return { requeueAt: times.reduce((first, time) => (time > now ? Math.min(first, time) : first), Infinity) };
}

/** A wait that ends by itself at the first of these times, within seconds. */
export function shortWait(times: readonly number[], now: number): Pick<Decisions, 'requeueAt' | 'isUnderWay'> {
  const { requeueAt } = requeueAtFirst(times, now);
  return { requeueAt, isUnderWay: requeueAt < Infinity };
}
