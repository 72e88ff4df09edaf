// Cilium's LB-IPAM sleeps while there is no pool. Any first pool wakes it, and it then erases from the status of each of
// its Services whatever that pool does not list for it. So poolsync creates none while that would cost a Service anything.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Cause } from '../../core/condition.ts';
import { nameSome } from '../service.ts';
import { type PoolShape, selects } from './eligibility.ts';
import type { Served } from './service.ts';

export function showsSomething({ held, hostname }: Served): boolean {
  return held.length > 0 || hostname !== undefined;
}

/** Those of the Services that would lose something if this pool came first, with these addresses. */
export function erasedBy(pool: PoolShape, ranges: readonly Range[], showing: readonly Served[]): Served[] {
  const listed = new RangeSet(ranges);
  return showing.filter((service) => {
    const { held, hostname, request } = service;
    const isKept = (address: bigint): boolean =>
      listed.has(address) && (request.fixed.length === 0 || request.fixed.includes(address));
    return hostname !== undefined || !selects(pool, service) || !held.every(isKept);
  });
}

export function foreignAddresses(erased: readonly Served[]): Cause {
  return {
    reason: 'ForeignAddresses',
    message: `No pool is created, because a first pool would make Cilium erase the address that another load balancer gave to ${nameSome(erased)}.`,
    fix: "To leave Services without a class to that one, set Cilium's default-lb-service-ipam to none. To move them to Cilium, list all their addresses in one pool that selects them, or create several while Cilium's operator is stopped.",
  };
}
