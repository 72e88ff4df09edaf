// Remembers this process's own ledger when somebody else replaces it, perhaps with one from a backup. For orderWindow it may
// know of blocks that no listing shows yet.
import type { Ledger } from '../ledger/types.ts';

/** A bound for a ledger that somebody keeps rewriting. */
const MOST_KEPT = 20;

export class DisplacedLedgers {
  readonly #keepMs: number;
  #own: Ledger = [];
  #displaced: { ledger: Ledger; at: number }[] = [];

  constructor(orderWindow: number) {
    // An order that is under way may take as long again to time out.
    this.#keepMs = 2 * orderWindow;
  }

  planned(ledger: Ledger): void {
    this.#own = ledger;
  }

  /** The records of all that are still of use, in one list. */
  after(isReplaced: boolean, now: number): Ledger {
    if (isReplaced) this.#displaced.push({ ledger: this.#own, at: now });
    this.#displaced = this.#displaced.filter(({ at }) => at + this.#keepMs > now).slice(-MOST_KEPT);
    return this.#displaced.flatMap(({ ledger }) => ledger);
  }
}
