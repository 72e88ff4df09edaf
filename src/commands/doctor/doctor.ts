// Runs the checks of `poolsync doctor`. What cannot be read skips the checks that need it, and the others go on.
import { failed, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resolvePolicies } from '../../plan/policies.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { inspect, type Inspection, ledgerOf, listProviders, type Setup } from '../inspection.ts';
import { failedBy, poolFindings, waitingFindings } from './conditions.ts';
import { checkConflicts, gitOps } from './conflicts.ts';
import { checkInstallation } from './installation.ts';
import type { ServiceAccount } from './permissions.ts';
import { attempt, runProbe, serverVersion, Unavailable } from './probes.ts';
import { checkProvider } from './providers.ts';
import { kubernetesVersion } from './versions.ts';

export interface DoctorReport {
  readonly checks: Finding[];
  readonly summary: Record<Finding['status'], number>;
}

const NO_CLUSTER = new Unavailable(
  'Not checked: all that needs the cluster.',
  'Mend the connection, and run doctor again.',
);

/** `account` is the ServiceAccount whose permissions to check, if `--as` names one. */
export async function diagnose({ source, client }: Setup, account: ServiceAccount | undefined): Promise<DoctorReport> {
  const config = await source.load();
  const [version, workers] = await Promise.all([serverVersion(client), listProviders(config)]);
  const isConnected = typeof version === 'string';
  const cluster = isConnected ? await attempt(inspect(client(), config)) : NO_CLUSTER;
  const inspection = cluster instanceof Unavailable ? undefined : cluster;

  const groups = await Promise.all([
    isConnected ? checkInstallation(client(), config, source.origin, account) : [],
    ...workers.map((worker) => checkProvider(worker, inspection)),
    isConnected ? checkConflicts(client(), config, workers, inspection) : [],
  ]);
  return reportOf([
    workers.length > 0
      ? ok('config', `${source.origin} is valid.`)
      : failed('config', `${source.origin} has no provider.`, 'Pass --config, and list one under `providers`.'),
    ...config.warnings.map((each) => warning('config', `${each}.`, 'Write it as it is meant.')),
    isConnected ? kubernetesVersion(version) : version,
    ...groups.flat(),
    ...(cluster instanceof Unavailable ? [skipped('pools', cluster)] : await checkPools(client(), cluster)),
  ]);
}

/** Checks the load balancer's objects, the ledger, and what the planner makes of the two. */
async function checkPools(client: KubeClient, inspection: Inspection): Promise<Finding[]> {
  const { scope, cache, observer } = inspection;
  const { target } = scope.config;
  const observation = target.observe(cache);
  const stored = observer.storedLedger();
  const context: CheckContext = {
    target,
    view: cache,
    observation,
    policies: resolvePolicies(scope.config, observation, stored?.fault === undefined ? stored?.ledger : undefined),
  };
  const traps = [...(await runProbe(client, context)), ...target.checks.traps(context), ...gitOps(context)];
  if (stored?.fault !== undefined) {
    return [
      ...traps,
      failedBy('ledger', stored.fault),
      skipped('pools', {
        message: 'Not checked: pools and waiting Services.',
        fix: 'Mend the ledger, and run doctor again.',
      }),
    ];
  }
  const plan = observer.plan();
  return [
    ...traps,
    ok('ledger', stored ? 'The ledger is readable.' : 'There is no ledger yet.'),
    ...poolFindings(plan, ledgerOf(inspection), observation),
    ...waitingFindings(plan),
  ];
}

/** Puts the findings of each check together, and counts them. */
function reportOf(findings: readonly Finding[]): DoctorReport {
  const checks = [...new Set(findings.map(({ check }) => check))].flatMap((name) => {
    const own = findings.filter(({ check }) => check === name);
    // Several checks look for traces of CPEM. "Nothing was found" holds only if none of them found any.
    return name === 'cpem' && own.length > 1 ? own.filter(({ status }) => status !== 'ok') : own;
  });
  const count = (status: Finding['status']): number => checks.filter((each) => each.status === status).length;
  const summary = { ok: count('ok'), warning: count('warning'), failed: count('failed'), skipped: count('skipped') };
  return { checks, summary };
}
