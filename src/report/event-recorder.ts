// Tells people what happens, in the log and in Events: each cause once, however many passes find it.
import type { Logger } from 'pino';
import { messageOf } from '../core/errors.ts';
import { KubeError, type Write } from '../kube/cluster.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { type EventContent, eventWrite } from '../kube/events.ts';
import type { ProviderCall } from '../providers/state.ts';
import type { Plan } from '../plan/plan.ts';
import type { ProviderError } from '../providers/contract.ts';
import type { Reporter } from './reporter.ts';
import { type Condition, textOf } from '../core/condition.ts';
import type { Action } from '../core/action.ts';
import { ACTION_WORDS, describeAction } from './wording.ts';

/** A cause that comes back after this long is told again. */
const FORGET_AFTER_MS = 600_000;
const RETRY_AFTER_MS = 30_000;

export class EventRecorder implements Reporter {
  /** Whether anything has failed, for the exit code of `run --once`. */
  hasFailures = false;
  readonly #log: Logger;
  readonly #poolRef: (pool: string) => ObjectRef;
  readonly #write: ((write: Write) => Promise<void>) | undefined;
  /** By key: when it was last found. */
  readonly #told = new Map<string, number>();
  /** Events are sent one by one, and hold up no pass. */
  #outbox = Promise.resolve();
  #mayRetryAt = 0;
  readonly #unsent = new Map<string, EventContent>();

  /** Without `write` it is a dry run, and no Event is raised. */
  constructor(log: Logger, poolRef: (pool: string) => ObjectRef, write?: (write: Write) => Promise<void>) {
    this.#log = log;
    this.#poolRef = poolRef;
    this.#write = write;
  }

  planned({ waiting, conditions }: Plan): void {
    for (const each of [...waiting, ...conditions]) if (each.severity !== 'info') this.#warn(each);

    const now = Date.now();
    for (const [key, foundAt] of this.#told) if (foundAt < now - FORGET_AFTER_MS) this.#told.delete(key);
    if (now < this.#mayRetryAt) return;
    for (const [key, event] of this.#unsent) if (this.#told.has(key)) this.#send(key, event);
    this.#unsent.clear();
  }

  acted(action: Action): void {
    const { type, pool, subject, reason: why } = action;
    const { event: reason, isWarning } = ACTION_WORDS[type];
    const message = describeAction(action, this.#write !== undefined);
    this.#log[isWarning ? 'warn' : 'info']({ action: type, pool, subject, why }, message);
    if (reason === undefined) return;
    const event = { scope: this.#poolRef(pool), type: isWarning ? 'Warning' : 'Normal', reason, message } as const;
    const key = keyOf(event);
    if (this.#isNew(key)) this.#send(key, event);
  }

  called({ provider, type }: ProviderCall, durationMs: number, error: ProviderError | undefined): void {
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
    this.#warn(condition, 'error');
  }

  /** Resolves once the Events raised so far have been sent. */
  flush(): Promise<void> {
    return this.#outbox;
  }

  #warn(condition: Condition, level: 'warn' | 'error' = 'warn'): void {
    const { scope, reason } = condition;
    const message = textOf(condition);
    const key = keyOf({ scope, reason, message });
    if (!this.#isNew(key)) return;
    const object = `${scope.kind} ${scope.namespace}/${scope.name}`;
    // The failed call has its own line, however many pools and Services feel it.
    this.#log[isProviderFault(reason) ? 'debug' : level]({ reason }, `${object}: ${message}`);
    this.#send(key, { scope, reason, message, type: 'Warning' });
  }

  #isNew(key: string): boolean {
    const isNew = !this.#told.has(key);
    this.#told.set(key, Date.now());
    return isNew;
  }

  #send(key: string, event: EventContent): void {
    this.#outbox = this.#outbox
      .then(() => this.#write?.(eventWrite(event, key, Date.now())))
      .catch((error: unknown) => {
        if (error instanceof KubeError && error.status === 409) return;
        this.#unsent.set(key, event);
        this.#mayRetryAt = Date.now() + RETRY_AFTER_MS;
        if (this.#isNew('Event failed')) this.#log.warn(`Events are not getting through: ${messageOf(error)}`);
      });
  }
}

function isProviderFault(reason: string): boolean {
  return /^Provider(Failing|Credentials|Refused|Exhausted)$/.test(reason);
}

/** A provider may word one fault differently each time. */
function keyOf({ scope, reason, message }: Omit<EventContent, 'type'>): string {
  const object = scope.kind === 'Service' ? scope.uid : `${scope.kind}/${scope.name}`;
  return `${object ?? scope.name} ${reason} ${isProviderFault(reason) ? '' : message}`;
}
