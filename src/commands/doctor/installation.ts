// Checks the version of Kubernetes, that the load balancer and its CRDs are installed, and poolsync's permissions.
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../config/config.ts';
import type { ConfigSource } from '../../config/source.ts';
import { failed, type Finding, ok, skipped } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Target } from '../../targets/contract.ts';
import { checkPermissions, requiredPermissions, type ServiceAccount } from './permissions.ts';
import { attempt, Unavailable } from './probes.ts';
import { poolsyncIn, type Workloads } from './workloads.ts';

/** There is no newest: poolsync uses only stable APIs. */
const OLDEST_KUBERNETES = '1.23';

export async function checkInstallation(
  client: KubeClient,
  config: Config,
  source: ConfigSource,
  account: ServiceAccount | undefined,
  isRunning: boolean,
  found: Workloads,
  pools: Config['pools'] | undefined,
): Promise<Finding[]> {
  const { target } = config;
  // The controller may have the installed config mounted, and then needs no right to read it.
  const permissions = requiredPermissions(config, source.isInstalled ? '' : source.origin, pools);
  // The chart may put poolsync, with its config, in a namespace of its own.
  const [own] = poolsyncIn(found, target.namespace, source.namespace);
  const namespace = own?.namespace ?? (source.isInstalled ? source.namespace : undefined) ?? target.namespace;
  const installed = { namespace, name: own?.serviceAccount ?? 'poolsync' };
  const [crds, granted] = await Promise.all([
    checkCrds(client, target),
    checkPermissions(client, permissions, account, installed, isRunning),
  ]);
  return [...checkLoadBalancer(target, found), ...crds, ...granted];
}

/** That it was not found is an alarm only if doctor could look everywhere that it should be. */
export function checkLoadBalancer(target: Target, { workloads, gaps }: Workloads): Finding[] {
  const findings = target.checks.allocator(target, workloads);
  const gap = gaps.find(({ namespace }) => namespace === target.namespace);
  const isFound = !isDeepStrictEqual(findings, target.checks.allocator(target, []));
  return gap && !isFound ? [skipped(target.type, gap)] : findings;
}

/** Looks for the CRDs through API discovery, which needs no permission. */
async function checkCrds(client: KubeClient, { resources, type }: Target): Promise<Finding[]> {
  const custom = resources.filter(
    ({ apiVersion, optionalFor }) => apiVersion.includes('/') && optionalFor === undefined,
  );
  if (custom.length === 0) return [];
  const missing: string[] = [];
  for (const { apiVersion, plural, kind } of custom) {
    const served = await attempt(client.get<{ resources: { name: string }[] }>(`/apis/${apiVersion}`));
    if (served instanceof Unavailable) return [skipped('crds', served)];
    if (!served?.resources.some(({ name }) => name === plural)) missing.push(`${kind} (${apiVersion})`);
  }
  if (missing.length === 0) return [ok('crds', `${custom.map(({ kind }) => kind).join(', ')} are installed.`)];
  return [
    failed('crds', `No CRD serves ${missing.join(', ')}.`, `Install ${type} with its CRDs, or correct target.type.`),
  ];
}

export function kubernetesVersion(gitVersion: string): Finding {
  const minor = /\d+\.\d+/.exec(gitVersion)?.[0];
  if (minor === undefined)
    return skipped('kubernetes', {
      message: 'Not checked: the API server names no version.',
      fix: `Make sure that it is ${OLDEST_KUBERNETES} or later.`,
    });
  if (!isOlder(minor, OLDEST_KUBERNETES)) return ok('kubernetes', `Kubernetes ${gitVersion} is supported.`);
  const message = `Kubernetes ${gitVersion} is older than the supported ${OLDEST_KUBERNETES}.`;
  return failed('kubernetes', message, 'Upgrade the cluster.');
}
