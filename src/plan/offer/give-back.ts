// Gives a Service the addresses that are reserved or remembered for its name, by asking for them in its place. From there
// on it is a request like any other. One that is not granted costs the Service the address that it has, so poolsync asks
// only for what is sure to be granted, and takes back what was not.
import { type Address, familyOf, formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached, gather, once } from '../../core/collections.ts';
import { type Cause, conditionOn } from '../../core/condition.ts';
import type { Remembered } from '../../ledger/types.ts';
import type { Change } from '../../targets/contract.ts';
import type { Wish } from '../../targets/requests.ts';
import { idOf, nameSome, refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import type { Attempt } from '../memory.ts';
import { homeFinder, type Inventory, mapPools, type Pool, withRecord } from '../pool.ts';
import { Attempts } from './attempts.ts';
import { type Closure, offerOf, rangesOn, withClosure } from './offer.ts';
import { byService, forgo } from './remembered.ts';
import { contested, reservationsIn } from './reservations.ts';

export interface GivenBack {
  readonly inventory: Inventory;
  readonly changes: readonly Change[];
  readonly attempts: ReadonlyMap<string, Attempt>;
  /** They are about to ask for their own addresses, so nothing is ordered for them. */
  readonly returning: ReadonlySet<Service>;
}

/** A Service that lacks an address which is its own. */
interface Claim extends Wish {
  readonly missing: readonly Remembered[];
  readonly isReserved: boolean;
}

/** Unless it `isFinal`, a memory waits for it to pass. A reservation always does. */
interface Obstacle extends Cause {
  readonly isFinal?: boolean;
}

export function giveBack(context: PlanContext, inventory: Inventory, live: LiveDemand): GivenBack {
  const attempts = new Attempts(context);
  const claims = claimsIn(context, inventory);
  const obstacles = obstaclesTo(context, inventory, live, claims, attempts);
  const [returning, forgone] = [new Set<Service>(), new Set<Remembered>()];
  const wanted = new Set<Service>();
  for (const claim of claims) {
    const { service, missing, isReserved, pool } = claim;
    const obstacle = obstacles.get(claim);
    const isNew = attempts.isNew(service);
    if (!obstacle) {
      wanted.add(service);
      attempts.ask(claim);
    } else if (obstacle.isFinal && !isReserved) {
      // A dual-stack Service may still get its other address.
      const taken = missing.filter(
        ({ address }) => context.mentioned.has(address) && !service.mentioned.includes(address),
      );
      for (const note of taken.length > 0 ? taken : missing) {
        forgone.add(note);
        forgo(context, inventory.pools.get(pool) as Pool, note, obstacle.message, service);
      }
      context.decide.requeue(context.now + 1);
    } else if (!isNew || obstacle.isFinal) {
      const { reason, fix } = obstacle;
      const message = `It does not get its ${isReserved ? 'reserved' : 'remembered'} address ${describe(missing)}: ${obstacle.message}`;
      context.decide.condition(
        conditionOn(refTo(service), reason === 'AddressClash' ? obstacle : { reason, message, fix }),
      );
    }
    if (isNew && !obstacle?.isFinal && !service.ourRequest?.length) returning.add(service);
  }

  const notes = once(() => byService(gather([...inventory.pools.values()], ({ record }) => record.remembered)));
  const homeOf = once(() => homeFinder(inventory));
  for (const service of context.observation.services) {
    if (!service.ourRequest || wanted.has(service)) continue;
    const own = (notes().get(idOf(service)) ?? []).filter(({ by, address }) => by && service.held.includes(address));
    const isServed =
      !service.hasOwnRequest &&
      service.ourRequest.length > 0 &&
      service.ourRequest.every((each) => service.held.includes(each));
    const [first] = service.ourRequest;
    attempts.takeOff(service, (first === undefined ? undefined : homeOf()(first)?.name) ?? '', isServed ? own : []);
  }

  // An address does not give way to a stranger in the very pass in which its Service asks for it.
  const awaited = RangeSet.of(claims.flatMap(({ service, addresses }) => (returning.has(service) ? addresses : [])));
  const without = (pool: Pool): Pool =>
    withRecord(pool, {
      remembered: pool.record.remembered.flatMap((note) =>
        !forgone.has(note) ? note : note.requested ? { ...note, by: undefined } : [],
      ),
    });
  return {
    inventory:
      claims.length === 0
        ? inventory
        : mapPools(inventory, (pool) => withClosure(forgone.size > 0 ? without(pool) : pool, 'reserved', awaited)),
    changes: attempts.changes,
    attempts: attempts.next(),
    returning,
  };
}

function describe(notes: readonly Remembered[]): string {
  return notes.map(({ address }) => formatAddress(address)).join();
}

/** Reservations come first, and then the requests that stand already. */
function claimsIn(context: PlanContext, inventory: Inventory): Claim[] {
  const { observation, model, policies, decide } = context;
  const reservations = reservationsIn(policies);
  const notes = new Map<string, { note: Remembered; pool: string }[]>();
  for (const { name, record } of inventory.pools.values())
    for (const note of record.remembered)
      if (note.by === 'reservation' || (note.by && note.since !== undefined))
        append(notes, note.service, { note, pool: name });
  if (notes.size + reservations.size === 0) return [];

  const claims = gather(observation.services, (service): Claim[] => {
    const { families, held } = service;
    const id = idOf(service);
    const own = notes.get(id);
    if (!model.requests.serves(service)) return [];
    const usable = own?.filter(({ note }) => families.includes(familyOf(note.address))) ?? [];
    if (
      reservations.has(id) &&
      usable.length === 0 &&
      held.length > 0 &&
      !own?.some(({ note }) => held.includes(note.address))
    )
      decide.condition(conditionOn(refTo(service), own ? OTHER_FAMILY : NOT_OURS));
    const lacking = usable.filter(({ note }) => !held.includes(note.address));
    const [first] = lacking;
    if (!first) return [];
    const missing = lacking.map(({ note }) => note);
    const isReserved = missing.some(({ by }) => by === 'reservation');
    if (service.hasOwnRequest) {
      if (isReserved && missing.some(({ address }) => !service.mentioned.includes(address)))
        decide.condition(conditionOn(refTo(service), ownRequestWins(missing)));
      return [];
    }
    // A request must name every family. Where nothing is remembered for one, the allocator chooses first.
    const known = [...missing.map(({ address }) => address), ...held, ...(service.ourRequest ?? [])];
    const addresses = [...new Set([...families, ...held.map(familyOf)])].flatMap(
      (family) => known.find((each) => familyOf(each) === family) ?? [],
    );
    if (held.length === 0 && addresses.length < families.length) return [];
    return [{ service, addresses, pool: first.pool, missing, isReserved }];
  });
  const rankOf = ({ isReserved, service }: Claim): number =>
    2 * Number(isReserved) + Number(!!service.ourRequest?.length);
  return claims.sort((a, b) => rankOf(b) - rankOf(a));
}

const NOT_OURS: Cause = {
  reason: 'NotGivenBack',
  message: 'Its address cannot be reserved, because it is in no block of poolsync and under no `addresses`.',
  fix: 'Give the reservation an address, or take that entry over.',
};

const OTHER_FAMILY: Cause = {
  reason: 'NotGivenBack',
  message: 'Its reserved address is of a family that it does not have.',
  fix: 'Change its ipFamilies, or the reservation.',
};

function ownRequestWins(missing: readonly Remembered[]): Cause {
  return {
    reason: 'NotGivenBack',
    message: `It does not get its reserved address ${describe(missing)}: it asks for another itself.`,
    fix: 'Take that request off, or change the reservation.',
  };
}

function obstaclesTo(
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
  if (cause.reason !== 'AddressTaken' || users.length === 0) {
    const message = `the load balancer would refuse a request for it. ${cause.message}`;
    return { reason: 'NotGivenBack', message, fix: cause.fix, isFinal: true };
  }
  const isHeld = users.some(({ held }) => missing.some((note) => held.includes(note.address)));
  if (isReserved && !isHeld && users.every(({ hasOwnRequest }) => hasOwnRequest))
    return { ...contested(address, users), isFinal: true };
  // A holder that has an address of its own to go to may yet leave.
  return {
    ...taken(
      users,
      users.some((each) => !claimants.has(each)),
    ),
    fix: isReserved ? `poolsync evicts nobody. ${cause.fix}` : cause.fix,
  };
}

function taken(users: readonly Service[], isFinal: boolean): Obstacle {
  return { reason: 'NotGivenBack', message: `${nameSome(users)} has taken it.`, fix: 'Move that Service.', isFinal };
}

const CLOSED_TO_ALL: Partial<Record<Closure['reason'], string>> = {
  lost: 'its provider has taken it back.',
  excluded: 'it is excluded.',
  cluster: 'the cluster uses it.',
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
  const rivals = live.demand.anyAddress
    .filter(({ growable, heedsReserving }) => growable.includes(name) && !(policy.declared && heedsReserving))
    .map(({ service }) => service);
  const starved = rivals.filter((each) => !claimants.has(each) && each.seenAt + ALLOCATOR_WAIT_MS <= now);
  const unmet = (message: string, fix: string, isFinal = false): Obstacle => ({
    reason: 'NotGivenBack',
    message,
    fix,
    isFinal,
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
    const waiting = service.held.length > 0 ? rivals.filter((each) => each !== service) : starved;
    return waiting.length > 0
      ? unmet(`${nameSome(waiting)} would take it for want of any other.`, 'See why that Service waits.')
      : undefined;
  };
}
