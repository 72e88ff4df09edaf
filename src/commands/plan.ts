// What `poolsync plan` reports: what `run` would do now, and why. It reads from the providers, and writes nothing.
import { actionsOf } from '../controller/dry-run.ts';
import type { Observer } from '../controller/observer.ts';
import type { Cause } from '../core/condition.ts';
import type { Plan } from '../plan/plan.ts';
import { ACTION_WORDS } from '../report/wording.ts';
import { inspect, type Setup } from './inspection.ts';
import { previewMoves } from './moves.ts';
import { type ProblemReport, problemReport } from './problems.ts';

export interface PlanReport extends ProblemReport {
  readonly actions: { action: string; pool: string; subject: string; reason: string }[];
}

/** `outages` tell of the providers that did not answer. With any, the report is incomplete. */
export async function previewPlan({ source, client }: Setup): Promise<{ report: PlanReport; outages: Cause[] }> {
  const config = await source.load();
  source.requireProviders(config);
  const inspection = await inspect(client(), config);
  const { observer } = inspection;
  const planned = await planAfterReads(observer);
  const moves = await previewMoves(client(), inspection);
  // Planned again, to take in the problems that following found.
  const plan = moves ? observer.plan() : planned;
  const actions = [...actionsOf(plan), ...(moves ?? [])].map(({ type, pool, subject, reason }) => ({
    action: ACTION_WORDS[type].planned,
    pool,
    subject,
    reason,
  }));
  const outages = observer.workers.flatMap(({ outage }) => outage ?? []);
  return { report: { actions, ...problemReport(plan) }, outages };
}

/** Plans, makes the provider reads that the plan asks for, and plans again until it asks for no new one. */
async function planAfterReads(observer: Observer): Promise<Plan> {
  const asked = new Set<string>();
  for (;;) {
    const plan = observer.plan();
    const calls = plan.calls.filter(({ provider, subject }) => !asked.has(`${provider} ${subject}`));
    for (const { provider, subject } of calls) asked.add(`${provider} ${subject}`);
    if ((await observer.read(calls)) === 0) return plan;
  }
}
