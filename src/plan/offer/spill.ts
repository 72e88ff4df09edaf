// Keeps Services from spilling into a later pool. An allocator that finds the pool `inner` full tries `public` next,
// although `inner` could grow. So while a pool can, those behind it offer no more than their own waiting Services need.
import { type Address, FAMILIES, type Family, familyOf } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import { EVERYTHING, RangeSet } from '../../addresses/range-set.ts';
import { append, cached } from '../../core/collections.ts';
import { conditionOn } from '../../core/condition.ts';
import { refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { ALLOCATOR_WAIT_MS, type LiveDemand } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import { type Inventory, mapPools, type Pool } from '../pool.ts';
import { canClose } from './leaks.ts';
import { closedIn, offerOf, rangesOn, withClosure } from './offer.ts';

/** Nothing ends the condition `Spilled`, so it lasts as long as its Event. */
const SPILLED_FOR_MS = 3_600_000;
/** A fence limits a pool to some namespaces. This outlasts a usual order, so that ordinary growth needs none. */
const FENCE_AFTER_MS = 2000;

export function closeAgainstSpilling(
  context: PlanContext,
  inventory: Inventory,
  live: LiveDemand,
  growth: Growth,
): Inventory {
  const { ranking } = context.model;
  if (!ranking) return inventory;
  const ahead = new Map<string, string[]>();
  for (const name of inventory.pools.keys()) for (const behind of ranking.behind(name)) append(ahead, behind, name);
  if (ahead.size === 0) return inventory;

  // Whether the allocator would find more there, had the pool been bought and published in full.
  const isShort = cached((name: string) =>
    cached((family: Family): boolean => {
      const [pool, balance] = [inventory.pools.get(name), growth.balances.get(name)?.[family]];
      if (!pool || !balance) return false;
      return balance.mayGrow || balance.free > live.demand.free(name, family, closedIn(pool));
    }),
  );
  reportSpilled(context, isShort);
  return mapPools(inventory, (pool) => {
    const isBehind = ahead.get(pool.name)?.some((name) => FAMILIES.some(isShort(name))) ?? false;
    const families =
      isBehind && canClose(context.model, pool) ? FAMILIES.filter((each) => !growth.leaks(pool.name, each)) : [];
    return families.length > 0 ? close(context, pool, families, live, growth) : pool;
  });
}

function close(context: PlanContext, pool: Pool, families: readonly Family[], live: LiveDemand, growth: Growth): Pool {
  const { name, object, entries } = pool;
  const { demand, balances, placed, entitled } = growth;
  const ours = new RangeSet(rangesOn(offerOf(context, pool)));
  const open = new RangeSet(families.flatMap((family) => ours.only(family).ranges)).without(closedIn(pool));
  const owed = RangeSet.of(demand.readyFixed.flatMap(({ addresses }) => addresses));
  const idle = open.without(context.held).without(owed);
  const listed = new RangeSet(object.entries);

  const own = [...placed].flatMap(([{ service }, where]) => (where === name ? service : []));
  const rankOf = (each: string): number => context.model.ranking?.rankOf(each) ?? 0;
  const isAhead = (other: string): boolean => rankOf(other) < rankOf(name);
  const spillers = demand.anyAddress
    .filter((request) => request.growable.includes(name) && isAhead(entitled.get(request)?.[0] ?? name))
    .filter(({ service }) => (live.ready.get(service.uid) ?? name) === name);
  const owners = demand.readyFixed.flatMap(({ service, pool: where }) => (where === name ? service : []));
  const isAtRisk = spillers.length > 0 && own.length > 0;
  // One that waits for a slow or failing provider would also get any address that a holder leaves behind.
  const fenceAt = spillers.reduce((first, { service }) => Math.min(first, service.seenAt), Infinity) + FENCE_AFTER_MS;
  context.decide.requeue(fenceAt);
  const needsFence = isAtRisk || fenceAt <= context.now;
  const onlyFor = fenceFor(context, pool, {
    addresses: listed.with(ours.ranges),
    welcome: [...own, ...owners],
    spillers: spillers.map(({ service }) => service),
    needsFence,
  });
  // Without a fence, the pool's own Services let the others be served first, but not for long.
  const waitingSince = own.reduce((first, { seenAt }) => Math.min(first, seenAt), Infinity);
  const isFenced = spillers.every(({ service }) => onlyFor?.includes(service.namespace) === false);
  const mustWait = isAtRisk && !isFenced && context.decide.waitUntil(waitingSince + ALLOCATOR_WAIT_MS);

  const candidates = [idle.intersection(listed), ...(mustWait ? [] : [idle.without(listed)])];
  const offered = families.flatMap((family) => {
    const handWrittenRoom = demand.free(name, family, EVERYTHING.without(new RangeSet(entries.handWritten)));
    const count = (balances.get(name)?.[family].taken ?? 0) - handWrittenRoom;
    return firstUsable(
      context,
      name,
      candidates.map((set) => set.only(family)),
      count,
    );
  });
  return { ...withClosure(pool, 'spill', open.without(RangeSet.of(offered))), onlyFor };
}

function firstUsable({ model }: PlanContext, pool: string, sets: readonly RangeSet[], count: number): Address[] {
  const found: Address[] = [];
  for (const { first, last } of sets.flatMap(({ ranges }) => ranges)) {
    for (let address = first; address <= last && found.length < count; address++)
      if (model.capacity(pool, RangeSet.of([address])) > 0) found.push(address);
  }
  return found;
}

interface Fencing {
  readonly addresses: RangeSet;
  readonly welcome: readonly Service[];
  readonly spillers: readonly Service[];
  /** If not, a fence that stands is still kept until the spillers are served. */
  readonly needsFence: boolean;
}

/**
 * The namespaces to which a declared pool is limited for the moment, so that the spillers cannot have its addresses. The
 * allocator evicts a holder that the pool no longer admits, so every holder's namespace is among them.
 */
function fenceFor(
  { observation, decide }: PlanContext,
  { policy, object }: Pool,
  fencing: Fencing,
): string[] | undefined {
  const { addresses, welcome, spillers, needsFence } = fencing;
  if (!policy.declared || spillers.length === 0) return undefined;
  const keepsOut = (namespaces: ReadonlySet<string>): boolean =>
    namespaces.size > 0 && spillers.some(({ namespace }) => !namespaces.has(namespace));
  const standing = keepsOut(new Set(object.onlyFor)) ? object.onlyFor : undefined;
  if (!standing && !needsFence) return undefined;
  const holders = observation.services.filter(({ held }) => held.some((address) => addresses.has(address)));
  const admitted = new Set([...(standing ?? []), ...[...welcome, ...holders].map(({ namespace }) => namespace)]);
  return keepsOut(admitted) && (standing || decide.requireFreshList()) ? [...admitted].sort() : undefined;
}

function reportSpilled(context: PlanContext, isShort: (pool: string) => (family: Family) => boolean): void {
  const { observation, memory, model, now, decide } = context;
  if (!memory) return;
  const reported = new Map(
    memory.conditions.flatMap((each) => (each.reason === 'Spilled' ? [[each.scope.uid, each] as const] : [])),
  );
  for (const service of observation.services) {
    const { uid, held, heldSince, seenAt } = service;
    const earlier = reported.get(uid);
    const servedAt = Math.max(heldSince, seenAt);
    if (earlier && now < servedAt + SPILLED_FOR_MS && heldSince <= memory.plannedAt) decide.condition(earlier);
    else if (held[0] !== undefined && servedAt >= memory.plannedAt) {
      const pool = context.listingsNear(single(held[0]))[0]?.pool;
      const preferred =
        pool && model.ranking?.passedOver(service, pool).find((name) => held.map(familyOf).every(isShort(name)));
      if (!preferred) continue;
      decide.condition(
        conditionOn(refTo(service), {
          reason: 'Spilled',
          message: `It got its address from pool ${pool} while pool ${preferred}, which comes first for it, could still grow.`,
          fix: `Have it name pool ${preferred}, or create it again. A higher minFree there makes this rarer.`,
        }),
      );
    }
  }
}
