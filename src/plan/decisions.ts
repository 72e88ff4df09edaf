// What a step of planning hands back. No step writes to anything shared: it returns its result, and its caller merges.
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

/** A step's new state, and what it decided on the way there. */
export type Decided<State> = Partial<Decisions> & { readonly state: State };

export function merge(parts: Iterable<Partial<Decisions>>): Decisions {
  const [calls, actions, conditions]: [ProviderCall[], Action[], Condition[]] = [[], [], []];
  let [requeueAt, isUnderWay, needsRelist] = [Infinity, false, false];
  for (const part of parts) {
    if (part.calls) calls.push(...part.calls);
    if (part.actions) actions.push(...part.actions);
    if (part.conditions) conditions.push(...part.conditions);
    requeueAt = Math.min(requeueAt, part.requeueAt ?? Infinity);
    isUnderWay ||= part.isUnderWay ?? false;
    needsRelist ||= part.needsRelist ?? false;
  }
  return { calls, actions, conditions, requeueAt, isUnderWay, needsRelist };
}

/** Runs `step` on the state of `before`, and keeps the decisions of both. */
export function andThen<Before, After>(
  before: Decided<Before>,
  step: (state: Before) => Decided<After>,
): Decided<After> {
  const after = step(before.state);
  return { ...merge([before, after]), state: after.state };
}

/** Runs `step` on every item. An item whose new state is undefined is dropped. */
export function forEach<Item, State>(
  items: readonly Item[],
  step: (item: Item) => Decided<State | undefined>,
): Decided<State[]> {
  const results = items.map(step);
  return { ...merge(results), state: results.map(({ state }) => state).filter((state) => state !== undefined) };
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
  return { ...merge(results), state };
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
