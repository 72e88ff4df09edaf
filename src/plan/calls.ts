// When a provider may be called.
import type { ProviderCall, ProviderState } from '../providers/state.ts';
import type { Collector } from './decisions.ts';

const MOST_CALLS_AT_ONCE = 8;
export const LONGEST_POLL_MS = 30_000;

interface CallInput {
  readonly providers: readonly ProviderState[];
  readonly now: number;
}

/** The calls of one pass. */
export class Calls {
  readonly #made: ProviderCall[] = [];
  readonly #input: CallInput;
  readonly #decide: Collector;

  constructor(input: CallInput, decide: Collector) {
    this.#input = input;
    this.#decide = decide;
  }

  get made(): readonly ProviderCall[] {
    return this.#made;
  }

  /** Whether a call about `subject` may be made now. If not, a pass is due when its backoff ends, or a reply comes. */
  mayCall(provider: ProviderState, subject: string): boolean {
    if (provider.outage || provider.busy.has(subject)) return false;
    const own = this.#made.filter((call) => call.provider === provider.name);
    const isFull = provider.busy.size + own.length >= MOST_CALLS_AT_ONCE;
    if (isFull || own.some((call) => call.subject === subject)) return false;
    const dueAt = provider.backoffs.get(subject)?.until ?? 0;
    this.#decide.requeue(dueAt);
    return dueAt <= this.#input.now;
  }

  make(call: ProviderCall): void {
    this.#made.push(call);
  }

  /** Makes the call if its turn has come. Otherwise the next pass asks again. */
  request(call: ProviderCall): void {
    const provider = this.#input.providers.find(({ name }) => name === call.provider) as ProviderState;
    if (this.mayCall(provider, call.subject)) this.make(call);
  }
}

export function readCall(provider: ProviderState, id: string): ProviderCall {
  return { type: 'read', provider: provider.name, subject: id };
}

/** When to look again at something that began at `since`: soon at first, then less and less often. */
export function nextLook(since: number, lastLook: number, longestMs: number): number {
  return lastLook + Math.min(longestMs, Math.max(500, (lastLook - since) / 2));
}
