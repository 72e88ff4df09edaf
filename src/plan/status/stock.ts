// What each provider could still give, where its ranges or its cap tell.
import type { Family } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { gather, sum } from '../../core/collections.ts';
import { billedSize, isBilled, recordedRanges } from '../../ledger/types.ts';
import { countAddresses } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';

export interface Stock {
  readonly provider: string;
  readonly family: Family;
  readonly left: number;
  /** What it could give if nothing were taken. */
  readonly total: number;
}

export function stockOf(context: PlanContext): Stock[] {
  const { observation, policies, occupied, providers, ledger = [] } = context;
  const taken = occupied.with([
    ...observation.listings.map(({ range }) => range),
    ...gather(policies.managed, ({ addresses }) => addresses),
    ...recordedRanges(ledger),
    ...observation.usedByCluster.ranges,
    ...observation.inOtherPools.ranges,
  ]);
  const billed = gather(ledger, ({ blocks, intents }) => [...blocks.filter(isBilled), ...intents]);
  return providers.flatMap(({ name, provider: { api, offer, maxAddresses = Infinity } }) =>
    offer.families.flatMap((family) => {
      // A provider with an API has other customers, so only its cap is known.
      const inRanges = (less: RangeSet): number =>
        api ? Infinity : countAddresses(offer.space.only(family).without(less), true);
      const ordered = sum(
        billed.flatMap((each) => (each.provider === name && each.family === family ? billedSize(each) : [])),
      );
      const total = Math.min(maxAddresses, inRanges(new RangeSet()));
      const left = Math.max(0, Math.min(maxAddresses - ordered, inRanges(taken)));
      return total < Infinity ? { provider: name, family, left, total } : [];
    }),
  );
}
