// The one place where a block is ordered or carved. An order's intent goes into the ledger, which is written before any
// call is made.
import type { Family } from '../../addresses/address.ts';
import { formatRange, type Range, sizeOf, toCidrs } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Action } from '../../core/action.ts';
import { carvedRecord, measure } from '../../ledger/records.ts';
import type { CarveRequest, Order } from '../../providers/contract.ts';
import { originOf } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { retiredAt } from '../fit.ts';
import { withClosure } from '../offer/offer.ts';
import { carvedCapacity, subnetEnds, usedElsewhere } from '../offer/used-elsewhere.ts';
import { type Inventory, ownerOf, type Pool, poolIn, spokenFor, withPool, withRecord } from '../pool.ts';
import { sizeLimits } from './sizing.ts';

export interface OrderRequest {
  readonly pool: string;
  readonly what: Pick<Order, 'family' | 'size' | 'at'>;
  /** Orders for the same thing back off together. */
  readonly need: string;
  /** Whether half the size would still do. */
  readonly canShrink: boolean;
  readonly reason: string;
}

export interface WantedBlock {
  readonly cidr: Range;
  readonly reason: string;
}

/** Returns the same inventory if the provider cannot be called yet. */
export function placeOrder(context: PlanContext, inventory: Inventory, request: OrderRequest): Inventory {
  const { what, need, canShrink, reason } = request;
  const pool = poolIn(inventory, request.pool);
  const { provider, record } = pool;
  if (!context.calls.mayCall(provider, need)) return inventory;

  const id = context.newOrderId();
  const intent = { order: id, ...originOf(provider), since: context.now, ...what };
  const avoid = outOfBounds(context, inventory, pool).without(new RangeSet(what.at && [what.at]));
  const order = { ...what, owner: { ...ownerOf(context, pool), order: id }, avoid };
  const intended = withPool(inventory, withRecord(pool, { intents: [...record.intents, intent] }));
  const addresses = `${what.size} IPv${what.family} ${what.size === 1 ? 'address' : 'addresses'}`;
  context.calls.make({ type: 'order', provider: provider.name, subject: id, order, need, canShrink });
  context.decide.action(orderAction(pool, what.at ? formatRange(what.at) : addresses, reason));
  return intended;
}

/** Orders this very block. Returns the same inventory if the provider cannot be called yet. */
export function orderBlock(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  { cidr, reason }: WantedBlock,
): Inventory {
  const { family, size } = measure(cidr);
  const what = { family, size, at: cidr };
  return placeOrder(context, inventory, { pool: name, what, need: formatRange(cidr), canShrink: false, reason });
}

/** For a provider without an API, of which the ledger is the only record. */
export function carveBlocks(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  wanted: readonly WantedBlock[],
): Inventory {
  if (wanted.length === 0) return inventory;
  const pool = poolIn(inventory, name);
  const ends = subnetEnds(
    context,
    pool,
    wanted.map(({ cidr }) => cidr),
  );
  const carved = wanted.map(({ cidr }) => carvedRecord(cidr, pool.provider, context.now));
  for (const { cidr, reason } of wanted) context.decide.action(orderAction(pool, formatRange(cidr), reason));
  return withPool(
    inventory,
    withClosure(withRecord(pool, { blocks: [...pool.record.blocks, ...carved] }), 'cluster', ends),
  );
}

/** Lets a provider without an API choose blocks among its free addresses, and carves them. */
export function carveFree(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  { family, reason, ...wish }: { family: Family; reason: string } & Pick<CarveRequest, 'needed' | 'sizes' | 'sizesFor'>,
): Inventory {
  const pool = poolIn(inventory, name);
  const { smallest, mostBlocks } = sizeLimits(context, inventory, pool, family);
  const space = freeSpace(context, inventory, pool, family, smallest);
  const usableIn = (block: RangeSet): number => carvedCapacity(context, pool, block);
  const chosen = pool.provider.provider.carve?.({ ...wish, space, smallest, mostBlocks, usableIn }) ?? [];
  const wanted = chosen.map((cidr) => ({ cidr, reason }));
  return carveBlocks(context, inventory, name, wanted);
}

/** Where a block of `smallest` addresses can be carved. */
export function freeSpace(
  context: PlanContext,
  inventory: Inventory,
  pool: Pool,
  family: Family,
  smallest: number,
): RangeSet {
  const free = pool.policy.offer.space.only(family).without(outOfBounds(context, inventory, pool));
  return new RangeSet(free.ranges.flatMap(toCidrs).filter((cidr) => sizeOf(cidr) >= smallest));
}

/** What is in anybody's pool, retired, in use by the cluster, or held or asked for by a Service. */
function outOfBounds(context: PlanContext, inventory: Inventory, pool: Pool): RangeSet {
  const { occupied, external, held, policies } = context;
  const { policy } = pool;
  const ofServices = policy.offer.billed ? occupied.without(external.without(held)) : occupied;
  const retired = retiredAt(policies)(policy.provider);
  return spokenFor(context, inventory).with([
    ...ofServices.ranges,
    ...retired.ranges,
    ...usedElsewhere(context, pool).ranges,
  ]);
}

function orderAction({ name, provider }: Pool, what: string, reason: string): Action {
  return { type: 'order', pool: name, subject: `${what} from ${provider.name}`, reason };
}
