// Finds what an installation has put in the cluster, for commands that are given no config.
import type { V1ClusterRoleBinding, V1ConfigMap } from '@kubernetes/client-node';
import { UsageError } from '../core/errors.ts';
import { type KubeClient, pathOf } from '../kube/client.ts';
import { CONFIG_MAP, type Kind, KubeError, unlessAnswered } from '../kube/cluster.ts';
import { TARGET_TYPES } from '../targets/registry.ts';
import { CONFIG_KEY } from './file.ts';

const CONFIG_NAME = 'poolsync';
/** The chart puts it on its ConfigMap, whatever that is called. */
const CHART_LABEL = 'app.kubernetes.io/part-of=poolsync';
const MOST_LISTED = '50';
const CLUSTER_ROLE_BINDING: Kind = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
};

export interface Found {
  readonly object: V1ConfigMap;
  readonly namespace: string;
  /** As `--config` would name it. */
  readonly location: string;
  /**
   * Whether an administrator put it there. Any team can make a ConfigMap of that name in its own namespace, and a
   * config says where credentials are sent.
   */
  readonly isTrusted: boolean;
}

/** By namespace: the target whose default it is. */
export function usualNamespaces(): Map<string, string> {
  return new Map(
    TARGET_TYPES.map((each) => [each.create(each.settings.parse({ type: each.type }), []).namespace, each.type]),
  );
}

/** Finds nothing if there is no cluster to ask. A command that needs one says so when it connects. */
export async function ifReachable<T>(
  connect: () => KubeClient,
  search: (client: KubeClient) => Promise<T | undefined>,
): Promise<T | undefined> {
  let client: KubeClient | undefined;
  try {
    return await search((client = connect()));
  } catch (error) {
    if (!client || error instanceof KubeError) return undefined;
    throw error;
  }
}

/** Throws a UsageError if there are several. */
export function findInstalledConfig(client: KubeClient): Promise<Found | undefined> {
  return findConfigMap(client, CONFIG_NAME, async (namespace) =>
    (await list(client, namespace, { labelSelector: CHART_LABEL })).filter(({ data }) => data?.[CONFIG_KEY]),
  );
}

/** Looks in the usual namespaces first, and then everywhere, as far as the caller may. Throws a UsageError if there are several. */
export async function findConfigMap(
  client: KubeClient,
  name: string,
  renamedIn: (namespace?: string) => Promise<V1ConfigMap[]> = () => Promise.resolve([]),
): Promise<Found | undefined> {
  const named = (namespace: string): Promise<V1ConfigMap | undefined> =>
    ifAllowed(client.get<V1ConfigMap>(pathOf(CONFIG_MAP, namespace, name)));
  const usual = await Promise.all([...usualNamespaces().keys()].flatMap((each) => [named(each), renamedIn(each)]));
  const inUsual = usual.flatMap((each) => each ?? []);
  if (inUsual.length > 0) return theOnly(inUsual, true);

  const anywhere = (
    await Promise.all([list(client, undefined, { fieldSelector: `metadata.name=${name}` }), renamedIn()])
  ).flat();
  if (anywhere.length === 0) return undefined;
  const privileged = await privilegedNamespaces(client);
  const trusted = anywhere.filter(({ metadata }) => privileged.has(metadata?.namespace));
  return trusted.length > 0 ? theOnly(trusted, true) : theOnly(anywhere, false);
}

function theOnly(objects: readonly V1ConfigMap[], isTrusted: boolean): Found | undefined {
  const found = objects.map((object): Found => {
    const { namespace = '', name = '' } = object.metadata ?? {};
    return { object, namespace, location: `configmap:${namespace}/${name}`, isTrusted };
  });
  const locations = [...new Set(found.map(({ location }) => location))];
  if (locations.length <= 1) return found[0];
  throw new UsageError(`poolsync is installed more than once (${locations.join(', ')}): choose a config with --config`);
}

/** Every way of installing poolsync binds a ClusterRole to a ServiceAccount beside its config. */
async function privilegedNamespaces(client: KubeClient): Promise<Set<string | undefined>> {
  const read = ({ roleRef, subjects = [] }: V1ClusterRoleBinding): string[] =>
    roleRef.name.includes(CONFIG_NAME) ? subjects.flatMap(({ namespace }) => namespace ?? []) : [];
  const labelled = client.get<{ items: V1ClusterRoleBinding[] }>(
    `${pathOf(CLUSTER_ROLE_BINDING)}?${new URLSearchParams({ labelSelector: CHART_LABEL }).toString()}`,
  );
  const [byName, byLabel] = await Promise.all([
    ifAllowed(client.list({ ...CLUSTER_ROLE_BINDING, read: (object) => read(object as V1ClusterRoleBinding) })),
    ifAllowed(labelled),
  ]);
  const ofChart = (byLabel?.items ?? []).flatMap(({ subjects = [] }) => subjects.map(({ namespace }) => namespace));
  return new Set([...(byName ?? []).flat(), ...ofChart]);
}

async function list(
  client: KubeClient,
  namespace: string | undefined,
  selector: Record<string, string>,
): Promise<V1ConfigMap[]> {
  const query = new URLSearchParams({ ...selector, limit: MOST_LISTED }).toString();
  return (
    (await ifAllowed(client.get<{ items: V1ConfigMap[] }>(`${pathOf(CONFIG_MAP, namespace)}?${query}`)))?.items ?? []
  );
}

export function ifAllowed<T>(request: Promise<T>): Promise<T | undefined> {
  return unlessAnswered([403], request);
}
