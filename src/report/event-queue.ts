// Sends Events one by one, beside the passes, and no faster than Kubernetes' own recorder would.
import type { EventApi, Occurrence } from '../kube/events.ts';

/** For each object and reason: this many at once, and then one for each refill. */
const BURST = 25;
const REFILL_MS = 300_000;
const RETRY_AFTER_MS = 30_000;
const MOST_QUEUED = 10_000;

export class EventQueue {
  readonly #store: (occurrence: Occurrence) => Promise<void>;
  readonly #now: () => number;
  readonly #giveWay: EventApi['giveWay'];
  /** By object and reason: when its allowance is whole again. */
  readonly #refilledAt = new Map<string, number>();
  /** By object and reason: what is over the allowance, added up. */
  readonly #held = new Map<string, Occurrence>();
  /** By key: what the API server did not take. */
  readonly #failed = new Map<string, Occurrence>();
  #mayRetryAt = 0;
  #queued = 0;
  #outbox = Promise.resolve();

  constructor(store: (occurrence: Occurrence) => Promise<void>, now: () => number, giveWay?: EventApi['giveWay']) {
    this.#store = store;
    this.#now = now;
    this.#giveWay = giveWay;
  }

  /** Returns whether it was within the allowance. */
  add(occurrence: Occurrence): boolean {
    const { scope, reason } = occurrence.event;
    const group = `${scope.kind} ${scope.namespace}/${scope.name} ${reason}`;
    const held = this.#held.get(group);
    const isAllowed = !held && this.#takeAllowance(group);
    if (isAllowed) this.#send(occurrence);
    else this.#held.set(group, held ? combine(held, occurrence, group) : occurrence);
    return isAllowed;
  }

  /** Sends what has become due. A failed Event is tried again only if it `stillMatters`. */
  resume(stillMatters: (key: string) => boolean): void {
    const now = this.#now();
    for (const [group, occurrence] of this.#held) {
      if (!this.#takeAllowance(group)) continue;
      this.#held.delete(group);
      this.#send(occurrence);
    }
    for (const [group, at] of this.#refilledAt) if (at <= now) this.#refilledAt.delete(group);
    if (now < this.#mayRetryAt) return;
    const failed = [...this.#failed];
    this.#failed.clear();
    for (const [key, occurrence] of failed) if (stillMatters(key)) this.#send(occurrence);
  }

  /** Resolves once all that was due has been sent. */
  flush(): Promise<void> {
    return this.#outbox;
  }

  #takeAllowance(group: string): boolean {
    const now = this.#now();
    const refilledAt = Math.max(now, this.#refilledAt.get(group) ?? now) + REFILL_MS;
    if (refilledAt > now + BURST * REFILL_MS) return false;
    this.#refilledAt.set(group, refilledAt);
    return true;
  }

  #send(occurrence: Occurrence): void {
    if (this.#queued >= MOST_QUEUED) {
      this.#putOff(occurrence);
      return;
    }
    if (this.#queued++ === 0 && this.#giveWay) this.#outbox = this.#giveWay();
    this.#outbox = this.#outbox
      .then(() => this.#store(occurrence))
      .catch(() => this.#putOff(occurrence))
      .finally(() => this.#queued--);
  }

  #putOff(occurrence: Occurrence): void {
    if (this.#failed.size === 0) this.#mayRetryAt = this.#now() + RETRY_AFTER_MS;
    const count = occurrence.count + (this.#failed.get(occurrence.key)?.count ?? 0);
    this.#failed.set(occurrence.key, { ...occurrence, count });
  }
}

/** Like occurrences are counted. Unlike ones share one Event, which has the newest message. */
function combine(earlier: Occurrence, later: Occurrence, group: string): Occurrence {
  const count = earlier.count + later.count;
  if (earlier.key === later.key) return { event: later.event, key: later.key, count };
  const message = `(combined from similar events): ${later.event.message}`;
  return { event: { ...later.event, message }, key: group, count };
}
