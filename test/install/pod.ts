// There are no nodes, so this does a kubelet's part: it starts poolsync as a container's spec says.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import type { Json } from '../support/api.ts';
import type { Cluster } from '../support/cluster.ts';

export const run = promisify(execFile);

export function kubectl(cluster: Cluster, args: string[]) {
  return run(cluster.kubectl, [`--kubeconfig=${cluster.kubeconfig}`, `--cache-dir=${cluster.dir}`, ...args]);
}

export const deploymentPath = ({ namespace }: Cluster, name: string) =>
  `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`;

export const poolsyncIn = (deployment: Json) =>
  deployment.spec.template.spec.containers.find(({ name }: Json) => name === 'poolsync');

/** A config with one pool, which the cluster's load balancer uses for every Service. */
export const configFor = ({ target }: Cluster, provider: object = { type: 'static', ranges: ['192.0.2.16/28'] }) => ({
  target: { type: target },
  providers: { main: provider },
  pools: [{ name: 'global', provider: 'main' }],
  listen: '127.0.0.1:0',
});

export const setConfig = (cluster: Cluster, config: object | string) =>
  cluster.setConfigMap(
    { 'config.yaml': typeof config === 'string' ? config : stringify(config) },
    { name: 'poolsync' },
  );

export const setCredentials = ({ api, namespace }: Cluster, stringData: Record<string, string>) =>
  api.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'poolsync-credentials', namespace }, stringData });

/** Starts the poolsync container of a Deployment that the API server holds, under the pod's ServiceAccount. */
export async function startContainer(cluster: Cluster, deploymentName: string, moreArgs: string[] = []) {
  const deployment = await cluster.api.get(deploymentPath(cluster, deploymentName));
  const { serviceAccountName, volumes } = deployment.spec.template.spec;
  const container = poolsyncIn(deployment);
  const args = [...container.args, ...moreArgs];
  const env: Record<string, string> = {
    KUBECONFIG: await cluster.kubeconfigFor(cluster.namespace, serviceAccountName),
  };

  for (const { secretRef } of container.envFrom) {
    const path = `/api/v1/namespaces/${cluster.namespace}/secrets/${secretRef.name}`;
    const secret = await (secretRef.optional ? cluster.api.find(path) : cluster.api.get(path));
    for (const [name, value] of Object.entries<string>(secret?.data ?? {})) env[name] = atob(value);
  }
  for (const { name, value } of container.env) env[name] = value;
  if (env.POOLSYNC_CONFIG!.startsWith('configmap:')) return cluster.spawn(args, { env });

  const mount = container.volumeMounts.find(({ mountPath }: Json) => env.POOLSYNC_CONFIG!.startsWith(`${mountPath}/`));
  const { data } = await cluster.configMap(volumes.find(({ name }: Json) => name === mount.name).configMap.name);
  return cluster.spawn(args, { env, config: data[env.POOLSYNC_CONFIG!.slice(mount.mountPath.length + 1)] });
}

/** Asks the API server to admit a pod where the restricted Pod Security level is enforced. */
export async function admitRestricted(cluster: Cluster, spec: Json) {
  // OpenShift assigns the user and the group, and refuses a pod that asks for its own.
  expect(JSON.stringify(spec)).not.toMatch(/runAsUser|runAsGroup|fsGroup"/);
  await cluster.createNamespace('restricted', { 'pod-security.kubernetes.io/enforce': 'restricted' });
  return cluster.api.create('/api/v1/namespaces/restricted/pods?dryRun=All', { metadata: { name: 'pod' }, spec });
}

/** Each right that these objects' roles grant, as a line of text. */
export const rightsIn = (objects: Json[]) =>
  objects
    .flatMap(({ metadata, rules = [] }) => rules.map((rule: Json) => ({ ...rule, where: metadata.namespace ?? '*' })))
    .flatMap(({ where, apiGroups, resources, resourceNames = ['*'], verbs }) =>
      resources.flatMap((resource: string) =>
        verbs.map((verb: string) => `${verb} ${resource}.${apiGroups} ${where}/${resourceNames}`),
      ),
    )
    .sort();
