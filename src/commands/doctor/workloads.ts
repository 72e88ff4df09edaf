// Finds what runs in the cluster, however it is deployed, as far as the caller may look.
import type { V1Pod } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import type { Resource } from '../../kube/cluster.ts';
import { POD, readPod, readWorkload, type Workload, WORKLOAD_KINDS } from '../../kube/workloads.ts';
import { listIfAllowed, Unavailable } from './probes.ts';

export interface Workloads {
  readonly workloads: readonly Workload[];
  /** What could not be listed even where it usually runs. */
  readonly gaps: readonly (Unavailable & Pick<Resource, 'kind' | 'namespace'>)[];
}

const HAS_OWN_KIND = ['ReplicaSet', 'StatefulSet', 'DaemonSet', 'Job'];

/** Pods are many, so they are looked for only in `namespace` and kube-system. So is a kind that may not be listed everywhere. */
export async function findWorkloads(client: KubeClient, namespace: string): Promise<Workloads> {
  const workloads: Workload[] = [];
  const gaps: Workloads['gaps'][number][] = [];
  const nearby = async (resource: Resource<Workload | undefined>): Promise<(Workload | undefined)[]> => {
    const found: (Workload | undefined)[] = [];
    for (const each of new Set([namespace, 'kube-system'])) {
      const listed = await listIfAllowed(client, { ...resource, namespace: each });
      if (!(listed instanceof Unavailable)) found.push(...listed);
      else gaps.push({ message: listed.message, fix: listed.fix, kind: resource.kind, namespace: each });
    }
    return found;
  };
  for (const kind of WORKLOAD_KINDS) {
    const resource = { ...kind, read: readWorkload };
    const all = await listIfAllowed(client, resource);
    for (const each of all instanceof Unavailable ? await nearby(resource) : all) if (each) workloads.push(each);
  }
  const pods = await nearby({ ...POD, read: readLonePod });
  return { workloads: [...workloads, ...pods.filter((each) => each !== undefined)], gaps };
}

/** A static Pod, or one made by hand. */
function readLonePod(pod: V1Pod): Workload | undefined {
  return pod.metadata?.ownerReferences?.some(({ kind }) => HAS_OWN_KIND.includes(kind)) ? undefined : readPod(pod);
}

/** poolsync's own, also as a sidecar. Every way of installing it gives its container that name. */
export function poolsyncIn({ workloads }: Workloads, ...namespaces: (string | undefined)[]): Workload[] {
  const isOurs = ({ app, containers }: Workload): boolean =>
    app === 'poolsync' || containers.some(({ name }) => name === 'poolsync');
  return workloads.filter((each) => namespaces.includes(each.namespace) && isOurs(each));
}
