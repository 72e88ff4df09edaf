// The follower's loop and caches. They are its own, so that neither a planning pass nor the fresh list before a release
// holds up a failover.
import type { Config } from '../config/config.ts';
import { Cache } from '../kube/cache.ts';
import type { KubeClient } from '../kube/client.ts';
import { Follower, type FollowerParts, followingResources } from './follower.ts';
import { Loop } from './loop.ts';

/** Other Services may change all the time, and only a new announcer is urgent. */
const SOON_MS = 100;

export class Following {
  /** Whether any provider follows. */
  readonly isOn: boolean;
  readonly #loop = new Loop();
  readonly #announcements: Cache;
  /** Apart, since a failover need not wait for a list of every EndpointSlice. */
  readonly #endpoints: Cache;
  #soon: NodeJS.Timeout | undefined;

  constructor(client: KubeClient, config: Config, onTrouble: (message: string) => void) {
    const resources = followingResources(config);
    this.isOn = resources.length > 0;
    this.#announcements = new Cache(client, resources.slice(0, 1), { onChange: () => this.#loop.wake(), onTrouble });
    this.#endpoints = new Cache(client, resources.slice(1), { onChange: () => this.wakeSoon(), onTrouble });
  }

  async watch(): Promise<void> {
    await Promise.all([this.#announcements, this.#endpoints].map((cache) => cache.load().then(() => cache.watch())));
  }

  stop(): void {
    this.#announcements.stop();
    this.#endpoints.stop();
    clearTimeout(this.#soon);
  }

  /** For a change of the ledger, a Service, the leader, or what a provider shows. */
  wakeSoon(): void {
    if (!this.isOn) return;
    this.#soon ??= setTimeout(() => {
      this.#soon = undefined;
      this.#loop.wake();
    }, SOON_MS);
  }

  async run(
    parts: Omit<FollowerParts, 'announcements' | 'endpoints'>,
    signal: AbortSignal,
    untilSettled: boolean,
  ): Promise<void> {
    if (!this.isOn) return;
    const runtime = { ...parts.runtime, wake: () => this.#loop.wake() };
    const follower = new Follower({
      ...parts,
      runtime,
      announcements: this.#announcements,
      endpoints: this.#endpoints,
    });
    await this.#loop.run(() => Promise.resolve(follower.pass()), signal, untilSettled);
  }
}
