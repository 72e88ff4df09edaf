// Which node announces an address on MetalLB. Only speakers write a ServiceL2Status. That of a dead node may stay beside
// its successor's, so the newest counts.
import type { Address } from '../../addresses/address.ts';
import { append } from '../../core/collections.ts';
import type { Resource } from '../../kube/cluster.ts';
import { type Claim, newestFirst, WANTED_TO_FOLLOW } from '../announcers.ts';
import type { Announcers } from '../contract.ts';
import { idOf } from '../service.ts';
import type { MetalLbService } from './service.ts';
import { type Announcement, announcementResource } from './service-status.ts';

export function metalLbAnnouncers(namespace: string, services: Resource<MetalLbService>): Announcers {
  const resource = announcementResource('l2', namespace, WANTED_TO_FOLLOW);
  return {
    resource,
    find(announcements, cluster, addresses) {
      const byService = new Map<string, Announcement[]>();
      for (const status of announcements.records(resource)) if (status.node) append(byService, status.service, status);
      const claims = new Map<Address, Claim[]>();
      for (const service of cluster.records(services)) {
        for (const address of service.held) {
          if (!service.request || !addresses.has(address)) continue;
          for (const status of byService.get(idOf(service)) ?? []) append(claims, address, { ...status, service });
        }
      }
      return newestFirst(claims);
    },
  };
}
