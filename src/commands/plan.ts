// What `poolsync plan` reports: where `run --dry-run --once` ends up. It reads from the providers, and writes nothing.
import { actionsOf, DryRun } from '../controller/dry-run.ts';
import { Following } from '../controller/following.ts';
import { Loop } from '../controller/loop.ts';
import type { Action } from '../core/action.ts';
import type { Cause } from '../core/condition.ts';
import { outlineOf } from '../report/outline.ts';
import type { Plan } from '../plan/plan.ts';
import { ACTION_WORDS } from '../report/wording.ts';
import { type DrainingService, drainingServices } from './draining.ts';
import { type HeldBack, heldBackIn } from './held-back.ts';
import { commandRuntime, inspect, NEVER_ABORTED, type Setup, SILENT_REPORTER } from './inspection.ts';
import { type ProblemReport, problemReport } from './problems.ts';

/** Longer than a failing call about a move is tried before it counts as a problem. */
const FOLLOW_PATIENCE_MS = 15_000;

export interface PlanReport extends ProblemReport {
  readonly actions: { action: string; pool: string; subject: string; reason: string }[];
  readonly draining: DrainingService[];
  readonly heldBack: HeldBack[];
}

/** `outages` tell of the providers that did not answer. With any, the report is incomplete. */
export async function previewPlan({ source, client }: Setup): Promise<{ report: PlanReport; outages: Cause[] }> {
  const config = await source.loadWithProviders();
  const { scope, cache } = await inspect(client(), config);
  const loop = new Loop();
  const runtime = { ...commandRuntime(true), wake: () => loop.wake() };
  let last = undefined as Plan | undefined;
  const dryRun = new DryRun(scope, cache, runtime, { ...SILENT_REPORTER, planned: (plan) => (last = plan) });
  const { observer } = dryRun;
  await loop.run(() => dryRun.pass(), NEVER_ABORTED, true);

  const moves: Action[] = [];
  const following = new Following(client(), config, () => undefined);
  if (following.isOn) {
    const reporter = { ...SILENT_REPORTER, acted: (action: Action) => void moves.push(action) };
    const parts = { scope, leader: () => observer, cluster: cache, runtime, reporter, dryRun: true };
    await following
      .watch()
      .then(() => following.run(parts, AbortSignal.timeout(FOLLOW_PATIENCE_MS), true))
      .finally(() => following.stop());
  }

  // Planned again to take in what following found, or to throw why there is no plan.
  const plan = (!following.isOn && last) || observer.plan();
  const actions = [...actionsOf(plan), ...moves].map(({ type, pool, subject, reason }) => ({
    action: ACTION_WORDS[type].planned,
    pool,
    subject,
    reason,
  }));
  const outages = observer.workers.flatMap(({ outage }) => outage ?? []);
  const { services } = config.target.observe(cache);
  const draining = drainingServices(plan, services);
  const heldBack = heldBackIn(plan.ledger, outlineOf(config, plan.policies), services);
  return { report: { actions, draining, heldBack, ...problemReport(plan) }, outages };
}
