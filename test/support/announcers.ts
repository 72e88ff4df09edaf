// Writes what the load balancers' speakers write when a node begins or ceases to announce a Service.
import type { Cluster } from './cluster.ts';

const statusesIn = ({ namespace }: Cluster) => `/apis/metallb.io/v1beta1/namespaces/${namespace}/servicel2statuses`;

/** On MetalLB, the status of the node before it stays, as a dead node's does. Resolves to when the last write was sent. */
export async function announce(cluster: Cluster, service: string, node: string) {
  const [serviceName, serviceNamespace = 'default'] = service.split('/').reverse();
  let write = () => cluster.patchService(service, { metadata: { annotations: { 'kube-vip.io/vipHost': node } } });
  if (cluster.target === 'metallb') {
    const { metadata } = await cluster.api.create(statusesIn(cluster), {
      apiVersion: 'metallb.io/v1beta1',
      kind: 'ServiceL2Status',
      metadata: { generateName: 'l2-', labels: { 'metallb.io/node': node, 'metallb.io/service-name': serviceName } },
    });
    const status = { node, serviceName, serviceNamespace };
    write = () => cluster.api.patch(`${statusesIn(cluster)}/${metadata.name}/status`, { status });
  }
  const sentAt = Date.now();
  await write();
  return sentAt;
}

/** Deletes the ServiceL2Statuses that match a label selector, or all. kube-vip never takes its annotation off. */
export async function withdrawAnnouncements(cluster: Cluster, selector = '') {
  if (cluster.target === 'metallb')
    await cluster.api.delete(`${statusesIn(cluster)}?labelSelector=${encodeURIComponent(selector)}`);
}
