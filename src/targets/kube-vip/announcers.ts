// Which node announces an address on kube-vip. Its daemon writes that on the Service, and never takes it off again.
import type { V1Service } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import type { Address } from '../../addresses/address.ts';
import { append } from '../../core/collections.ts';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { type Claim, namedNode, newestFirst, WANTED_TO_FOLLOW } from '../announcers.ts';
import type { Announcers } from '../contract.ts';
import { readAddressList } from '../service-limits.ts';
import { KUBE_VIP_ADDRESSES } from './service.ts';

const VIP_HOST = 'kube-vip.io/vipHost';
const LONGEST_NODE_NAME = 253;

interface Holder extends Claim {
  readonly held: readonly Address[];
  /** When this process saw it get those addresses. For one that it first saw with them, when it was created. */
  readonly heldSince: number;
}

const resource: Resource<Holder | null> = {
  ...SERVICE,
  wantedTo: WANTED_TO_FOLLOW,
  read(object: V1Service, previous, now) {
    const { namespace = '', name = '', uid = '', annotations, creationTimestamp = now } = object.metadata ?? {};
    const held =
      object.spec?.type === 'LoadBalancer' ? readAddressList(annotations?.[KUBE_VIP_ADDRESSES]).addresses : [];
    if (held.length === 0) return null;
    const changedAt = previous === undefined ? new Date(creationTimestamp).getTime() : now;
    const host = annotations?.[VIP_HOST] ?? '';
    return {
      ...namedNode(host.length > LONGEST_NODE_NAME ? '' : host, object, previous),
      service: { namespace, name, uid },
      held,
      heldSince: previous && isDeepStrictEqual(previous.held, held) ? previous.heldSince : changedAt,
    };
  },
};

export const kubeVipAnnouncers: Announcers = {
  resource,
  find(announcements, _cluster, addresses) {
    const holders = new Map<Address, Holder[]>();
    for (const holder of announcements.records(resource)) {
      if (!holder?.node) continue;
      for (const address of holder.held) if (addresses.has(address)) append(holders, address, holder);
    }
    return newestFirst(new Map([...holders].map(([address, all]) => [address, ofFirstNamespace(all)])));
  },
};

/** Anybody can write both annotations, so the namespace that has held an address longest decides where it goes. */
function ofFirstNamespace(holders: readonly Holder[]): Holder[] {
  const first = holders.reduce((a, b) => (b.heldSince < a.heldSince ? b : a));
  return holders.filter(({ service }) => service.namespace === first.service.namespace);
}
