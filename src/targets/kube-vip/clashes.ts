// Addresses that kube-vip-cloud-provider can give out twice. It counts only the annotation of a Service that it has
// labelled: if A sets spec.loadBalancerIP to 192.0.2.10 and has no label yet, B can be given 192.0.2.10 too.
import { type Address, formatAddress, isUnspecified } from '../../addresses/address.ts';
import { repeatedIn } from '../../addresses/range-set.ts';
import { append, gather, perObject } from '../../core/collections.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import { idOf, occupiedBy, refTo } from '../service.ts';
import { GLOBAL } from './config-map.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';
import type { Unseen } from './unseen.ts';

/** `unseen` are those in the user's own entries of the pool, which poolsync cannot leave an address out of. */
export function unprotectedConditions(pool: string, unseen: readonly Unseen[]): Condition[] {
  return unseen
    .filter(({ service }) => !service.awaitsLabel || (pool !== GLOBAL && pool !== service.namespace))
    .map(({ service, address }) =>
      conditionOn(refTo(service), {
        reason: 'AddressUnprotected',
        message: `Its address ${formatAddress(address)} lies in a hand-written entry of pool ${pool}, where kube-vip takes it for free.`,
        fix: `Take it out of that entry, or ask for it by the ${KUBE_VIP_ADDRESSES} annotation alone.`,
      }),
    );
}

export function mismatchConditions(services: readonly KubeVipService[]): Condition[] {
  return services
    .filter(({ held, specAddress }) => specAddress !== undefined && held.length > 0 && !held.includes(specAddress))
    .map((service) =>
      conditionOn(refTo(service), {
        reason: 'AddressMismatch',
        message: `Its spec.loadBalancerIP says ${formatAddress(service.specAddress as Address)}, but kube-vip follows the ${KUBE_VIP_ADDRESSES} annotation, which says ${service.held.map(formatAddress).join(',')}.`,
        fix: 'Both are kept until you make them agree.',
      }),
    );
}

/**
 * Two Services on one address and port. Neither kube-vip nor its allocator checks a fixed address, so both are announced,
 * and one gets the other's traffic. On different ports they merely share the address.
 */
export const portClashes = perObject((services: readonly KubeVipService[]): Condition[] => {
  const shared = repeatedIn(gather(services, exposedBy));
  if (shared.ranges.length === 0) return [];
  const users = new Map<Address, KubeVipService[]>();
  for (const service of services)
    for (const address of exposedBy(service))
      if (shared.has(address) && !isUnspecified(address)) append(users, address, service);
  return gather([...users], ([address, sharers]) => [...clashesOn(address, sharers)]);
});

function exposedBy(service: KubeVipService): readonly Address[] {
  const { isHandled, held, specAddress } = service;
  // A Service that is no longer of type LoadBalancer keeps its annotation, which nothing announces.
  if (!isHandled) return occupiedBy(service).filter((address) => !held.includes(address));
  return held.length > 0 || specAddress === undefined ? held : [specAddress];
}

/** One condition for each Service that has a rival. */
function clashesOn(address: Address, sharers: readonly KubeVipService[]): Iterable<Condition> {
  const byPort = new Map<string, KubeVipService[]>();
  for (const service of sharers.toSorted((a, b) => (idOf(a) < idOf(b) ? -1 : 1)))
    for (const port of service.listeners) append(byPort, port, service);

  const conditions = new Map<KubeVipService, Condition>();
  for (const [port, rivals] of byPort) {
    if (!rivals.some(({ isHandled }) => isHandled)) continue;
    for (const service of rivals) {
      const other = rivals.find((each) => each !== service);
      if (!other || conditions.has(service)) continue;
      const message = `Its address ${formatAddress(address)} was also given to ${idOf(other)}, and both use port ${port}.`;
      const fix = 'Move one of them to another address or port.';
      conditions.set(service, conditionOn(refTo(service), { reason: 'AddressClash', message, fix }));
    }
  }
  return conditions.values();
}
