// Gives a Service the addresses that are reserved or remembered for its name, by asking for them in its place. From there
// on it is a request like any other. One that is not granted costs the Service the address that it has, so poolsync asks
// only for what is sure to be granted, and takes back what was not.
import { type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather } from '../../core/collections.ts';
import { type Cause, conditionOn } from '../../core/condition.ts';
import type { Remembered } from '../../ledger/types.ts';
import type { Change } from '../../targets/contract.ts';
import { idOf, refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import type { LiveDemand } from '../demand/queue.ts';
import type { Attempt } from '../memory.ts';
import { type Inventory, mapPools, type Pool, withRecord } from '../pool.ts';
import { Attempts } from './attempts.ts';
import { type Claim, obstaclesTo } from './obstacles.ts';
import { withClosure } from './offer.ts';
import { forgo } from './remembered.ts';
import { reservationsIn } from './reservations.ts';

export interface GivenBack {
  readonly inventory: Inventory;
  readonly changes: readonly Change[];
  readonly attempts: ReadonlyMap<string, Attempt>;
  /** They are about to ask for their own addresses, so nothing is ordered for them. */
  readonly returning: ReadonlySet<Service>;
}

export function giveBack(context: PlanContext, inventory: Inventory, live: LiveDemand): GivenBack {
  const attempts = new Attempts(context, live.queue.progressAt);
  const claims = claimsIn(context, inventory);
  const obstacles = obstaclesTo(context, inventory, live, claims, attempts);
  const [wanted, returning, forgone] = [new Set<Service>(), new Set<Service>(), new Set<Remembered>()];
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
        conditionOn(
          refTo(service),
          reason === 'AddressClash' || reason === 'BadReservation' ? obstacle : { reason, message, fix },
        ),
      );
    }
    if (isNew && !obstacle?.isFinal && !service.ourRequest?.length) returning.add(service);
  }

  for (const service of context.observation.services)
    if (service.ourRequest && !wanted.has(service)) attempts.takeOff(service);

  // An address does not give way to a stranger in the very pass in which its Service asks for it.
  const awaited = RangeSet.of(claims.flatMap(({ service, addresses }) => (returning.has(service) ? addresses : [])));
  const withoutForgone = (pool: Pool): Pool =>
    withRecord(pool, {
      remembered: pool.record.remembered.flatMap((note) =>
        !forgone.has(note) ? note : note.requested ? { ...note, by: undefined } : [],
      ),
    });
  return {
    inventory:
      claims.length === 0
        ? inventory
        : mapPools(inventory, (pool) =>
            withClosure(forgone.size > 0 ? withoutForgone(pool) : pool, 'reserved', awaited),
          ),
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
  const isSynced = [...inventory.pools.values()].every(({ synced }) => synced);

  const claims = gather(observation.services, (service): Claim[] => {
    const { families, held } = service;
    const id = idOf(service);
    const own = notes.get(id);
    if (!model.requests.serves(service)) return [];
    const usable = own?.filter(({ note }) => families.includes(familyOf(note.address))) ?? [];
    const isUnbound = reservations.has(id) && usable.length === 0 && held.length > 0;
    if (isUnbound && isSynced && !own?.some(({ note }) => held.includes(note.address)))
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
    // A request must name every family that the pool has. Where nothing is remembered for one, the allocator chooses first.
    const known = [...missing.map(({ address }) => address), ...held, ...(service.ourRequest ?? [])];
    const addresses = [...new Set([...families, ...held.map(familyOf)])].flatMap(
      (family) => known.find((each) => familyOf(each) === family) ?? [],
    );
    const isOpen = (family: Family): boolean =>
      !addresses.some((each) => familyOf(each) === family) &&
      hasFamily(inventory.pools.get(first.pool) as Pool, family);
    if (held.length === 0 && !service.ourRequest?.length && families.some(isOpen)) return [];
    return [{ service, addresses, pool: first.pool, missing, isReserved }];
  });
  const rankOf = ({ isReserved, service }: Claim): number =>
    2 * Number(isReserved) + Number(!!service.ourRequest?.length);
  return claims.sort((a, b) => rankOf(b) - rankOf(a));
}

function hasFamily({ policy, object }: Pool, family: Family): boolean {
  const ranges = [...policy.addresses, ...object.entries];
  return policy.offer.families.includes(family) || ranges.some(({ first }) => familyOf(first) === family);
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
