// When a provider may be called, and when it is listed.
import type { PoolPolicy } from '../targets/contract.ts';
import type { Draft } from './draft.ts';
import { hasListed, LISTING, type ProviderCall, type ProviderState } from '../providers/state.ts';

const MOST_CALLS_AT_ONCE = 8;

export function mayCall(draft: Draft, facts: ProviderState, subject: string): boolean {
  if (facts.outage || facts.busy.has(subject)) return false;
  if (!draft.hasReached(facts.backoffs.get(subject)?.until ?? 0)) return false;
  const planned = draft.calls.filter(({ provider }) => provider === facts.name);
  return facts.busy.size + planned.length < MOST_CALLS_AT_ONCE && !planned.some((call) => call.subject === subject);
}

/** Asks for a call about one block, if its turn has come. */
export function callAbout(
  draft: Draft,
  facts: ProviderState,
  subject: string,
  call: { type: 'read' } | Omit<ProviderCall & { type: 'attach' }, 'provider' | 'subject'>,
): void {
  if (mayCall(draft, facts, subject)) draft.calls.push({ ...call, provider: facts.name, subject });
}

/** When to look again at something that began at `since`: soon at first, then less and less often. */
export function nextLook(since: number, lastLook: number, longestMs: number): number {
  return lastLook + Math.min(longestMs, Math.max(500, (lastLook - since) / 2));
}

/** `lookedFor` are the providers at which an order with an unclear outcome is due to be looked for. */
export function scheduleListings(draft: Draft, policies: readonly PoolPolicy[], lookedFor: ReadonlySet<string>): void {
  for (const facts of draft.input.providers) {
    if (!facts.provider.api || facts.busy.has(LISTING)) continue;
    const adoptTags = policies
      .filter((policy) => policy.provider === facts.name && policy.adoptTags.length > 0)
      .map((policy) => policy.adoptTags);
    const isDue = facts.outage
      ? draft.hasReached(facts.outage.until)
      : facts.isResyncDue || lookedFor.has(facts.name) || [[], ...adoptTags].some((tags) => !hasListed(facts, tags));
    if (isDue) draft.calls.push({ type: 'list', provider: facts.name, subject: LISTING, adoptTags });
  }
}
