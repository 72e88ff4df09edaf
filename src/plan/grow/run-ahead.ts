// Where addresses cost nothing, a pool carves ahead of a burst, so that it need not be edited again while the allocator is
// at work. What stays idle is handed back like any other block.
import type { Family } from '../../addresses/address.ts';
import { sum } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, type Pool, poolIn } from '../pool.ts';
import type { Balance } from './capacity.ts';
import { carveFree, freeSpace } from './orders.ts';
import { sizeLimits } from './sizing.ts';

const LEAST_WAITING = 64;
/** Of the waiting Services' number. The blocks fill in this order, so the last one in use leaves no more idle than is used. */
const MULTIPLES = [1, 2, 4, 8, 16];

/** The blocks to carve beyond the shortfall. */
interface Ahead {
  readonly family: Family;
  readonly sizes: readonly number[];
}

export function roomAhead(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  balance: Balance,
): Ahead | undefined {
  const pool = poolIn(inventory, name);
  const { family, taken, shortfall } = balance;
  if (taken < LEAST_WAITING || !mayRunAhead(context, pool)) return undefined;
  const { smallest, largest, step, room } = sizeLimits(context, inventory, pool, family);
  const space = Number(freeSpace(context, inventory, pool, family, smallest).size);
  // Half of the cap and of the ranges stays for fixed addresses, and for pools that are yet to come.
  const most = (Math.min(room, space) - shortfall - step) / 2;
  const first = 2 ** Math.floor(Math.log2(taken));
  const sizes = MULTIPLES.map((times) => times * first).filter(
    (size) => step <= first && size <= largest && 2 * size - first <= most,
  );
  return sizes.length > 0 ? { family, sizes } : undefined;
}

export function carveAhead(
  context: PlanContext,
  inventory: Inventory,
  name: string,
  { family, sizes }: Ahead,
): Inventory {
  const reason = 'Services keep coming; it is handed back if they do not need it';
  return carveFree(context, inventory, name, { family, reason, needed: sum(sizes), sizes, sizesFor: () => [] });
}

function mayRunAhead({ model, policies }: PlanContext, { name, policy, provider }: Pool): boolean {
  const isFree = !provider.provider.api && !provider.provider.pricePerAddress;
  // An allocator that spreads Services over the blocks would leave none idle.
  const comesBack = !!model.followsListOrder && policy.releaseAfter !== Infinity;
  const isShared = policies.managed.some(
    (other) => other.name !== name && other.offer.space.ranges.some((range) => policy.offer.space.overlaps(range)),
  );
  return isFree && comesBack && !isShared;
}
