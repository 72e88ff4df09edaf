// When a provider may be called.
import type { ProviderCall, ProviderState } from '../providers/state.ts';
import type { PlanContext } from './context.ts';
import { type Decided, inTurn } from './decisions.ts';
import type { Inventory } from './pool.ts';

const MOST_CALLS_AT_ONCE = 8;
export const LONGEST_POLL_MS = 30_000;

/** The earliest time for a call about `subject`. Infinity while it depends on a reply, which starts a pass anyway. */
export function nextCallAt({ planned }: Inventory, provider: ProviderState, subject: string): number {
  if (provider.outage || provider.busy.has(subject)) return Infinity;
  const own = planned.filter((call) => call.provider === provider.name);
  const isFull = provider.busy.size + own.length >= MOST_CALLS_AT_ONCE;
  if (isFull || own.some((call) => call.subject === subject)) return Infinity;
  return provider.backoffs.get(subject)?.until ?? 0;
}

export function withCall(inventory: Inventory, call: ProviderCall): Decided<Inventory> {
  return { state: { ...inventory, planned: [...inventory.planned, call] }, calls: [call] };
}

/** Of the calls that a step would like to make, keeps those whose turn has come. The next pass asks for the rest again. */
export function admitCalls({ providers, now }: PlanContext, wished: Decided<Inventory>): Decided<Inventory> {
  const admitted = inTurn(wished.calls ?? [], wished.state, (inventory, call) => {
    const provider = providers.find(({ name }) => name === call.provider) as ProviderState;
    const at = nextCallAt(inventory, provider, call.subject);
    return at > now ? { state: inventory, requeueAt: at } : withCall(inventory, call);
  });
  const requeueAt = Math.min(wished.requeueAt ?? Infinity, admitted.requeueAt ?? Infinity);
  return { ...wished, state: admitted.state, calls: admitted.calls, requeueAt };
}

export function readCall(provider: ProviderState, id: string): ProviderCall {
  return { type: 'read', provider: provider.name, subject: id };
}

/** When to look again at something that began at `since`: soon at first, then less and less often. */
export function nextLook(since: number, lastLook: number, longestMs: number): number {
  return lastLook + Math.min(longestMs, Math.max(500, (lastLook - since) / 2));
}
