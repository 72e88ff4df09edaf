// For one address that follows its announcer: what has happened to it, and what is due next. This is decided apart from
// the planning pass, since a Service is down until its address has moved.
import type { Fault } from '../../providers/contract.ts';

/** Each change of announcer adds one to a route's churn, and one is forgiven in this time. */
const CHURN_DRAIN_MS = 30_000;
const MOST_CHURN = 10;
/** How long an announcer that is in doubt must last before it is followed. */
const STEADY_MS = 10_000;
/** In a handover, the new announcer's status may come this long after the old one's has gone. */
const HANDOVER_MS = 1000;
/** How long a process that has just begun to lead waits to learn where an address is, before it moves it regardless. */
const LISTING_PATIENCE_MS = 5000;
/** A failure that ends within this time, as a lock does, is not worth a word. */
const BRIEF_MS = 5000;
const FIRST_POLL_MS = 500;
/** A move that the provider has not finished by then is sent again. */
export const LONGEST_MOVE_MS = 60_000;

export interface Failure {
  readonly fault: Fault;
  readonly message: string;
  readonly retryAfterMs: number | undefined;
  /** The first and the last failure in a row. */
  readonly since: number;
  readonly at: number;
}

export interface Move {
  readonly node: string;
  readonly server: string;
  /** `sent` awaits the reply, `running` the provider's work. */
  readonly stage: 'sent' | 'running' | 'done' | 'failed';
  readonly sentAt: number;
  /** When the last reply about it came. */
  readonly at: number;
  readonly ticket?: string;
  /** Stays through the retries, until one has succeeded. */
  readonly failure?: Failure;
}

export interface Route {
  /** The nodes that announced it at the last look, the last to have begun first. */
  readonly nodes: readonly string[];
  /** The last announcer, the one before it, and when that changed. They stay while nobody announces. */
  readonly node: string | undefined;
  readonly nodeBefore: string | undefined;
  readonly nodeSince: number;
  /**
   * - `left over`: it came to the fore only because a later announcer withdrew, and may be a dead node's status.
   * - `back`: it took the address back from its successor within moments.
   */
  readonly arrival: 'new' | 'left over' | 'back';
  readonly churn: number;
  /** The last that this process made. */
  readonly move: Move | undefined;
}

export const NEW_ROUTE: Route = {
  nodes: [],
  node: undefined,
  nodeBefore: undefined,
  nodeSince: 0,
  arrival: 'new',
  churn: 0,
  move: undefined,
};

export function withAnnouncers(route: Route, nodes: readonly string[], now: number): Route {
  const [node] = nodes;
  if (node === undefined || node === route.node) return { ...route, nodes };
  const isLeftOver = route.nodes.includes(node) && !nodes.includes(route.node ?? '');
  const isBack = node === route.nodeBefore && route.arrival !== 'left over' && now - route.nodeSince < STEADY_MS;
  const arrival = isLeftOver ? 'left over' : isBack ? 'back' : 'new';
  const churn = Math.min(MOST_CHURN + 2, churnAt(route, now) + 1);
  return { ...route, nodes, node, nodeBefore: route.node, nodeSince: now, arrival, churn };
}

function churnAt({ churn, nodeSince }: Route, now: number): number {
  return Math.max(0, churn - (now - nodeSince) / CHURN_DRAIN_MS);
}

export interface Surroundings {
  readonly now: number;
  /** The server of `route.node`, if it is known. */
  readonly server: string | undefined;
  /** Where a listing or a read last showed the address. */
  readonly observed: { readonly server: string | undefined; readonly at: number } | undefined;
  readonly isRationed: boolean;
  /** How many of the provider's moves are failing. */
  readonly failing: number;
  /** When one that had been failing last succeeded. */
  readonly recoveredAt: number;
}

export type Step =
  | { readonly type: 'rest' }
  /** The announcer's server is not known. */
  | { readonly type: 'look up' }
  /** The announcer is in doubt until `at`. */
  | { readonly type: 'hold' | 'poll'; readonly at: number }
  | { readonly type: 'move'; readonly at: number; readonly node: string; readonly server: string };

export function nextStep(route: Route, around: Surroundings): Step {
  const { node, move } = route;
  const { now, server, observed } = around;
  // Two moves under way at once could land in the wrong order.
  if (move?.stage === 'sent') return { type: 'rest' };
  const meanwhile: Step = move?.stage === 'running' ? { type: 'poll', at: nextPollAt(move) } : { type: 'rest' };
  if (node === undefined || route.nodes.length === 0) return meanwhile;
  if (server !== undefined && isAt(server, move, observed)) return meanwhile;

  const steadyAt = steadyFrom(route, around);
  if (steadyAt > now) return { type: 'hold', at: steadyAt };
  if (server === undefined) return { type: 'look up' };
  if (move?.failure && move.server === server) return { type: 'move', node, server, at: retryAt(move.failure, around) };
  const mayBeThere = !move && !observed && route.nodeBefore === undefined;
  return { type: 'move', node, server, at: mayBeThere ? route.nodeSince + LISTING_PATIENCE_MS : now };
}

/** Whether the address is at `server`, or on its way there. */
function isAt(server: string, move: Move | undefined, observed: Surroundings['observed']): boolean {
  if (!move) return observed?.server === server;
  // A read that overlapped our move to another server may still show this one, so it proves nothing.
  if (move.server !== server) return false;
  if (move.stage === 'running') return true;
  return observed && observed.at > move.at ? observed.server === server : move.stage === 'done';
}

/** A failover is followed at once. What is held back is a tug of war. */
function steadyFrom(route: Route, { now, isRationed }: Surroundings): number {
  // Somebody who keeps changing an announcer must not use up the calls that others' failovers need.
  if (isFlapping(route, now)) return isRationed ? now + STEADY_MS : route.nodeSince + STEADY_MS;
  if (route.arrival === 'left over') return route.nodeSince + HANDOVER_MS;
  return route.arrival === 'back' && route.nodes.length > 1 ? route.nodeSince + STEADY_MS : now;
}

export function isFlapping(route: Route, now: number): boolean {
  return churnAt(route, now) > MOST_CHURN;
}

function nextPollAt({ sentAt, at }: Move): number {
  return at + Math.max(FIRST_POLL_MS, (at - sentAt) / 2);
}

/**
 * The wait is a quarter of the time that it has been failing, so a lock of 2 s costs at most 0.5 s more. The longest
 * wait grows with the number of failing moves, which together then make one call in 5 s.
 */
export function retryAt(
  failure: Failure,
  around: Pick<Surroundings, 'isRationed' | 'failing' | 'recoveredAt'>,
): number {
  const { since, at, retryAfterMs = 0 } = failure;
  const shortestMs = Math.max(retryAfterMs, isDefinite(failure) || around.isRationed ? 1000 : 200);
  const waitMs = around.recoveredAt > at ? 0 : Math.min((at - since) / 4, 5000 * Math.max(1, around.failing));
  return at + Math.max(shortestMs, waitMs);
}

function isDefinite({ fault }: Failure): boolean {
  return fault !== 'unavailable' && fault !== 'unclear';
}

export function isLasting(failure: Failure): boolean {
  return isDefinite(failure) || failure.at - failure.since >= BRIEF_MS;
}
