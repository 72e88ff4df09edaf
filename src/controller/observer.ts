// Observe and plan. Nothing here writes, so `plan`, `status` and `run --dry-run` share it with the controller.
import { type Condition, conditionOn } from '../core/condition.ts';
import type { ClusterView } from '../kube/cluster.ts';
import { ledgerIn, ledgerRef, type StoredLedger, UnreadableLedger } from '../ledger/store.ts';
import { isBilled, type Ledger } from '../ledger/types.ts';
import type { PlanInput } from '../plan/context.ts';
import { type Plan, plan } from '../plan/plan.ts';
import { orderIdFor } from '../providers/order-id.ts';
import { haltedBy, type Problems } from '../plan/status/problems.ts';
import type { RecordedBlock } from '../providers/contract.ts';
import { isRead, type ProviderCall, providerOf } from '../providers/state.ts';
import type { Reporter } from '../report/reporter.ts';
import { ProviderWorker, workerFor } from './provider-worker.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';

export class Observer {
  readonly workers: readonly ProviderWorker[];
  readonly #scope: Scope;
  readonly #cluster: ClusterView;
  readonly #runtime: Runtime;
  readonly #reporter: Reporter;
  #alsoReported: readonly Condition[] = [];

  constructor(scope: Scope, cluster: ClusterView, runtime: Runtime, reporter: Reporter) {
    const { config } = scope;
    this.#scope = scope;
    this.#cluster = cluster;
    this.#runtime = runtime;
    this.#reporter = reporter;
    this.workers = [...config.providers].map(
      ([name, each]) => new ProviderWorker(name, each, config, runtime, reporter),
    );
    for (const worker of this.workers) worker.provider.api?.expect?.(() => this.#recordedAt(worker));
    for (const intent of this.#ledger().flatMap(({ intents }) => intents)) {
      const sent = runtime.sentOrders?.get(intent.order);
      if (sent) providerOf(intent, this.workers)?.takeOn(sent);
    }
  }

  get isBusy(): boolean {
    return this.workers.some(({ busy }) => busy.size > 0);
  }

  storedLedger(): StoredLedger | undefined {
    return this.#cluster.records(this.#scope.ledger)[0];
  }

  /** What a process that has just started would plan from, on a fresh list. Throws an UnreadableLedger. */
  planInput(): PlanInput {
    const { config, identity } = this.#scope;
    const stored = this.storedLedger();
    const ref = ledgerRef(config.target.namespace, stored);
    if (stored?.fault !== undefined) {
      const condition = conditionOn(ref, stored.fault);
      this.#reporter.failed(condition);
      this.#reporter.halted?.(this.haltedBy(condition));
      throw new UnreadableLedger(stored.fault);
    }
    return {
      now: this.#runtime.now(),
      config,
      configFault: this.#runtime.configFault?.(),
      cluster: identity,
      observation: config.target.observe(this.#cluster),
      isFresh: true,
      ledger: stored?.ledger,
      ledgerRef: ref,
      providers: this.workers,
      unwritable: new Map(),
      memory: undefined,
      newOrderId: () =>
        orderIdFor({ cluster: identity.id, namespace: config.target.namespace }, this.#runtime.newOrderId()),
    };
  }

  /** Throws an UnreadableLedger. */
  plan(overrides: Partial<PlanInput> = {}): Plan {
    const input = this.planInput();
    const result = plan({ ...input, ...overrides, standing: [...(overrides.standing ?? []), ...this.#alsoReported] });
    this.#reporter.planned(result, this.#runtime.now() - input.now);
    return result;
  }

  haltedBy(condition: Condition): Problems {
    const { target } = this.#scope.config;
    const { waiting, conditions } = haltedBy(condition, target.observe(this.#cluster), this.#runtime.now());
    return { waiting, conditions: [...conditions, ...this.#alsoReported] };
  }

  /** Starts those of the calls that only read. Resolves once they have ended. */
  async read(calls: readonly ProviderCall[]): Promise<void> {
    await Promise.all(calls.filter(isRead).map((call) => workerFor(call, this.workers).call(call)));
  }

  /** Every plan carries these problems, which were found beside the planning loop, until the next call. */
  alsoReport(conditions: readonly Condition[]): void {
    this.#alsoReported = conditions;
    this.#runtime.wake();
  }

  resync(): void {
    for (const worker of this.workers) worker.isResyncDue = true;
    this.#runtime.wake();
  }

  #ledger(): Ledger {
    return ledgerIn(this.storedLedger()) ?? [];
  }

  #recordedAt({ name, provider }: ProviderWorker): RecordedBlock[] {
    const blocks = this.#ledger().flatMap((pool) => pool.blocks);
    return blocks.filter(
      (block) =>
        block.source === provider.source &&
        (!provider.isSourceShared || block.provider === name) &&
        (block.state !== 'gone' || isBilled(block)),
    );
  }
}
