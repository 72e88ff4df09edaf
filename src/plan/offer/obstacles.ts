// Why poolsync must not ask for a Service's own address now.
import { familyOf, type Address } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached, gather } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { Remembered } from '../../ledger/types.ts';
import type { Wish } from '../../targets/requests.ts';
import { nameSome, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import type { Closure, Inventory, Pool } from '../pool.ts';
import type { Attempts } from './attempts.ts';
import { offerOf, rangesOn } from './offer.ts';
import { contested } from './reservations.ts';

/** A Service that lacks an address which is its own. */
export interface Claim extends Wish {
  readonly missing: readonly Remembered[];
  readonly isReserved: boolean;
}

/** A remembered address is given up if the obstacle `isFinal`. A reserved one always waits for it to pass. */
interface Obstacle extends Cause {
  readonly isFinal?: boolean;
}

export function obstaclesTo(
  context: PlanContext,
  inventory: Inventory,
  live: LiveDemand,
  claims: readonly Claim[],
  attempts: Attempts,
): Map<Claim, Obstacle> {
  const obstacles = new Map<Claim, Obstacle>();
  if (claims.length === 0) return obstacles;
  const { model, observation } = context;
  const wished = RangeSet.of(gather(claims, ({ addresses }) => addresses));
  const users = new Map<Address, Service[]>();
  for (const service of observation.services)
    for (const address of service.mentioned) if (wished.has(address)) append(users, address, service);
  const usersOf = ({ service, missing }: Claim): Service[] =>
    gather(missing, ({ address }) => users.get(address) ?? []).filter((each) => each !== service);

  const claimants = new Set(claims.map(({ service }) => service));
  const checkIn = cached((name: string) =>
    poolCheck(context, inventory.pools.get(name) as Pool, live, wished, claimants),
  );
  for (const claim of claims) {
    const outsiders = usersOf(claim).filter((each) => !model.requests.serves(each));
    const obstacle =
      (outsiders.length > 0 ? taken(outsiders, true) : undefined) ??
      checkIn(claim.pool)(claim) ??
      attempts.whyNotNow(claim.service);
    if (obstacle) obstacles.set(claim, obstacle);
  }

  // A Service that moves leaves its address to the next, so two can swap. One that is refused stays, and may block another.
  for (let isSettled = false; !isSettled;) {
    const wishes = claims.filter((each) => !obstacles.has(each));
    const moving = new Set(wishes.map(({ service }) => service));
    const others = new Set(gather(wishes, usersOf).filter((each) => !moving.has(each)));
    const refusals = wishes.length > 0 ? model.requests.refusals(wishes, [...others]) : new Map<Service, Cause>();
    for (const claim of wishes) {
      const cause = refusals.get(claim.service);
      if (cause) obstacles.set(claim, refused(claim, cause, usersOf(claim), claimants));
    }
    isSettled = refusals.size === 0;
  }
  return obstacles;
}

function refused(
  { isReserved, missing }: Claim,
  cause: Cause,
  users: readonly Service[],
  claimants: ReadonlySet<Service>,
): Obstacle {
  const [{ address }] = missing as [Remembered];
  if (cause.reason !== 'AddressTaken' || users.length === 0)
    return unmet(`the load balancer would refuse a request for it. ${cause.message}`, cause.fix, true);
  const isHeld = users.some(({ held }) => missing.some((note) => held.includes(note.address)));
  if (isReserved && !isHeld && users.every(({ hasOwnRequest }) => hasOwnRequest))
    return { ...contested(address, users), isFinal: true };
  // A holder that has an address of its own to go to may yet leave.
  const isFinal = users.some((each) => !claimants.has(each));
  return { ...taken(users, isFinal), fix: isReserved ? `poolsync evicts nobody. ${cause.fix}` : cause.fix };
}

function taken(users: readonly Service[], isFinal: boolean): Obstacle {
  return unmet(`${nameSome(users)} has taken it.`, 'Move that Service.', isFinal);
}

function unmet(message: string, fix: string, isFinal = false): Obstacle {
  return { reason: 'NotGivenBack', message, fix, isFinal };
}

const CLOSED_TO_ALL: Partial<Record<Closure['reason'], string>> = {
  lost: 'its provider has taken it back.',
  excluded: 'it is excluded.',
  cluster: 'the cluster uses it, or it may be an end of a subnet.',
};

const CLOSED_TO_MEMORY: typeof CLOSED_TO_ALL = {
  ...CLOSED_TO_ALL,
  draining: 'it is draining.',
  reserved: 'it is reserved for another Service.',
};

/** Tells why the pool could not put a claim's addresses on offer right away. */
function poolCheck(
  context: PlanContext,
  pool: Pool,
  live: LiveDemand,
  wished: RangeSet,
  claimants: ReadonlySet<Service>,
): (claim: Claim) => Obstacle | undefined {
  const { model, unwritable, ledgerFailure, now } = context;
  const { name, policy, object, closures } = pool;
  const offer = offerOf(context, { ...pool, asked: wished });
  // Where a request needs no pool, an address that the pool leaves out on purpose will do.
  const leftOut = offer.withheld
    .flatMap(({ range }) => model.leaveOut(name).inside(range))
    .flatMap((range) => pool.unconfirmed?.outside(range) ?? range);
  const available = new RangeSet([...rangesOn(offer), ...leftOut]);
  const listed = new RangeSet(object.entries);
  const fault = model.frozenBy?.(name) ?? unwritable.get(name) ?? ledgerFailure;
  const requests = live.demand.anyAddress.filter(
    ({ growable, heedsReserving }) => growable.includes(name) && !(policy.declared && heedsReserving),
  );

  return ({ service, missing }) => {
    for (const { address, by } of missing) {
      const words = by === 'reservation' ? CLOSED_TO_ALL : CLOSED_TO_MEMORY;
      const why = closures
        .map(({ reason, addresses }) => (addresses.has(address) ? words[reason] : undefined))
        .find(Boolean);
      if (why) return unmet(why, 'Reserve another address.', true);
      if (!available.has(address)) return unmet(`pool ${name} cannot offer it now.`, 'See the problems of that pool.');
    }
    if (model.requests.areRecords || service.ourRequest?.length || missing.every(({ address }) => listed.has(address)))
      return undefined;
    if (fault) return unmet(fault.message, fault.fix);
    const rivals = requests
      .filter(({ families }) => missing.some(({ address }) => families.includes(familyOf(address))))
      .map((request) => request.service);
    const starved = rivals.filter((each) => !claimants.has(each) && each.seenAt + ALLOCATOR_WAIT_MS <= now);
    // The address enters the pool only once its rivals are served. A Service that holds another would be down until then.
    const waiting = service.held.length > 0 ? rivals.filter((each) => each !== service) : starved;
    return waiting.length > 0
      ? unmet(`${nameSome(waiting)} would take it for want of any other.`, 'See why that Service waits.')
      : undefined;
  };
}
