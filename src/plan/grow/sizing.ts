// How much a pool may order, and in which blocks.
import { type Family, familyOf } from '../../addresses/address.ts';
import { sizeOf } from '../../addresses/range.ts';
import { cached, perObject, sum } from '../../core/collections.ts';
import { blockSizes } from '../../core/offer.ts';
import { billedAddresses, billedSize, isBilled, roomIn } from '../../ledger/types.ts';
import { providerOf, type ProviderState } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, type Pool, recordsIn } from '../pool.ts';

/** All sizes are powers of two, and count billed addresses. */
export interface SizeLimits {
  /** The total is a multiple of this, unless `room` cuts it short. */
  readonly step: number;
  readonly smallest: number;
  readonly largest: number;
  readonly reservedPerBlock: number;
  /** How many more addresses the cap allows. */
  readonly room: number;
  /** How many more blocks the ledger holds. */
  readonly mostBlocks: number;
}

/** What orders for any address of a family have in common. They back off together. */
export function needOf(pool: Pool, family: Family): string {
  return `${pool.name} IPv${family}`;
}

export interface PoolLimits extends SizeLimits {
  /** What the provider's cap allows. `room` is never more. */
  readonly providerRoom: number;
}

/** Every pool asks, and the answer takes a look at every pool. */
const roomInLedger = perObject((inventory: Inventory) => Math.max(0, roomIn(recordsIn(inventory))));

export function sizeLimits(context: PlanContext, inventory: Inventory, pool: Pool, family: Family): PoolLimits {
  const { offer, blockSize, maxBlockSize, maxAddresses } = pool.policy;
  const { smallestBlock, largestBlock } = blockSizes(offer, family);
  const entry = context.model.smallestEntry(pool.name, family);
  // Without its first two and last addresses, a block holds no CIDR larger than a quarter of itself.
  const smallest = Math.max(smallestBlock, entry > 1 && offer.reservedPerBlock > 0 ? entry * 4 : entry);
  const ceiling = Math.max(smallest, pool.provider.ceilings.get(needOf(pool, family)) ?? Infinity);
  const largest = Math.min(maxBlockSize, largestBlock, ceiling);
  const providerRoom = roomAtProvider(context, inventory, pool.provider, family);
  return {
    step: Math.max(smallest, Math.min(blockSize, largest)),
    smallest,
    largest,
    reservedPerBlock: offer.reservedPerBlock,
    room: Math.max(0, Math.min(providerRoom, maxAddresses - billedAddresses(pool.record, family))),
    providerRoom,
    mostBlocks: roomInLedger(inventory),
  };
}

/** The blocks to order for `shortfall` usable addresses, largest first; fewer if the limits allow no more. */
export function sizeOrders(shortfall: number, limits: SizeLimits): number[] {
  for (let total = Math.ceil(shortfall / limits.step) * limits.step; ; total += limits.step) {
    const sizes = split(Math.min(total, limits.room), limits);
    const isAllThereIs = total >= limits.room || total >= limits.largest * limits.mostBlocks;
    if (isAllThereIs || usableIn(sizes, limits) >= shortfall) return sizes;
  }
}

export function usableIn(sizes: readonly number[], { reservedPerBlock }: Pick<SizeLimits, 'reservedPerBlock'>): number {
  return sum(sizes) - sizes.length * reservedPerBlock;
}

function split(total: number, { smallest, largest, mostBlocks }: SizeLimits): number[] {
  const sizes: number[] = [];
  let left = total;
  for (let size = largest; size >= smallest; size /= 2) {
    for (; left >= size && sizes.length < mostBlocks; left -= size) sizes.push(size);
  }
  return sizes;
}

/** How many more addresses may be ordered from the provider, for all its pools together. Blocks of disabled and leftover pools count too. */
function roomAtProvider(context: PlanContext, inventory: Inventory, provider: ProviderState, family: Family): number {
  const { maxAddresses = Infinity } = provider.provider;
  if (maxAddresses === Infinity) return Infinity;
  return Math.max(0, maxAddresses - billedBy(context)(inventory)(provider)(family));
}

/** Each of a provider's pools asks, and the answer takes a look at every block. */
const billedBy = perObject((context: PlanContext) =>
  perObject((inventory: Inventory) =>
    cached((provider: ProviderState) => cached((family: Family) => countBilled(context, inventory, provider, family))),
  ),
);

function countBilled(
  { providers, cluster }: PlanContext,
  inventory: Inventory,
  provider: ProviderState,
  family: Family,
): number {
  const records = recordsIn(inventory);
  const blocks = records.flatMap((record) => record.blocks);
  const intents = records.flatMap((record) => record.intents);
  const recorded = [...blocks.filter(isBilled), ...intents].filter(
    (each) => each.family === family && providerOf(each, providers) === provider,
  );

  // After a lost ledger, one pool may be ready to order while another's blocks are known only by their tags.
  const [ids, orders] = [new Set(blocks.map(({ id }) => id)), new Set(intents.map(({ order }) => order))];
  const unrecorded = [...provider.observed.values()].flatMap(({ block }) => {
    const isOurs = block?.owner?.cluster === cluster.id && !ids.has(block.id) && !orders.has(block.owner.order);
    return isOurs && block.cidr && familyOf(block.cidr.first) === family ? Number(sizeOf(block.cidr)) : [];
  });
  return sum(recorded.map(billedSize)) + sum(unrecorded);
}
