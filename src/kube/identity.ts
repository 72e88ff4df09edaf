import type { Family } from '../addresses/address.ts';
import { type KubeClient, pathOf } from './client.ts';
import { type Kind, KubeError, type KubeObject, NAMESPACE } from './cluster.ts';

export interface ClusterIdentity {
  /** The UID of the kube-system Namespace. */
  readonly id: string;
  /** The IP families of the cluster's Service CIDRs; empty if the API server does not tell. */
  readonly families: readonly Family[];
}

export const SERVICE_CIDR: Kind = { apiVersion: 'networking.k8s.io/v1', kind: 'ServiceCIDR', plural: 'servicecidrs' };

export async function identify(client: KubeClient): Promise<ClusterIdentity> {
  const [namespace, ranges] = await Promise.all([
    client.get<KubeObject>(pathOf(NAMESPACE, undefined, 'kube-system')),
    // Kubernetes 1.33 and later. Without it, the families are those that Services are seen to have.
    client.get<{ spec?: { cidrs?: string[] } }>(pathOf(SERVICE_CIDR, undefined, 'kubernetes')).catch(() => undefined),
  ]);
  const id = namespace?.metadata?.uid;
  if (!id) throw new KubeError(`${client.server} has no kube-system Namespace, whose UID names the cluster`);
  return { id, families: (ranges?.spec?.cidrs ?? []).map((cidr) => (cidr.includes(':') ? 6 : 4)) };
}
