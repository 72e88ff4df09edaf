// The rights that `run` needs, and how to grant those that are missing.
import { append } from '../../core/collections.ts';
import type { Config } from '../../config/config.ts';
import { CONFIG_MAP, EVENT, NAMESPACE } from '../../kube/cluster.ts';
import { LEASE, LEASE_NAME } from '../../kube/lease.ts';
import { may, type Permission } from '../../kube/permissions.ts';
import { LEDGER_NAME } from '../../ledger/store.ts';
import { failed, type Finding, orElse } from '../../core/finding.ts';

/** All but the target's writes. `configOrigin` is what `--config` names. */
export function commonRights({ target, leaderElection }: Config, configOrigin: string): Permission[] {
  const [, configNamespace, configName] = /^configmap:(.+)\/(.+)$/.exec(configOrigin) ?? [];
  return [
    ...target.resources.flatMap((resource) => may(['list', 'watch'], resource, resource.namespace, resource.name)),
    ...may(['get'], NAMESPACE, undefined, 'kube-system'),
    ...may(['get', 'list', 'watch', 'patch', 'create'], CONFIG_MAP, target.namespace, LEDGER_NAME),
    ...(leaderElection ? may(['get', 'create', 'patch'], LEASE, target.namespace, LEASE_NAME) : []),
    ...may(['create'], EVENT),
    ...(configName ? may(['get'], CONFIG_MAP, configNamespace, configName) : []),
  ];
}

export function rightsFindings(who: string, missing: readonly Permission[]): Finding[] {
  const byObject = new Map<string, Permission[]>();
  for (const right of missing) append(byObject, JSON.stringify({ ...right, verb: '' }), right);
  const findings = [...byObject.values()].map((rights) => {
    const { group, resource, namespace, name } = rights[0] as Permission;
    const verbs = [...new Set(rights.map(({ verb }) => verb))].join(', ');
    const what = [resource, name && `named ${name}`, namespace && `in ${namespace}`].filter(Boolean).join(' ');
    const rule = `{apiGroups: ["${group}"], resources: [${resource}], ${name ? `resourceNames: [${name}], ` : ''}verbs: [${verbs}]}`;
    const role = namespace ? `a Role in ${namespace}` : 'a ClusterRole';
    return failed('rights', `${who} may not ${verbs} ${what}.`, `Add ${rule} to ${role} that is bound to it.`);
  });
  return orElse(findings, 'rights', `${who} has every right that \`run\` needs.`);
}
