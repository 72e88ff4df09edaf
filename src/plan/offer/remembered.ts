// Remembers whose each address is: by a reservation, under `remember`, or because a Service holds it by request. It is
// noted while it is held, since the Service may go while poolsync is down.
import { type Address, familyOf, formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather } from '../../core/collections.ts';
import type { Remembered } from '../../ledger/types.ts';
import { idOf, refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { homeFinder, type Inventory, mapPools, type Pool, withRecord } from '../pool.ts';
import { oldestFirst, withinBounds } from './remembered-bounds.ts';
import { reservationsIn } from './reservations.ts';

const NONE: readonly never[] = [];

export function remember(context: PlanContext, inventory: Inventory): Inventory {
  const { observation, policies, memory } = context;
  const pools = [...inventory.pools.values()];
  const before = new Map<string, Remembered[]>();
  for (const each of gather(pools, ({ record }) => record.remembered)) append(before, each.service, each);
  // What did not fit in the ledger lasts as long as the process.
  for (const each of memory?.unstored ?? NONE)
    if (!before.get(each.service)?.some(({ address }) => address === each.address)) append(before, each.service, each);
  const reservations = reservationsIn(policies);
  const notesAll = pools.some(({ policy }) => policy.remember > 0);
  // By name alone, so that a few notes do not cost an id for each of the other Services.
  const names = new Set([...before.keys(), ...reservations.keys()].map((id) => id.slice(id.indexOf('/') + 1)));
  const services = new Map<string, Service>();
  for (const service of observation.services)
    if (notesAll || service.isRequested || names.has(service.name)) services.set(idOf(service), service);
  if (names.size + services.size === 0) return inventory;

  const earlier = gather([...before.values()], (own) => own);
  const notes = new Notes(context, inventory, earlier);
  const all: Remembered[] = [];
  for (const id of new Set([...before.keys(), ...reservations.keys(), ...services.keys()]))
    all.push(...notes.next(id, before.get(id) ?? NONE, services.get(id)));

  const byPool = new Map<string | undefined, Remembered[]>();
  for (const each of withinBounds(all, earlier)) append(byPool, notes.poolOf(each)?.name, each);
  return mapPools(inventory, (pool) => withRecord(pool, { remembered: byPool.get(pool.name) ?? [] }));
}

class Notes {
  readonly #context: PlanContext;
  readonly #inventory: Inventory;
  readonly #homeOf: (address: Address) => Pool | undefined;
  /** The addresses that wait for a Service which has gone. */
  readonly #awaited: ReadonlySet<Address>;

  constructor(context: PlanContext, inventory: Inventory, earlier: readonly Remembered[]) {
    this.#awaited = new Set(earlier.filter(({ by, since }) => by && since !== undefined).map(({ address }) => address));
    this.#context = context;
    this.#inventory = inventory;
    this.#homeOf = homeFinder(inventory);
  }

  /** The pool that has the address, or else the one that is to get it, or the first that could come to carve it. */
  poolOf({ address, service, by }: Remembered): Pool | undefined {
    const { pools } = this.#inventory;
    const reservation = by === 'reservation' ? reservationsIn(this.#context.policies).get(service) : undefined;
    return (
      this.#homeOf(address) ??
      (reservation && pools.get(reservation.pool)) ??
      [...pools.values()].find(({ policy: { offer } }) => !offer.billed && offer.space.has(address))
    );
  }

  /** What is to be remembered for this name from now on. `service` is the one that has the name now. */
  next(id: string, earlier: readonly Remembered[], service: Service | undefined): Remembered[] {
    const reservation = reservationsIn(this.#context.policies).get(id);
    const reserved: readonly Address[] = reservation?.addresses ?? NONE;
    const notes = earlier.slice();
    for (const address of reserved.concat(service?.held ?? NONE))
      if (!notes.some((note) => note.address === address)) notes.push({ address, service: id });
    // A name gets one address of each family back: that of its reservation, or else the one that it had first.
    const claimed = reserved.map(familyOf);
    const claims = notes.map((note) => {
      let by: Remembered['by'] = reserved.includes(note.address) ? 'reservation' : undefined;
      if (!claimed.includes(familyOf(note.address)))
        by = this.#claimOn(note, service, reservation?.addresses.length === 0);
      if (by) claimed.push(familyOf(note.address));
      return this.#updated(note, service, by);
    });
    return claims.filter((note) => (note.by ?? note.requested) !== undefined && this.poolOf(note) !== undefined);
  }

  #claimOn(note: Remembered, service: Service | undefined, isReserved: boolean): Remembered['by'] {
    const { now, decide, memory } = this.#context;
    const isHeld = service?.held.includes(note.address) ?? false;
    const home = this.#homeOf(note.address);
    if (!home || (!isHeld && !note.by)) return undefined;
    if (isReserved) return 'reservation';
    const { remember } = home.policy;
    if (isHeld) return remember > 0 ? 'remember' : undefined;

    // A newcomer may get such an address just as it leaves the pool, and is then renumbered. That gives it no claim.
    const mayBeRenumbered = service && (!memory || service.moved?.from.includes(note.address));
    if (note.since === undefined && mayBeRenumbered && this.#awaited.has(note.address)) return undefined;
    // A Service that has had other addresses for longer than that is settled, as one may be after a ledger is restored.
    const settledSince = service?.held.length ? service.heldSince : Infinity;
    const until = Math.min(note.since ?? now, settledSince) + remember;
    if (until <= now) return undefined;
    if (service?.hasOwnRequest && service.held.length > 0) {
      if (note.since !== undefined) forgo(this.#context, home, note, 'it asks for another address itself', service);
      return undefined;
    }
    decide.requeue(until);
    return 'remember';
  }

  /** Returns the same note if nothing changes, since there may be one for each Service. */
  #updated(note: Remembered, service: Service | undefined, by: Remembered['by']): Remembered {
    const { now, decide, held } = this.#context;
    const { address } = note;
    const isHeld = service?.held.includes(address) ?? false;
    const since = isHeld || by === 'reservation' ? undefined : (note.since ?? now);
    const closedUntil =
      note.requested && since !== undefined && !held.has(address)
        ? since + (this.poolOf(note)?.policy.releaseAfter ?? 0)
        : 0;
    decide.requeue(closedUntil);
    const requested =
      (by !== 'reservation' && (isHeld ? service?.isRequested === true : closedUntil > now)) || undefined;
    if (by === note.by && since === note.since && requested === note.requested) return note;
    return { address, service: note.service, by, requested, since, peak: since === undefined ? undefined : note.peak };
  }
}

/** Tells that an address no longer waits for its Service: on that, if it is there, and else on the pool. */
export function forgo({ decide }: PlanContext, pool: Pool, note: Remembered, reason: string, service?: Service): void {
  const subject = `${formatAddress(note.address)} for ${note.service}`;
  decide.action({ type: 'forget', pool: pool.name, subject, reason, scope: service && refTo(service) });
}

/** The addresses that would be room if they were forgotten, in the order in which they give way. */
export function forgettable({ mentioned, model }: PlanContext, pool: Pool): Address[] {
  const { name, record, policy, closures, entries } = pool;
  if (record.remembered.length === 0) return [];
  const active = gather(record.blocks, ({ state, usable }) => (state === 'active' ? usable : []));
  const ours = new RangeSet([...policy.addresses, ...gather(active, (range) => entries.barred.outside(range))]);
  // An address of several sharers is as old as the last of them to go.
  const newestFirst = oldestFirst(record.remembered).reverse();
  return [...new Set(newestFirst.map(({ address }) => address))]
    .reverse()
    .filter(
      (address) => ours.has(address) && !mentioned.has(address) && model.capacity(name, RangeSet.of([address])) > 0,
    )
    .filter((address) => closures.every(({ reason, addresses }) => reason === 'remembered' || !addresses.has(address)));
}

export function forget(context: PlanContext, pool: Pool, addresses: readonly Address[]): Pool {
  if (addresses.length === 0) return pool;
  const forgotten = RangeSet.of(addresses);
  const closures = pool.closures.map((each) =>
    each.reason === 'remembered' ? { ...each, addresses: each.addresses.without(forgotten) } : each,
  );
  for (const note of pool.record.remembered)
    if (note.by && forgotten.has(note.address))
      forgo(context, pool, note, 'another Service needs it, and the pool cannot grow');
  const remembered = pool.record.remembered.filter(({ address }) => !forgotten.has(address));
  return withRecord({ ...pool, closures }, { remembered });
}
