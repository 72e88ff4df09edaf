import type { Family } from '../addresses/address.ts';
import type { RangeSet } from '../addresses/range-set.ts';

/** What a provider can grant, known from its settings alone. */
export interface Offer {
  readonly families: readonly Family[];
  /** Powers of two. */
  readonly smallestBlock: number;
  readonly largestBlock: number;
  /** Addresses of each block that the provider keeps for itself: network, gateway, broadcast. */
  readonly reservedPerBlock: number;
  /** Whether addresses cost money, which gives pools a default cap. */
  readonly billed: boolean;
  /** Where a particular address can be had. Empty when the provider chooses. */
  readonly space: RangeSet;
}
