// The one place that writes, for the controller and for `poolsync blocks`. The ledger goes first, conditionally, and
// provider calls and pool changes follow only if that succeeds.
import type { Action } from '../core/action.ts';
import { type Condition, conditionOn } from '../core/condition.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { type Cluster, hasStatus, KubeError, SERVICE, type Write } from '../kube/cluster.ts';
import { isOutcomeOf, ledgerWrite, namespaceMissing, type StoredLedger } from '../ledger/store.ts';
import type { Ledger } from '../ledger/types.ts';
import { isRead, type ProviderCall } from '../providers/state.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Change } from '../targets/contract.ts';
import { type ProviderWorker, workerFor } from './provider-worker.ts';
import { type Failure, Retries } from './retries.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';
import { Trials } from './trials.ts';

const CHANGES_AT_ONCE = 8;
const LEDGER = 'ledger';

export interface Work {
  /** Left out, the stored ledger stays as it is. */
  readonly ledger?: Ledger;
  /** What has been done once the ledger is written. */
  readonly actions: readonly Action[];
  readonly calls: readonly ProviderCall[];
  readonly changes: readonly Change[];
  readonly trials?: readonly Change[];
}

export interface Applied {
  /** Whether the stored ledger is the one of this work. If not, nothing else was tried. */
  readonly isRecorded: boolean;
  /** Something was written, or found to be out of date, so the next plan will differ. */
  readonly needsReplan: boolean;
  /** Provider calls run in the background. This resolves when they have ended. */
  readonly calls: Promise<unknown>;
}

export class Applier {
  readonly retries: Retries;
  readonly #trials: Trials;
  readonly #scope: Scope;
  readonly #cluster: Cluster;
  readonly #workers: readonly ProviderWorker[];
  readonly #runtime: Runtime;
  readonly #reporter: Pick<Reporter, 'acted' | 'failed'>;
  /** By key: the last failure that was reported. */
  readonly #reported = new Map<string, Condition>();
  #knownVersion: string | undefined;

  constructor(
    scope: Scope,
    cluster: Cluster,
    workers: readonly ProviderWorker[],
    runtime: Runtime,
    reporter: Pick<Reporter, 'acted' | 'failed'>,
  ) {
    this.retries = new Retries(runtime);
    this.#trials = new Trials(this.retries, {
      now: () => runtime.now(),
      write: (write) => this.#write(write),
      failed: (change, error) => void this.#fail(change, error),
    });
    this.#scope = scope;
    this.#cluster = cluster;
    this.#workers = workers;
    this.#runtime = runtime;
    this.#reporter = reporter;
  }

  /** False while a failed write of the ledger backs off. */
  get isReady(): boolean {
    return this.retries.isDue(LEDGER);
  }

  get ledgerFailure(): Condition | undefined {
    return this.retries.get(LEDGER)?.cause && this.#reported.get(LEDGER);
  }

  /** The requests that are failing now, but for writes of a pool's entries, which the planner reports on that pool. */
  failures(): Condition[] {
    for (const key of this.#reported.keys()) if (!this.retries.get(key)?.cause) this.#reported.delete(key);
    return [...this.#reported.values()];
  }

  /** To be called before planning. Whoever else has written the ledger may have released blocks that we last saw as ours. */
  noticeOtherWriters(): boolean {
    const version = this.#stored()?.version;
    const isAnothers = version !== this.#knownVersion;
    if (isAnothers) for (const worker of this.#workers) worker.distrust();
    this.#knownVersion = version;
    return isAnothers;
  }

  /** `relistAt` is given when changes that are missing from `work` may only be waiting for a fresh list at that time. */
  async apply(work: Work, relistAt?: number): Promise<Applied> {
    const write = work.ledger && ledgerWrite(this.#scope.config.target, this.#stored(), work.ledger);
    const { trials = [] } = work;
    const refused = trials.filter(({ key }) => this.retries.get(key)?.refusal);
    this.retries.retain(new Set([LEDGER, ...[...work.changes, ...refused].map(({ key }) => key)]), relistAt);
    const changes = work.changes.filter(({ key }) => this.retries.isDue(key));
    const acts = work.calls.filter((call) => !isRead(call));
    const reads = this.#start(work.calls.filter(isRead));

    const dropped = (needsReplan: boolean): Omit<Applied, 'isRecorded'> => {
      for (const call of acts) workerFor(call, this.#workers).cancel(call);
      return { needsReplan, calls: reads };
    };
    if (await inBatches(this.#trials.due(trials), (trial) => this.#trials.run(trial))) {
      return { isRecorded: false, ...dropped(true) };
    }

    // Either way this proves that the plan was made from the current ledger, and not from an ousted leader's.
    const isRecorded = write
      ? await this.attempt(LEDGER, () => this.#write(write), write)
      : (acts.length === 0 && changes.every(({ pools }) => pools.length === 0)) || (await this.#isLedgerUnchanged());
    if (!write && isRecorded) this.retries.succeeded(LEDGER);
    if (write && isRecorded) {
      // The watch may have brought somebody else's write before the reply to ours came.
      if (isOutcomeOf(this.#stored(), write)) this.#knownVersion = this.#stored()?.version;
      for (const action of work.actions) this.#reporter.acted(action);
    }
    if (!isRecorded || !this.#runtime.mayAct()) return { isRecorded, ...dropped(this.isReady) };

    const calls = Promise.all([reads, this.#start(acts)]);
    const isAnyMade = await inBatches(changes, (change) => this.#make(change));
    return { isRecorded, needsReplan: write !== undefined || isAnyMade, calls };
  }

  /** Runs a request to the API server, and resolves to whether it succeeded. A failure is reported, and backs `key` off. */
  async attempt(
    key: string,
    request: () => Promise<void>,
    write?: Write,
    change: Omit<Change, 'steps'> = { key, pools: [] },
  ): Promise<boolean> {
    try {
      await request();
      this.retries.succeeded(key);
      return true;
    } catch (error) {
      const status = error instanceof KubeError ? error.status : undefined;
      const { count } = this.#fail(change, error, write);
      // The write may have happened, or lost to one that a hung watch has not shown.
      if (write && (status === undefined || status >= 500 || count > 1)) await this.#reread(write);
      return false;
    }
  }

  #fail(change: Omit<Change, 'steps'>, error: unknown, write?: Write): Failure {
    const failure = this.retries.failed(change, error);
    const condition =
      hasStatus(error, 404) && change.key === LEDGER && write?.verb === 'create'
        ? namespaceMissing(write.namespace)
        : (failure.refusal ?? (failure.cause && conditionOn(this.#refOf(write), failure.cause)));
    if (condition) this.#reporter.failed(condition);
    if (condition && change.pools.length === 0) this.#reported.set(change.key, condition);
    return failure;
  }

  #stored(): StoredLedger | undefined {
    return this.#cluster.records(this.#scope.ledger)[0];
  }

  #start(calls: readonly ProviderCall[]): Promise<unknown> {
    return Promise.all(calls.map((call) => workerFor(call, this.#workers).call(call)));
  }

  async #isLedgerUnchanged(): Promise<boolean> {
    const version = this.#stored()?.version;
    const isListed = await this.attempt(LEDGER, () => this.#cluster.refresh(this.#scope.ledger));
    return isListed && this.#stored()?.version === version;
  }

  #make(change: Change): Promise<boolean> {
    const { key, steps } = change;
    const writeAll = async (): Promise<void> => {
      for (const { write, actions } of steps) {
        await this.#write(write);
        for (const action of actions) this.#reporter.acted(action);
      }
      this.retries.made(change);
    };
    return this.attempt(key, writeAll, steps[0]?.write, change);
  }

  #write(write: Write): Promise<void> {
    return this.#runtime.mayAct()
      ? this.#cluster.write(write)
      : Promise.reject(new KubeError('no longer the leader', 409));
  }

  async #reread({ kind, name }: Write): Promise<void> {
    const resource = this.#scope.resources.find((each) => each.plural === kind.plural && (each.name ?? name) === name);
    // Services are too many to list for one write. If this fails too, so will the retry, which is then reported.
    if (resource && kind.plural !== SERVICE.plural) await this.#cluster.refresh(resource).catch(() => undefined);
  }

  #refOf(write: Write | undefined): ObjectRef {
    const { namespace } = this.#scope.config.target;
    if (!write) return { apiVersion: 'v1', kind: 'Namespace', namespace, name: namespace };
    return { apiVersion: write.kind.apiVersion, kind: write.kind.kind, namespace: write.namespace, name: write.name };
  }
}

/** Resolves to whether `run` was true of any change. */
async function inBatches(changes: readonly Change[], run: (change: Change) => Promise<boolean>): Promise<boolean> {
  const outcomes: boolean[] = [];
  for (let start = 0; start < changes.length; start += CHANGES_AT_ONCE) {
    outcomes.push(...(await Promise.all(changes.slice(start, start + CHANGES_AT_ONCE).map(run))));
  }
  return outcomes.includes(true);
}
