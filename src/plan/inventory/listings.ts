// When each provider is listed: at the start, at each resync, to end an outage, and to look for what is expected there.
import { hasListed, LISTING, type ProviderState } from '../../providers/state.ts';
import { nextLook } from '../calls.ts';
import type { PlanContext } from '../context.ts';

const LONGEST_LOOK_MS = 15_000;

export function scheduleListings(context: PlanContext): void {
  for (const provider of context.providers) {
    const { outage, isResyncDue } = provider;
    const isUnlisted = [[], ...adoptTagsAt(context, provider)].some((tags) => !hasListed(provider, tags));
    if (outage) context.decide.requeue(outage.until);
    if (outage ? outage.until <= context.now : isResyncDue || isUnlisted) list(context, provider);
  }
}

/**
 * Looks for a change that was made at `since`, and that the listing must show by `until`: at once, and then less and less
 * often. Returns whether it is still looking.
 */
export function search(context: PlanContext, provider: ProviderState, since: number, until: number): boolean {
  const listedAt = provider.listing?.at ?? -Infinity;
  if (!provider.provider.api || provider.outage || listedAt >= until) return false;
  const dueAt = listedAt < since ? since : Math.min(until, nextLook(since, listedAt, LONGEST_LOOK_MS));
  if (dueAt > context.now) context.decide.requeue(dueAt);
  else list(context, provider);
  return true;
}

function list(context: PlanContext, provider: ProviderState): void {
  const { name, busy } = provider;
  const isAsked = context.calls.made.some((call) => call.type === 'list' && call.provider === name);
  if (!provider.provider.api || busy.has(LISTING) || isAsked) return;
  context.calls.make({ type: 'list', provider: name, subject: LISTING, adoptTags: adoptTagsAt(context, provider) });
}

function adoptTagsAt({ policies }: PlanContext, { name }: ProviderState): (readonly string[])[] {
  return policies.managed.flatMap(({ provider, adoptTags }) =>
    provider === name && adoptTags.length > 0 ? [adoptTags] : [],
  );
}
