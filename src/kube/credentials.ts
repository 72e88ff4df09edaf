// Turns a kubeconfig into request options that share one keep-alive pool.
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Agent, RequestOptions } from 'node:https';
import { messageOf } from '../core/errors.ts';
import { KubeError } from './cluster.ts';
import { loadKubeconfig } from './kubeconfig.ts';

const REUSE_MS = 60_000;
/** Shorter than the idle limits of API servers and common load balancers, so that we hang up first. */
const IDLE_SOCKET_MS = 25_000;

export class Credentials {
  readonly server: string;
  #config: KubeConfig;
  #cached: { options: Promise<RequestOptions>; at: number } | undefined;
  #pool: { agent: Agent; certificates: string } | undefined;

  constructor(context: string | undefined) {
    ({ config: this.#config, server: this.server } = loadKubeconfig(context));
  }

  options(): Promise<RequestOptions> {
    if (!this.#cached || performance.now() - this.#cached.at > REUSE_MS) {
      this.#cached = { options: this.#obtain(), at: performance.now() };
    }
    return this.#cached.options;
  }

  /** Drops every cached token. The cluster stays the one we started with, whatever the files now say. */
  reread(): void {
    this.#cached = undefined;
    const { config, server } = loadKubeconfig(this.#config.currentContext);
    if (server === this.server) this.#config = config;
  }

  closeIdleSockets(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  async #obtain(): Promise<RequestOptions> {
    const options: RequestOptions & { headers: Record<string, string> } = { headers: {} };
    try {
      await this.#config.applyToHTTPSOptions(options);
    } catch (error) {
      // A SyntaxError quotes the plugin's output, which may be a token.
      const cause = error instanceof SyntaxError ? 'the exec plugin printed no JSON' : messageOf(error);
      throw new KubeError(`no credentials (${cause}); check the kubeconfig or the pod's ServiceAccount`);
    } finally {
      if (!options.agent) this.#cached = undefined;
    }
    // Token files tend to end in a newline.
    if (options.headers.Authorization) options.headers.Authorization = options.headers.Authorization.trim();

    // The library makes a new agent each time, and has no setting for keep-alive.
    const certificates = [options.ca, options.cert].flat().join();
    if (this.#pool?.certificates !== certificates) {
      const agent = Object.assign(options.agent as Agent, { keepAlive: true });
      // Given to the library instead, this limit would also end quiet watches behind a SOCKS proxy.
      agent.options.timeout = IDLE_SOCKET_MS;
      this.#pool = { agent, certificates };
    }
    return { ...options, agent: this.#pool.agent };
  }
}
