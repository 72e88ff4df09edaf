import { FAMILIES } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { choice, listOf, range, section } from '../../schema/values.ts';
import type { ProviderType } from '../contract.ts';
import { carve } from './carving.ts';

interface Settings {
  readonly ranges: Range[];
  readonly exclude: Range[];
}

export const staticRanges: ProviderType<Settings> = {
  type: 'static',
  settings: section({
    type: choice('static'),
    ranges: listOf(range)
      .refine((ranges) => ranges.length > 0, 'must hold at least one range')
      .describe('CIDRs or first-last ranges that blocks are carved from'),
    exclude: listOf(range).default([]).describe("Addresses never to use: gateways, the API server's own"),
  }),
  create: ({ ranges, exclude }) => {
    const bounds = { ranges: new RangeSet(ranges), exclude: new RangeSet(exclude) };
    const space = bounds.ranges.without(bounds.exclude);
    return {
      source: 'static',
      bounds,
      carve,
      offer: {
        families: FAMILIES.filter((family) => space.only(family).size > 0n),
        smallestBlock: 1,
        largestBlock: 65_536,
        reservedPerBlock: 0,
        billed: false,
        space,
      },
    };
  },
};
