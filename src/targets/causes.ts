// The causes that more than one load balancer has.
import { type Address, type Family, formatAddress } from '../addresses/address.ts';
import type { Cause } from '../core/condition.ts';
import { nameSome, type Service } from './service.ts';

export function familyMissing(pool: string, family: Family): Cause {
  return {
    reason: 'SingleStack',
    message: `The cluster has no IPv${family}, so pool ${pool} gets no IPv${family} address.`,
    fix: `Ask for the other family, or give the cluster a Service CIDR of IPv${family}.`,
  };
}

/** Unless it `isHeld`, the `others` only ask for it. */
export function addressTaken(address: Address, others: readonly Service[], isHeld: boolean, fix: string): Cause {
  const how = isHeld ? 'taken' : 'also asked for';
  const message = `Its fixed address ${formatAddress(address)} is ${how} by ${nameSome(others)}.`;
  return { reason: 'AddressTaken', message, fix };
}

export function wouldEvict(pool: string, setting: string, evicted: readonly Service[]): Cause {
  return {
    reason: 'SettingHeldBack',
    message: `The new ${setting} of pool ${pool} is held back, because it would take the address from ${nameSome(evicted)}.`,
    fix: 'Move those Services, or undo the setting.',
  };
}
