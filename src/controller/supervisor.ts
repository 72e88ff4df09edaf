// Keeps a controller running: starts a new one after a good edit of the config and, in a sidecar, after any error.
import { once } from 'node:events';
import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Config, Listen } from '../config/config.ts';
import { findLastGood, keepAsLastGood } from '../config/last-good.ts';
import type { ConfigSource } from '../config/source.ts';
import { backoffMs } from '../core/backoff.ts';
import { type Cause, textOf } from '../core/condition.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { KubeError } from '../kube/cluster.ts';
import { Metrics } from '../report/metrics.ts';
import { serve } from '../report/server.ts';
import { ConfigInForce } from './config-in-force.ts';
import { Controller, type RunOptions } from './controller.ts';
import { requireAccess } from './preflight.ts';
import { CONFIG_EDITED, SentOrders } from './sent-orders.ts';

const CONFIG_POLL_MS = 2000;
const KEEP_RETRIES = { firstMs: 1000, longestMs: 300_000 };
/** How long after a signal the controller may take to stop. Cutting it off then is as safe as a crash. */
const EXIT_DEADLINE_MS = 2500;

export interface SupervisorParts {
  readonly source: ConfigSource;
  /** Called at each start, so that a sidecar can wait for a kubeconfig that is not there yet. */
  readonly client: () => KubeClient;
  readonly options: RunOptions;
  readonly log: Logger;
}

/** Runs the controller until SIGTERM or SIGINT, or until `--once` has settled. Resolves to the exit code. */
export async function supervise(parts: SupervisorParts): Promise<number> {
  const { options, log } = parts;
  const stopping = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => stopping.abort());
  if (options.sidecar) {
    // A sidecar that exits makes MetalLB's pod unready, which takes MetalLB's webhook down.
    process.on('uncaughtException', (error) => log.error(`unexpected error: ${messageOf(error)}`));
  }
  const overdue = once(stopping.signal, 'abort').then(() => sleep(EXIT_DEADLINE_MS, 0));
  const code = await Promise.race([new Supervisor(parts).run(stopping.signal), overdue]);
  if (stopping.signal.aborted) log.info('stopped');
  return code;
}

class Supervisor {
  readonly #parts: SupervisorParts;
  readonly #metrics = new Metrics();
  readonly #config: ConfigInForce;
  readonly #usesLastGood: boolean;
  readonly #sentOrders = new SentOrders();
  #controller: Controller | undefined;
  #hasReloaded = false;
  #listening: { listen: Listen; server: Server } | undefined;
  /** Why no controller runs. `/readyz` shows it, and the log does not repeat it. */
  #lastError: string | undefined;

  constructor(parts: SupervisorParts) {
    this.#parts = parts;
    const { client, source, options } = parts;
    // A single run or a trial is about the config as it is written.
    this.#usesLastGood = !options.once && !options.dryRun;
    // With no cluster to ask, a mistake in the config is the better news. The controller gives the other next.
    const recall = async (): Promise<Config | undefined> =>
      this.#usesLastGood ? findLastGood(client, source).catch(() => undefined) : undefined;
    this.#config = new ConfigInForce(source, (edited) => this.#tryOut(edited), recall);
  }

  /** Resolves to the exit code. */
  async run(stop: AbortSignal): Promise<number> {
    const { once: isOnce, sidecar: isSidecar } = this.#parts.options;
    while (!stop.aborted) {
      try {
        const hasGoneWell = await this.#runUntilConfigChanges(stop);
        if (isOnce) return hasGoneWell ? 0 : 1;
      } catch (error) {
        // The controller before the edit would have ridden out an outage of the API server, so its successor must too.
        if (!isSidecar && !(this.#hasReloaded && error instanceof KubeError)) throw error;
        if (messageOf(error) !== this.#lastError)
          this.#parts.log.error(`not acting, and trying again: ${messageOf(error)}`);
        this.#lastError = messageOf(error);
        await pause(stop);
      }
    }
    return 0;
  }

  /** Runs one controller under the config as it is now. Resolves to whether all went well. */
  async #runUntilConfigChanges(stop: AbortSignal): Promise<boolean> {
    const { client, options, log } = this.#parts;
    const config = await this.#config.refresh();
    if (this.#lastError === undefined && this.#config.fault)
      log.error(`not acting on this edit: ${textOf(this.#config.fault)}`);
    const current = new AbortController();
    const configFault = (): Cause | undefined => this.#config.fault;
    const onLead = (): void => void this.#keepAsLastGood(config, current.signal);
    const [metrics, sentOrders] = [this.#metrics, this.#sentOrders];
    const parts = { config, configFault, onLead, client: client(), options, log, metrics, sentOrders };
    if (!options.once) await this.#listen(config.listen);

    const end = (): void => current.abort();
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    if (!options.once) void this.#watchConfig(config, current);
    try {
      this.#controller = new Controller(parts);
      return await this.#controller.run(current.signal);
    } finally {
      this.#controller = undefined;
      stop.removeEventListener('abort', end);
      end();
    }
  }

  async #keepAsLastGood(config: Config, signal: AbortSignal): Promise<void> {
    const { client, source, log } = this.#parts;
    for (let tries = 1; this.#usesLastGood && !source.isImplied; tries++) {
      try {
        await keepAsLastGood(client(), source, config);
        return;
      } catch (error) {
        if (tries === 1) log.warn(`a restart during a bad edit would fail: ${messageOf(error)}`);
        if (!(await pause(signal, backoffMs(tries, KEEP_RETRIES)))) return;
      }
    }
  }

  /**
   * Aborts `current` once another config is in force. It polls, because the kubelet updates a mounted ConfigMap by
   * swapping symlinks, which a file watch misses.
   */
  async #watchConfig(config: Config, current: AbortController): Promise<void> {
    const { log } = this.#parts;
    while (await pause(current.signal)) {
      this.#lastError = undefined;
      const before = this.#config.fault;
      if ((await this.#config.refresh()) !== config) {
        log.info('the config has changed: starting afresh');
        this.#hasReloaded = true;
        current.abort(CONFIG_EDITED);
        return;
      }
      const { fault } = this.#config;
      if (isDeepStrictEqual(fault, before)) continue;
      if (fault) log.error(`not acting on this edit: ${textOf(fault)}`);
      else log.info('the config is as it was before the bad edit');
      this.#controller?.wake();
    }
  }

  async #tryOut(edited: Config): Promise<void> {
    await requireAccess(this.#parts.client(), edited);
    await this.#listen(edited.listen).catch((error: unknown) => {
      throw new UsageError(messageOf(error));
    });
  }

  /** Serves metrics and probes. The server outlives a controller, unless the new config gives it another address. */
  async #listen(listen: Listen): Promise<void> {
    const old = this.#listening;
    if (isDeepStrictEqual(listen, old?.listen)) return;
    const unreadiness = (): string | undefined =>
      this.#controller ? this.#controller.unreadiness() : (this.#lastError ?? 'starting');
    const open = async (at: Listen): Promise<void> => {
      const { server, port } = await serve(at, this.#metrics.registry, unreadiness);
      this.#listening = { listen: at, server };
      this.#parts.log.info({ port }, 'listening');
    };
    // The old server goes on until the new one is up, unless it has the port that the new one needs.
    if (old?.listen.port === listen.port && listen.port !== 0) old.server.close();
    try {
      await open(listen);
      old?.server.close();
    } catch (error) {
      if (old && !old.server.listening) await open(old.listen);
      throw error;
    }
  }
}

/** Resolves to false if it was cut short. */
function pause(signal: AbortSignal, ms = CONFIG_POLL_MS): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
