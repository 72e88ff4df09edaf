// Nobody's request wins over a reservation. An allocator grants any request for an address that is in a pool, so a reserved
// address enters its pool only for its owner, and only while no other Service would be given it instead.
import { type Address, formatAddress } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather, perObject } from '../../core/collections.ts';
import { type Cause, conditionOn } from '../../core/condition.ts';
import type { Demand, StuckService } from '../../targets/contract.ts';
import { idOf, nameSome, refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, amended } from '../demand/queue.ts';
import { homeFinder, type Inventory, poolCondition } from '../pool.ts';
import type { Policies } from '../policies.ts';

/** By NAMESPACE/NAME. One without addresses is for whichever its Service gets first. */
export const reservationsIn = perObject(
  ({ managed }: Policies) =>
    new Map(
      gather(managed, ({ name, reservations }) =>
        reservations.map(({ service, address = [] }) => [service, { pool: name, addresses: address }] as const),
      ),
    ),
);

/** For each reserved address, the names that it is reserved for. */
const ownersIn = perObject(({ pools }: Inventory) => {
  const owners = new Map<Address, string[]>();
  for (const { record } of pools.values())
    for (const { address, service, by } of record.remembered)
      if (by === 'reservation') append(owners, address, service);
  return owners;
});

/** The same demand, with the requests that a reservation rules out among those that are stuck. */
export function heedingReservations(context: PlanContext, inventory: Inventory, demand: Demand): Demand {
  const owners = ownersIn(inventory);
  if (owners.size === 0) return demand;
  const requests = [...demand.fixed, ...demand.readyFixed];
  // An address that is held stands in its pool, whoever asks for it.
  const isClosed = (address: Address): boolean => owners.has(address) && !context.held.has(address);
  const rivals = new Map<Address, Service[]>();
  const stuck = new Map<Service, Cause>();
  for (const { service, addresses } of requests) {
    for (const address of addresses.filter((each) => isClosed(each) && !owners.get(each)?.includes(idOf(service)))) {
      append(rivals, address, service);
      stuck.set(service, {
        reason: 'AddressReserved',
        message: `Its fixed address ${formatAddress(address)} is reserved for ${owners.get(address)?.[0] ?? ''}.`,
        fix: 'Choose another address.',
      });
    }
  }
  for (const { service, addresses } of rivals.size > 0 ? requests : []) {
    const address = addresses.find((each) => rivals.has(each));
    const others = address === undefined || stuck.has(service) ? [] : (rivals.get(address) ?? []);
    if (address === undefined || others.length === 0) continue;
    const pool = homeFinder(inventory)(address)?.name;
    const all = service.mentioned.filter((each) => !service.held.includes(each));
    if (pool !== undefined && context.model.requests.refusals([{ service, addresses: all, pool }], others).size > 0)
      stuck.set(service, contested(address, others));
  }
  if (stuck.size === 0) return demand;
  const isAllowed = ({ service }: { service: Service }): boolean => !stuck.has(service);
  return amended(demand, {
    fixed: demand.fixed.filter(isAllowed),
    readyFixed: demand.readyFixed.filter(isAllowed),
    stuck: [
      ...demand.stuck.filter(isAllowed),
      ...[...stuck].map(([service, cause]): StuckService => ({ service, cause })),
    ],
  });
}

export function contested(address: Address, rivals: readonly Service[]): Cause {
  return {
    reason: 'AddressClash',
    message: `Its reserved address ${formatAddress(address)} stays out of the pool while ${nameSome(rivals)} asks for it too, since either could get it.`,
    fix: 'Take that request off.',
  };
}

/**
 * The reserved addresses that strangers got just as they left their pools. The allocator is about to take each back, so
 * one that was put in again for its holder would go to whoever waits.
 */
export function takenWhileLeaving(context: PlanContext, inventory: Inventory): RangeSet {
  const owners = ownersIn(inventory);
  if (owners.size === 0 || context.model.requests.areRecords) return new RangeSet();
  const [taken, settled]: [Address[], Address[]] = [[], []];
  for (const service of context.observation.services) {
    for (const address of service.held) {
      const names = owners.get(address);
      if (!names || context.listingsNear(single(address)).length > 0) continue;
      const isNewcomer =
        !names.includes(idOf(service)) && context.decide.waitUntil(service.heldSince + ALLOCATOR_WAIT_MS);
      (isNewcomer ? taken : settled).push(address);
    }
  }
  return RangeSet.of(taken).without(RangeSet.of(settled));
}

/** Reports the reserved addresses that other Services hold, unless they share them with their owners. */
export function reportTrespassers({ observation, decide }: PlanContext, inventory: Inventory): void {
  const owners = ownersIn(inventory);
  if (owners.size === 0) return;
  const holders = new Map<Address, Service[]>();
  for (const service of observation.services)
    for (const address of service.held) if (owners.has(address)) append(holders, address, service);
  const homeOf = homeFinder(inventory);
  for (const [address, services] of holders) {
    const names = owners.get(address) ?? [];
    if (services.some((each) => names.includes(idOf(each)))) continue;
    const [text, pool] = [formatAddress(address), homeOf(address)];
    for (const service of services.filter(({ hasOwnRequest }) => hasOwnRequest)) {
      const message = `Its address ${text} is reserved for ${names[0] ?? ''}.`;
      decide.condition(
        conditionOn(refTo(service), { reason: 'AddressClash', message, fix: 'Choose another address.' }),
      );
    }
    if (!pool) continue;
    decide.condition(
      poolCondition(pool, {
        reason: 'NotGivenBack',
        message: `${text} is reserved for ${names[0] ?? ''}, and ${nameSome(services)} holds it.`,
        fix: 'poolsync evicts nobody. Delete that Service and create it again, or reserve another address for it.',
      }),
    );
  }
}
