// Keeps one resource's records current: list, watch, and list again after a break.
import { backoffMs } from '../core/backoff.ts';
import { messageOf } from '../core/errors.ts';
import type { KubeClient, WatchEvent } from './client.ts';
import { hasStatus, KubeError, optionalUseOf, type Resource } from './cluster.ts';
import { Store } from './store.ts';

export const WATCH_TIMINGS = {
  timeoutSeconds: 45,
  graceMs: 10_000,
  firstRetryMs: 200,
  /** Between lists that fail. Short, so that the server's return is noticed soon. */
  longestRetryMs: 3000,
  /** Between lists that succeed while the watch keeps failing. Each costs the server a lot. */
  longestRelistMs: 30_000,
  /** Between lists of an optional resource that cannot be listed or watched. */
  pollMs: 30_000,
};

export interface WatchListener {
  /** It acts on the records, so nothing that `isNeededToRun` is optional. */
  readonly isActing?: boolean;
  onChange(): void;
  onTrouble(message: string): void;
}

/** A watch that ends sooner than this counts as failed. */
const BRIEF_MS = 1000;

export class Watch {
  readonly store: Store;
  staleness: string | undefined;
  /** Why the last list of an optional resource was refused. */
  refusal: string | undefined;
  readonly #client: KubeClient;
  readonly #resource: Resource;
  readonly #listener: WatchListener;
  readonly #timings: typeof WATCH_TIMINGS;
  readonly #stopped = new AbortController();
  #stream = new AbortController();
  #following = false;
  #listing: Promise<unknown> = Promise.resolve();
  #nextList: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #listFailures = 0;
  #streamFailures = 0;

  constructor(client: KubeClient, resource: Resource, listener: WatchListener, timings: typeof WATCH_TIMINGS) {
    this.store = new Store(resource);
    this.staleness = `${resource.plural} have not been listed yet`;
    this.#client = client;
    this.#resource = resource;
    this.#listener = listener;
    this.#timings = timings;
  }

  /** Lists run one at a time; callers share one only if it has not begun. */
  refresh(): Promise<void> {
    this.#nextList ??= this.#listing.then(() => {
      this.#nextList = undefined;
      return this.#list();
    });
    this.#listing = this.#nextList.catch(() => undefined);
    return this.#nextList;
  }

  start(): void {
    this.#listing = this.#listing.then(() => {
      if (this.#following || this.#stopped.signal.aborted) return;
      this.#following = true;
      this.#resume();
    });
  }

  stop(): void {
    this.#following = false;
    this.#stopped.abort();
    this.#pause();
  }

  #pause(): void {
    this.#stream.abort();
    clearTimeout(this.#retry);
  }

  async #list(): Promise<void> {
    // The watch pauses during a list. Otherwise an event could give a Service 192.0.2.10, and the list's older copy
    // of that Service would then take it away.
    this.#pause();
    this.store.beginList();
    const snapshot = await this.#client
      .snapshot(this.#resource, (object) => this.store.reduce(object), this.#stopped.signal)
      .catch((error: unknown) => {
        if (this.#isTolerated(error)) return error;
        this.#broken(error, ++this.#listFailures, this.#timings.longestRetryMs);
        throw error;
      });
    this.#listFailures = 0;
    const refusalBefore = this.refusal;
    const isRefused = snapshot instanceof KubeError;
    this.refusal = isRefused ? snapshot.message : undefined;
    const changed = isRefused ? this.store.endList([], '') : this.store.endList(snapshot.items, snapshot.version);
    if (this.#following) this.#resume();
    else this.staleness = undefined;
    if (changed || this.refusal !== refusalBefore) this.#listener.onChange();
  }

  #resume(): void {
    if (this.refusal === undefined) void this.#follow();
    else this.#poll();
  }

  /** RBAC answers 403, and a missing CRD 404. */
  #isTolerated(error: unknown): error is KubeError {
    return hasStatus(error, 403, 404) && optionalUseOf(this.#resource, this.#listener.isActing) !== undefined;
  }

  /** Lists again later, so that a right or a CRD that is added takes effect without a restart. */
  #poll(): void {
    this.#listIn(this.#timings.pollMs);
    this.#markCurrent();
  }

  #listIn(waitMs: number): void {
    // A list that fails goes to `#broken`, which schedules the next.
    this.#retry = setTimeout(() => void this.refresh().catch(() => undefined), waitMs);
  }

  #markCurrent(): void {
    if (this.staleness === undefined) return;
    this.staleness = undefined;
    this.#listener.onChange();
  }

  async #follow(): Promise<void> {
    const { signal } = (this.#stream = new AbortController());
    const onOpen = (): void => this.#markCurrent();
    const onEvent = (event: WatchEvent): void => {
      if (this.store.event(event)) this.#listener.onChange();
    };
    try {
      for (let briefStreams = 0; briefStreams < 3;) {
        const began = performance.now();
        await this.#client
          .watch(this.#resource, { ...this.#timings, version: this.store.version, signal, onOpen, onEvent })
          .finally(() => {
            if (performance.now() - began < BRIEF_MS) briefStreams++;
            else this.#streamFailures = briefStreams = 0;
          });
      }
      throw new KubeError(
        `cannot watch ${this.#resource.plural}: each stream ends at once; check any proxy on the way`,
      );
    } catch (error) {
      if (signal.aborted) return;
      if (this.#isTolerated(error)) this.#poll();
      else this.#broken(error, ++this.#streamFailures, this.#timings.longestRelistMs, hasStatus(error, 429));
    }
  }

  /**
   * A resumed watch never says when it has caught up, so the records count as stale until a new list. Only a server that
   * is overloaded is spared that list: its watch resumes from the last version.
   */
  #broken(error: unknown, failures: number, longestMs: number, mayResume = false): void {
    if (this.#stopped.signal.aborted) return;
    const before = this.staleness;
    this.staleness = messageOf(error);
    if (!this.#following) return;
    const { status, retryAfterMs = 0 } = error instanceof KubeError ? error : {};
    const waitMs = Math.max(retryAfterMs, backoffMs(failures, { firstMs: this.#timings.firstRetryMs, longestMs }));
    if (mayResume) this.#retry = setTimeout(() => void this.#follow(), waitMs);
    else this.#listIn(waitMs);
    const routine = status === 410 && failures === 1;
    if (!routine && this.staleness !== before) this.#listener.onTrouble(this.staleness);
  }
}
