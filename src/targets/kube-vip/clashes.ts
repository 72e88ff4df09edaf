// Addresses that kube-vip-cloud-provider can give out twice. It counts only the annotation of a Service that it has
// labelled: if A sets spec.loadBalancerIP to 192.0.2.10 and has no label yet, B can be given 192.0.2.10 too.
import { type Address, formatAddress } from '../../addresses/address.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import { refTo } from '../service.ts';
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
