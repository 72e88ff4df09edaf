// Turns shortfalls into orders: the first at once, and those of a burst in batches, since each edit of a pool is costly.
import type { Family } from '../../addresses/address.ts';
import { sum } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import type { BatchWindow } from '../memory.ts';
import { type Inventory, type Pool, poolIn } from '../pool.ts';
import type { Balance } from './capacity.ts';
import { carveFree, placeOrder } from './orders.ts';
import { carveAhead, roomAhead } from './run-ahead.ts';
import { needOf, sizeLimits, sizeOrders } from './sizing.ts';
import type { Supply } from './supply.ts';

/** The least time between the batches of a burst. It grows, so that a long burst does not take an order a second. */
const FIRST_GAP_MS = 500;
const GAP_GROWTH = 1.2;
const LONGEST_GAP_MS = 8000;
/** A batch is put off while the pool's room is more than this share of what is missing. */
const LOW_ROOM = 1 / 4;
/** A batch leaves out blocks smaller than this share of its largest. They become part of a larger one later. */
const LEAST_PART = 1 / 4;

/** A burst is over when no Service has come for this long. One that has had a batch may falter without being over. */
const QUIET_MS = { atFirst: 150, afterBatch: 250 };

/**
 * After each edit of a pool, MetalLB writes the status of every Service that it has served already, one at a time. So an
 * edit is only worth its cost when the allocator is about to run out: with 100 free addresses for 300 waiting Services,
 * 200 more would get none of them served sooner.
 */
function nextBatchAt({ at, gapMs }: BatchWindow, short: readonly Balance[]): number {
  const isRunningOut = short.some(({ free, incoming, shortfall }) => free + incoming <= shortfall * LOW_ROOM);
  return at + (isRunningOut ? gapMs : LONGEST_GAP_MS);
}

export function orderShortfalls(
  context: PlanContext,
  start: Inventory,
  { balances, placed }: Supply,
): { inventory: Inventory; batchWindows: ReadonlyMap<string, BatchWindow> } {
  const { now, memory, decide } = context;
  const batchWindows = new Map(
    [...(memory?.batchWindows ?? [])].filter(([, { at }]) => now - at < LONGEST_GAP_MS + 1000),
  );
  const newest = new Map<string, number>();
  const withDisplaced = new Set<string>();
  for (const [{ service, needs }, pool] of placed) {
    newest.set(pool, Math.max(newest.get(pool) ?? 0, service.seenAt));
    if (needs !== 'extra' && service.held.length > 0) withDisplaced.add(pool);
  }

  let inventory = start;
  for (const [name, families] of balances) {
    const short = [families[4], families[6]].filter(({ shortfall }) => shortfall > 0);
    if (!poolIn(inventory, name).synced || short.length === 0) continue;
    // A Service with an address from no pool is about to lose it, or else our view of the pools is behind.
    if (withDisplaced.has(name) && !decide.requireFreshList()) continue;

    const window = batchWindows.get(name);
    const isAfterBatch = window !== undefined && window.gapMs > FIRST_GAP_MS;
    const quietAt = (newest.get(name) ?? 0) + (isAfterBatch ? QUIET_MS.afterBatch : QUIET_MS.atFirst);
    const isCrowd = isAfterBatch || short.some(({ shortfall, incoming }) => shortfall > 1 || incoming > 0);
    const isBurst = window !== undefined && isCrowd && quietAt > now;
    const ahead = isBurst ? short.flatMap((balance) => roomAhead(context, inventory, name, balance) ?? []) : [];
    if (isBurst && ahead.length === 0 && decide.waitUntil(Math.min(quietAt, nextBatchAt(window, short)))) continue;

    const ordered = orderFamilies(context, inventory, name, families, isBurst);
    const gapMs = isBurst ? Math.min(LONGEST_GAP_MS, Math.round(window.gapMs * GAP_GROWTH)) : FIRST_GAP_MS;
    if (ordered !== inventory) batchWindows.set(name, { at: now, gapMs });
    inventory = ahead.reduce((next, each) => carveAhead(context, next, name, each), ordered);
  }
  return { inventory, batchWindows };
}

/** IPv6 goes first. IPv4 is the scarce one, and is no use to a Service that also requires an IPv6 address which fails to come. */
function orderFamilies(
  context: PlanContext,
  start: Inventory,
  name: string,
  { 4: ipv4, 6: ipv6 }: Readonly<Record<Family, Balance>>,
  isBurst: boolean,
): Inventory {
  const inventory = orderFamily(context, start, name, ipv6, isBurst);
  const { intents } = poolIn(inventory, name).record;
  const awaitsIpv6 = ipv6.taken > ipv6.free && intents.some(({ family }) => family === 6);
  return awaitsIpv6 ? inventory : orderFamily(context, inventory, name, ipv4, isBurst);
}

function orderFamily(
  context: PlanContext,
  start: Inventory,
  name: string,
  balance: Balance,
  isBurst: boolean,
): Inventory {
  const { family, shortfall } = balance;
  if (shortfall <= 0) return start;
  const pool = poolIn(start, name);
  const limits = sizeLimits(context, start, pool, family);
  const sizes = sizeOrders(shortfall, limits).filter(
    (size, _, [largest = 0]) => !isBurst || size >= largest * LEAST_PART,
  );
  const reason = reasonFor(pool, balance);

  if (pool.provider.provider.carve) {
    const sizesFor = (missing: number, earlier: readonly number[]): number[] =>
      sizeOrders(missing, {
        ...limits,
        room: limits.room - sum(earlier),
        mostBlocks: limits.mostBlocks - earlier.length,
      });
    return carveFree(context, start, name, { family, reason, needed: shortfall, sizes, sizesFor });
  }

  const need = needOf(pool, family);
  // Once the provider has run short of large blocks, each order is a probe, and they go one at a time.
  const isProbing = pool.provider.ceilings.has(need);
  if (isProbing && pool.record.intents.length > 0) return start;
  let inventory = start;
  for (const size of isProbing ? sizes.slice(0, 1) : sizes) {
    const canShrink = size > limits.smallest;
    inventory = placeOrder(context, inventory, { pool: name, what: { family, size }, need, canShrink, reason });
  }
  return inventory;
}

function reasonFor({ policy }: Pool, { taken, free, incoming, headroom }: Balance): string {
  const parts = [
    taken > 0 && `waiting Services need ${taken}`,
    headroom > 0 && `minFree is ${policy.minFree === 0 ? `${headroom} by default, against spilling` : policy.minFree}`,
    `${free} free`,
    incoming > 0 && `${incoming} on the way`,
  ];
  return parts.filter(Boolean).join(', ');
}
