// Which node announces an address on kube-vip. Its daemon writes that on the Service, and never takes it off again.
import type { V1Service } from '@kubernetes/client-node';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { type Announcement, announcement, type Announcers, TO_FOLLOW } from '../announcers.ts';
import { idOf } from '../service.ts';
import type { KubeVipService } from './service.ts';

export const VIP_HOST = 'kube-vip.io/vipHost';
const LONGEST_NODE_NAME = 253;

const resource: Resource<Announcement | null> = {
  ...SERVICE,
  optionalFor: TO_FOLLOW,
  read({ metadata, spec }: V1Service, previous) {
    const host = metadata?.annotations?.[VIP_HOST];
    if (!host || host.length > LONGEST_NODE_NAME || spec?.type !== 'LoadBalancer') return null;
    const service = [metadata.namespace, metadata.name].join('/');
    // Before 1.2, kube-vip keeps the capitals of a host name, which a Node's name never has.
    return announcement(service, host.toLowerCase(), { metadata }, `f:${VIP_HOST}`, previous);
  },
};

export function kubeVipAnnouncers(services: Resource<KubeVipService>): Announcers<KubeVipService> {
  const nameOf = (service: KubeVipService): string | undefined =>
    service.loadBalancerClass === undefined ? undefined : idOf(service);
  return { resource, services, nameOf, isForgeable: true };
}
