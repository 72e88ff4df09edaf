// When each provider is listed: at the start, at each resync, to end an outage, and to look for what is expected there.
import { hasListed, LISTING, type ProviderState } from '../../providers/state.ts';
import { nextLook } from '../calls.ts';
import type { PlanContext } from '../context.ts';
import type { Inventory } from '../pool.ts';
import { LONGEST_LOOK_MS, nextSearchAt } from './open-orders.ts';

export function scheduleListings(context: PlanContext, { pools }: Inventory): void {
  const { providers, policies, now, decide, calls } = context;
  const intents = [...pools.values()].flatMap(({ record }) => record.intents);
  for (const provider of providers) {
    const { name, outage } = provider;
    const searches = [
      ...intents.map((intent) => nextSearchAt(context, provider, intent)),
      ...[...pools.values()].flatMap((pool) =>
        pool.searchUntil !== undefined && pool.provider === provider ? nextLookFor(provider, pool.searchUntil) : [],
      ),
    ];
    for (const at of searches) decide.requeue(at);
    if (!provider.provider.api || provider.busy.has(LISTING)) continue;
    const adoptTags = policies.managed
      .filter((policy) => policy.provider === name && policy.adoptTags.length > 0)
      .map((policy) => policy.adoptTags);
    const isUnlisted = [[], ...adoptTags].some((tags) => !hasListed(provider, tags));
    const isDue = outage ? outage.until <= now : provider.isResyncDue || isUnlisted || searches.some((at) => at <= now);
    if (isDue) calls.make({ type: 'list', provider: name, subject: LISTING, adoptTags });
    if (outage) decide.requeue(outage.until);
  }
}

function nextLookFor({ listing, ledgerLoadedAt }: ProviderState, until: number): number {
  return listing ? Math.min(until, nextLook(ledgerLoadedAt, listing.at, LONGEST_LOOK_MS)) : Infinity;
}
