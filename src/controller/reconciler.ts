// One pass of the controller: observe, plan, list afresh and plan again if the plan takes addresses away, then apply.
import type { Condition } from '../core/condition.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ledgerIn, UnreadableLedger } from '../ledger/store.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Memory } from '../plan/memory.ts';
import type { Plan } from '../plan/plan.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Observation } from '../targets/contract.ts';
import { Applier } from './applier.ts';
import { DisplacedLedgers } from './displaced-ledgers.ts';
import type { PassOutcome } from './loop.ts';
import { Observer } from './observer.ts';
import { Overwrites } from './overwrites.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';

const RELIST = 'relist';
const SHORTEST_RELIST_GAP_MS = 1000;
/** Listing every Service is costly, so after each list this many times its duration passes before the next. */
const REST_PER_RELIST = 5;

export class Reconciler {
  readonly observer: Observer;
  readonly #applier: Applier;
  readonly #overwrites = new Overwrites();
  readonly #displaced: DisplacedLedgers;
  readonly #scope: Scope;
  readonly #cluster: Cluster;
  readonly #runtime: Runtime;
  #memory: Memory | undefined;
  /** Stands in for a ledger that somebody deletes. It knows more than the providers' tags do. */
  #lastLedger: Ledger | undefined;
  #nextRelistAt = -Infinity;

  constructor(scope: Scope, cluster: Cluster, runtime: Runtime, reporter: Reporter) {
    this.observer = new Observer(scope, cluster, runtime, reporter);
    this.#applier = new Applier(scope, cluster, this.observer.workers, runtime, {
      failed: (condition) => reporter.failed(condition),
      acted: (action) => {
        this.#overwrites.note(action, runtime.now());
        reporter.acted(action);
      },
    });
    this.#displaced = new DisplacedLedgers(scope.config.orderWindow);
    this.#scope = scope;
    this.#cluster = cluster;
    this.#runtime = runtime;
  }

  /** Never rejects, short of a bug. Passes must not overlap. */
  async pass(): Promise<PassOutcome> {
    if (!this.#runtime.mayAct() || this.#cluster.staleness() !== undefined)
      return { wakeAt: Infinity, isSettled: false };
    if (!this.#applier.isReady) return this.#outcome(Infinity, true);
    try {
      let plan = this.#plan(false);
      if (plan.needsRelist && (await this.#relist())) plan = this.#plan(true);
      this.#memory = plan.memory;
      this.#displaced.planned(plan.ledger);
      const relistAt = plan.needsRelist ? this.#nextRelistAt : undefined;
      const { needsReplan } = await this.#applier.apply(plan, relistAt);
      if (needsReplan) return this.#outcome(0, false);
      const awaitsRelist = plan.needsRelist && !this.#applier.retries.get(RELIST);
      return this.#outcome(Math.min(plan.requeueAt, relistAt ?? Infinity), !plan.isUnderWay && !awaitsRelist);
    } catch (error) {
      if (!(error instanceof UnreadableLedger)) throw error;
      this.#lastLedger = undefined;
      return { wakeAt: Infinity, isSettled: true };
    }
  }

  #plan(isFresh: boolean): Plan {
    const stored = this.observer.storedLedger();
    this.#lastLedger = ledgerIn(stored) ?? this.#lastLedger;
    const displaced = this.#displaced.after(this.#applier.noticeOtherWriters(), this.#runtime.now());
    const { unwritablePools: unwritable, refusals } = this.#applier.retries;
    const standing = this.#standing();
    return this.observer.plan({
      isFresh,
      displaced,
      unwritable,
      refusals,
      standing,
      ledgerFailure: this.#applier.ledgerFailure,
      memory: this.#memory,
      ledger: this.#lastLedger,
    });
  }

  /** The problems that show only in what became of earlier passes. */
  #standing(): Condition[] {
    const observe = (): Observation => this.#scope.config.target.observe(this.#cluster);
    return [...this.#applier.failures(), ...this.#overwrites.conditions(observe, this.#runtime.now())];
  }

  async #relist(): Promise<boolean> {
    const startedAt = this.#runtime.now();
    if (startedAt < this.#nextRelistAt) return false;
    const isFresh = await this.#applier.attempt(RELIST, () => this.#cluster.refresh());
    const now = this.#runtime.now();
    const gapMs = Math.max(SHORTEST_RELIST_GAP_MS, (now - startedAt) * REST_PER_RELIST);
    this.#nextRelistAt = Math.max(now + gapMs, this.#applier.retries.get(RELIST)?.retryAt ?? 0);
    return isFresh;
  }

  #outcome(wakeAt: number, isSettled: boolean): PassOutcome {
    const { retries } = this.#applier;
    return {
      wakeAt: Math.min(wakeAt, retries.nextAt),
      isSettled: isSettled && !this.observer.isBusy && !retries.hasConflicts,
    };
  }
}
