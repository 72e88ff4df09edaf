// Two Services on one address and port. Neither kube-vip nor its allocator checks a fixed address, so both are announced,
// and one gets the other's traffic. On different ports they merely share the address.
import { type Address, formatAddress, isUnspecified } from '../../addresses/address.ts';
import { repeatedIn } from '../../addresses/range-set.ts';
import { append, gather, perObject } from '../../core/collections.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import { idOf, occupiedBy, refTo } from '../service.ts';
import type { KubeVipService } from './service.ts';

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
