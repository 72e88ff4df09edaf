// Checks that the load balancer and its CRDs are installed, and that poolsync has the permissions that it needs.
import type { Config } from '../../config/config.ts';
import type { ConfigSource } from '../../config/source.ts';
import { failed, type Finding, ok, skipped } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Target } from '../../targets/contract.ts';
import { checkPermissions, requiredPermissions, type ServiceAccount } from './permissions.ts';
import { attempt, Unavailable, workloads } from './probes.ts';

export async function checkInstallation(
  client: KubeClient,
  config: Config,
  source: ConfigSource,
  account: ServiceAccount | undefined,
  isRunning: boolean,
): Promise<Finding[]> {
  const { target } = config;
  // The controller may have the installed config mounted, and then needs no right to read it.
  const permissions = requiredPermissions(config, source.isInstalled ? '' : source.origin);
  const [deployments, crds, granted] = await Promise.all([
    // The load balancer may run elsewhere than the config says, so look everywhere if the caller may.
    workloads(client, 'Deployment').then((all) =>
      all instanceof Unavailable ? workloads(client, 'Deployment', target.namespace) : all,
    ),
    checkCrds(client, target),
    checkPermissions(client, permissions, account, { namespace: target.namespace, name: 'poolsync' }, isRunning),
  ]);
  const allocator =
    deployments instanceof Unavailable
      ? [skipped(target.type, deployments)]
      : target.checks.allocator(target, deployments);
  return [...allocator, ...crds, ...granted];
}

/** Looks for the CRDs through API discovery, which needs no permission. */
async function checkCrds(client: KubeClient, { resources, type }: Target): Promise<Finding[]> {
  const custom = resources.filter(({ apiVersion, wantedTo }) => apiVersion.includes('/') && wantedTo === undefined);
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
