// `poolsync plan`: prints what `run` would do now, and why.
import { setUp } from '../commands/inspection.ts';
import { previewPlan } from '../commands/plan.ts';
import { textOf } from '../core/condition.ts';
import { heldBackSection } from './held-back.ts';
import type { ReportOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';
import { problemSections } from './problems.ts';

const DRAINING = 'These addresses drain. Each stays in its pool until you move or delete its Service:';

export async function plan(options: ReportOptions): Promise<number> {
  const { report, outages } = await previewPlan(setUp(options));
  const rows = report.actions.map(({ action, pool, subject, reason }) => [
    paint('bold', action),
    pool,
    subject,
    reason,
  ]);
  const draining = report.draining.map(({ service, address, pool }) => [service, address, pool]);
  print(options, report, () => [
    rows.length > 0 ? table(['ACTION', 'POOL', 'WHAT', 'WHY'], rows) : draining.length > 0 ? '' : 'Nothing to do.',
    draining.length > 0 ? `${DRAINING}\n${table(['SERVICE', 'ADDRESS', 'POOL'], draining)}` : '',
    heldBackSection(report.heldBack),
    ...problemSections(report),
  ]);
  for (const outage of outages) remark(`the plan is incomplete. ${textOf(outage)}`);
  if (outages.length > 0) return 1;
  // The one mistake of a config that only the cluster shows.
  if (!report.problems.some(({ cause }) => cause === 'BadReservation')) return 0;
  remark('a reservation cannot be met: see BadReservation above');
  return 2;
}
