// Matches what waiting Services and minFree call for against every pool's capacity. Withdrawn blocks that are needed go
// back into their pools; what is still missing is returned as a shortfall.
import { type Address, FAMILIES, type Family } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached, sum } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { type Headroom, headroomFor } from '../../core/headroom.ts';
import { enter } from '../../ledger/lifecycle.ts';
import type { AnyAddressRequest, Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { FixedCounts, type FreeCounts, place, type Placement } from '../demand/placement.ts';
import { expectedUntil } from '../inventory/open-orders.ts';
import { forget } from '../offer/remembered.ts';
import { leakFinder, type Leaks } from '../offer/leaks.ts';
import { blockAction, type Inventory, mapPools, poolCondition, poolIn, replaceBlock } from '../pool.ts';
import { type Balance, type Capacities, Capacity, type Reuse } from './capacity.ts';
import { takeTurns } from './turns.ts';

export interface Supply extends Pick<Placement, 'entitled'> {
  /** Whether a pool has one behind it whose room poolsync cannot withhold. */
  readonly leaks: Leaks;
  /** By pool. */
  readonly balances: ReadonlyMap<string, Readonly<Record<Family, Balance>>>;
  /** The pool in which each request would be served. */
  readonly placed: ReadonlyMap<AnyAddressRequest, string>;
  /** For each other request, why the managed pools that could serve it do not grow. */
  readonly unplaced: ReadonlyMap<AnyAddressRequest, readonly Cause[]>;
}

export function matchSupply(
  context: PlanContext,
  inventory: Inventory,
  demand: Demand,
  unclaimed: ReadonlyMap<string, Cause>,
): { inventory: Inventory; supply: Supply } {
  const pools = [...inventory.pools.values()];
  const capacities: Capacities = new Map(
    pools.map((pool) => {
      const of = (family: Family): Capacity =>
        new Capacity(context, inventory, pool, family, demand, unclaimed.get(pool.name));
      return [pool.name, { 4: of(4), 6: of(6) }];
    }),
  );
  const all = [...capacities.values()].flatMap((families) => FAMILIES.map((family) => families[family]));

  const leaks = leakFinder(context, inventory, demand);

  // Headroom comes first as well as last, because the allocator may serve a Service from it.
  const reused = all.flatMap((capacity) => growToHeadroom(context, capacity, leaks));
  const counts = growingCounts(capacities, demand, reused);
  const { placed, entitled } = place(demand.anyAddress, demand, counts, context.model.ranking?.rankOf);
  reused.push(...all.flatMap((capacity) => growToHeadroom(context, capacity, leaks)));
  const below = all.filter(isBelowHeadroom);
  trimOrders(capacities, demand, entitled);
  if (context.model.picksAnyPool) for (const family of FAMILIES) takeTurns(context, capacities, demand, placed, family);

  const unplaced = new Map<AnyAddressRequest, Cause[]>();
  const causesFor = cached((growable: readonly string[]) =>
    cached((families: readonly Family[]) =>
      growable.flatMap((pool) => {
        const full = families
          .flatMap((family) => capacities.get(pool)?.[family] ?? [])
          .filter(({ available }) => available <= 0);
        return context.policies.disabled.get(pool) ?? full.flatMap(({ refusal }) => refusal ?? []);
      }),
    ),
  );
  for (const request of demand.anyAddress) {
    if (placed.has(request) || request.needs === 'extra') continue;
    unplaced.set(request, causesFor(entitled.get(request) ?? request.growable)(request.families));
  }

  for (const { pool, refusal } of below) {
    if (!refusal || pool.policy.paused || pool.policy.minFree === 0) continue;
    context.decide.condition(poolCondition(pool, { ...refusal, message: `minFree is not met. ${refusal.message}` }));
  }
  for (const intent of pools.flatMap(({ record }) => record.intents))
    if (!intent.at) context.decide.requeue(expectedUntil(context, intent));
  const forgottenIn = (name: string): Address[] =>
    FAMILIES.flatMap((family) => capacities.get(name)?.[family].forgotten ?? []);
  return {
    inventory: mapPools(
      reused.reduce((next, reuse) => reuseBlock(context, next, reuse), inventory),
      (pool) => forget(context, pool, forgottenIn(pool.name)),
    ),
    supply: { balances: capacities, placed, unplaced, entitled, leaks },
  };
}

/** Managed pools grow as Services take from them, and what they take back is added to `reused`. Other pools are fixed. */
function growingCounts(capacities: Capacities, demand: Demand, reused: Reuse[]): FreeCounts {
  const unmanaged = new FixedCounts((pool, family) => ({ free: demand.free(pool, family) }));
  return {
    has: (pool, family) => {
      const capacity = capacities.get(pool)?.[family];
      return capacity ? capacity.available > 0 : unmanaged.has(pool, family);
    },
    hasSpare: (pool, family) => {
      const capacity = capacities.get(pool)?.[family];
      return capacity ? capacity.available > capacity.headroom : unmanaged.hasSpare(pool, family);
    },
    take: (pool, family) => {
      const capacity = capacities.get(pool)?.[family];
      if (capacity && capacity.available <= 0) reused.push(...capacity.grow());
      if (capacity) capacity.taken++;
      else unmanaged.take(pool, family);
    },
    canReuse: (pool, family) => capacities.get(pool)?.[family].canReuse ?? false,
    canOrder: (pool, family) => capacities.has(pool) && !capacities.get(pool)?.[family].refusal,
    canForget: (pool, family) => capacities.get(pool)?.[family].canForget ?? false,
    isDelayed: (pool, family) => capacities.get(pool)?.[family].isDelayed ?? false,
  };
}

function growToHeadroom(context: PlanContext, capacity: Capacity, leaks: Leaks): Reuse[] {
  const { least, toKeep } = headroomOf(context, capacity, leaks);
  [capacity.headroom, capacity.headroomToKeep] = [least, toKeep];
  const reused: Reuse[] = [];
  while (isBelowHeadroom(capacity) && (capacity.canReuse || !capacity.refusal)) reused.push(...capacity.grow());
  return reused;
}

function isBelowHeadroom({ available, headroom }: Capacity): boolean {
  return headroom > 0 && available < headroom;
}

const NO_HEADROOM: Headroom = { least: 0, toKeep: 0 };
const MIN_FREE_AGAINST_SPILLING = 4;

/** minFree counts the cluster's primary family, and the other once a Service has asked for it. */
function headroomOf(context: PlanContext, { pool, family, taken }: Capacity, leaks: Leaks): Headroom {
  const { offer, retire, isMinFreeDefault } = pool.policy;
  const minFree = isMinFreeDefault && leaks(pool.name, family) ? MIN_FREE_AGAINST_SPILLING : pool.policy.minFree;
  if (minFree === 0 || retire === true || !offer.families.includes(family)) return NO_HEADROOM;
  const inUse = (): number => {
    const { ranges } = new RangeSet(pool.object.entries).only(family);
    return taken + Number(new RangeSet(ranges.flatMap((range) => context.held.inside(range))).size);
  };
  if (family !== (context.families[0] ?? 4) && inUse() === 0) return NO_HEADROOM;
  return headroomFor(minFree, inUse);
}

function reuseBlock({ now, decide }: PlanContext, inventory: Inventory, { pool, block }: Reuse): Inventory {
  decide.action(blockAction('reuse', poolIn(inventory, pool), block, 'it is needed again'));
  return replaceBlock(inventory, pool, block, enter(block, 'active', now));
}

/** Orders × Services × pools. Beyond it trimming would hold up the pass, to save no more than the pools' rounding. */
const MOST_WORK = 20_000;

/**
 * Services are placed one by one, so a pool can grow for some of them before another grows, and rounds up, by enough for
 * those too. This cuts each order to the least with which as many are served, and minFree is as well met.
 */
function trimOrders(capacities: Capacities, demand: Demand, entitled: Supply['entitled']): void {
  const all = [...capacities.values()].flatMap((families) => [families[6], families[4]]);
  const growing = all.filter(({ shortfall }) => shortfall > 0).toReversed();
  const hasChoice = demand.anyAddress.some((request) => (entitled.get(request) ?? request.growable).length > 1);
  if (growing.length === 0 || !hasChoice || growing.length * demand.anyAddress.length * capacities.size > MOST_WORK)
    return;

  const tiersOf = cached((pools: readonly string[]) => [pools]);
  const requests = demand.anyAddress.map((request) => {
    const growable = entitled.get(request);
    return growable ? { ...request, growable, tiers: tiersOf(growable) } : request;
  });
  function replay(): { served: number; belowMinFree: number } {
    const counts = new FixedCounts((pool, family) => {
      const capacity = capacities.get(pool)?.[family];
      return { free: capacity?.onceOrdered ?? demand.free(pool, family), headroom: capacity?.headroom };
    });
    const { served } = place(requests, demand, counts);
    const gaps = all.map(({ pool, family }) => -counts.spare(pool.name, family));
    return { served, belowMinFree: sum(gaps.filter((gap) => gap > 0)) };
  }

  const uncut = replay();
  for (const capacity of growing) {
    let [tooFew, enough] = [-1, capacity.shortfall];
    while (enough - tooFew > 1) {
      capacity.orderLimit = Math.floor((tooFew + enough) / 2);
      const { served, belowMinFree } = replay();
      if (served >= uncut.served && belowMinFree <= uncut.belowMinFree) enough = capacity.orderLimit;
      else tooFew = capacity.orderLimit;
    }
    capacity.orderLimit = enough;
  }
}
