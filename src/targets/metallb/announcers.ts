// Which node announces an address on MetalLB. Only speakers write a ServiceL2Status. That of a dead node may stay beside
// its successor's, so the newest counts.
import type { Resource } from '../../kube/cluster.ts';
import { claimsOn, newestFirst, WANTED_TO_FOLLOW } from '../announcers.ts';
import type { Announcers } from '../contract.ts';
import type { MetalLbService } from './service.ts';
import { announcementResource } from './service-status.ts';

export function metalLbAnnouncers(namespace: string, services: Resource<MetalLbService>): Announcers {
  const resource = announcementResource('l2', namespace, WANTED_TO_FOLLOW);
  return {
    resource,
    find(announcements, cluster, addresses) {
      const handled = cluster.records(services).filter(({ request }) => request);
      return newestFirst(claimsOn(addresses, handled, announcements.records(resource)));
    },
  };
}
