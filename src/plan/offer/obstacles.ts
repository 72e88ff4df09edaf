// Why poolsync must not ask for a Service's own address now.
import { type Address, type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached, gather } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { Remembered } from '../../ledger/types.ts';
import type { Wish } from '../../targets/requests.ts';
import { idOf, nameSome, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import type { Closure, Inventory, Pool } from '../pool.ts';
import type { Attempts } from './attempts.ts';
import { closedIn, offerOf, rangesOn } from './offer.ts';
import { contested, reservationsIn } from './reservations.ts';
import { rivalsFor } from './rivals.ts';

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
  if (claims.length === 0) return new Map();
  const { model, observation } = context;
  const wished = RangeSet.of(gather(claims, ({ addresses }) => addresses));
  const users = new Map<Address, Service[]>();
  for (const service of observation.services)
    for (const address of service.mentioned) if (wished.has(address)) append(users, address, service);
  const usersOf = ({ service, missing }: Claim): Service[] =>
    gather(missing, ({ address }) => users.get(address) ?? []).filter((each) => each !== service);

  const obstacles = clashesAmong(context, claims, usersOf);
  const claimants = new Set(claims.map(({ service }) => service));
  const checkIn = cached((name: string) =>
    poolCheck(context, inventory.pools.get(name) as Pool, live, wished, claimants),
  );
  for (const claim of claims.filter((each) => !obstacles.has(each))) {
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

/** For one address that is reserved for Services which cannot share it. That shows before the address is in any block. */
function clashesAmong(
  context: PlanContext,
  claims: readonly Claim[],
  usersOf: (claim: Claim) => Service[],
): Map<Claim, Obstacle> {
  const claimsOn = new Map<Address, Claim[]>();
  for (const claim of claims)
    for (const { address, by } of claim.missing) if (by === 'reservation') append(claimsOn, address, claim);
  const clashes = new Map<Claim, Obstacle>();
  for (const fellows of claimsOn.values()) {
    const wishers = new Set(fellows.map(({ service }) => service));
    const others = [...new Set(gather(fellows, usersOf))].filter((each) => !wishers.has(each));
    if (wishers.size + others.length < 2) continue;
    const refusals = context.model.requests.refusals(fellows, others);
    const loser = fellows.find(({ service }) => refusals.get(service)?.reason === 'AddressTaken');
    const clash = loser && unshareable(context, loser, refusals.get(loser.service) as Cause, [...others, ...wishers]);
    if (!clash) continue;
    // Nothing says which of them should have it, so none is moved. One that has asked already has no other address left.
    for (const claim of fellows)
      if (refusals.has(claim.service) || !claim.service.ourRequest?.length) clashes.set(claim, clash);
  }
  return clashes;
}

/** The mistake in the config, if all `parties` that hold or want the address have a reservation for it. */
function unshareable(
  { policies }: PlanContext,
  { missing }: Claim,
  cause: Cause,
  parties: readonly Service[],
): Obstacle | undefined {
  const isReservedForAll = ({ address }: Remembered): boolean =>
    parties.every((each) => reservationsIn(policies).get(idOf(each))?.addresses.includes(address));
  const note = missing.find(isReservedForAll);
  if (!note) return undefined;
  return {
    reason: 'BadReservation',
    message: `${formatAddress(note.address)} is reserved for ${nameSome(parties)}, which cannot share it, so none is moved.`,
    fix: `Reserve it for one of them, or let them share it. ${cause.fix}`,
    isFinal: true,
  };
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
  const roomIn = cached((family: Family) => live.demand.free(name, family, closedIn(pool)));
  // The address enters behind the pool's room, so only Services that outnumber that room can get it.
  const rivalsIn = cached((family: Family) => {
    const all = rivalsFor(live.demand, name, family, (each) => roomIn(each) > 0 || wished.only(each).size > 0n);
    const unhindered = all.filter(({ heedsReserving }) => !(policy.declared && heedsReserving));
    const present = roomIn(family) >= all.length ? [] : unhindered.map(({ service }) => service);
    const starved = present.filter((each) => !claimants.has(each) && each.seenAt + ALLOCATOR_WAIT_MS <= now);
    return { present, starved };
  });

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
    // The address enters the pool only once its rivals are served. A Service that holds another would be down until then.
    const waiting = gather(missing, ({ address }) => {
      const { present, starved } = rivalsIn(familyOf(address));
      return service.held.length > 0 ? present.filter((each) => each !== service) : starved;
    });
    return waiting.length > 0
      ? unmet(`${nameSome(waiting)} would take it for want of any other.`, 'See why that Service waits.')
      : undefined;
  };
}
