// Addresses that kube-vip-cloud-provider can give out twice. It counts only the annotation of a Service that it has
// labelled: if A sets spec.loadBalancerIP to 192.0.2.10 and has no label yet, B can be given 192.0.2.10 too.
import { type Address, formatAddress } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append } from '../../core/collections.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import { idOf, refTo } from '../service.ts';
import { GLOBAL } from './config-map.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';
import type { Unseen } from './unseen.ts';

/**
 * `holders` are the Services that an allocation from the pool lists. `handWritten` are the user's own entries of the pool,
 * which poolsync cannot leave an address out of.
 */
export function clashConditions(
  pool: string,
  unseenIn: (range: Range) => readonly Unseen[],
  handWritten: RangeSet,
  holders: readonly KubeVipService[],
): Condition[] {
  const assigned = new Map<Address, KubeVipService[]>();
  for (const holder of holders) {
    if (holder.specAddress !== undefined) for (const address of holder.held) append(assigned, address, holder);
  }
  const unseen = RangeSet.of([...assigned.keys()])
    .with(handWritten.ranges)
    .ranges.flatMap(unseenIn);
  return unseen.flatMap(({ service, address }): Condition[] => {
    const scope = refTo(service);
    const holder = assigned.get(address)?.find((other) => other !== service);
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
