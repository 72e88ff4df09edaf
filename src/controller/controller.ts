// One term of the controller under one config: list, watch, follow, lead, and pass until told to stop.

import { once } from 'node:events';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Config } from '../config/config.ts';
import type { KubeClient } from '../kube/client.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import type { EventApi } from '../kube/events.ts';
import { identify } from '../kube/identity.ts';
import { Election } from '../kube/lease.ts';
import { Cache } from '../kube/cache.ts';
import { DryRun } from './dry-run.ts';
import { Following } from './following.ts';
import type { Observer } from './observer.ts';
import { Reconciler } from './reconciler.ts';
import { Loop } from './loop.ts';
import { requireOwnLedger } from './preflight.ts';
import { type Runtime, systemRuntime } from './runtime.ts';
import { type Scope, scopeOf } from './scope.ts';
import { StatusPublisher } from './status-publisher.ts';
import { PUBLISHER_ANNOTATION } from '../report/published-status.ts';
import { EventRecorder } from '../report/event-recorder.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Metrics } from '../report/metrics.ts';
import { onSchedule } from '../config/schedule.ts';

const LEADERSHIP_CHECK_MS = 100;
/** How long a clean exit waits for calls and Events under way. What is cut off is found again by its tags. */
const DRAIN_MS = 1000;
/** Events are raised amid the writes for which a Service waits. Those, and the load balancer's, go first. */
const EVENT_DELAY_MS = 100;
/** Longer than a dead leader's Lease lasts. */
const ONCE_PATIENCE_MS = 20_000;

/** How the controller runs, as the flags of `poolsync run` set it. */
export interface RunOptions {
  /** Settle what can be settled, then exit. */
  readonly once?: boolean;
  /** Never exit on an error: stop acting and try again. */
  readonly sidecar?: boolean;
  /** Log what would be done, and write nothing. */
  readonly dryRun?: boolean;
}

export interface ControllerParts {
  readonly config: Config;
  readonly configFault: Runtime['configFault'];
  readonly sentOrders: Runtime['sentOrders'];
  readonly onLead: () => void;
  readonly client: KubeClient;
  readonly options: RunOptions;
  readonly log: Logger;
  readonly metrics: Metrics;
}

export class Controller {
  readonly #parts: ControllerParts;
  readonly #loop = new Loop();
  readonly #following: Following;
  readonly #election: Election | undefined;
  /** Cuts off writes and provider calls. Replaced when a Lease that had lapsed turns out to be ours still. */
  #acting = new AbortController();
  readonly #ended = new AbortController();
  #cache: Cache | undefined;
  #publisher: StatusPublisher | undefined;
  /** Once this process leads. */
  #observer: Observer | undefined;

  constructor(parts: ControllerParts) {
    const { config, client, options, log } = parts;
    this.#parts = parts;
    this.#following = new Following(client, config, (message) => log.warn(message));
    const identity = `${hostname()}_${systemRuntime.newOrderId()}`;
    this.#election =
      config.leaderElection && !options.dryRun
        ? new Election(client, {
            namespace: config.target.namespace,
            identity,
            annotations: () => ({ [PUBLISHER_ANNOTATION]: this.#publisher?.isCurrent ? identity : '' }),
            onTrouble: (message) => log.warn(message),
          })
        : undefined;
  }

  unreadiness(): string | undefined {
    return this.#cache ? this.#cache.staleness() : 'the cluster has not been listed yet';
  }

  wake(): void {
    this.#loop.wake();
  }

  /** Resolves, once `stop` is aborted or `--once` has settled, to whether all went well. Rejects if the Lease is lost. */
  async run(stop: AbortSignal): Promise<boolean> {
    const { config, client, options, log, metrics } = this.#parts;
    const scope = scopeOf(config, await identify(client));
    const cache = new Cache(client, scope.resources, {
      isActing: !options.dryRun,
      onChange: () => {
        this.#loop.noteChange();
        this.#following.wakeSoon();
      },
      onTrouble: (message) => log.warn(message),
      signal: this.#ended.signal,
    });
    if (!options.dryRun) this.#publisher = new StatusPublisher(scope, cache, this.#runtime(), log);
    try {
      await Promise.all([cache.load(), this.#following.watch()]);
      requireOwnLedger(cache.records(scope.ledger)[0]);
      this.#cache = cache;
      cache.watch();
      const poolRef = (pool: string): ObjectRef => config.target.observe(cache).pool(pool).ref;
      const events: EventApi = {
        write: (write) => cache.write(write),
        get: (path) => client.get(path),
        giveWay: () => sleep(EVENT_DELAY_MS),
      };
      const recorder = new EventRecorder(log, poolRef, options.dryRun ? undefined : events);
      const leading = this.#becomeLeader(stop)
        .then((isLeader) => !isLeader || this.#lead(scope, cache, recorder, stop))
        .finally(() => this.#ended.abort());
      await Promise.all([leading, options.once || this.#follow(scope, cache, recorder, this.#ended.signal)]);
      return await leading;
    } finally {
      this.#cache = undefined;
      this.#acting.abort(stop.reason);
      this.#ended.abort();
      cache.stop();
      this.#following.stop();
      metrics.standDown();
      await this.#election?.release();
    }
  }

  #follow(scope: Scope, cluster: Cache, recorder: EventRecorder, over: AbortSignal): Promise<void> {
    const { once: isOnce = false, dryRun } = this.#parts.options;
    const runtime = { ...this.#runtime(), signal: () => this.#ended.signal };
    const leader = (): Observer | undefined => (this.#mayAct() ? this.#observer : undefined);
    const reporter = this.#reporter(recorder);
    return this.#following.run({ scope, cluster, runtime, reporter, leader, dryRun }, over, isOnce);
  }

  async #becomeLeader(stop: AbortSignal): Promise<boolean> {
    const { options, log, config } = this.#parts;
    const election = this.#election;
    if (!election) return true;
    const announcement = setTimeout(() => log.info({ leader: election.holder }, 'standing by'), 1000);
    const patience = new AbortController();
    const timer = options.once ? setTimeout(() => patience.abort(), ONCE_PATIENCE_MS) : undefined;
    try {
      await election.acquire(AbortSignal.any([stop, patience.signal]));
    } catch (error) {
      if (stop.aborted) return false;
      if (!patience.signal.aborted) throw error;
      const holder = election.holder ?? 'another poolsync';
      throw new Error(`${holder} holds the Lease in ${config.target.namespace}: stop it, or use \`poolsync plan\``, {
        cause: error,
      });
    } finally {
      clearTimeout(announcement);
      clearTimeout(timer);
    }
    return true;
  }

  async #lead(scope: Scope, cache: Cache, recorder: EventRecorder, stop: AbortSignal): Promise<boolean> {
    const { config, options, log, metrics } = this.#parts;
    // The other install may have written its first ledger while this one stood by.
    requireOwnLedger(cache.records(scope.ledger)[0]);
    const [runtime, reporter] = [this.#runtime(), this.#reporter(recorder)];
    const reconciler: Reconciler | DryRun = new (options.dryRun ? DryRun : Reconciler)(scope, cache, runtime, reporter);
    this.#observer = reconciler.observer;
    this.#following.wakeSoon();

    const lost = new AbortController();
    void this.#election?.lost.then(() => {
      for (const controller of [lost, this.#acting, this.#ended]) controller.abort();
    });
    const leadershipCheck = this.#election && setInterval(() => this.#checkLeadership(), LEADERSHIP_CHECK_MS);
    const stopResync = options.once ? undefined : onSchedule(config.resync, () => reconciler.observer.resync());
    metrics.leader.set(options.dryRun ? 0 : 1);
    log.info({ cluster: scope.identity.id, target: config.target.type, dryRun: options.dryRun }, 'controller started');
    this.#parts.onLead();

    const over = AbortSignal.any([stop, lost.signal]);
    const finished = (async (): Promise<void> => {
      const reconcile = (): Promise<void> => this.#loop.run(() => reconciler.pass(), over, options.once ?? false);
      await reconcile();
      // The last plan reports what following ran into.
      if (options.once && this.#following.isOn) await this.#follow(scope, cache, recorder, over).then(reconcile);
      while (reconciler.observer.isBusy && !this.#acting.signal.aborted) await sleep(10);
      await Promise.all([recorder.flush(), this.#publisher?.flush()]);
    })();
    try {
      await Promise.race([finished, aborted(over).then(() => sleep(DRAIN_MS))]);
    } finally {
      clearInterval(leadershipCheck);
      stopResync?.();
    }
    if (lost.signal.aborted)
      throw new Error(`lost the Lease to ${this.#election?.holder ?? 'another poolsync'}, and stopped acting`);
    return !recorder.hasFailures;
  }

  #wake(): void {
    this.#loop.wake();
    this.#following.wakeSoon();
  }

  #mayAct(): boolean {
    return !this.#ended.signal.aborted && (this.#election?.mayAct() ?? true);
  }

  #checkLeadership(): void {
    const { log, metrics } = this.#parts;
    const mayAct = this.#mayAct();
    if (mayAct !== this.#acting.signal.aborted) return;
    metrics.leader.set(Number(mayAct));
    if (mayAct) {
      log.info('the Lease is still ours: acting again');
      this.#acting = new AbortController();
      this.#wake();
    } else {
      log.warn('the Lease could not be renewed: not acting until it is');
      this.#acting.abort();
    }
  }

  #runtime(): Runtime {
    return {
      ...systemRuntime,
      configFault: this.#parts.configFault,
      sentOrders: this.#parts.sentOrders,
      mayAct: () => this.#mayAct(),
      signal: () => this.#acting.signal,
      wake: () => this.#wake(),
    };
  }

  #reporter(recorder: EventRecorder): Reporter {
    const { metrics, options } = this.#parts;
    const all: Reporter[] = [recorder, metrics];
    const isInformed = (): boolean =>
      this.#observer?.workers.every(({ provider, listing, outage }) => !provider.api || (listing ?? outage)) ?? false;
    return {
      planned: (plan, durationMs) => {
        this.#loop.noteWork(durationMs);
        for (const each of all) each.planned(plan, durationMs);
        this.#publisher?.update(plan, isInformed());
      },
      halted: (problems) => {
        for (const each of all) each.halted?.(problems);
        this.#publisher?.update(problems, true);
      },
      acted: (action) => (options.dryRun ? [recorder] : all).forEach((each) => each.acted(action)),
      called: (...call) => all.forEach((each) => each.called(...call)),
      failed: (condition) => all.forEach((each) => each.failed(condition)),
    };
  }
}

function aborted(signal: AbortSignal): Promise<unknown> {
  return signal.aborted ? Promise.resolve() : once(signal, 'abort');
}
