// What MetalLB's speakers record about each Service that they announce.
import { creationTime, type KubeObject, type Resource } from '../../kube/cluster.ts';
import { type Announcement, namedNode } from '../announcers.ts';
import { apiVersion, type Protocol } from './objects.ts';

const STATUS_KINDS = {
  l2: { apiVersion, kind: 'ServiceL2Status', plural: 'servicel2statuses' },
  bgp: { apiVersion, kind: 'ServiceBGPStatus', plural: 'servicebgpstatuses' },
};

interface Status {
  readonly node?: string;
  readonly serviceName?: string;
  readonly serviceNamespace?: string;
}

/** While an L2 address moves, the old node's object and the new node's may both exist. */
export function announcementResource(protocol: Protocol, namespace: string, wantedTo: string): Resource<Announcement> {
  return {
    ...STATUS_KINDS[protocol],
    namespace,
    wantedTo,
    read: ({ metadata, status = {} }: KubeObject & { status?: Status }, previous) => ({
      service: [status.serviceNamespace, status.serviceName].join('/'),
      ...namedNode(status.node ?? '', { metadata }, previous),
      createdAt: creationTime({ metadata }),
    }),
  };
}
