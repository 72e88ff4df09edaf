// Shares a provider's allowance of calls among namespaces. The more often a namespace's addresses have moved of late,
// the more of the allowance it must leave to the others, so none can spend another's failover.

/** A call counts less and less, at the pace at which an allowance refills. */
const MEMORY_MS = 3_600_000;
/** After 2 failovers it must leave 1% of the allowance, after 6 nearly 10%, and after 14 half. */
const FAILOVERS_SCALE = 20;
const MOST_LEFT = 0.5;

export class Shares {
  readonly #spent = new Map<string, { calls: number; at: number }>();

  /** `perFailover` is what one failover of the namespace takes, and `spare` the share of the allowance that is left. */
  maySpend(namespace: string, perFailover: number, spare: number, now: number): boolean {
    return spare >= Math.min(MOST_LEFT, (this.#calls(namespace, now) / perFailover / FAILOVERS_SCALE) ** 2);
  }

  spend(namespace: string, now: number): void {
    for (const each of this.#spent.keys()) if (this.#calls(each, now) < 0.1) this.#spent.delete(each);
    this.#spent.set(namespace, { calls: this.#calls(namespace, now) + 1, at: now });
  }

  #calls(namespace: string, now: number): number {
    const spent = this.#spent.get(namespace);
    return spent ? spent.calls * Math.exp((spent.at - now) / MEMORY_MS) : 0;
  }
}
