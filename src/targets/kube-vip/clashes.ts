// Addresses that kube-vip-cloud-provider can give out twice. It counts only the annotation of a Service that it has
// labelled: if A sets spec.loadBalancerIP to 192.0.2.10 and has no label yet, B can be given 192.0.2.10 too.
import { type Address, formatAddress } from '../../addresses/address.ts';
import type { RangeSet } from '../../addresses/range-set.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import { idOf, refTo } from '../service.ts';
import { GLOBAL } from './config-map.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';

/** 0.0.0.0 asks for a lease, and any number of Services may hold it. */
const DHCP: Address = 0n;

export interface Unseen {
  readonly service: KubeVipService;
  readonly address: Address;
}

/** Whether an allocation from this pool lists the Service. */
export function inScope(pool: string, service: KubeVipService): boolean {
  return service.labelled && (pool === GLOBAL || pool === service.namespace);
}

/** Addresses that Services hold or ask for, and that an allocation from this pool would take for free. */
export function unseenBy(pool: string, services: readonly KubeVipService[]): Unseen[] {
  const unseen: Unseen[] = [];
  for (const service of services) {
    const isListed = inScope(pool, service);
    for (const address of service.mentioned) {
      if (address === DHCP) continue;
      if (!isListed || !service.held.includes(address)) unseen.push({ service, address });
    }
  }
  return unseen;
}

/** `handWritten` are the user's own entries of the pool, which poolsync cannot leave an address out of. */
export function clashConditions(
  pool: string,
  unseen: readonly Unseen[],
  handWritten: RangeSet,
  services: readonly KubeVipService[],
): Condition[] {
  if (unseen.length === 0) return [];
  const asked = new Set(unseen.map(({ address }) => address));
  const assigned = services.filter(
    (service) => inScope(pool, service) && service.specAddress !== undefined && service.held.some((a) => asked.has(a)),
  );
  return unseen.flatMap(({ service, address }): Condition[] => {
    const scope = refTo(service);
    const holder = assigned.find((other) => other !== service && other.held.includes(address));
    if (holder) {
      const message = `Its address ${formatAddress(address)} was also given to ${idOf(holder)}.`;
      const fix = 'Unless they are meant to share it, move one of them.';
      return [conditionOn(scope, { reason: 'AddressClash', message, fix })];
    }
    // The allocator is about to label a Service that sets the annotation alone.
    const isAboutToBeSeen = !service.labelled && service.specAddress === undefined && service.held.includes(address);
    if (!handWritten.has(address) || (isAboutToBeSeen && (pool === GLOBAL || pool === service.namespace))) return [];
    const message = `Its address ${formatAddress(address)} lies in a hand-written entry of pool ${pool}, where kube-vip takes it for free.`;
    const fix = `Take it out of that entry, or ask for it by the ${KUBE_VIP_ADDRESSES} annotation alone.`;
    return [conditionOn(scope, { reason: 'AddressUnprotected', message, fix })];
  });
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
