// `poolsync plan`: prints what `run` would do now, and why.
import { setUp } from '../commands/inspection.ts';
import { previewPlan } from '../commands/plan.ts';
import { textOf } from '../core/condition.ts';
import type { ReportOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';
import { problemSections } from './problems.ts';

export async function plan(options: ReportOptions): Promise<number> {
  const { report, outages } = await previewPlan(setUp(options));
  const rows = report.actions.map(({ action, pool, subject, reason }) => [
    paint('bold', action),
    pool,
    subject,
    reason,
  ]);
  print(options, report, () => [
    rows.length > 0 ? table(['ACTION', 'POOL', 'WHAT', 'WHY'], rows) : 'Nothing to do.',
    ...problemSections(report),
  ]);
  for (const outage of outages) remark(`the plan is incomplete. ${textOf(outage)}`);
  return outages.length > 0 ? 1 : 0;
}
