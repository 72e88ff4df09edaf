// Which node announces an address on MetalLB, from the status object that a speaker writes for each Service.
import type { KubeObject, Resource } from '../../kube/cluster.ts';
import { type Announcement, announcement, type Announcers, TO_FOLLOW } from '../announcers.ts';
import { idOf } from '../service.ts';
import { apiVersion, type Protocol } from './objects.ts';
import type { MetalLbService } from './service.ts';

const NODE_LABEL = 'metallb.io/node';
const STATUS_KINDS = {
  l2: { apiVersion, kind: 'ServiceL2Status', plural: 'servicel2statuses' },
  bgp: { apiVersion, kind: 'ServiceBGPStatus', plural: 'servicebgpstatuses' },
};

interface ServiceStatus extends KubeObject {
  readonly status?: { readonly node?: string; readonly serviceName?: string; readonly serviceNamespace?: string };
}

/**
 * The labels go before the status. They are written first, and before 0.16 they are all that changes when a node takes
 * over from a dead one: it reuses that node's object, whose `status.node` is immutable.
 */
export function announcementResource(
  protocol: Protocol,
  namespace: string,
  optionalFor: string,
): Resource<Announcement | null> {
  return {
    ...STATUS_KINDS[protocol],
    namespace,
    optionalFor,
    read({ metadata, status }: ServiceStatus, previous) {
      const labels = metadata?.labels ?? {};
      const service = [
        labels['metallb.io/service-namespace'] ?? status?.serviceNamespace,
        labels['metallb.io/service-name'] ?? status?.serviceName,
      ].join('/');
      return announcement(service, labels[NODE_LABEL] ?? status?.node, { metadata }, `f:${NODE_LABEL}`, previous);
    },
  };
}

export function metalLbAnnouncers(namespace: string, services: Resource<MetalLbService>): Announcers<MetalLbService> {
  return {
    resource: announcementResource('l2', namespace, TO_FOLLOW),
    services,
    nameOf: (service) => (service.request ? idOf(service) : undefined),
  };
}
