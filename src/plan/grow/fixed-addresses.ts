// Gets particular addresses: those under `keep` or `reservations`, and those that Services show or ask for.
import { isDeepStrictEqual } from 'node:util';
import { type Address, familyOf, formatAddress } from '../../addresses/address.ts';
import { blockAround, contains, formatRange, type Range, single, sizeOf } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once, perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { blockSizes } from '../../core/offer.ts';
import type { Demand, FixedRequest } from '../../targets/contract.ts';
import { idOf, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import { retiredAt } from '../fit.ts';
import type { Claim } from '../memory.ts';
import { type Inventory, type Pool, poolCondition, spokenFor } from '../pool.ts';
import { offerOf, rangesOn } from '../offer/offer.ts';
import { Acquisitions } from './acquisitions.ts';
import { ClaimLimits } from './claim-limits.ts';
import { whyNotOrder } from './limits.ts';
import type { PoolLimits } from './sizing.ts';

/** A Service whose fixed address is in no pool yet. Without a `cause`, the address is on its way. */
export interface PendingClaim {
  readonly service: Service;
  readonly cause?: Cause;
  /** The pool that is getting the address, once one has been chosen. */
  readonly pool?: string;
}

export interface Claimed {
  /** With the pools as they will be, claimed addresses included. */
  readonly demand: Demand;
  readonly pending: readonly PendingClaim[];
  readonly claims: readonly Claim[];
}

export function claimFixedAddresses(
  context: PlanContext,
  start: Inventory,
  live: LiveDemand,
): Claimed & { readonly inventory: Inventory } {
  const limits = new ClaimLimits(context, start);
  let inventory = new Round(context, start, limits).claimKept();
  // A new block changes who can share and who still waits, so demand is counted again until a round adds none.
  for (;;) {
    const demand = demandWith(context, inventory, live);
    const round = new Round(context, inventory, limits);
    round.claimShown(demand.shown ?? []);
    const pending = round.claimAll(demand.fixed, new Set(live.ready.values()));
    inventory = round.finish();
    if (!round.hasAcquired) return { inventory, demand, pending, claims: limits.claims };
  }
}

function demandWith(context: PlanContext, { pools }: Inventory, live: LiveDemand): Demand {
  const layout = new Map([...pools].map(([name, pool]) => [name, layoutOf(context, pool)]));
  const isAsNow = [...pools].every(([name, { object }]) =>
    isDeepStrictEqual(new RangeSet(layout.get(name)).ranges, new RangeSet(object.entries).ranges),
  );
  return isAsNow ? live.demand : live.under(layout);
}

/** All that the pool will hold once the fixed addresses that are on their way have come. */
function layoutOf(context: PlanContext, pool: Pool): Range[] {
  const closed = new RangeSet(
    pool.record.intents.flatMap(({ at }) => (at ? pool.closures.flatMap(({ addresses }) => addresses.inside(at)) : [])),
  );
  const idle = closed.size > 0n ? closed.without(pool.asked).without(context.held) : closed;
  const claimed = pool.record.intents.flatMap(({ at }) => (at ? idle.outside(at) : []));
  return [...pool.entries.handWritten, ...rangesOn(offerOf(context, pool)), ...claimed];
}

/** One go through the requests. Each claim sees the blocks that the claims before it have taken. */
class Round {
  readonly #context: PlanContext;
  readonly #start: Inventory;
  readonly #limits: ClaimLimits;
  readonly #acquired: Acquisitions;
  /** Held, but no obstacle to a block around a neighbour: their holders stay where they are if it is claimed. */
  #shown = new RangeSet();
  readonly #spokenFor = once(() => spokenFor(this.#context, this.#start));
  readonly #whyUnpublished = perObject((pool: Pool) => offerOf(this.#context, pool).refusals[0]);

  constructor(context: PlanContext, start: Inventory, limits: ClaimLimits) {
    this.#context = context;
    this.#start = start;
    this.#limits = limits;
    this.#acquired = new Acquisitions(context, start);
  }

  finish(): Inventory {
    return this.#acquired.finish();
  }

  get hasAcquired(): boolean {
    return !this.#acquired.isEmpty;
  }

  claimKept(): Inventory {
    const context = this.#context;
    for (const pool of this.#start.pools.values()) {
      const reserved = pool.record.remembered.flatMap(({ by, address }) => (by === 'reservation' ? address : []));
      const wanted = new Set([...pool.policy.keep, ...reserved]);
      if (!pool.synced || wanted.size === 0) continue;
      const own = new RangeSet([
        ...pool.object.entries,
        ...pool.policy.addresses,
        ...pool.record.blocks.flatMap(({ cidr }) => cidr ?? []),
      ]);
      for (const address of [...wanted].filter((each) => !own.has(each))) {
        // Publishing a held address is left to its holder's own request, since the holder may not be entitled to it.
        if (context.held.has(address) && !context.model.leaveOut(pool.name).has(address)) continue;
        const cause = this.#claimIn(pool.name, [address]);
        if (!cause) continue;
        const setting = settingOf(pool, address);
        const reason =
          setting === 'reservations' && cause.reason === 'AddressUnobtainable' ? 'BadReservation' : cause.reason;
        context.decide.condition(poolCondition(pool, { ...cause, reason, message: `${setting}: ${cause.message}` }));
      }
    }
    return this.finish();
  }

  /** So that the load balancer does not renumber them. If no pool can get the address, the Service takes any other. */
  claimShown(requests: readonly FixedRequest[]): void {
    this.#shown = RangeSet.of(requests.flatMap(({ addresses }) => addresses));
    for (const request of requests) this.#claimFor(request);
  }

  /** `assigning` are the pools in which the allocator is about to serve a Service that would take any address. */
  claimAll(requests: readonly FixedRequest[], assigning: ReadonlySet<string | undefined>): PendingClaim[] {
    const { decide } = this.#context;
    return requests.map((request) => {
      // A Service asks for 192.0.2.5 and 2001:db8::5, and the first lies free in a pool. If another Service is about to
      // be given 192.0.2.5, buying the second would be for nothing, so the claim waits to see.
      const mustWait = assigning.has(request.halfIn) && decide.waitUntil(request.service.seenAt + ALLOCATOR_WAIT_MS);
      return mustWait ? { service: request.service } : this.#claimFor(request);
    });
  }

  /** From the first pool that can get all of the Service's addresses. */
  #claimFor({ service, addresses, pools }: FixedRequest): PendingClaim {
    const causes: Cause[] = [];
    for (const pool of pools) {
      const isManaged = this.#start.pools.has(pool);
      const cause = isManaged ? this.#claimIn(pool, addresses, service) : this.#context.policies.disabled.get(pool);
      if (isManaged && !cause) return { service, pool };
      if (cause && cause.reason !== 'AddressUnobtainable') causes.push(cause);
    }
    const nowhere = 'no pool that this Service may use holds it or can get it from its provider';
    return { service, cause: causes[0] ?? unobtainable(addresses, nowhere) };
  }

  /** Returns why the pool cannot get these addresses, or nothing if they are on their way. Without a Service, they are kept ones. */
  #claimIn(name: string, addresses: readonly Address[], service?: Service): Cause | undefined {
    const acquired = this.#acquired;
    // Until demand is counted again, it is not known whether this Service can share with the one that has just claimed.
    if (addresses.some((address) => acquired.overlaps(single(address)))) return undefined;
    const pool = acquired.pool(name);
    // Which addresses a plug-in can grant is not known until it has answered.
    if (pool.provider.provider.isProvisional) return pool.provider.outage;
    const blocks: Range[] = [];
    for (const address of addresses) {
      const outcome = this.#spokenFor().has(address)
        ? whyNotComing(pool, address, this.#whyUnpublished)
        : this.#newBlockFor(pool, address, service);
      if (outcome && 'reason' in outcome) return outcome;
      if (outcome) blocks.push(outcome);
    }
    const { now, decide } = this.#context;
    const isShown = addresses.some((each) => this.#shown.has(each));
    // A Service that shows the address already would be renumbered while it waits.
    const dueAt = service && !isShown && blocks.length > 0 ? this.#limits.dueAt(service.namespace) : now;
    if (decide.waitUntil(dueAt)) return undefined;
    const reason = service
      ? `${idOf(service)} ${isShown ? 'already shows' : 'asks for'} it`
      : `it is listed under ${settingOf(pool, addresses[0] as Address)}`;
    for (const cidr of pool.synced ? blocks : []) {
      if (!acquired.acquire(pool, { cidr, reason })) break;
      if (service) this.#limits.claims.push({ cidr, namespace: service.namespace, at: now });
    }
    return undefined;
  }

  #newBlockFor(pool: Pool, address: Address, service: Service | undefined): Range | Cause {
    const limits = this.#acquired.limits(pool, familyOf(address));
    const isTaken = (range: Range): boolean =>
      this.#spokenFor().overlaps(range) ||
      this.#acquired.overlaps(range) ||
      this.#shown.outside(range).some((each) => this.#context.held.overlaps(each));
    const block = blockFor(this.#context, pool, address, limits, isTaken);
    if ('reason' in block || !service) return block;
    return this.#limits.whyNot(service.namespace, pool, limits.mostBlocks) ?? block;
  }
}

function settingOf({ policy }: Pool, address: Address): string {
  return policy.keep.includes(address) ? 'keep' : 'reservations';
}

/** The block to get for an address that is not spoken for, or why there is none. */
function blockFor(
  context: PlanContext,
  pool: Pool,
  address: Address,
  limits: PoolLimits,
  isTaken: (range: Range) => boolean,
): Range | Cause {
  const { offer, maxBlockSize } = pool.policy;
  if (!offer.space.has(address)) {
    return unobtainable([address], `it is outside the blocks of pool ${pool.name} and what its provider can grant`);
  }
  const family = familyOf(address);
  const block = blockAround(address, BigInt(Math.min(limits.smallest, maxBlockSize)));
  const need = formatRange(block);
  const retired: Cause = {
    reason: 'Retired',
    message: `${need} is listed under retire in a pool of ${pool.provider.name}.`,
    fix: 'Choose another address, or take it off that list.',
  };
  const objection = retiredAt(context.policies)(pool.policy.provider).overlaps(block) ? retired : undefined;
  const refusal = whyNotOrder(context, pool, { family, need, limits, objection });
  if (refusal) return refusal;
  const neighbours = new RangeSet([single(address)]).outside(block);
  if (offer.space.covers(block) && !neighbours.some(isTaken)) {
    return block;
  }
  if (limits.smallest === blockSizes(offer, family).smallestBlock) {
    return unobtainable([address], `its provider's smallest block there is ${formatRange(block)}, which is not free`);
  }
  return {
    reason: 'AggregationLength',
    message: `The aggregationLength of a BGPAdvertisement of pool ${pool.name} calls for all ${Number(sizeOf(block))} addresses of ${formatRange(block)}, which are not all to be had.`,
    fix: 'Choose another address, or raise that length.',
  };
}

/** For an address that is in some pool or in the ledger already: why it will not turn up in this pool. */
function whyNotComing(
  pool: Pool,
  address: Address,
  whyUnpublished: (pool: Pool) => Cause | undefined,
): Cause | undefined {
  const block = pool.record.blocks.find(({ cidr }) => cidr && contains(cidr, address));
  if (!block) {
    if (pool.policy.addresses.some((range) => contains(range, address))) return whyUnpublished(pool);
    const isOrdered = pool.record.intents.some(({ at }) => at && contains(at, address));
    return isOrdered ? undefined : unobtainable([address], `it belongs to another pool than ${pool.name}`);
  }
  if (block.state === 'gone' || !block.usable.some((range) => contains(range, address))) {
    return unobtainable([address], 'its provider has taken it back or keeps it for itself');
  }
  return whyUnpublished(pool);
}

function unobtainable(addresses: readonly Address[], why: string): Cause {
  return {
    reason: 'AddressUnobtainable',
    message: `The fixed address ${addresses.map(formatAddress).join(',')} cannot be had: ${why}.`,
    fix: "Choose another address, or add this one to the provider's ranges.",
  };
}
