// Observe, plan, apply: the one place that causes writes. The ledger goes first, conditionally, and the rest follows.
import { type Cluster, KubeError, type Write } from '../kube/cluster.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { ledgerWrite } from '../ledger/store.ts';
import type { Memory } from '../plan/draft.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Plan } from '../plan/plan.ts';
import type { Change } from '../targets/contract.ts';
import { Retries } from './retries.ts';
import type { Reporter, Runtime } from './runtime.ts';
import { isRead, type Scope, Observer, UnreadableLedger } from './observer.ts';

const CHANGES_AT_ONCE = 8;
const FRESH_VIEW_GAP_MS = 1000;
const REST_PER_LISTING = 5;
const LEDGER = 'ledger';
const FRESH_VIEW = 'fresh view';

export interface PassOutcome {
  /** When to pass again if nothing changes. */
  readonly wakeAt: number;
  /** Nothing more would happen without a change from outside, a long timer or a retry. */
  readonly isSettled: boolean;
}

export interface Reconciler {
  readonly observer: Observer;
  /** Never rejects, short of a bug. Passes must not overlap. */
  pass(): Promise<PassOutcome>;
}

export class Executor implements Reconciler {
  readonly observer: Observer;
  readonly #scope: Scope;
  readonly #cluster: Cluster;
  readonly #runtime: Runtime;
  readonly #audience: Reporter;
  readonly #retries: Retries;
  #memory: Memory | undefined;
  /** Stands in for a ledger that somebody deletes. It knows more than the providers' tags do. */
  #lastLedger: Ledger | undefined;
  #ledgerVersion: string | undefined;
  #nextFreshAt = -Infinity;

  constructor(scope: Scope, cluster: Cluster, runtime: Runtime, audience: Reporter) {
    this.observer = new Observer(scope, cluster, runtime, audience);
    this.#retries = new Retries(runtime);
    this.#scope = scope;
    this.#cluster = cluster;
    this.#runtime = runtime;
    this.#audience = audience;
  }

  async pass(): Promise<PassOutcome> {
    if (!this.#runtime.mayAct() || this.#cluster.staleness() !== undefined)
      return { wakeAt: Infinity, isSettled: false };
    if (!this.#retries.isDue(LEDGER)) return this.#outcome(Infinity, true);
    try {
      let plan = this.#plan(false);
      if (plan.needsRelist && (await this.#refresh())) plan = this.#plan(true);
      this.#memory = plan.memory;
      const hasWritten = await this.#apply(plan);
      const freshAt = plan.needsRelist ? this.#nextFreshAt : Infinity;
      const isSettled =
        !hasWritten && !plan.isUnderWay && (!plan.needsRelist || this.#retries.get(FRESH_VIEW) !== undefined);
      return this.#outcome(hasWritten ? 0 : Math.min(plan.requeueAt, freshAt), isSettled);
    } catch (error) {
      if (!(error instanceof UnreadableLedger)) throw error;
      this.#lastLedger = undefined;
      return { wakeAt: Infinity, isSettled: true };
    }
  }

  #plan(isFresh: boolean): Plan {
    const stored = this.observer.storedLedger();
    if (stored && stored.fault === undefined) this.#lastLedger = stored.ledger;
    if (stored?.version !== this.#ledgerVersion) for (const desk of this.observer.workers.values()) desk.distrust();
    this.#ledgerVersion = stored?.version;
    const unwritable = this.#retries.unwritablePools;
    return this.observer.plan({ isFresh, unwritable, memory: this.#memory, ledger: this.#lastLedger });
  }

  async #refresh(): Promise<boolean> {
    const startedAt = this.#runtime.now();
    if (startedAt < this.#nextFreshAt) return false;
    const isFresh = await this.#attempt(FRESH_VIEW, [], undefined, () => this.#cluster.refresh());
    const now = this.#runtime.now();
    // Listing every Service is costly, so it takes a small share of the time at most.
    const gapMs = Math.max(FRESH_VIEW_GAP_MS, (now - startedAt) * REST_PER_LISTING);
    this.#nextFreshAt = Math.max(now + gapMs, this.#retries.get(FRESH_VIEW)?.retryAt ?? 0);
    return isFresh;
  }

  /** Returns whether anything was written, or found to be out of date. */
  async #apply(plan: Plan): Promise<boolean> {
    const write = ledgerWrite(this.#scope.config.target.namespace, this.observer.storedLedger(), plan.ledger);
    // A change that is missing from the plan may only be waiting for a fresh view.
    const keys = new Set([LEDGER, ...plan.changes.map(({ key }) => key)]);
    this.#retries.retain(keys, plan.needsRelist ? this.#nextFreshAt : undefined);
    const changes = plan.changes.filter(({ key }) => this.#retries.isDue(key));
    const acts = plan.calls.filter((call) => !isRead(call));
    void this.observer.read(plan.calls);

    // Either way this proves that the plan was made from the current ledger, and not from an ousted leader's.
    const isCurrent = write
      ? await this.#attempt(LEDGER, [], write, () => this.#write(write))
      : (acts.length === 0 && changes.every(({ pools }) => pools.length === 0)) || (await this.#isLedgerUnchanged());
    if (!write && isCurrent) this.#retries.succeeded(LEDGER);
    if (write && isCurrent) {
      this.#ledgerVersion = this.observer.storedLedger()?.version;
      for (const action of plan.actions) this.#audience.acted(action);
    }
    if (!isCurrent || !this.#runtime.mayAct()) {
      for (const call of acts) this.observer.workerOf(call).cancel(call);
      return this.#retries.isDue(LEDGER);
    }

    for (const call of acts) void this.observer.workerOf(call).call(call);
    let hasWritten = write !== undefined;
    for (let start = 0; start < changes.length; start += CHANGES_AT_ONCE) {
      const outcomes = await Promise.all(
        changes.slice(start, start + CHANGES_AT_ONCE).map((change) => this.#make(change)),
      );
      hasWritten ||= outcomes.includes(true);
    }
    return hasWritten;
  }

  async #isLedgerUnchanged(): Promise<boolean> {
    const version = this.observer.storedLedger()?.version;
    const isRead = await this.#attempt(LEDGER, [], undefined, () => this.#cluster.refresh(this.#scope.ledger));
    return isRead && this.observer.storedLedger()?.version === version;
  }

  #make(change: Change): Promise<boolean> {
    const { key, pools, steps } = change;
    return this.#attempt(key, pools, steps[0]?.write, async () => {
      for (const { write, actions } of steps) {
        await this.#write(write);
        for (const action of actions) this.#audience.acted(action);
      }
      this.#retries.made(change);
    });
  }

  #write(write: Write): Promise<void> {
    return this.#runtime.mayAct()
      ? this.#cluster.write(write)
      : Promise.reject(new KubeError('no longer the leader', 409));
  }

  async #attempt(
    key: string,
    pools: readonly string[],
    write: Write | undefined,
    work: () => Promise<void>,
  ): Promise<boolean> {
    try {
      await work();
      this.#retries.succeeded(key);
      return true;
    } catch (error) {
      const status = error instanceof KubeError ? error.status : undefined;
      const { cause, count } = this.#retries.failed(key, pools, error);
      if (cause) this.#audience.hindered({ scope: this.#refOf(write), ...cause });
      // The write may have happened, or lost to one that a hung watch has not shown.
      if (write && (status === undefined || status >= 500 || count > 1)) await this.#reread(write);
      return false;
    }
  }

  async #reread({ kind, name }: Write): Promise<void> {
    const resource = this.#scope.resources.find((each) => each.plural === kind.plural && (each.name ?? name) === name);
    // If this fails too, so will the retry, which is then reported.
    if (resource?.namespace !== undefined) await this.#cluster.refresh(resource).catch(() => undefined);
  }

  #refOf(write: Write | undefined): ObjectRef {
    const { namespace } = this.#scope.config.target;
    if (!write) return { apiVersion: 'v1', kind: 'Namespace', namespace, name: namespace };
    return { apiVersion: write.kind.apiVersion, kind: write.kind.kind, namespace: write.namespace, name: write.name };
  }

  #outcome(wakeAt: number, isSettled: boolean): PassOutcome {
    return {
      wakeAt: Math.min(wakeAt, this.#retries.nextAt),
      isSettled: isSettled && !this.observer.isBusy && !this.#retries.hasConflicts,
    };
  }
}
