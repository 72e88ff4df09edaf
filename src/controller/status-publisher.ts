// Keeps the published status current, beside the passes. It writes only what has changed.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf } from '../core/errors.ts';
import type { Cluster, Write } from '../kube/cluster.ts';
import { type Policies, resolvePolicies } from '../plan/policies.ts';
import type { Problems } from '../plan/status/problems.ts';
import { outlineOf } from '../report/outline.ts';
import { STATUS_NAME, statusContent, statusWrite } from '../report/published-status.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';

/** The gap between writes doubles for as long as they keep coming. */
const GAP = { firstMs: 100, longestMs: 2000 };
const RETRY_AFTER_MS = 10_000;
/** How long a new leader waits to hear from its providers, lest it clear problems that it is about to find again. */
const WARM_UP_MS = 3000;

/** A halted pass has no policies. */
type Update = Problems & { readonly policies?: Policies };

export class StatusPublisher {
  readonly #scope: Scope;
  readonly #cluster: Cluster;
  readonly #runtime: Pick<Runtime, 'now' | 'mayAct'>;
  readonly #log: Logger;
  #latest: Update | undefined;
  #isInformed = false;
  #firstToldAt: number | undefined;
  #isRunning = false;
  #writing = Promise.resolve(false);
  #failure: string | undefined;

  constructor(scope: Scope, cluster: Cluster, runtime: Pick<Runtime, 'now' | 'mayAct'>, log: Logger) {
    this.#scope = scope;
    this.#cluster = cluster;
    this.#runtime = runtime;
    this.#log = log;
  }

  /** Whether commands can rely on what is published. */
  get isCurrent(): boolean {
    return this.#mayWrite() && this.#failure === undefined && this.#cluster.staleness() === undefined;
  }

  /** `isInformed`: every provider has answered or failed at least once. */
  update(problems: Update, isInformed: boolean): void {
    this.#latest = problems;
    this.#isInformed = isInformed;
    this.#firstToldAt ??= this.#runtime.now();
    if (!this.#isRunning) void this.#run();
  }

  /** Publishes the last update now. */
  async flush(): Promise<void> {
    await this.#publish();
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    for (let gapMs = GAP.firstMs; this.#latest && this.#runtime.mayAct();) {
      const hasWritten = await this.#publish();
      gapMs = hasWritten ? Math.min(GAP.longestMs, gapMs * 2) : GAP.firstMs;
      await sleep(this.#failure === undefined ? gapMs : RETRY_AFTER_MS, undefined, { ref: false });
    }
    this.#isRunning = false;
  }

  /** Resolves to whether it wrote. Never rejects. */
  #publish(): Promise<boolean> {
    return (this.#writing = this.#writing.then(async () => {
      const problems = this.#latest;
      const isWarm = this.#isInformed || this.#runtime.now() >= (this.#firstToldAt ?? Infinity) + WARM_UP_MS;
      if (!problems || !isWarm || !this.#runtime.mayAct()) return false;
      this.#latest = undefined;
      try {
        const write = this.#mayWrite() ? this.#writeFor(problems) : undefined;
        if (write) await this.#cluster.write(write);
        this.#failure = undefined;
        return write !== undefined;
      } catch (error) {
        this.#latest ??= problems;
        if (this.#failure === undefined) this.#log.warn(`${STATUS_NAME} is out of date: ${messageOf(error)}`);
        this.#failure = messageOf(error);
        return false;
      }
    }));
  }

  #writeFor(problems: Update): Write | undefined {
    const { config, status } = this.#scope;
    const policies = problems.policies ?? resolvePolicies(config, config.target.observe(this.#cluster));
    const content = statusContent(config, outlineOf(config, policies), problems);
    return statusWrite(config.target.namespace, this.#cluster.records(status)[0], content, Date.now());
  }

  /** Somebody else's ConfigMap of that name is left alone. */
  #mayWrite(): boolean {
    return this.#cluster.records(this.#scope.status)[0]?.ours !== false;
  }
}
