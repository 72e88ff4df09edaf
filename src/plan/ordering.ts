// Turns shortfalls into orders: the first at once, and those of a burst in batches, since each edit of a pool is costly.
import { familyOf } from '../addresses/address.ts';
import { formatRange, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Order } from '../providers/contract.ts';
import { mayCall } from './calls.ts';
import { carve } from '../providers/static/carving.ts';
import type { Draft, PoolDraft } from './draft.ts';
import { needOf, sizeLimits } from './limits.ts';
import { carvedRecord } from './records.ts';
import { sizeOrders } from './sizing.ts';
import type { Stock } from './stock.ts';
import type { Supply } from './supply.ts';

/** A burst is over when no Service has come for this long. */
const QUIET_MS = 150;
const FIRST_GAP_MS = 500;
const LONGEST_GAP_MS = 4000;

/** When a pool last ordered, and how long it then waits while Services keep coming. */
export interface Pace {
  readonly at: number;
  readonly gapMs: number;
}

export function orderShortfalls(draft: Draft, { stocks, placed }: Supply): Map<string, Pace> {
  const paces = new Map(
    [...(draft.input.memory?.paces ?? [])].filter(([, { at }]) => draft.now - at < 2 * LONGEST_GAP_MS),
  );
  const newest = new Map<string, number>();
  const withDisplaced = new Set<string>();
  for (const [{ service, needs }, pool] of placed) {
    newest.set(pool, Math.max(newest.get(pool) ?? 0, service.seenAt));
    if (needs !== 'extra' && service.held.length > 0) withDisplaced.add(pool);
  }

  for (const [name, { 4: ipv4, 6: ipv6 }] of stocks) {
    const { pool } = ipv4.holdings;
    if (pool.inDoubt || (ipv4.shortfall <= 0 && ipv6.shortfall <= 0)) continue;

    // A Service with an address from no pool is about to lose it, or else our view of the pools is behind.
    if (withDisplaced.has(name) && !draft.isConfirmed()) continue;

    const pace = paces.get(name);
    const quietAt = (newest.get(name) ?? 0) + QUIET_MS;
    const isCrowd = [ipv4, ipv6].some((stock) => stock.shortfall > (stock.incoming > 0 ? 0 : 1));
    const isBurst = pace !== undefined && isCrowd && quietAt > draft.now;
    if (isBurst && draft.waitsUntil(Math.min(quietAt, pace.at + pace.gapMs))) continue;

    const ordersBefore = draft.actions.length;
    order(draft, ipv6, isBurst);
    // IPv4 is the scarce one, and is no use to a Service that also requires an IPv6 address which fails to come.
    const awaitsIpv6 = ipv6.taken > ipv6.free && pool.book.intents.some(({ family }) => family === 6);
    if (!awaitsIpv6) order(draft, ipv4, isBurst);
    if (draft.actions.length === ordersBefore) continue;
    paces.set(name, { at: draft.now, gapMs: isBurst ? Math.min(LONGEST_GAP_MS, pace.gapMs * 2) : FIRST_GAP_MS });
  }
  return paces;
}

function order(draft: Draft, stock: Stock, isBurst: boolean): void {
  if (stock.shortfall <= 0) return;
  const { family, holdings } = stock;
  const { pool } = holdings;
  const limits = sizeLimits(draft, pool, family);
  // In a burst the odd remainder waits, to become part of a larger block.
  const sizes = sizeOrders(stock.shortfall, limits).filter((size, _, [largest]) => !isBurst || size === largest);
  const reason = reasonFor(stock);
  if (!pool.facts.provider.api) {
    const usableIn = (block: RangeSet): number => draft.model.capacity(pool.name, block);
    const blocks = carve({ space: stock.carvable(limits.smallest), limits, usableIn }, sizes, stock.shortfall);
    for (const cidr of blocks) acquire(draft, pool, cidr, reason);
    return;
  }

  const need = needOf(pool, family);
  // Once the provider has run short of large blocks, each order is a probe, and they go one at a time.
  const isProbing = pool.facts.ceilings.has(need);
  if (isProbing && pool.book.intents.length > 0) return;
  for (const size of isProbing ? sizes.slice(0, 1) : sizes) {
    send(draft, pool, { family, size }, { need, reason, canShrink: size > limits.smallest });
  }
}

function reasonFor({ taken, free, incoming, headroom, holdings }: Stock): string {
  const parts = [
    taken > 0 && `waiting Services need ${taken}`,
    headroom > 0 && `minFree is ${holdings.pool.policy.minFree}`,
    `${free} free`,
    incoming > 0 && `${incoming} on the way`,
  ];
  return parts.filter(Boolean).join(', ');
}

/** Gets this very block. Returns whether that was done, or set going. */
export function acquire(draft: Draft, pool: PoolDraft, cidr: Range, reason: string): boolean {
  if (pool.facts.provider.api) {
    const order = { family: familyOf(cidr.first), size: Number(cidr.last - cidr.first + 1n), at: cidr };
    return send(draft, pool, order, { need: formatRange(cidr), reason, canShrink: false });
  }
  pool.book.blocks.push(carvedRecord(cidr, pool.facts, draft.now));
  announce(draft, pool, formatRange(cidr), reason);
  return true;
}

/** The intent goes into the ledger, which is written before any call is made. */
function send(
  draft: Draft,
  pool: PoolDraft,
  what: Pick<Order, 'family' | 'size' | 'at'>,
  { need, reason, canShrink }: { need: string; reason: string; canShrink: boolean },
): boolean {
  const { facts } = pool;
  if (!mayCall(draft, facts, need)) return false;
  const id = draft.input.newOrderId();
  pool.book.intents.push({ order: id, provider: facts.name, source: facts.provider.source, since: draft.now, ...what });
  const owner = { cluster: draft.input.cluster.id, pool: pool.name, order: id };
  const avoid = draft
    .spokenFor()
    .with(draft.mentioned.ranges)
    .without(new RangeSet(what.at ? [what.at] : []));
  draft.calls.push({
    type: 'order',
    provider: facts.name,
    subject: id,
    order: { ...what, owner, avoid },
    need,
    canShrink,
  });
  const addresses = `${what.size} IPv${what.family} ${what.size === 1 ? 'address' : 'addresses'}`;
  announce(draft, pool, what.at ? formatRange(what.at) : addresses, reason);
  return true;
}

function announce(draft: Draft, pool: PoolDraft, what: string, reason: string): void {
  draft.actions.push({ type: 'order', pool: pool.name, subject: `${what} from ${pool.facts.name}`, reason });
}
