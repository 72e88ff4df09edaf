// The Cluster that a real API server backs.
import { messageOf } from '../core/errors.ts';
import type { KubeClient } from './client.ts';
import { describeRef } from '../core/object-ref.ts';
import { KubeError, type Cluster, type Resource, type Write } from './cluster.ts';
import { Watch, WATCH_TIMINGS, type WatchListener } from './watch.ts';

export interface CacheOptions extends WatchListener {
  /** Aborts writes. */
  readonly signal?: AbortSignal;
  readonly timings?: Partial<typeof WATCH_TIMINGS>;
}

export class Cache implements Cluster {
  readonly #client: KubeClient;
  readonly #options: CacheOptions;
  readonly #watches: ReadonlyMap<Resource, Watch>;

  constructor(client: KubeClient, resources: readonly Resource[], options: CacheOptions) {
    const timings = { ...WATCH_TIMINGS, ...options.timings };
    this.#client = client;
    this.#options = options;
    this.#watches = new Map(resources.map((resource) => [resource, new Watch(client, resource, options, timings)]));
  }

  /** Lists each resource once, without watching. */
  async load(): Promise<void> {
    await Promise.all([...this.#watches.values()].map((watch) => watch.refresh()));
  }

  /** Follows changes from where `load` left off, until `stop`. */
  watch(): void {
    for (const watch of this.#watches.values()) watch.start();
  }

  stop(): void {
    for (const watch of this.#watches.values()) watch.stop();
  }

  records<T>(resource: Resource<T>): readonly T[] {
    return this.#watchOf(resource).store.records() as readonly T[];
  }

  whyUnreadable(resource: Resource): string | undefined {
    return this.#watchOf(resource).refusal;
  }

  staleness(): string | undefined {
    return [...this.#watches.values()].find((watch) => watch.staleness !== undefined)?.staleness;
  }

  async refresh(resource?: Resource): Promise<void> {
    const resources = resource ? [resource] : [...this.#watches.keys()].filter((each) => !each.isSlowToChange);
    await Promise.all(resources.map((each) => this.#watchOf(each).refresh()));
  }

  async write(write: Write): Promise<void> {
    const object = await this.#client.write(write, this.#options.signal);
    if (write.isDryRun) return;
    const watches = [...this.#watches].filter(([resource]) => covers(resource, write)).map(([, watch]) => watch);
    if (write.verb === 'delete') {
      // The answer to a delete has no version to order events by, and a finalizer may keep the object.
      await Promise.all(watches.map((watch) => watch.refresh())).catch((error: unknown) => {
        throw new KubeError(`deleted ${describeRef({ ...write, ...write.kind })}, but ${messageOf(error)}`);
      });
    } else if (watches.filter((watch) => watch.store.written(object)).length > 0) {
      this.#options.onChange();
    }
  }

  #watchOf(resource: Resource): Watch {
    const watch = this.#watches.get(resource);
    if (!watch) throw new Error(`${resource.plural} are not cached`);
    return watch;
  }
}

/** Lists each resource once, for a caller that watches nothing. */
export async function listOnce(client: KubeClient, resources: readonly Resource[]): Promise<Cache> {
  const cache = new Cache(client, resources, { onChange: () => undefined, onTrouble: () => undefined });
  await cache.load();
  return cache;
}

function covers(resource: Resource, { kind, namespace, name }: Write): boolean {
  return (
    resource.apiVersion === kind.apiVersion &&
    resource.plural === kind.plural &&
    (resource.namespace ?? namespace) === namespace &&
    (resource.name ?? name) === name
  );
}
