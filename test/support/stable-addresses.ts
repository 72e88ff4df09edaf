import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import type { Cluster } from './cluster.ts';
import { repositoryPath } from './manifests.ts';

const ROLE = '/apis/rbac.authorization.k8s.io/v1/clusterroles/poolsync';

/** Does to poolsync's role what the shipped component does. Resolves to the function that undoes it. */
export async function allowGivingBack({ api }: Cluster) {
  const [{ patch }] = parse(
    readFileSync(repositoryPath('manifests/stable-addresses/kustomization.yaml'), 'utf8'),
  ).patches;
  const { rules } = await api.get(ROLE);
  await api.call('PATCH', ROLE, parse(patch), 'application/json-patch+json');
  return async () => void (await api.patch(ROLE, { rules }));
}
