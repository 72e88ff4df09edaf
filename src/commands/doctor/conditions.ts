// Turns the conditions that `status` shows into findings, each of which begins with its reason.
import { append } from '../../core/collections.ts';
import type { Condition } from '../../core/condition.ts';
import { failed, failedBy, type Finding, ok, orElse, skipped, warning } from '../../core/finding.ts';
import type { Reason } from '../../core/reasons.ts';
import { describeWorkload, whyNotRunning, type Workload } from '../../kube/workloads.ts';
import type { Waiting } from '../../plan/status/problems.ts';
import { nameSome } from '../../targets/service.ts';
import type { Assessment } from '../assessment/assessment.ts';
import { type ControllerReport, describeController } from '../assessment/controller.ts';
import { causeKey } from '../problems.ts';

/** The conditions that have a check of their own, which fails on them. */
const OWN_CHECKS: Partial<Record<Reason, string>> = {
  AnotherInstall: 'ledger',
  LedgerUnreadable: 'ledger',
  ManagedByGitOps: 'gitops',
  Unguarded: 'gitops',
};

/** The conditions that join what another check finds, at their own severity. */
const JOINED_CHECKS: Partial<Record<Reason, string>> = {
  AdvertisementRefused: 'advertisements',
  NotAdvertised: 'advertisements',
};

function findingOf(check: string, prefix: string, { reason, severity, message, fix }: Condition): Finding {
  return (severity === 'error' ? failed : warning)(check, `${reason}: ${prefix}${message}`, fix);
}

export function poolFindings({
  problems,
  outline,
  knowsPools,
}: Pick<Assessment, 'problems' | 'outline' | 'knowsPools'>): Finding[] {
  const findings = problems.conditions
    .filter(({ severity }) => severity !== 'info')
    .map((condition) => {
      const { kind, namespace, name } = condition.scope;
      const object = kind === 'Service' ? `${namespace}/${name}: ` : '';
      // It may have been mended since.
      if (problems.outdated.has(condition))
        return findingOf('pools', `When the controller last ran: ${object}`, { ...condition, severity: 'warning' });
      const check = OWN_CHECKS[condition.reason];
      return check
        ? failedBy(check, condition)
        : findingOf(JOINED_CHECKS[condition.reason] ?? 'pools', object, condition);
    });
  if (!knowsPools) {
    const message = 'Not checked: which pools poolsync manages, since neither its config nor its report is at hand.';
    findings.push(skipped('pools', { message, fix: 'Pass that config with --config.' }));
  } else if (outline.pools.length === 0) {
    const fix = 'Add one under `pools`, or annotate yours with poolsync.io/provider.';
    findings.push(warning('pools', 'No pool is declared or annotated, so poolsync has nothing to do.', fix));
  }
  return orElse(findings, 'pools', `Nothing is wrong with ${outline.pools.map(({ name }) => name).join(', ')}.`);
}

/** One finding for each cause, however many Services wait for it. */
export function waitingFindings(waiting: readonly Waiting[]): Finding[] {
  const byCause = new Map<string, Waiting[]>();
  for (const each of waiting) if (each.severity !== 'info') append(byCause, causeKey(each), each);
  const findings = [...byCause.values()].map((all) =>
    findingOf(
      'services',
      `${nameSome(all.map(({ service }) => service))} ${all.length > 1 ? 'wait' : 'waits'}. `,
      all[0] as Waiting,
    ),
  );
  return orElse(findings, 'services', 'No Service waits for a lasting cause.');
}

/** Doctor is also run before the install, when it is no fault that nothing runs. `installed` are poolsync's workloads. */
export function controllerFinding(report: ControllerReport, installed: readonly Workload[]): Finding {
  const check = 'controller';
  const { state, omitted } = report.controller;
  const message = describeController(report, Date.now());
  if (state === 'reporting')
    return omitted > 0
      ? skipped(check, { message, fix: 'Mend those that show, and run doctor again.' })
      : ok(check, message);
  if (state === 'silent') return skipped(check, { message, fix: 'Read its log to see why.' });

  const [workload] = installed;
  const fix = 'Start it, or read its Events and its log to see why it does not run.';
  const trouble = workload && installed.every(whyNotRunning) ? whyNotRunning(workload) : undefined;
  if (trouble) return (workload?.replicas === 0 ? warning : failed)(check, `${trouble}. ${message}`, fix);
  if (state === 'unknown')
    return skipped(check, {
      message,
      fix: 'Turn leaderElection on and let doctor read the Lease, or look at /readyz.',
    });
  if (workload)
    return warning(check, `${describeWorkload(workload)} is installed, and does not hold the Lease. ${message}`, fix);
  return report.lease?.holder ? warning(check, message, fix) : ok(check, message);
}
