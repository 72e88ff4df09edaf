// The follower's loop and cache, for one term of the controller.
import type { Config } from '../config/config.ts';
import { Cache } from '../kube/cache.ts';
import type { KubeClient } from '../kube/client.ts';
import { announcerResources, Follower, type FollowerParts } from './follower.ts';
import { Loop } from './loop.ts';

/** Other Services may change all the time, and only a new announcer is urgent. */
const SOON_MS = 100;

export class Following {
  /** Whether any provider follows. */
  readonly isOn: boolean;
  readonly #loop = new Loop();
  readonly #cache: Cache;
  #soon: NodeJS.Timeout | undefined;

  constructor(client: KubeClient, config: Config, onTrouble: (message: string) => void) {
    const resources = announcerResources(config);
    this.isOn = resources.length > 0;
    this.#cache = new Cache(client, resources, { onChange: () => this.#loop.wake(), onTrouble });
  }

  /** A standby watches too, so that it knows which announcer came last when its turn comes. */
  async watch(): Promise<void> {
    await this.#cache.load();
    this.#cache.watch();
  }

  stop(): void {
    this.#cache.stop();
    clearTimeout(this.#soon);
  }

  /** For a change of the ledger, a Service's address, or what a provider shows. */
  wakeSoon(): void {
    if (!this.isOn) return;
    this.#soon ??= setTimeout(() => {
      this.#soon = undefined;
      this.#loop.wake();
    }, SOON_MS);
  }

  run(parts: Omit<FollowerParts, 'announcements'>, signal: AbortSignal, untilSettled: boolean): Promise<void> {
    const runtime = { ...parts.runtime, wake: () => this.#loop.wake() };
    const follower = new Follower({ ...parts, runtime, announcements: this.#cache });
    return this.#loop.run(() => Promise.resolve(follower.pass()), signal, untilSettled);
  }
}
