// Leader election on a Lease. Its timestamps are written for people; only our monotonic clock is trusted.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../core/errors.ts';
import { pathOf, type KubeClient } from './client.ts';
import { hasStatus, type Kind, KubeError, type KubeObject, OUR_LABEL, type Write } from './cluster.ts';

export const LEASE: Kind = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };
export const LEASE_NAME = 'poolsync';

export const LEASE_TIMINGS = { leaseMs: 15_000, renewDeadlineMs: 10_000, retryMs: 2000 };
const RELEASE_MS = 1000;

export interface ElectionOptions {
  readonly namespace: string;
  /** Unique among the processes that run at one time. */
  readonly identity: string;
  readonly timings?: typeof LEASE_TIMINGS;
  /** Written with each renewal. */
  annotations?(): Record<string, string>;
  onTrouble(message: string): void;
}

interface Lease extends KubeObject {
  spec?: { holderIdentity?: string; renewTime?: string; leaseTransitions?: number };
}

/** Serves one term: after `lost` or `release`, make a new one. */
export class Election {
  /** The identity in the Lease when it was last read. */
  holder: string | undefined;
  /** Resolves once somebody else is seen to hold the Lease, or to have held it since we did. */
  readonly lost: Promise<void>;
  readonly #client: KubeClient;
  readonly #options: ElectionOptions;
  readonly #timings: typeof LEASE_TIMINGS;
  readonly #target: { kind: Kind; namespace: string; name: string };
  readonly #ended = new AbortController();
  #lose = (): void => undefined;
  #otherHolder: { spec: string; since: number } | undefined;
  #term: { transitions: number; renewedAt: number } | undefined;
  #mayHold = false;
  #trouble: string | undefined;

  constructor(client: KubeClient, options: ElectionOptions) {
    this.#client = client;
    this.#options = options;
    this.#timings = options.timings ?? LEASE_TIMINGS;
    this.#target = { kind: LEASE, namespace: options.namespace, name: LEASE_NAME };
    this.lost = new Promise((resolve) => (this.#lose = resolve));
  }

  async acquire(signal: AbortSignal): Promise<void> {
    const waiting = AbortSignal.any([signal, this.#ended.signal]);
    for (;;) {
      await this.#attempt(waiting).catch((error: unknown) => {
        waiting.throwIfAborted();
        if (hasStatus(error, 403, 404)) throw error;
        this.#report(error);
      });
      if (this.#term) break;
      await sleep(this.#timings.retryMs, undefined, { signal: waiting });
    }
    void this.#keepRenewing();
  }

  mayAct(): boolean {
    if (!this.#term || this.#ended.signal.aborted) return false;
    return performance.now() - this.#term.renewedAt < this.#timings.renewDeadlineMs;
  }

  /** Call it once all guarded work has ended. Never rejects: a Lease that is not handed over runs out. */
  async release(): Promise<void> {
    this.#ended.abort();
    if (!this.#mayHold) return;
    this.#mayHold = false;
    const path = '/spec/holderIdentity';
    const body = [
      { op: 'test', path, value: this.#options.identity },
      { op: 'remove', path },
    ] as const;
    try {
      await this.#client.write({ ...this.#target, verb: 'patch', body }, AbortSignal.timeout(RELEASE_MS));
      this.holder = undefined;
    } catch (error) {
      if (!hasStatus(error, 404, 422)) this.#options.onTrouble(`the Lease is left to run out: ${messageOf(error)}`);
    }
  }

  async #keepRenewing(): Promise<void> {
    const { signal } = this.#ended;
    while (await sleep(this.#timings.retryMs, true, { signal }).catch(() => false)) {
      await this.#attempt(signal).catch((error: unknown) => {
        if (!signal.aborted) this.#report(error);
      });
    }
  }

  /** Gives up early enough for a second try within the renew deadline. */
  async #attempt(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const attempt = new AbortController();
    const cancel = (): void => attempt.abort();
    const limitMs = this.#timings.renewDeadlineMs * 0.4;
    const timer = setTimeout(cancel, limitMs);
    signal.addEventListener('abort', cancel);
    try {
      const lease = await readLease(this.#client, this.#options.namespace, attempt.signal);
      if (this.#observe(lease)) await this.#acquireOrRenew(lease, attempt.signal);
      this.#trouble = undefined;
    } catch (error) {
      if (!attempt.signal.aborted) throw error;
      throw new KubeError(`no answer about the Lease from ${this.#client.server} within ${limitMs / 1000} s`);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', cancel);
    }
  }

  /** Notes who holds the Lease, and returns whether this process may acquire or renew it. */
  #observe(lease: Lease | undefined): boolean {
    this.holder = lease?.spec?.holderIdentity || undefined;
    const heldByOther = this.holder !== undefined && this.holder !== this.#options.identity;
    if (this.#term) {
      if (!heldByOther && (!lease || transitionsOf(lease) === this.#term.transitions)) return true;
      this.#ended.abort();
      this.#lose();
      return false;
    }
    // If the Lease was deleted, its last holder may not have noticed and may still act, so its lease time is waited out.
    if (lease && !heldByOther) this.#otherHolder = undefined;
    const spec = JSON.stringify(lease?.spec ?? null);
    if ((heldByOther || this.#otherHolder) && this.#otherHolder?.spec !== spec)
      this.#otherHolder = { spec, since: performance.now() };
    return !this.#otherHolder || performance.now() - this.#otherHolder.since >= this.#timings.leaseMs;
  }

  async #acquireOrRenew(lease: Lease | undefined, signal: AbortSignal): Promise<void> {
    const now = new Date().toISOString().replace('Z', '000Z');
    const transitions = this.#term?.transitions ?? (lease ? transitionsOf(lease) + 1 : 0);
    const spec = {
      holderIdentity: this.#options.identity,
      leaseDurationSeconds: Math.ceil(this.#timings.leaseMs / 1000),
      leaseTransitions: transitions,
      renewTime: now,
      ...(!(lease && this.#term) && { acquireTime: now }),
    };
    const annotations = this.#options.annotations?.();
    const write: Write = lease
      ? {
          ...this.#target,
          verb: 'merge',
          body: { metadata: { resourceVersion: lease.metadata?.resourceVersion, annotations }, spec },
        }
      : { ...this.#target, verb: 'create', body: { metadata: { labels: OUR_LABEL, annotations }, spec } };
    const sentAt = performance.now();
    this.#mayHold = true;
    try {
      await this.#client.write(write, signal);
    } catch (error) {
      // Another process wrote the Lease first, or deleted it. The next read tells which.
      if (hasStatus(error, 409) || (lease && hasStatus(error, 404))) return;
      throw error;
    }
    this.#term = { transitions, renewedAt: sentAt };
    this.holder = this.#options.identity;
  }

  #report(error: unknown): void {
    if (messageOf(error) !== this.#trouble) this.#options.onTrouble((this.#trouble = messageOf(error)));
  }
}

/** The holder, if it proves alive by renewing within one lease duration. */
export async function leaseHolder(
  client: KubeClient,
  namespace: string,
  timings = LEASE_TIMINGS,
): Promise<string | undefined> {
  const first = (await readLease(client, namespace))?.spec;
  const until = performance.now() + timings.leaseMs;
  while (first?.holderIdentity && performance.now() < until) {
    await sleep(timings.retryMs / 8);
    const lease = await readLease(client, namespace);
    // A live holder soon recreates a Lease that was deleted.
    if (lease && JSON.stringify(lease.spec) !== JSON.stringify(first)) return lease.spec?.holderIdentity || undefined;
  }
  return undefined;
}

export function readLease(client: KubeClient, namespace: string, signal?: AbortSignal): Promise<Lease | undefined> {
  return client.get(pathOf(LEASE, namespace, LEASE_NAME), signal);
}

function transitionsOf(lease: Lease): number {
  return lease.spec?.leaseTransitions ?? 0;
}
