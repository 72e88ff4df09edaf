// A project has one allowance of calls, which all its tools share. Its last tenth is kept for moving addresses.
import { ProviderError } from '../contract.ts';

const RESERVED_SHARE = 0.1;
const REFILLED_WITHIN_MS = 3_600_000;
const LOOK_AGAIN_MS = 5000;

export class Allowance {
  #last: { limit: number; remaining: number; at: number } | undefined;

  note(headers: Readonly<Record<string, unknown>>): void {
    const [limit, remaining] = [Number(headers['ratelimit-limit']), Number(headers['ratelimit-remaining'])];
    this.#last = limit > 0 && remaining >= 0 ? { limit, remaining, at: performance.now() } : undefined;
  }

  /** The share that is left. */
  get spare(): number {
    if (!this.#last) return 1;
    const { limit, remaining, at } = this.#last;
    return Math.min(1, remaining / limit + (performance.now() - at) / REFILLED_WITHIN_MS);
  }

  /** For a call that can wait. */
  requireSpare(): void {
    if (this.spare >= RESERVED_SHARE) return;
    const problem = "the project's rate limit is nearly used up, and the rest is kept for moving addresses";
    throw new ProviderError('unavailable', `Hetzner Cloud: ${problem}`, LOOK_AGAIN_MS);
  }

  /** Only a reply tells what is left, so a listing goes through when there has been none for a while. */
  requireSpareToList(): void {
    if (this.#last && performance.now() - this.#last.at < LOOK_AGAIN_MS) this.requireSpare();
  }
}
