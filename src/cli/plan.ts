// `poolsync plan`: what `run` would do now, and why.
import { actionsOf } from '../controller/dry-run.ts';
import { ACTION_WORDS } from '../report/wording.ts';
import { findingSections, findingsOf } from './findings.ts';
import { informedPlan, inspect, setUp } from '../commands/inspection.ts';
import type { ReportOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';

export async function plan(options: ReportOptions): Promise<number> {
  const { source, client } = setUp(options);
  const config = await source.load();
  source.requireProviders(config);
  const { survey } = await inspect(client(), config);
  const result = await informedPlan(survey);

  const actions = actionsOf(result).map(({ type, pool, subject, reason }) => ({
    action: ACTION_WORDS[type].planned,
    pool,
    subject,
    reason,
  }));
  const rows = actions.map(({ action, pool, subject, reason }) => [paint('bold', action), pool, subject, reason]);
  print(options, { actions, ...findingsOf(result) }, (report) => [
    rows.length > 0 ? table(['ACTION', 'POOL', 'WHAT', 'WHY'], rows) : 'Nothing to do.',
    ...findingSections(report),
  ]);

  const outages = [...survey.workers.values()].flatMap(({ outage }) => outage ?? []);
  for (const { message } of outages) remark(`the plan is incomplete. ${message}`);
  return outages.length > 0 ? 1 : 0;
}
