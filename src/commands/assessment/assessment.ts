// The one account of the cluster that `status`, `usage` and `doctor` all give. It asks no provider.
import { type Condition, conditionOn } from '../../core/condition.ts';
import { type KubeClient, pathOf } from '../../kube/client.ts';
import { NAMESPACE } from '../../kube/cluster.ts';
import { ledgerRef, namespaceMissing } from '../../ledger/store.ts';
import type { Ledger } from '../../ledger/types.ts';
import { noAllocator, OVERDUE_MS } from '../../plan/demand/queue.ts';
import type { Plan } from '../../plan/plan.ts';
import { type Policies, resolvePolicies } from '../../plan/policies.ts';
import { type Problems, waiting } from '../../plan/status/problems.ts';
import { type Outline, outlineOf } from '../../report/outline.ts';
import type { Observation } from '../../targets/contract.ts';
import { type Inspection, ledgerOf } from '../inspection.ts';
import { controllerReport, type ControllerReport, isWatching } from './controller.ts';
import { type Believed, localProblems, publishedProblems } from './problems.ts';

export interface Assessment extends Inspection, ControllerReport {
  readonly observation: Observation;
  /** Empty if it is missing or unreadable. */
  readonly ledger: Ledger;
  readonly policies: Policies;
  readonly outline: Outline;
  /** False if the controller's config is not at hand, and it has published nothing. */
  readonly knowsPools: boolean;
  readonly problems: Believed;
  /** Made without asking a provider. Undefined if nothing can be planned. */
  readonly plan: Plan | undefined;
}

/** `isStandIn`: the inspection's config only stands in for the controller's. */
export async function assess(client: KubeClient, inspection: Inspection, isStandIn: boolean): Promise<Assessment> {
  const { scope, cache, observer } = inspection;
  const { config } = scope;
  const { namespace } = config.target;
  const published = cache.records(scope.status)[0]?.status;
  const [report, halt] = await Promise.all([
    controllerReport(client, namespace, published?.leaderElection ?? config.leaderElection, published),
    whyHalted(client, inspection),
  ]);
  const { state } = report.controller;
  const [observation, ledger] = [config.target.observe(cache), ledgerOf(inspection)];
  const plan = halt ? undefined : observer.plan(isStandIn ? { ledger: asLastManaged(ledger) } : {});
  const own = plan
    ? ownProblems(inspection, plan, isWatching(report.controller))
    : observer.haltedBy(halt as Condition);
  const policies = plan?.policies ?? resolvePolicies(config, observation);
  const lastReport = state === 'silent' ? undefined : published;
  return {
    ...inspection,
    ...report,
    observation,
    ledger,
    policies,
    outline: published && (state === 'reporting' || isStandIn) ? published.outline : outlineOf(config, policies),
    knowsPools: !isStandIn || published !== undefined,
    // Whatever a controller has published, one with this config could not work.
    problems: halt
      ? { ...own, outdated: new Set() }
      : published && state === 'reporting'
        ? publishedProblems(published, own, isStandIn)
        : localProblems(own, isStandIn, lastReport, state === 'stopped'),
    plan,
  };
}

/** A stand-in must not drain a pool just because it does not declare it. Without its settings, a pool is left as it is. */
function asLastManaged(ledger: Ledger): Ledger {
  return ledger.map((record) => (record.leftover ? record : { ...record, settings: undefined }));
}

/** Why no controller could plan anything. */
async function whyHalted(client: KubeClient, { scope, observer }: Inspection): Promise<Condition | undefined> {
  const { namespace } = scope.config.target;
  const stored = observer.storedLedger();
  if (stored) return stored.fault && conditionOn(ledgerRef(namespace, stored), stored.fault);
  const isThere = await client.get(pathOf(NAMESPACE, undefined, namespace)).catch(() => true);
  return isThere ? undefined : namespaceMissing(namespace);
}

/** `isWatched`: a controller says so when the load balancer is overdue. */
function ownProblems(inspection: Inspection, plan: Plan, isWatched: boolean): Problems {
  const { providers } = inspection.scope.config;
  const ledger = ledgerOf(inspection);
  // Without the controller's environment, a command may not know a provider's account, and the planner then takes the
  // provider for missing. So ProviderMissing is reported only when the config really lacks a provider.
  const lacksProvider = ledger
    .flatMap(({ blocks, intents }) => [...blocks.filter(({ kind }) => kind !== 'carved'), ...intents])
    .some(({ provider }) => !providers.has(provider));
  const conditions = plan.conditions.filter(({ reason }) => lacksProvider || reason !== 'ProviderMissing');
  if (isWatched) return { conditions, waiting: plan.waiting };

  // Otherwise the ages of the Service and of the newest block must do.
  const grownAt = ledger.flatMap(({ blocks }) => blocks).reduce((newest, { since }) => Math.max(newest, since), 0);
  const waits = plan.waiting.map((each) => {
    const isOverdue = Math.max(grownAt, each.service.unserved?.createdAt ?? Infinity) + OVERDUE_MS < Date.now();
    const pool = plan.roomFor(each.service);
    return pool !== undefined && isOverdue ? waiting(each.service, noAllocator(pool)) : each;
  });
  return { conditions, waiting: waits };
}
