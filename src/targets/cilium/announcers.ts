// Which node announces an address on Cilium: with L2 announcements, the one that holds the Service's Lease.
import type { V1Lease } from '@kubernetes/client-node';
import type { Resource } from '../../kube/cluster.ts';
import { LEASE } from '../../kube/lease.ts';
import { announcement, type Announcers, TO_FOLLOW } from '../announcers.ts';
import { L2_CLASS } from './scope.ts';
import type { CiliumService } from './service.ts';

const PREFIX = 'cilium-l2announce-';

export function ciliumAnnouncers(namespace: string, services: Resource<CiliumService>): Announcers<CiliumService> {
  return {
    resource: {
      ...LEASE,
      namespace,
      optionalFor: TO_FOLLOW,
      read: ({ metadata, spec }: V1Lease, previous) =>
        metadata?.name?.startsWith(PREFIX)
          ? announcement(metadata.name, spec?.holderIdentity, { metadata }, 'f:holderIdentity', previous)
          : null,
    },
    services,
    nameOf: ({ namespace, name, loadBalancerClass }) =>
      loadBalancerClass === '' || loadBalancerClass === L2_CLASS ? `${PREFIX}${namespace}-${name}` : undefined,
  };
}
