// What blocks cost, by their providers' pricePerAddress.
import { type BlockRecord, isBilled } from '../ledger/types.ts';
import type { Outline } from '../report/outline.ts';

/** For one address and month. Undefined if the block is not billed to poolsync, or its provider has no price. */
export function priceOf({ prices }: Outline, block: BlockRecord): number | undefined {
  return isBilled(block) ? prices.find(({ provider }) => provider === block.provider)?.price : undefined;
}

export function monthlyCost(price: number | undefined, addresses: number): number | null {
  return price === undefined ? null : roundToCents(price * addresses);
}

export function roundToCents(amount: number): number {
  return Math.round(amount * 100) / 100;
}
