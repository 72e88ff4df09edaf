// Writes poolsync's requests on Services, and paces them. Each try may cost a Service its address for a moment, so a tool
// that keeps removing the request is not fought.
import { formatAddress } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import type { Action } from '../../core/action.ts';
import { backoffMs } from '../../core/backoff.ts';
import { once } from '../../core/collections.ts';
import { type Cause, causeOf, conditionOn } from '../../core/condition.ts';
import type { Write } from '../../kube/cluster.ts';
import type { Change } from '../../targets/contract.ts';
import type { Wish } from '../../targets/requests.ts';
import { idOf, refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS } from '../demand/queue.ts';
import type { Attempt } from '../memory.ts';
import { reservationsIn } from './reservations.ts';

/** A write may lose to the load balancer's own first writes on a new Service, so a few tries are no sign of trouble. */
const QUICK_TRIES = 4;
const BACKOFF = { firstMs: 30_000, longestMs: 3_600_000 };
/** For this long a Service is expected to get its own address back, and no other is ordered for it. */
const PATIENCE_MS = 2000;
/** A request is taken back after this time. For ALLOCATOR_WAIT_MS of it, the address may be waiting to enter its pool. */
const UNSERVED_MS = ALLOCATOR_WAIT_MS + 5000;
/** An allocator that is serving other Services is given this much longer, counted from the last request that it granted. */
const LONGEST_QUEUE_MS = 30_000;

const UNDONE = causeOf(
  'RequestUndone',
  "something keeps removing poolsync's request from it, so poolsync asks less and less often.",
);

const UNSERVED: Cause = {
  reason: 'NotGivenBack',
  message: "the load balancer did not grant poolsync's request, so poolsync took it back and asks again later.",
  fix: "Check that the load balancer's controller runs, and see its Events on this Service.",
};

export class Attempts {
  readonly changes: Change[] = [];
  readonly #context: PlanContext;
  readonly #progressAt: number;
  /** When a Service for which poolsync has asked last got an address. */
  readonly #grantedAt = once(() =>
    this.#context.observation.services.reduce(
      (latest, { uid, held, heldSince }) =>
        held.length > 0 && this.#context.memory?.attempts.get(uid)?.tries ? Math.max(latest, heldSince) : latest,
      0,
    ),
  );
  /** By UID. */
  readonly #all: Map<string, Attempt>;

  /** `progressAt` is when the allocator last served anybody. */
  constructor(context: PlanContext, progressAt: number) {
    this.#progressAt = progressAt;
    this.#context = context;
    this.#all = new Map(context.memory?.attempts);
  }

  next(): ReadonlyMap<string, Attempt> {
    if (this.#all.size === 0) return this.#all;
    const { services } = this.#context.observation;
    return new Map(services.flatMap(({ uid }) => (this.#all.has(uid) ? [[uid, this.#all.get(uid) as Attempt]] : [])));
  }

  /** Whether the Service has only just been found to lack its address. */
  isNew(service: Service): boolean {
    return this.#context.decide.waitUntil(this.#of(service).since + PATIENCE_MS);
  }

  whyNotNow(service: Service): Cause | undefined {
    const { now, decide } = this.#context;
    const attempt = this.#of(service);
    if (service.ourRequest?.length) {
      const idleSince = Math.min(
        Math.max(attempt.at, this.#progressAt),
        Math.max(attempt.at, this.#grantedAt()) + LONGEST_QUEUE_MS,
      );
      if (decide.waitUntil(idleSince + UNSERVED_MS)) return undefined;
      if (!attempt.isUnserved)
        this.#all.set(service.uid, { ...attempt, tries: Math.max(attempt.tries, QUICK_TRIES), isUnserved: true });
      return UNSERVED;
    }
    // The last try has not landed, and the applier paces its retries.
    if (attempt.tries < QUICK_TRIES || attempt.version === service.resourceVersion) return undefined;
    const dueAt = attempt.at + backoffMs(attempt.tries - QUICK_TRIES + 1, BACKOFF, () => 0);
    decide.requeue(dueAt);
    return dueAt <= now ? undefined : attempt.isUnserved ? UNSERVED : UNDONE;
  }

  ask(wish: Wish): void {
    const { service, addresses, pool } = wish;
    const { now, model, refusals } = this.#context;
    if (addresses.join() === service.ourRequest?.join()) {
      const write = model.requests.followUp?.(wish);
      if (write) this.#write(service, write, []);
      return;
    }
    const { since, tries, version } = this.#of(service);
    const isRetry = version === service.resourceVersion || refusals?.has(keyOf(service, version));
    this.#all.set(service.uid, { since, at: now, tries: tries + Number(!isRetry), version: service.resourceVersion });
    const action = this.#action(model.requests.areRecords ? 'return' : 'ask', { service, addresses, pool });
    this.#write(service, model.requests.write(service, addresses), [action]);
  }

  takeOff(service: Service): void {
    const { ourRequest: addresses = [], held, hasOwnRequest } = service;
    const isServed = !hasOwnRequest && addresses.every((each) => held.includes(each));
    const pool = addresses.flatMap((each) => this.#context.listingsNear(single(each)))[0]?.pool;
    const write = this.#context.model.requests.write(service, []);
    this.#write(service, write, isServed && pool ? [this.#action('return', { service, addresses, pool })] : []);
  }

  #action(type: Action['type'], { service, addresses, pool }: Wish): Action {
    const subject = `${addresses.map(formatAddress).join()} for ${idOf(service)}`;
    const reason = reservationsIn(this.#context.policies).has(idOf(service)) ? 'it is reserved' : 'it was remembered';
    return { type, pool, subject, reason, scope: refTo(service) };
  }

  #of({ uid }: Service): Attempt {
    const { now } = this.#context;
    const attempt = this.#all.get(uid) ?? { since: now, at: now, tries: 0 };
    this.#all.set(uid, attempt);
    return attempt;
  }

  #write(service: Service, write: Write, actions: readonly Action[]): void {
    this.changes.push({
      key: keyOf(service, service.resourceVersion),
      pools: [],
      steps: [{ write, actions }],
      whenRefused: (words) =>
        conditionOn(
          refTo(service),
          causeOf('RequestRefused', `poolsync cannot give it its address back, which stays held for it: ${words}`),
        ),
    });
  }
}

/** A write that lost to an edit of the Service need not back off once that edit is seen. */
function keyOf(service: Service, version = ''): string {
  return `Service ${idOf(service)} at version ${version}`;
}
