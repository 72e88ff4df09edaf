// When each provider is listed: at the start, at each resync, to end an outage, and to look for what is expected there.
import { hasListed, LISTING, type ProviderCall, type ProviderState } from '../../providers/state.ts';
import { nextLook } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import { type Decisions, merge, requeueAtFirst } from '../decisions.ts';
import type { Inventory } from '../pool.ts';
import { LONGEST_LOOK_MS, nextSearchAt } from './open-orders.ts';

export function scheduleListings(context: PlanContext, { pools }: Inventory): Decisions {
  const { providers, policies, now } = context;
  const intents = [...pools.values()].flatMap(({ record }) => record.intents);
  return merge(
    providers.map((provider): Partial<Decisions> => {
      const { name, outage } = provider;
      const searches = [
        ...intents.map((intent) => nextSearchAt(context, provider, intent)),
        ...[...pools.values()].flatMap((pool) =>
          pool.searchUntil !== undefined && pool.provider === provider ? nextLookFor(provider, pool.searchUntil) : [],
        ),
      ];
      if (!provider.provider.api || provider.busy.has(LISTING)) return requeueAtFirst(searches, now);
      const adoptTags = policies.managed
        .filter((policy) => policy.provider === name && policy.adoptTags.length > 0)
        .map((policy) => policy.adoptTags);
      const isUnlisted = [[], ...adoptTags].some((tags) => !hasListed(provider, tags));
      const isDue = outage
        ? outage.until <= now
        : provider.isResyncDue || isUnlisted || searches.some((at) => at <= now);
      const call: ProviderCall = { type: 'list', provider: name, subject: LISTING, adoptTags };
      return { calls: isDue ? [call] : [], ...requeueAtFirst([...searches, outage?.until ?? Infinity], now) };
    }),
  );
}

function nextLookFor({ listing, doubtedAt }: ProviderState, until: number): number {
  return listing ? Math.min(until, nextLook(doubtedAt, listing.at, LONGEST_LOOK_MS)) : Infinity;
}
