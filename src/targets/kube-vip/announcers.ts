// Which node announces an address on kube-vip. Its daemon writes that on the Service, and never takes it off again.
import type { V1Service } from '@kubernetes/client-node';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { type Announcement, type Claim, claimsOn, namedNode, newestFirst, WANTED_TO_FOLLOW } from '../announcers.ts';
import type { Announcers } from '../contract.ts';
import type { Service } from '../service.ts';

const VIP_HOST = 'kube-vip.io/vipHost';
const LONGEST_NODE_NAME = 253;

const resource: Resource<Announcement | null> = {
  ...SERVICE,
  wantedTo: WANTED_TO_FOLLOW,
  read({ metadata, spec }: V1Service, previous) {
    const node = metadata?.annotations?.[VIP_HOST];
    if (!node || node.length > LONGEST_NODE_NAME || spec?.type !== 'LoadBalancer') return null;
    return { ...namedNode(node, { metadata }, previous), service: [metadata.namespace, metadata.name].join('/') };
  },
};

export function kubeVipAnnouncers(services: Resource<Service>): Announcers {
  return {
    resource,
    find(announcements, cluster, addresses) {
      const claims = claimsOn(addresses, cluster.records(services), announcements.records(resource));
      return newestFirst(new Map([...claims].map(([address, all]) => [address, ofFirstNamespace(all)])));
    },
  };
}

/** Anybody can write these annotations, so the namespace that has held an address longest decides where it goes. */
function ofFirstNamespace(claims: readonly Claim[]): Claim[] {
  const first = claims.reduce((a, b) => (b.holder.heldSince < a.holder.heldSince ? b : a));
  return claims.filter(({ holder }) => holder.namespace === first.holder.namespace);
}
