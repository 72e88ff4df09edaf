import { sum } from '../../core/collections.ts';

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
