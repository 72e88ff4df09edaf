// Keeps a controller running: starts a new one when the config changes and, in a sidecar, after any error.
import { once } from 'node:events';
import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Listen } from '../config/config.ts';
import type { ConfigSource } from '../config/source.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { Metrics } from '../report/metrics.ts';
import { serve } from '../report/server.ts';
import { Controller } from './controller.ts';
import type { RunOptions } from './options.ts';

const CONFIG_POLL_MS = 2000;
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
  #controller: Controller | undefined;
  #listening: { listen: Listen; server: Server } | undefined;
  /** Why no controller runs. `/readyz` shows it, and the log does not repeat it. */
  #lastError: string | undefined;
  #isReloading = false;

  constructor(parts: SupervisorParts) {
    this.#parts = parts;
  }

  /** Resolves to the exit code. */
  async run(stop: AbortSignal): Promise<number> {
    const { once: isOnce, sidecar: isSidecar } = this.#parts.options;
    while (!stop.aborted) {
      try {
        const hasGoneWell = await this.#runUntilConfigChanges(stop);
        if (isOnce) return hasGoneWell ? 0 : 1;
        this.#isReloading = true;
      } catch (error) {
        // A mistake in a config that is being edited is no reason to exit: the next edit may mend it.
        if (!isSidecar && !(this.#isReloading && error instanceof UsageError)) throw error;
        if (messageOf(error) !== this.#lastError)
          this.#parts.log.error(`not acting, and trying again: ${messageOf(error)}`);
        this.#lastError = messageOf(error);
        await sleep(CONFIG_POLL_MS, undefined, { signal: stop }).catch(() => undefined);
      }
    }
    return 0;
  }

  /** Runs one controller under the config as it is now. Resolves to whether all went well. */
  async #runUntilConfigChanges(stop: AbortSignal): Promise<boolean> {
    const { source, client, options, log } = this.#parts;
    const text = await source.read();
    const config = source.parse(text);
    source.requireProviders(config);
    const parts = { config, client: client(), options, log, metrics: this.#metrics };
    if (!options.once) await this.#listen(config.listen);

    const current = new AbortController();
    const end = (): void => current.abort();
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    if (!options.once) void this.#watchConfig(text, current);
    try {
      this.#controller = new Controller(parts);
      return await this.#controller.run(current.signal);
    } finally {
      this.#controller = undefined;
      stop.removeEventListener('abort', end);
      end();
    }
  }

  /**
   * Aborts `current` once the config differs from `text`. It polls, because the kubelet updates a mounted ConfigMap by
   * swapping symlinks, which a file watch misses. A config that cannot be read counts as unchanged.
   */
  async #watchConfig(text: string, current: AbortController): Promise<void> {
    while (await sleep(CONFIG_POLL_MS, true, { signal: current.signal }).catch(() => false)) {
      this.#lastError = undefined;
      if ((await this.#parts.source.read().catch(() => text)) === text) continue;
      this.#parts.log.info('the config has changed: starting afresh');
      current.abort();
    }
  }

  /** Serves metrics and probes. The server outlives a controller, unless the new config gives it another address. */
  async #listen(listen: Listen): Promise<void> {
    if (isDeepStrictEqual(listen, this.#listening?.listen)) return;
    this.#listening?.server.close();
    this.#listening = undefined;
    const unreadiness = (): string | undefined =>
      this.#controller ? this.#controller.unreadiness() : (this.#lastError ?? 'starting');
    const { server, port } = await serve(listen, this.#metrics.registry, unreadiness);
    this.#listening = { listen, server };
    this.#parts.log.info({ port }, 'listening');
  }
}
