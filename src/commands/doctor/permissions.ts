// The RBAC permissions that `run` needs, who lacks them, and how to grant them.
import type { Config } from '../../config/config.ts';
import { LAST_GOOD_NAME } from '../../config/last-good.ts';
import { append } from '../../core/collections.ts';
import { UsageError } from '../../core/errors.ts';
import { failed, type Finding, orElse, skipped, warning } from '../../core/finding.ts';
import { type KubeClient, pathOf } from '../../kube/client.ts';
import { CONFIG_MAP, EVENT, type Kind, NAMESPACE, SERVICE } from '../../kube/cluster.ts';
import { LEASE, LEASE_NAME } from '../../kube/lease.ts';
import { may, type Permission } from '../../kube/permissions.ts';
import { followingResources } from '../../controller/follower.ts';
import { LEDGER_NAME } from '../../ledger/store.ts';
import { STATUS_NAME, statusResource } from '../../report/published-status.ts';
import { attempt, REVIEWS, Unavailable } from './probes.ts';

const SERVICE_ACCOUNT: Kind = { apiVersion: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts' };

/**
 * Every permission that `run` needs or wants under this config. `configOrigin` is what `--config` names. `pools` also have
 * the settings of their annotations.
 */
export function requiredPermissions(config: Config, configOrigin: string, pools = config.pools): Permission[] {
  const givesBack = pools.some(({ remember = 0, reservations = [] }) => remember + reservations.length > 0);
  const { target, leaderElection } = config;
  const resources = [...target.resources, ...followingResources(config)];
  const [, configNamespace, configName] = /^configmap:(.+)\/(.+)$/.exec(configOrigin) ?? [];
  return [
    ...resources.flatMap((resource) => may(['list', 'watch'], resource, resource.namespace, resource.name)),
    ...may(['get'], NAMESPACE, undefined, 'kube-system'),
    ...may(['get', 'list', 'watch', 'patch', 'create'], CONFIG_MAP, target.namespace, LEDGER_NAME),
    ...may(['list', 'watch', 'patch'], statusResource(target.namespace), target.namespace, STATUS_NAME),
    ...may(['get', 'patch'], CONFIG_MAP, target.namespace, LAST_GOOD_NAME),
    ...(leaderElection ? may(['get', 'create', 'patch'], LEASE, target.namespace, LEASE_NAME) : []),
    ...may(['create', 'get', 'patch'], EVENT),
    ...(configName ? may(['get'], CONFIG_MAP, configNamespace, configName) : []),
    ...target.permissions,
    ...(givesBack ? may(['patch'], SERVICE) : []),
  ];
}

export interface ServiceAccount {
  readonly namespace: string;
  readonly name: string;
}

/** Reads the value of `--as`. Throws a UsageError. */
export function parseServiceAccount(typed: string): ServiceAccount {
  const [, namespace, name] =
    /^(?:system:serviceaccount:)?([a-z0-9-]+)[/:]([a-z0-9][a-z0-9.-]*)$/.exec(typed.trim()) ?? [];
  if (!namespace || !name) throw new UsageError('--as: name a ServiceAccount as NAMESPACE/NAME');
  return { namespace, name };
}

/**
 * Checks the permissions of `named`, the ServiceAccount that `--as` names. Without one it checks the caller's and,
 * unless the caller is a ServiceAccount itself, those of `shipped`, the one that the manifests install.
 * `isRunning`: a controller is at work, with rights of its own.
 */
export async function checkPermissions(
  client: KubeClient,
  permissions: readonly Permission[],
  named: ServiceAccount | undefined,
  shipped: ServiceAccount,
  isRunning: boolean,
): Promise<Finding[]> {
  const account = named ?? shipped;
  const who = `ServiceAccount ${account.namespace}/${account.name}`;
  const caller = named ? undefined : await callerName(client);
  const own = caller === undefined ? [] : await review(client, permissions, caller, undefined);
  if (caller?.startsWith('system:serviceaccount:')) return own;

  // What the caller lacks is no fault of an installation that runs as somebody else.
  const excused = own.map((each): Finding => (each.status === 'failed' ? { ...each, status: 'warning' } : each));
  const callers = isRunning ? excused : own;
  const object = await attempt(client.get(pathOf(SERVICE_ACCOUNT, account.namespace, account.name)));
  const hint = 'Install poolsync, or name the one that it runs as with --as NAMESPACE/NAME.';
  if (!object && named) return [failed('rights', `There is no ${who}.`, hint)];
  if (!object) return [...callers, skipped('rights', { message: `Not checked: there is no ${who}.`, fix: hint })];
  if (object instanceof Unavailable && !named) return [...callers, skipped('rights', object)];

  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.namespace}`];
  const theirs = await review(client, permissions, who, { user, groups });
  const isSettled = theirs.every(({ status }) => status !== 'skipped');
  return [...theirs, ...(isSettled ? excused : callers)];
}

async function callerName(client: KubeClient): Promise<string> {
  const reply = await attempt(
    client.post<{ status: { userInfo: { username: string } } }>(
      '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      {},
    ),
  );
  if (reply instanceof Unavailable) return 'The current user';
  const { username } = reply.status.userInfo;
  return username.startsWith('system:') ? username : `User ${username}`;
}

/** Asks the API server which of the permissions `subject` has. Without a subject it asks about the caller. */
async function review(
  client: KubeClient,
  permissions: readonly Permission[],
  who: string,
  subject: { user: string; groups: string[] } | undefined,
): Promise<Finding[]> {
  const path = `${REVIEWS}/${subject ? '' : 'self'}subjectaccessreviews`;
  const ask = (permission: Permission): Promise<{ status: { allowed: boolean } }> =>
    client.post(path, { spec: { ...subject, resourceAttributes: { ...permission, optionalFor: undefined } } });
  const answers = await attempt(Promise.all(permissions.map(ask)));
  if (answers instanceof Unavailable)
    return [skipped('rights', { message: `${who}: ${answers.message}`, fix: answers.fix })];
  return permissionFindings(
    who,
    permissions.filter((_, index) => !answers[index]?.status.allowed),
  );
}

const SHIPPED = " The chart's patchServices does that, and so does the component manifests/stable-addresses.";

/** One finding for each resource, with the RBAC rule that grants what is missing. */
function permissionFindings(who: string, missing: readonly Permission[]): Finding[] {
  const byObject = new Map<string, Permission[]>();
  for (const permission of missing) append(byObject, JSON.stringify({ ...permission, verb: '' }), permission);
  const findings = [...byObject.values()].map((permissions) => {
    const { group, resource, namespace, name, optionalFor } = permissions[0] as Permission;
    const verbs = [...new Set(permissions.map(({ verb }) => verb))].join(', ');
    const what = [resource, name && `named ${name}`, namespace && `in ${namespace}`].filter(Boolean).join(' ');
    const rule = `{apiGroups: ["${group}"], resources: [${resource}], ${name ? `resourceNames: [${name}], ` : ''}verbs: [${verbs}]}`;
    const role = namespace ? `a Role in ${namespace}` : 'a ClusterRole';
    const [lack, fix] = [`${who} may not ${verbs} ${what}`, `Add ${rule} to ${role} that is bound to it.`];
    if (optionalFor === undefined)
      return failed('rights', `${lack}.`, `${fix}${resource === SERVICE.plural && verbs === 'patch' ? SHIPPED : ''}`);
    return warning('rights', `${lack}, so poolsync cannot ${optionalFor}.`, fix);
  });
  return orElse(findings, 'rights', `${who} has every right that \`run\` needs.`);
}
