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

export async function readCluster(setup: Setup): Promise<Assessment> {
  const { config, isStandIn } = await configAtHand(setup, false);
  return assess(setup.client(), await inspect(setup.client(), config), isStandIn);
}

/** Set if the ledger cannot be read, so that a report lacks every block. */
export function ledgerFaultIn({ observer }: Assessment): string | undefined {
  return observer.storedLedger()?.fault?.message;
}

export function statusOf(assessment: Assessment): Status {
  const { problems, controller, lease, plan, ledger, outline, observation } = assessment;
  const heldBack = heldBackIn(ledger, outline, observation.services);
  const providers = (plan?.stock() ?? []).map(({ provider, family, ...figures }) => ({
    name: provider,
    family: `IPv${family}`,
    ...figures,
  }));
  return {
    cluster: assessment.scope.identity.id,
    pools: poolStatuses(assessment),
    heldBack,
    providers,
    ...problemReport(problems),
    lease,
    controller,
  };
}
