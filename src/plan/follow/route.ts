// For one address that follows its announcer: what is known of it, and what is due next. This is
// decided apart from the planning pass, since a Service is down until its address has moved.
import type { ProviderError } from '../../providers/contract.ts';
import type { Held } from '../../targets/announcers.ts';

/** Each change of announcer adds one to a route's churn, and one is forgiven in this time. */
const CHURN_DRAIN_MS = 30_000;
const MOST_CHURN = 10;
/** How long an announcer must last to be followed after so much churn. */
const STEADY_MS = 10_000;
/** A failure that ends within this time is not worth a word. */
const BRIEF_MS = 5000;
/** A watch may hang in silence, so an assign needs word from the API server that is no older than this. */
const FRESH_MS = 2000;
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

export function withAnnouncer(route: Route, node: string, now: number): Route {
  const churn = Math.min(MOST_CHURN + 2, churnAt(route, now) + 1);
  return { ...route, node, since: now, hasChanged: route.node !== undefined, churn, awaySince: undefined };
}

function churnAt({ churn, since }: Route, now: number): number {
  return Math.max(0, churn - (now - since) / CHURN_DRAIN_MS);
}

export interface Facts extends Pick<Held, 'isContested'> {
  readonly now: number;
  /** The servers of the nodes that claim the address, as far as they are known. It belongs at the first. */
  readonly servers: readonly (string | undefined)[];
  readonly seen: Seen | undefined;
  /** When the provider's addresses were last listed, or that was tried. */
  readonly lookedAt: number;
  readonly isLeader: boolean;
  /** Whether its namespace may spend a call. */
  readonly hasShare: boolean;
}

export type Step =
  | { readonly type: 'arrived' | 'leave to the leader' | 'wait' | 'find the server' }
  | { readonly type: 'hold'; readonly until: number }
  /** `confirmSince`: the announcements must first have been listed since then. */
  | { readonly type: 'assign'; readonly server: string; readonly confirmSince: number };

/** The first rule that applies decides. */
export function nextStep(route: Route, facts: Facts): Step {
  const { assign, tries, since, hasChanged } = route;
  const { now, servers, seen, lookedAt } = facts;
  const [server] = servers;
  // Two assigns that await their replies could be carried out in the wrong order.
  if (assign?.outcome === 'awaited') return { type: 'wait' };
  if (server !== undefined && isAt(server, route, seen)) return { type: 'arrived' };

  // Replicas may rank two claims differently. So a standby moves an address once for a change, and then gives way.
  const owesAssign = hasChanged && (!assign || assign.sentAt < since || assign.outcome === 'failed');
  const isAtClaimant = seen?.server !== undefined && servers.includes(seen.server);
  if (!facts.isLeader && (facts.isContested || (isAtClaimant && !owesAssign))) return { type: 'leave to the leader' };

  // It is on its way, or this process has just started and it may be there already.
  if (tries && assign ? lookedAt < assign.endsBy : !hasChanged && lookedAt === -Infinity) return { type: 'wait' };

  // A failover is followed at once. What is held back is a tug of war.
  if (churnAt(route, now) > MOST_CHURN && now < since + STEADY_MS) return { type: 'hold', until: since + STEADY_MS };
  if (!facts.hasShare && !tries?.error) return { type: 'hold', until: now + 1000 };

  if (server === undefined) return { type: 'find the server' };
  const knownSince = Math.max(now - FRESH_MS, seen?.at ?? -Infinity);
  return { type: 'assign', server, confirmSince: since >= knownSince ? -Infinity : knownSince };
}

/** Another replica may have moved the address for an announcer that this one skipped, so a change voids what was seen. */
function isAt(server: string, { assign, since, hasChanged }: Route, seen: Seen | undefined): boolean {
  const changedAt = hasChanged ? since : -Infinity;
  if (seen && seen.at > changedAt && seen.at >= (assign?.at ?? -Infinity)) return seen.server === server;
  return assign?.server === server && assign.outcome === 'accepted' && !assign.ticket && assign.at >= changedAt;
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
 * `failing`, which together are then made once in 5 s, until one of them has recovered.
 */
export function retryAt({ since, at, error }: Tries, failing = 1, recoveredAt = -Infinity): number {
  const shortestMs = error ? Math.max(error.retryAfterMs ?? 0, isDefinite(error) ? 1000 : 200) : 0;
  const waitMs = recoveredAt > at ? 0 : Math.min((at - since) / 4, 5000 * Math.max(1, failing));
  return at + Math.max(shortestMs, waitMs);
}

function isDefinite({ fault }: ProviderError): boolean {
  return fault !== 'unavailable' && fault !== 'unclear';
}

/** The error, if it is worth a word. */
export function lastingError(tries: Tries | undefined): ProviderError | undefined {
  return tries?.error && (isDefinite(tries.error) || tries.at - tries.since >= BRIEF_MS) ? tries.error : undefined;
}
