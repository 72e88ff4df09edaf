import type { Family } from '../addresses/address.ts';
import type { RangeSet } from '../addresses/range-set.ts';

/** What a provider can grant, by its settings or, for a plug-in, by its own word. */
export interface Offer {
  readonly families: readonly Family[];
  /** A sentence for the user, if the provider has another family that poolsync does not order. */
  readonly whyNoOtherFamily?: string;
  /** Powers of two. */
  readonly smallestBlock: number;
  readonly largestBlock: number;
  /** Narrower bounds, where the families differ. */
  readonly sizesByFamily?: Partial<Record<Family, BlockSizes>>;
  /** Addresses of each block that the provider keeps for itself: network, gateway, broadcast. */
  readonly reservedPerBlock: number;
  /** Whether addresses cost money, which gives pools a default cap. */
  readonly billed: boolean;
  /** Set if only one kind of announcement brings traffic to its addresses. `because` follows that word in a message. */
  readonly attractedBy?: { readonly protocol: 'l2' | 'bgp'; readonly because: string };
  /** Where a particular address can be had. Empty when the provider chooses. */
  readonly space: RangeSet;
}

export type BlockSizes = Pick<Offer, 'smallestBlock' | 'largestBlock'>;

export function blockSizes(offer: Offer, family: Family): BlockSizes {
  return offer.sizesByFamily?.[family] ?? offer;
}
