// `poolsync run`: keeps a controller going under the current config.
import { once } from 'node:events';
import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Listen } from '../config/config.ts';
import { choice } from '../schema/values.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import { createLogger } from '../report/log.ts';
import { Metrics } from '../report/metrics.ts';
import { serve } from '../report/server.ts';
import { Controller } from '../controller/controller.ts';
import { type Setup, setUp } from '../commands/inspection.ts';
import type { RunOptions } from './options.ts';

const LOG_LEVEL = choice('debug', 'info', 'warn', 'error');
const CONFIG_POLL_MS = 2000;
/** Past this, a signal ends the process wherever it is. That is as safe as a crash. */
const EXIT_DEADLINE_MS = 2500;

export async function run(options: RunOptions): Promise<number> {
  const level = LOG_LEVEL.safeParse(options.logLevel || 'info');
  const log = createLogger(level.data ?? 'info');
  if (!level.success) {
    const message = `--log-level or POOLSYNC_LOG_LEVEL ${level.error.issues[0]?.message ?? ''}`;
    if (!options.sidecar) throw new UsageError(message);
    log.warn(message);
  }
  const stopping = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => stopping.abort());
  if (options.sidecar) {
    // Exiting would make MetalLB's pod unready, and take its webhook down.
    process.on('uncaughtException', (error) => log.error(`unexpected error: ${messageOf(error)}`));
  }
  const overdue = once(stopping.signal, 'abort').then(() => sleep(EXIT_DEADLINE_MS, 0));
  const code = await Promise.race([new Supervisor(options, log).run(stopping.signal), overdue]);
  if (stopping.signal.aborted) log.info('stopped');
  return code;
}

class Supervisor {
  readonly #options: RunOptions;
  readonly #log: Logger;
  readonly #setup: Setup;
  readonly #metrics = new Metrics();
  #controller: Controller | undefined;
  #listening: { listen: Listen; server: Server } | undefined;
  #trouble: string | undefined;
  #isReloading = false;

  constructor(options: RunOptions, log: Logger) {
    this.#options = options;
    this.#log = log;
    this.#setup = setUp(options);
  }

  async run(stop: AbortSignal): Promise<number> {
    const { once: isOnce, sidecar: isSidecar } = this.#options;
    while (!stop.aborted) {
      try {
        const hasGoneWell = await this.#runUntilConfigChanges(stop);
        if (isOnce) return hasGoneWell ? 0 : 1;
        this.#isReloading = true;
      } catch (error) {
        // A mistake in a config that is being edited is no reason to exit: the next edit may mend it.
        if (!isSidecar && !(this.#isReloading && error instanceof UsageError)) throw error;
        if (messageOf(error) !== this.#trouble) this.#log.error(`not acting, and trying again: ${messageOf(error)}`);
        this.#trouble = messageOf(error);
        await sleep(CONFIG_POLL_MS, undefined, { signal: stop }).catch(() => undefined);
      }
    }
    return 0;
  }

  async #runUntilConfigChanges(stop: AbortSignal): Promise<boolean> {
    const { source, client } = this.#setup;
    const text = await source.read();
    const config = source.parse(text);
    source.requireProviders(config);
    const parts = { config, client: client(), options: this.#options, log: this.#log, metrics: this.#metrics };
    if (!this.#options.once) await this.#listen(config.listen);

    const term = new AbortController();
    const end = (): void => term.abort();
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    if (!this.#options.once) void this.#watchConfig(text, term);
    try {
      this.#controller = new Controller(parts);
      return await this.#controller.run(term.signal);
    } finally {
      this.#controller = undefined;
      stop.removeEventListener('abort', end);
      end();
    }
  }

  /** Polls, since a mounted ConfigMap changes by a swap of links. A config that cannot be read has not changed. */
  async #watchConfig(text: string, term: AbortController): Promise<void> {
    while (await sleep(CONFIG_POLL_MS, true, { signal: term.signal }).catch(() => false)) {
      this.#trouble = undefined;
      if ((await this.#setup.source.read().catch(() => text)) === text) continue;
      this.#log.info('the config has changed: starting afresh');
      term.abort();
    }
  }

  async #listen(listen: Listen): Promise<void> {
    if (isDeepStrictEqual(listen, this.#listening?.listen)) return;
    this.#listening?.server.close();
    this.#listening = undefined;
    const unreadiness = (): string | undefined =>
      this.#controller ? this.#controller.unreadiness() : (this.#trouble ?? 'starting');
    const { server, port } = await serve(listen, this.#metrics.registry, unreadiness);
    this.#listening = { listen, server };
    this.#log.info({ port }, 'listening');
  }
}
