// Writes what the load balancers' speakers write when a node begins or ceases to announce a Service.
import type { Cluster } from './cluster.ts';

const statusesIn = ({ namespace }: Cluster) => `/apis/metallb.io/v1beta1/namespaces/${namespace}/servicel2statuses`;

/**
 * On MetalLB the Service's status of the node before is replaced, as 0.16 does. With `byLabel` only its label changes,
 * as before 0.16 when that node has died. Resolves to when the write that names the node was sent.
 */
export async function announce(cluster: Cluster, service: string, node: string, { byLabel = false } = {}) {
  if (cluster.target === 'kube-vip') {
    const sentAt = Date.now();
    await cluster.patchService(service, { metadata: { annotations: { 'kube-vip.io/vipHost': node } } });
    return sentAt;
  }
  const [serviceName, serviceNamespace = 'default'] = service.split('/').reverse();
  if (cluster.target === 'cilium') {
    const metadata = { namespace: cluster.namespace, name: `cilium-l2announce-${serviceNamespace}-${serviceName}` };
    const sentAt = Date.now();
    await cluster.api.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata,
      spec: { holderIdentity: node },
    });
    return sentAt;
  }
  const selector = `metallb.io/service-name=${serviceName},metallb.io/service-namespace=${serviceNamespace}`;
  const labels = { ...Object.fromEntries(selector.split(',').map((each) => each.split('='))), 'metallb.io/node': node };
  if (byLabel) {
    const [old] = await cluster.api.list(`${statusesIn(cluster)}?labelSelector=${encodeURIComponent(selector)}`);
    const sentAt = Date.now();
    await cluster.api.patch(`${statusesIn(cluster)}/${old.metadata.name}`, { metadata: { labels } });
    return sentAt;
  }
  await withdrawAnnouncements(cluster, selector);
  const sentAt = Date.now();
  const { metadata } = await cluster.api.create(statusesIn(cluster), {
    apiVersion: 'metallb.io/v1beta1',
    kind: 'ServiceL2Status',
    metadata: { generateName: 'l2-', labels },
  });
  const status = { node, serviceName, serviceNamespace };
  await cluster.api.patch(`${statusesIn(cluster)}/${metadata.name}/status`, { status });
  return sentAt;
}

/** Deletes the ServiceL2Statuses that match a label selector, or all. kube-vip never takes its annotation off. */
export async function withdrawAnnouncements(cluster: Cluster, selector = '') {
  if (cluster.target === 'metallb')
    await cluster.api.delete(`${statusesIn(cluster)}?labelSelector=${encodeURIComponent(selector)}`);
}
