// Puts off an order while chance decides whether it is needed. Say that Service A may use the pools lan and dmz, and B only
// dmz. If each pool grew by one address, A might get dmz's. Then dmz would grow again, and lan's address would stay spare.
// So such pools take turns: one orders only once the allocator has given out what the other has or is getting.
import { type Family, familyOf } from '../../addresses/address.ts';
import { append, cached, distinctBy } from '../../core/collections.ts';
import type { AnyAddressRequest, Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import type { Placement } from '../demand/placement.ts';
import { ALLOCATOR_WAIT_MS } from '../demand/queue.ts';
import type { Capacities } from './capacity.ts';

export function takeTurns(
  context: PlanContext,
  capacities: Capacities,
  demand: Demand,
  placed: Placement['placed'],
  family: Family,
): void {
  const growing = [...capacities.values()].map((each) => each[family]).filter(({ shortfall }) => shortfall > 0);
  if (growing.length === 0) return;

  const waitingIn = new Map<string, AnyAddressRequest[]>();
  for (const [request, pool] of placed) if (request.families.includes(family)) append(waitingIn, pool, request);
  const kindsIn = cached((pool: string) => distinctBy(waitingIn.get(pool) ?? [], ({ growable }) => growable));
  const mayUse = (from: string, to: string): boolean => kindsIn(from).some(({ growable }) => growable.includes(to));
  const mayDisplace = (from: string, to: string): boolean =>
    mayUse(from, to) && kindsIn(to).some(({ growable }) => !growable.includes(from));

  const supplied = [...waitingIn.keys()].filter((pool) => {
    const capacity = capacities.get(pool)?.[family];
    return (capacity ? capacity.free + capacity.incoming : demand.free(pool, family)) > 0;
  });
  const exposed = poolsWithOpenFixed(context, demand, family);
  for (const capacity of growing) {
    const { name } = capacity.pool;
    const isUncertain =
      exposed.some((pool) => mayUse(name, pool)) ||
      supplied.some((pool) => mayDisplace(name, pool) || mayDisplace(pool, name));
    const since = waitingIn.get(name)?.reduce((first, { service }) => Math.min(first, service.seenAt), Infinity) ?? 0;
    if (isUncertain && context.decide.waitUntil(since + ALLOCATOR_WAIT_MS)) capacity.orderLimit = 0;
    else supplied.push(name);
  }
}

/** The pools that list an address which one Service asks for, and which another may yet get in its place. */
function poolsWithOpenFixed(context: PlanContext, { readyFixed }: Demand, family: Family): string[] {
  const open = readyFixed.filter(({ addresses, pool }) =>
    addresses.some(
      (address) => familyOf(address) === family && !context.held.has(address) && context.listedIn(pool).has(address),
    ),
  );
  return [...new Set(open.map(({ pool }) => pool))];
}
