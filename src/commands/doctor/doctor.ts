// Runs the checks of `poolsync doctor`. What cannot be read skips the checks that need it, and the others go on.
import { setTimeout as sleep } from 'node:timers/promises';
import { distinctBy } from '../../core/collections.ts';
import { failed, type Finding, ok, skipped } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { assess, type Assessment } from '../assessment/assessment.ts';
import { type ConfigAtHand, configAtHand } from '../assessment/config.ts';
import { isWatching } from '../assessment/controller.ts';
import { inspect, listProviders, type Setup } from '../inspection.ts';
import { controllerFinding, poolFindings, waitingFindings } from './conditions.ts';
import { checkConflicts, gitOps } from './conflicts.ts';
import { checkInstallation, kubernetesVersion } from './installation.ts';
import type { ServiceAccount } from './permissions.ts';
import { attempt, runProbe, serverVersion, Unavailable } from './probes.ts';
import { checkProvider, checkRights, outOfReach } from './providers.ts';
import { findWorkloads, poolsyncIn } from './workloads.ts';

export interface DoctorReport {
  readonly checks: Finding[];
  readonly summary: Record<Finding['status'], number>;
}

/** These get findings from several places. "Nothing was found" holds only if none of them found anything. */
const SHARED_CHECKS = new Set(['advertisements', 'cpem', 'gitops', 'ledger']);

/** Long enough for a controller that writes a status every second to be seen at it. */
const WATCH_MS = 1500;

/** These hold the config's ranges and pools against the cluster's, so finding nothing means nothing without both. */
const COMPARING_CHECKS = new Set(['api-server-address', 'cluster-addresses', 'gitops']);

const NO_CLUSTER = new Unavailable(
  'Not checked: all that needs the cluster.',
  'Mend the connection, and run doctor again.',
);

/** `account` is the ServiceAccount whose permissions to check, if `--as` names one. */
export async function diagnose(setup: Setup, account: ServiceAccount | undefined): Promise<DoctorReport> {
  const { source, client } = setup;
  const atHand = await configAtHand(setup, true);
  const { config, isStandIn } = atHand;
  const [version, workers] = await Promise.all([serverVersion(client), listProviders(config)]);
  const isConnected = typeof version === 'string';
  const [found, cluster] = await Promise.all([
    isConnected ? findWorkloads(client(), config.target.namespace) : { workloads: [], gaps: [] },
    isConnected ? attempt(assessOverTime(client(), atHand)) : NO_CLUSTER,
  ]);
  const assessment = cluster instanceof Unavailable ? undefined : cluster;
  const isRunning = assessment?.controller.state === 'reporting' || assessment?.controller.state === 'silent';

  const groups = await Promise.all([
    isConnected
      ? checkInstallation(client(), config, source, account, isRunning, found, assessment?.policies.managed)
      : [],
    ...workers.map(
      async (worker) =>
        outOfReach(worker, assessment) ?? checkProvider(worker, assessment, isRunning || source.isInstalled),
    ),
    ...workers.map((worker) => checkRights(worker, config, assessment)),
    isConnected ? checkConflicts(client(), config, workers, assessment, found, version) : [],
    cluster instanceof Unavailable ? [skipped('pools', cluster)] : checkTraps(client(), cluster),
  ]);
  return reportOf([
    configFinding(source.origin, atHand, isRunning),
    isConnected ? kubernetesVersion(version) : version,
    ...groups.flat().map((each) => (isStandIn || !assessment ? unlessBlind(each, isStandIn) : each)),
    ...(assessment
      ? [
          controllerFinding(assessment, poolsyncIn(found, config.target.namespace, source.namespace)),
          ...poolFindings(assessment),
          ...waitingFindings(assessment.problems.waiting),
        ]
      : []),
  ]);
}

/** A rival load balancer shows only to somebody who watches. A controller does, so doctor must only where none reports. */
async function assessOverTime(client: KubeClient, { config, isStandIn }: ConfigAtHand): Promise<Assessment> {
  const inspection = await inspect(client, config);
  const first = await assess(client, inspection, isStandIn);
  if (isWatching(first.controller) || !first.observation.services.some(({ shown }) => shown)) return first;
  inspection.cache.watch();
  await sleep(WATCH_MS);
  inspection.cache.stop();
  const { services } = config.target.observe(inspection.cache);
  return services.some(({ contestedAt }) => contestedAt) ? assess(client, inspection, isStandIn) : first;
}

function unlessBlind(finding: Finding, lacksConfig: boolean): Finding {
  if (finding.status !== 'ok' || !COMPARING_CHECKS.has(finding.check)) return finding;
  return lacksConfig
    ? skipped(finding.check, {
        message: "Not checked: the controller's config is not at hand.",
        fix: 'Pass it with --config.',
      })
    : skipped(finding.check, {
        message: 'Not checked: the pools could not be read.',
        fix: 'Mend that, and run doctor again.',
      });
}

function configFinding(origin: string, { config, isStandIn, fault }: ConfigAtHand, isRunning: boolean): Finding {
  if (fault) return failed('config', fault.message, 'Mend that, and run doctor again.');
  if (config.providers.size > 0) return ok('config', `${origin} is valid.`);
  if (!isStandIn || !isRunning)
    return failed('config', `${origin} has no provider.`, 'Pass --config, and list one under `providers`.');
  const message = "Not checked: the controller's config and providers, since no ConfigMap poolsync holds them.";
  return skipped('config', { message, fix: 'Pass that config with --config.' });
}

/** Checks the load balancer's objects and the ledger for what is no condition yet. */
async function checkTraps(client: KubeClient, assessment: Assessment): Promise<Finding[]> {
  const { scope, cache, observer, observation, policies } = assessment;
  const { target } = scope.config;
  const context: CheckContext = { target, view: cache, observation, policies };
  return [
    ...(await runProbe(client, context)),
    ...target.checks.traps(context),
    ...gitOps(context),
    ok('ledger', observer.storedLedger() ? 'The ledger is readable.' : 'There is no ledger yet.'),
  ];
}

/** Puts the findings of each check together, and counts them. */
function reportOf(findings: readonly Finding[]): DoctorReport {
  const checks = [...new Set(findings.map(({ check }) => check))].flatMap((name) => {
    const own = findings.filter(({ check }) => check === name);
    const distinct = distinctBy(own, ({ status, message }) => `${status} ${message}`);
    const found = distinct.filter(({ status }) => status !== 'ok');
    return SHARED_CHECKS.has(name) && found.length > 0 ? found : distinct;
  });
  const count = (status: Finding['status']): number => checks.filter((each) => each.status === status).length;
  const summary = { ok: count('ok'), warning: count('warning'), failed: count('failed'), skipped: count('skipped') };
  return { checks, summary };
}
