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

/** A burst is over when no Service has come for this long. */
const QUIET_MS = 250;
/** While Services keep coming, a pool orders this often, unless its target says otherwise. */
const BATCH_GAP_MS = 2000;
/** A batch leaves out blocks smaller than this share of its largest. They become part of a larger one later. */
const LEAST_PART = 1 / 4;

export function orderShortfalls(
  context: PlanContext,
  start: Inventory,
  { balances, placed }: Supply,
): { inventory: Inventory; batchWindows: ReadonlyMap<string, BatchWindow> } {
  const { now, memory, decide, model } = context;
  const gapMs = model.batchGapMs ?? BATCH_GAP_MS;
  const batchWindows = new Map([...(memory?.batchWindows ?? [])].filter(([, { at }]) => now - at < gapMs + 1000));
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
    const quietAt = (newest.get(name) ?? 0) + QUIET_MS;
    const isCrowd = window?.isBatch === true || short.some(({ shortfall, incoming }) => shortfall > 1 || incoming > 0);
    const isBurst = window !== undefined && isCrowd && quietAt > now;
    const ahead = isBurst ? short.flatMap((balance) => roomAhead(context, inventory, name, balance) ?? []) : [];
    if (isBurst && ahead.length === 0 && decide.waitUntil(Math.min(quietAt, window.at + gapMs))) continue;

    const ordered = orderFamilies(context, inventory, name, families, isBurst);
    if (ordered !== inventory) batchWindows.set(name, { at: now, isBatch: isBurst });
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
