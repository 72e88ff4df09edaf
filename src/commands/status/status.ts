// Reads what `poolsync status` reports. It asks only the cluster, so it needs no provider credentials.
import { type Assessment, assess } from '../assessment/assessment.ts';
import { configAtHand } from '../assessment/config.ts';
import type { ControllerReport } from '../assessment/controller.ts';
import { type HeldBack, heldBackIn } from '../held-back.ts';
import { inspect, type Setup } from '../inspection.ts';
import { type ProblemReport, problemReport } from '../problems.ts';
import { type PoolStatus, poolStatuses } from './report.ts';

export interface Status extends ProblemReport, ControllerReport {
  readonly cluster: string;
  readonly pools: PoolStatus[];
  readonly heldBack: HeldBack[];
  /** Those of which it is known what they have left. */
  readonly providers: { name: string; family: string; left: number; total: number }[];
}

export interface Reading {
  readonly cluster: string;
  readonly assessment: Assessment;
  /** Set if the ledger cannot be read, so that the report lacks every block. */
  readonly failure: string | undefined;
}

export async function readCluster(setup: Setup): Promise<Reading> {
  const { config, isStandIn } = await configAtHand(setup, false);
  const inspection = await inspect(setup.client(), config);
  return {
    cluster: inspection.scope.identity.id,
    assessment: await assess(setup.client(), inspection, isStandIn),
    failure: inspection.observer.storedLedger()?.fault?.message,
  };
}

export function statusOf({ cluster, assessment }: Reading): Status {
  const { problems, controller, lease, plan, ledger, outline, observation } = assessment;
  const heldBack = heldBackIn(ledger, outline, observation.services);
  const providers = (plan?.stock() ?? []).map(({ provider, family, ...figures }) => ({
    name: provider,
    family: `IPv${family}`,
    ...figures,
  }));
  return {
    cluster,
    pools: poolStatuses(assessment),
    heldBack,
    providers,
    ...problemReport(problems),
    lease,
    controller,
  };
}
