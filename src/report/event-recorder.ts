// Tells people what happens, in the log and in Events: each action, and each cause once, however many passes find it.
import type { Logger } from 'pino';
import type { Action } from '../core/action.ts';
import { monotonicNow } from '../core/clock.ts';
import { type Condition, identityOf, isProviderFault, textOf } from '../core/condition.ts';
import { messageOf } from '../core/errors.ts';
import { describeRef, type ObjectRef } from '../core/object-ref.ts';
import { type EventApi, type Occurrence, storeEvent } from '../kube/events.ts';
import type { Problems } from '../plan/status/problems.ts';
import type { ProviderError } from '../providers/contract.ts';
import { EventQueue } from './event-queue.ts';
import type { Call, Reporter } from './reporter.ts';
import { ACTION_WORDS, describeAction } from './wording.ts';

/** Kubernetes drops an Event an hour after its last write. */
const RENEW_AFTER_MS = 1_800_000;
/** A cause that comes back sooner than this has only flickered. */
const ENDED_AFTER_MS = 60_000;
/** A failed call that recurs after this long is logged again, and an action's unsent Event is given up. */
const FORGET_AFTER_MS = 600_000;

const MOST_ENDED = 1000;

interface Told {
  /** The time on its Event, by the wall clock, since another process may have put it there. */
  eventAt: number;
  absentSince?: number;
}

export class EventRecorder implements Reporter {
  /** Whether anything has failed, for the exit code of `run --once`. */
  hasFailures = false;
  readonly #log: Logger;
  readonly #poolRef: (pool: string) => ObjectRef;
  readonly #queue: EventQueue | undefined;
  /** By key. */
  readonly #conditions = new Map<string, Told>();
  /** Actions and failed calls, by key: when the last one happened. */
  readonly #recent = new Map<string, number>();

  /** Without `api` it is a dry run, and no Event is raised. */
  constructor(log: Logger, poolRef: (pool: string) => ObjectRef, api?: EventApi) {
    this.#log = log;
    this.#poolRef = poolRef;
    this.#queue = api && new EventQueue((occurrence) => this.#store(api, occurrence), monotonicNow, api.giveWay);
  }

  planned({ waiting, conditions }: Problems): void {
    const present = new Set<string>();
    for (const each of waiting) if (each.severity !== 'info') present.add(this.#warn(each, 'warn', true));
    for (const each of conditions) if (each.severity !== 'info') present.add(this.#warn(each, 'warn', false));

    const now = monotonicNow();
    for (const [key, told] of this.#conditions) {
      if (present.has(key)) continue;
      const isOld = now - (told.absentSince ??= now) > FORGET_AFTER_MS;
      if (isOld || this.#conditions.size > present.size + MOST_ENDED) this.#conditions.delete(key);
    }
    for (const [key, at] of this.#recent) if (now - at > FORGET_AFTER_MS) this.#recent.delete(key);
    this.#queue?.resume((key) => present.has(key) || this.#recent.has(key));
  }

  halted(problems: Problems): void {
    this.planned(problems);
  }

  acted(action: Action): void {
    const { type, pool, subject, reason: why } = action;
    const { event: reason, isWarning } = ACTION_WORDS[type];
    const message = describeAction(action, this.#queue !== undefined);
    this.#log[isWarning ? 'warn' : 'info']({ action: type, pool, subject, why }, message);
    if (reason === undefined) return;
    const scope = action.scope ?? this.#poolRef(pool);
    const event = { scope, type: isWarning ? 'Warning' : 'Normal', reason, message } as const;
    const key = `${event.scope.kind}/${event.scope.name} ${reason} ${message}`;
    this.#recent.set(key, monotonicNow());
    this.#queue?.add({ event, key, count: 1 });
  }

  called({ provider, type }: Call, durationMs: number, error: ProviderError | undefined): void {
    this.#log.debug(
      { provider, call: type, durationMs },
      error ? `provider call failed: ${error.message}` : 'provider call',
    );
    if (!error) return;
    // Running out is an answer, like reaching the cap.
    this.hasFailures ||= error.fault !== 'exhausted';
    if (this.#isNew(`${provider} ${type} ${error.fault}`)) {
      this.#log.error({ provider, fault: error.fault }, `provider ${provider}: ${error.message}`);
    }
  }

  failed(condition: Condition): void {
    this.hasFailures = true;
    this.#warn(condition, 'error', false);
  }

  /** Resolves once the Events raised so far have been sent. */
  async flush(): Promise<void> {
    await this.#queue?.flush();
  }

  /** Returns the condition's key. */
  #warn(condition: Condition, level: 'warn' | 'error', isKeptAlive: boolean): string {
    const key = identityOf(condition);
    const told = this.#conditions.get(key);
    const isBack = told?.absentSince !== undefined && monotonicNow() - told.absentSince >= ENDED_AFTER_MS;
    const isExpiring = told !== undefined && isKeptAlive && Math.abs(Date.now() - told.eventAt) >= RENEW_AFTER_MS;
    if (told) told.absentSince = undefined;
    if (told && !isBack && !isExpiring) return key;

    const { scope, reason } = condition;
    const message = textOf(condition);
    this.#conditions.set(key, { eventAt: Date.now() });
    // A condition that is new to this process may be one that an earlier process has told of.
    const coveredForMs = told ? undefined : RENEW_AFTER_MS;
    const event = { scope, reason, message, type: 'Warning' } as const;
    const isAllowed = this.#queue?.add({ event, key, count: 1, coveredForMs }) ?? true;
    // The failed call has its own line, however many pools and Services feel it.
    const isNews = isAllowed && (!told || isBack) && !isProviderFault(reason);
    this.#log[isNews ? level : 'debug']({ reason }, `${describeRef(scope)}: ${message}`);
    return key;
  }

  #isNew(key: string): boolean {
    const isNew = !this.#recent.has(key);
    this.#recent.set(key, monotonicNow());
    return isNew;
  }

  async #store(api: EventApi, occurrence: Occurrence): Promise<void> {
    try {
      const eventAt = await storeEvent(api, occurrence, Date.now());
      const told = this.#conditions.get(occurrence.key);
      if (told) told.eventAt = eventAt;
    } catch (error) {
      if (this.#isNew('Event failed')) this.#log.warn(`Events are not getting through: ${messageOf(error)}`);
      throw error;
    }
  }
}
