// Why MetalLB will not serve a Service however many addresses there are, and what its owner can do.
import { familyOf } from '../../addresses/address.ts';
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import type { PoolRules } from './eligibility.ts';
import { type MetalLbService, misconfigured, type Request } from './service.ts';
import { steeredTo } from './steering.ts';

export const NO_ELIGIBLE_POOL: Cause = {
  reason: 'NoEligiblePool',
  message:
    'No pool would be picked for it: there is none, or each has autoAssign: false or a serviceAllocation that leaves it out.',
  fix: 'Name a pool with the metallb.io/address-pool annotation, or declare one.',
};

export const AVOIDED_ADDRESS = misconfigured(
  'Its fixed address ends in .0 or .255, which the pool refuses because of avoidBuggyIPs.',
  'Choose another address.',
);

export function unknownPool(name: string): Cause {
  return {
    reason: 'UnknownPool',
    message: `It names the pool ${quote(name)}, which neither exists nor is declared to poolsync.`,
    fix: 'Correct its address-pool annotation, or declare that pool.',
  };
}

export function notAdmitted(pool: PoolRules): Cause {
  return {
    reason: 'PoolNotAllowed',
    message: `The serviceAllocation of pool ${pool.name} leaves it out.`,
    fix: 'Use another pool, or change that setting or the labels that it selects.',
  };
}

/** What is wrong with the Service itself, whatever the pools hold. */
export function whyInvalid(service: MetalLbService, { policy, fixed, malformed }: Request): Cause | undefined {
  const { families } = service;
  if (malformed) return malformed;
  if (families.length === 0) return misconfigured('It has no cluster IP, without which MetalLB assigns nothing.', '');
  if (policy === 'RequireDualStack' && families.length < 2) {
    return misconfigured('It requires dual stack but has one cluster IP.', 'Change its ipFamilyPolicy.');
  }
  if (steeredTo(service) !== undefined) return undefined;
  if (fixed && (fixed.length !== families.length || !fixed.every((each) => families.includes(familyOf(each))))) {
    const expected = families.map((family) => `one IPv${family}`).join(' and ');
    return misconfigured(
      'Its fixed addresses do not match its cluster IPs.',
      `Give ${expected} address, or change its ipFamilies and ipFamilyPolicy.`,
    );
  }
  return undefined;
}

/** `home` and `otherHome` are the pools in which the Service's fixed addresses lie; `named` is the one it asks for. */
export function whyWrongPool(
  service: MetalLbService,
  home: PoolRules | undefined,
  otherHome: PoolRules | undefined,
  named: PoolRules | undefined,
): Cause | undefined {
  if (!home) return undefined;
  if (otherHome) {
    return misconfigured(
      `Its fixed addresses lie in two pools, ${home.name} and ${otherHome.name}, and MetalLB needs both in one.`,
      'Choose two addresses of one pool.',
    );
  }
  if (named && home !== named) {
    return misconfigured(
      `It names the pool ${named.name}, but its fixed address lies in ${home.name}.`,
      'Change the address or the address-pool annotation.',
    );
  }
  return home.admits(service) ? undefined : notAdmitted(home);
}
