// For one address that follows its announcer: what is known of it, and when to assign it or look at it next. This is
// decided apart from the planning pass, since a Service is down until its address has moved.
import type { ProviderError } from '../../providers/contract.ts';

/** Each change of announcer adds one to a route's churn, and one is forgiven in this time. */
const CHURN_DRAIN_MS = 30_000;
const MOST_CHURN = 10;
/** How long an announcer must last to be followed after so much churn. */
export const STEADY_MS = 10_000;
/** A failure that ends within this time is not worth a word. */
const BRIEF_MS = 5000;
/** A request that got no answer, ours or a dead replica's, may still be carried out. So looks go on for this long. */
export const WATCH_MS = 120_000;
const LOOK_GAP_MS = { shortest: 500, longest: 20_000 };

/** The last assign that this process sent. */
export interface Assign {
  readonly server: string;
  readonly sentAt: number;
  /** `blocked`: another action on the address came first, most likely the same assign from another replica. */
  readonly outcome: 'awaited' | 'accepted' | 'blocked' | 'failed';
  /** The last news of it. What a look showed before then proves nothing. */
  readonly at: number;
  /** The action that it started or waits for, until that has ended. */
  readonly ticket?: string;
  /** If a look after this time shows the address elsewhere, the assign is repeated. */
  readonly endsBy: number;
}

/** Calls for one purpose, until one has achieved it. */
export interface Tries {
  readonly since: number;
  /** When the last one ended. */
  at: number;
  error?: ProviderError;
}

export interface Route {
  /** The last announcer, and since when. They stay while nobody announces. */
  node?: string;
  since: number;
  /** Whether this process saw that node take over from another. */
  hasChanged: boolean;
  churn: number;
  /** Since when the address has not been where it should be. */
  awaySince?: number;
  assign?: Assign;
  /** To get it to one server. `isOurs`: one of them may be what moves it. */
  tries?: Tries & { readonly server: string; isOurs?: boolean };
  /** The looks after an assign are close together at `from`, and end at `until`. */
  watch?: { readonly from: number; readonly until: number; readonly namespace: string };
}

/** Where a listing showed the address, and when that listing began. */
export interface Seen {
  readonly server: string | undefined;
  readonly at: number;
}

export function withAnnouncer(route: Route, node: string, now: number): Partial<Route> {
  const churn = Math.min(MOST_CHURN + 2, churnAt(route, now) + 1);
  return { node, since: now, hasChanged: route.node !== undefined, churn };
}

function churnAt({ churn, since }: Route, now: number): number {
  return Math.max(0, churn - (now - since) / CHURN_DRAIN_MS);
}

/** A failover is followed at once. What is held back is a tug of war. */
export function isFlapping(route: Route, now: number): boolean {
  return churnAt(route, now) > MOST_CHURN && now < route.since + STEADY_MS;
}

/** Another replica may have moved the address for an announcer that this one skipped, so a change voids what was seen. */
export function isAt(server: string, { assign, since, hasChanged }: Route, seen: Seen | undefined): boolean {
  if (assign?.outcome === 'awaited') return false;
  const changedAt = hasChanged ? since : -Infinity;
  if (seen && seen.at > changedAt && seen.at >= (assign?.at ?? -Infinity)) return seen.server === server;
  return assign?.server === server && assign.outcome === 'accepted' && !assign.ticket && assign.at >= changedAt;
}

/** Whether this process saw the announcer change, and has not got an assign through since. */
export function owesAssign({ hasChanged, since, assign }: Route): boolean {
  return hasChanged && (!assign || assign.sentAt < since || assign.outcome === 'failed');
}

/** Infinity if no look is wanted. */
export function nextLookAt({ watch, tries, assign }: Route, lookedAt: number, hasShare: boolean): number {
  if (!watch || lookedAt >= watch.until) return Infinity;
  const last = Math.max(lookedAt, watch.from);
  const gapMs = (last - watch.from) / ((tries ?? assign?.ticket) ? 2 : 1);
  const { shortest, longest } = LOOK_GAP_MS;
  return last + (hasShare ? Math.max(shortest, Math.min(gapMs, longest)) : longest);
}

/**
 * The wait is a quarter of the time that it has been failing. The longest wait grows with the number of calls that are
 * `failing`, which together are then made once in 5 s.
 */
export function retryAt({ since, at, error }: Tries, failing = 1): number {
  const shortestMs = error ? Math.max(error.retryAfterMs ?? 0, isDefinite(error) ? 1000 : 200) : 0;
  return at + Math.max(shortestMs, Math.min((at - since) / 4, 5000 * Math.max(1, failing)));
}

function isDefinite({ fault }: ProviderError): boolean {
  return fault !== 'unavailable' && fault !== 'unclear';
}

/** The error, if it is worth a word. */
export function lastingError(tries: Tries | undefined): ProviderError | undefined {
  return tries?.error && (isDefinite(tries.error) || tries.at - tries.since >= BRIEF_MS) ? tries.error : undefined;
}
