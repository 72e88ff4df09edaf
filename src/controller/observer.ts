// Observe and plan. Nothing here writes, so `plan`, `status` and `run --dry-run` share it with the controller.
import type { Config } from '../config/config.ts';
import type { ClusterView, Resource } from '../kube/cluster.ts';
import { ledgerRef, ledgerResource, type StoredLedger } from '../ledger/store.ts';
import type { PlanInput } from '../plan/draft.ts';
import type { ClusterIdentity } from '../kube/identity.ts';
import type { ProviderCall } from '../providers/state.ts';
import { type Plan, plan } from '../plan/plan.ts';
import { ProviderWorker } from './provider-worker.ts';
import type { Reporter, Runtime } from './runtime.ts';

/** What a controller or command works on. */
export interface Scope {
  readonly config: Config;
  readonly identity: ClusterIdentity;
  readonly ledger: Resource<StoredLedger>;
  /** All that has to be mirrored. */
  readonly resources: readonly Resource[];
}

export function scopeOf(config: Config, identity: ClusterIdentity): Scope {
  const ledger = ledgerResource(config.target.namespace);
  return { config, identity, ledger, resources: [...config.target.resources, ledger] };
}

export class UnreadableLedger extends Error {}

export class Observer {
  readonly workers: ReadonlyMap<string, ProviderWorker>;
  readonly #scope: Scope;
  readonly #cluster: ClusterView;
  readonly #runtime: Runtime;
  readonly #audience: Reporter;

  constructor(scope: Scope, cluster: ClusterView, runtime: Runtime, audience: Reporter) {
    const { providers, orderWindow } = scope.config;
    this.#scope = scope;
    this.#cluster = cluster;
    this.#runtime = runtime;
    this.#audience = audience;
    this.workers = new Map(
      [...providers].map(([name, provider]) => [
        name,
        new ProviderWorker(name, provider, orderWindow, runtime, audience),
      ]),
    );
  }

  get isBusy(): boolean {
    return [...this.workers.values()].some(({ busy }) => busy.size > 0);
  }

  storedLedger(): StoredLedger | undefined {
    return this.#cluster.records(this.#scope.ledger)[0];
  }

  /** By default, as a process that has just started would plan on a fresh list. Throws an UnreadableLedger. */
  plan(overrides: Partial<PlanInput> = {}): Plan {
    const { config, identity } = this.#scope;
    const stored = this.storedLedger();
    const ref = ledgerRef(config.target.namespace, stored);
    if (stored?.fault !== undefined) {
      this.#audience.hindered({ scope: ref, reason: 'LedgerUnreadable', message: stored.fault });
      throw new UnreadableLedger(stored.fault);
    }
    const now = this.#runtime.now();
    const result = plan({
      config,
      cluster: identity,
      observation: config.target.observe(this.#cluster),
      isFresh: true,
      ledger: stored?.ledger,
      ledgerRef: ref,
      providers: [...this.workers.values()],
      unwritable: new Map(),
      memory: undefined,
      now,
      newOrderId: () => this.#runtime.newOrderId(),
      ...overrides,
    });
    this.#audience.planned(result, this.#runtime.now() - now);
    return result;
  }

  /** Starts those of the calls that only read. Resolves to how many there were, once they have ended. */
  async read(calls: readonly ProviderCall[]): Promise<number> {
    const reads = calls.filter(isRead);
    await Promise.all(reads.map((call) => this.workerOf(call).call(call)));
    return reads.length;
  }

  workerOf(call: ProviderCall): ProviderWorker {
    return this.workers.get(call.provider) as ProviderWorker;
  }

  resync(): void {
    for (const desk of this.workers.values()) desk.isResyncDue = true;
    this.#runtime.wake();
  }
}

export function isRead({ type }: ProviderCall): boolean {
  return type === 'list' || type === 'read';
}
