// `poolsync doctor`: gathers what the checks need, and goes on past whatever cannot be had.
import { RangeSet } from '../addresses/range-set.ts';
import type { Config } from '../config/config.ts';
import { poolFindings, waitingFindings } from '../commands/doctor/causes.ts';
import type { CheckContext } from '../targets/contract.ts';
import { cpemReservations, runningCpem } from '../providers/equinix-metal/cpem.ts';
import {
  failed,
  type Finding,
  isUnseen,
  ok,
  orElse,
  skipped,
  splitCause,
  type Unseen,
  warning,
} from '../core/finding.ts';
import { commonRights } from '../commands/doctor/rights.ts';
import { apiServerAddress, gitOps, serviceLb } from '../commands/doctor/surroundings.ts';
import { kubernetesVersion } from '../commands/doctor/versions.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { resolvePolicies } from '../plan/policies.ts';
import type { ProviderWorker } from '../controller/provider-worker.ts';
import {
  type Account,
  apiServerAddresses,
  attempt,
  checkCrds,
  checkRights,
  serverVersion,
  workloads,
} from '../commands/doctor/probes.ts';
import { inspect, type Inspection, ledgerOf, listProviders, NEVER_ABORTED, setUp } from '../commands/inspection.ts';
import type { DoctorOptions } from './options.ts';
import { paint, print, table } from './output.ts';

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const;

export async function doctor(options: DoctorOptions): Promise<number> {
  const account = options.as === undefined ? undefined : readAccount(options.as);
  const { source, client } = setUp(options);
  const config = await source.load();
  const [version, desks] = await Promise.all([serverVersion(client), listProviders(config)]);
  const inspection = typeof version === 'string' ? await attempt(inspect(client(), config)) : undefined;
  const seen = isUnseen(inspection) ? undefined : inspection;

  const groups = await Promise.all([
    typeof version === 'string' ? checkInstallation(client(), config, source.origin, account) : [],
    ...desks.map((desk) => checkProvider(desk, seen)),
    typeof version === 'string' ? checkSurroundings(client(), config, desks, seen) : [],
  ]);
  const noCluster = {
    unseen: 'Not checked: all that needs the cluster.',
    fix: 'Mend the connection, and run doctor again.',
  };
  const noProvider = failed(
    'config',
    `${source.origin} has no provider.`,
    'Pass --config, and list one under `providers`.',
  );
  const found = [
    desks.length > 0 ? ok('config', `${source.origin} is valid.`) : noProvider,
    typeof version === 'string' ? kubernetesVersion(version) : version,
    ...groups.flat(),
    ...(seen ? checkState(seen) : [skipped('pools', (inspection as Unseen | undefined) ?? noCluster)]),
  ];
  const checks = byCheck(found);

  const count = (status: Finding['status']): number => checks.filter((each) => each.status === status).length;
  const summary = { ok: count('ok'), warning: count('warning'), failed: count('failed'), skipped: count('skipped') };
  const rows = checks.flatMap(({ check, status, message, fix }) => [
    [paint(COLOURS[status], status), check, message],
    ...(fix === null ? [] : [['', '', `${paint('bold', 'Fix:')} ${fix}`]]),
  ]);
  print(options, { checks, summary }, () => [
    table(['RESULT', 'CHECK', 'FINDING'], rows),
    `${summary.ok} ok, ${summary.warning} to look at, ${summary.failed} failed, ${summary.skipped} skipped.`,
  ]);
  return summary.failed > 0 ? 1 : 0;
}

/** Puts each check's findings together. CPEM is looked for in several places, and is absent only if it is in all. */
function byCheck(findings: readonly Finding[]): Finding[] {
  return [...new Set(findings.map(({ check }) => check))].flatMap((name) => {
    const own = findings.filter(({ check }) => check === name);
    return name === 'cpem' && own.length > 1 ? own.filter(({ status }) => status !== 'ok') : own;
  });
}

function readAccount(typed: string): Account {
  const [, namespace, name] =
    /^(?:system:serviceaccount:)?([a-z0-9-]+)[/:]([a-z0-9][a-z0-9.-]*)$/.exec(typed.trim()) ?? [];
  if (!namespace || !name) throw new UsageError('--as: name a ServiceAccount as NAMESPACE/NAME');
  return { namespace, name };
}

async function checkInstallation(
  client: KubeClient,
  config: Config,
  origin: string,
  account: Account | undefined,
): Promise<Finding[]> {
  const { target } = config;
  const rights = [...commonRights(config, origin), ...target.permissions];
  const [deployments, crds, granted] = await Promise.all([
    workloads(client, 'Deployment', target.namespace),
    checkCrds(client, target),
    checkRights(client, rights, account, { namespace: target.namespace, name: 'poolsync' }),
  ]);
  const allocator = isUnseen(deployments)
    ? [skipped(target.type, deployments)]
    : target.checks.allocator(target, deployments);
  return [...allocator, ...crds, ...granted];
}

async function checkProvider(
  { name, provider, outage, observed }: ProviderWorker,
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const check = 'providers';
  if (!provider.api) return [ok(check, `Provider ${name} needs no credentials.`)];
  try {
    provider.api.requireCredentials();
  } catch (error) {
    return [
      failed(
        check,
        `Provider ${name}: ${messageOf(error)}`,
        "Give doctor the credentials that the controller has, or run it in the controller's pod.",
      ),
    ];
  }
  if (outage) return [failed(check, ...splitCause(outage))];

  const addresses = new RangeSet([...observed.values()].flatMap(({ block }) => block?.cidr ?? []));
  const services = inspection?.scope.config.target.observe(inspection.mirror).services ?? [];
  const inUse = new Set(services.flatMap(({ held }) => held.filter((address) => addresses.has(address))));
  const listed = ok(check, `Provider ${name} accepts its credentials for a listing.`);
  try {
    const warnings = (await provider.api.warnings?.(inUse.size, NEVER_ABORTED)) ?? [];
    return [listed, ...warnings.map(({ message, fix }) => warning(check, `Provider ${name}: ${message}`, fix))];
  } catch (error) {
    const unseen = `Not checked: the limits of provider ${name}. ${messageOf(error)}`;
    return [listed, skipped(check, { unseen, fix: 'Run doctor again, with a key that may read them.' })];
  }
}

async function checkSurroundings(
  client: KubeClient,
  config: Config,
  desks: readonly ProviderWorker[],
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const [deployments, daemonSets, server] = await Promise.all([
    workloads(client, 'Deployment', 'kube-system'),
    workloads(client, 'DaemonSet', 'kube-system'),
    apiServerAddresses(client),
  ]);
  const observation = inspection && config.target.observe(inspection.mirror);
  const cpem = [deployments, daemonSets].flatMap((some) =>
    isUnseen(some) ? skipped('cpem', some) : runningCpem(some),
  );
  if (inspection && observation) {
    const recorded = new Set(ledgerOf(inspection).flatMap(({ blocks }) => blocks.map(({ id }) => id)));
    const blocks = new Map(desks.flatMap(({ observed }) => [...observed]));
    const others = [...blocks].flatMap(([id, { block }]) => (block && !recorded.has(id) ? block : []));
    const mentioned = RangeSet.of(observation.services.flatMap((service) => service.mentioned));
    cpem.push(...cpemReservations(others, inspection.scope.identity.id, mentioned));
  }
  const address = apiServerAddress(server.addresses, config, observation);
  return [
    ...orElse(cpem, 'cpem', 'Nothing of CPEM was found.'),
    isUnseen(daemonSets) ? skipped('servicelb', daemonSets) : serviceLb(daemonSets),
    ...(server.gap && address[0]?.status === 'ok' ? [skipped('api-server-address', server.gap)] : address),
  ];
}

function checkState(inspection: Inspection): Finding[] {
  const { scope, mirror, survey } = inspection;
  const { target } = scope.config;
  const observation = target.observe(mirror);
  const scene: CheckContext = {
    target,
    view: mirror,
    observation,
    policies: resolvePolicies(scope.config, observation),
  };
  const traps = [...target.checks.traps(scene), ...gitOps(scene)];
  const stored = survey.storedLedger();
  if (stored?.fault !== undefined) {
    const unplanned = {
      unseen: 'Not checked: pools and waiting Services.',
      fix: 'Mend the ledger, and run doctor again.',
    };
    return [
      ...traps,
      failed('ledger', ...splitCause({ reason: 'LedgerUnreadable', message: stored.fault })),
      skipped('pools', unplanned),
    ];
  }
  const plan = survey.plan();
  return [
    ...traps,
    ok('ledger', stored ? 'The ledger is readable.' : 'There is no ledger yet.'),
    ...poolFindings(plan, ledgerOf(inspection)),
    ...waitingFindings(plan),
  ];
}
