import type { Cluster } from '../kube/cluster.ts';
import type { Plan } from '../plan/plan.ts';
import type { Action } from '../core/action.ts';
import { UnreadableLedger } from '../ledger/store.ts';
import type { Reporter } from '../report/reporter.ts';
import type { PassOutcome } from './loop.ts';
import { Observer } from './observer.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';

export function actionsOf({ actions, changes }: Plan): Action[] {
  return [...actions, ...changes.flatMap(({ steps }) => steps.flatMap((step) => step.actions))];
}

/** Takes the reconciler's place, and tells each action once instead of making it. */
export class DryRun {
  readonly observer: Observer;
  readonly #cluster: Cluster;
  readonly #reporter: Reporter;
  #told = new Set<string>();

  constructor(scope: Scope, cluster: Cluster, runtime: Runtime, reporter: Reporter) {
    this.observer = new Observer(scope, cluster, runtime, reporter);
    this.#cluster = cluster;
    this.#reporter = reporter;
  }

  pass(): Promise<PassOutcome> {
    if (this.#cluster.staleness() !== undefined) return Promise.resolve({ wakeAt: Infinity, isSettled: false });
    try {
      const plan = this.observer.plan();
      void this.observer.read(plan.calls);
      const actions = new Map(actionsOf(plan).map((action) => [JSON.stringify(action), action]));
      for (const [key, action] of actions) if (!this.#told.has(key)) this.#reporter.acted(action);
      this.#told = new Set(actions.keys());
      return Promise.resolve({ wakeAt: plan.requeueAt, isSettled: !this.observer.isBusy });
    } catch (error) {
      if (error instanceof UnreadableLedger) return Promise.resolve({ wakeAt: Infinity, isSettled: true });
      throw error;
    }
  }
}
