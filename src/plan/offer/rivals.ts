// Gets a fixed address to the Service that asks for it. An allocator reserves nothing: if 192.0.2.5 enters the pool for one
// Service while another waits for any address, that rival may get it. So it enters only when no rival can.
import { type Address, type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { EVERYTHING, RangeSet } from '../../addresses/range-set.ts';
import { cached, gather, once } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { AnyAddressRequest, Demand, ReadyFixedRequest } from '../../targets/contract.ts';
import { nameSome } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import type { Pool } from '../pool.ts';
import { closedIn } from './offer.ts';

/** One Service that takes any address is a sign of more, for this long. */
const ARRIVING_MS = 1000;

export interface Contention {
  /** They wait for a later pass. */
  readonly contested: RangeSet;
  /** They go to the end of the list, behind the room that their rivals have. */
  readonly last: RangeSet;
  /** An address enters although its rivals have no room, so the pool is to be closed to them. */
  readonly needsReserving: boolean;
  /** It stays closed however long the allocator takes, as poolsync takes its own requests back in time. */
  readonly staysReserved: boolean;
  /** By UID: why a Service's wait does not end by itself. */
  readonly causes: ReadonlyMap<string, Cause>;
}

/** The waiting Services that could take an address of this family. One that needs both takes none unless the pool `offers` both. */
export function rivalsFor(
  { anyAddress }: Demand,
  pool: string,
  family: Family,
  offers: (family: Family) => boolean,
): AnyAddressRequest[] {
  const offered = cached(offers);
  return anyAddress.filter(
    ({ growable, families, needs }) =>
      growable.includes(pool) && families.includes(family) && (needs !== 'all' || families.every(offered)),
  );
}

/** `offered` is all of ours that the pool would have after this pass, were nothing contested. */
export function contentionIn(
  context: PlanContext,
  pool: Pool,
  owners: readonly ReadyFixedRequest[],
  offered: readonly Range[],
  { demand, balances, placed, returning }: Growth,
): Contention {
  const { name, policy, object, record } = pool;
  const listed = new RangeSet(object.entries);
  const present = listed.with(offered);
  const closed = closedIn(pool);
  const owed = RangeSet.of(gather(owners, ({ addresses }) => addresses));
  const absent = EVERYTHING.without(present);
  const roomIn = cached((family: Family) => demand.free(name, family, absent.with(closed.ranges)));

  const rivalsIn = cached((family: Family) => {
    const all = rivalsFor(demand, name, family, (each) => roomIn(each) > 0 || owed.only(each).size > 0n);
    const canSplit = context.model.smallestEntry(name, family) === 1;
    const takes = (each: Family): boolean => (balances.get(name)?.[each].taken ?? 0) > 0;
    const { taken = 0, free = 0 } = balances.get(name)?.[family] ?? {};
    // A rival that only shares may be waiting for this very address. One that makes do with its other family comes back.
    const isComing = (rival: AnyAddressRequest): boolean =>
      placed.has(rival) &&
      (placed.get(rival) !== name || takes(family) || (rival.needs === 'some' && rival.families.some(takes)));
    return {
      all,
      canSplit,
      // Counted as though none shares, since any of them may take a free address instead.
      haveRoom: all.length === 0 || (canSplit && roomIn(family) >= all.length),
      isRoomComing: all.some(isComing),
      starved: all.filter((rival) => !placed.has(rival) || (placed.get(rival) === name && taken > free)),
      canBeKeptOut: policy.declared && all.every(({ heedsReserving }) => heedsReserving),
    };
  });

  // Until they have asked for their own addresses, they would take any.
  const areOthersReturning = returning.some(({ growable }) => growable.includes(name));
  const promised = new Set(record.remembered.flatMap(({ by, address }) => (by ? address : [])));
  const hasNoneBehind = !context.model.ranking?.behind(name).length;

  const calmAt = once(() => {
    const served = context.observation.services.filter(({ held, isRequested }) => held.length > 0 && !isRequested);
    const takers = [...served, ...demand.anyAddress.map(({ service }) => service)];
    return takers.reduce((latest, { seenAt }) => Math.max(latest, seenAt), -Infinity) + ARRIVING_MS;
  });
  const areArriving = (): boolean => calmAt() > context.now;

  const [contested, last]: [Address[], Address[]] = [[], []];
  const causes = new Map<string, Cause>();
  let [needsReserving, staysReserved] = [false, false];
  const newest = record.blocks.reduce(
    (latest, { since, cidr }) => (cidr && owed.overlaps(cidr) ? Math.max(latest, since) : latest),
    0,
  );
  for (const { service, addresses } of owners) {
    const entering = addresses.filter((each) => !listed.has(each));
    if (entering.length === 0 && !service.ourRequest) continue;
    const rivals = entering.map((each) => rivalsIn(familyOf(each)));
    const unsettled = rivals.filter(({ haveRoom }) => !haveRoom);
    const waits = (): boolean => context.decide.waitUntil(Math.max(service.seenAt, newest) + ALLOCATOR_WAIT_MS);
    const starved = unsettled.flatMap((each) => (each.canBeKeptOut ? [] : each.starved));
    // The rivals' room may lie in the same aggregate, so under an aggregation length the address cannot wait.
    const mayWait = rivals.every(({ canSplit }) => canSplit);
    // A Service takes its two addresses together, so one that entered alone would lie open to anybody.
    const isIncomplete = entering.some((each) => !present.has(each));
    const isUnsettled =
      unsettled.some(({ isRoomComing }) => isRoomComing) || (areOthersReturning && entering.length > 0);

    // Where the pool cannot be closed, the next Service to come would take it, so it waits for a pause in their coming.
    // One that poolsync asks for does not, as that request is soon taken back.
    const awaitsCalm = (): boolean =>
      !!context.model.cannotReserve &&
      !service.ourRequest &&
      entering.some((each) => !context.held.has(each)) &&
      context.decide.waitUntil(Math.min(calmAt(), service.seenAt + ALLOCATOR_WAIT_MS));

    if (mayWait && (isIncomplete || (isUnsettled && waits()) || awaitsCalm())) {
      contested.push(...entering);
    } else if (mayWait && starved.length > 0) {
      contested.push(...entering);
      causes.set(service.uid, {
        reason: 'AddressContested',
        message: `Its fixed address ${entering.map(formatAddress).join(',')} is kept out of pool ${name}, where ${nameSome(starved.map((each) => each.service))} would take it for want of any other.`,
        fix: 'See why that Service waits. Once it is served or gone, this one gets its address.',
      });
    } else {
      // An address that is promised to a name is kept even from a Service that is created this instant, unless that would spill.
      const isExposed = (each: Address): boolean =>
        promised.has(each) && (hasNoneBehind || roomIn(familyOf(each)) === 0);
      // So is another with no free address before it, if it was closed or Services are arriving.
      const isNext = (each: Address): boolean => roomIn(familyOf(each)) === 0 && (closed.has(each) || areArriving());
      needsReserving ||= unsettled.length > 0 || entering.some((each) => isExposed(each) || isNext(each));
      staysReserved ||= !!service.ourRequest && addresses.some((each) => isExposed(each) && !context.held.has(each));
      if (mayWait) last.push(...entering.filter((each, index) => closed.has(each) || rivals[index]?.all.length !== 0));
    }
  }
  return { contested: RangeSet.of(contested), last: RangeSet.of(last), needsReserving, staysReserved, causes };
}
