// Replays the allocator on counts. It serves Services in an order that nobody can predict, so this finds the lower
// bound: what is missing even if everything that could share does. The next pass sees what really happened.
import type { Family } from '../../addresses/address.ts';
import { cached } from '../../core/collections.ts';
import type { Demand, AnyAddressRequest } from '../../targets/contract.ts';

/** What the pools have free, as the replay takes it. */
export interface FreeCounts {
  has(pool: string, family: Family): boolean;
  /** Whether the pool has room beyond minFree. */
  hasSpare(pool: string, family: Family): boolean;
  /** Grows the pool first if it has no room. */
  take(pool: string, family: Family): void;
  /** Whether the pool can grow by taking a withdrawn block back. */
  canReuse(pool: string, family: Family): boolean;
  canOrder(pool: string, family: Family): boolean;
  /** Whether a remembered address could give way. */
  canForget(pool: string, family: Family): boolean;
  /** Whether the pool could order, but for a fault that may pass. */
  isDelayed(pool: string, family: Family): boolean;
}

interface Count {
  free: number;
  readonly headroom?: number;
}

const never = (): boolean => false;

/** Pools that do not grow. */
export class FixedCounts implements FreeCounts {
  readonly #counts: (pool: string) => (family: Family) => Count;

  constructor(countOf: (pool: string, family: Family) => Count) {
    this.#counts = cached((pool: string) => cached((family: Family) => countOf(pool, family)));
  }

  /** Negative if it is below minFree. */
  spare(pool: string, family: Family): number {
    const { free, headroom = 0 } = this.#counts(pool)(family);
    return free - headroom;
  }

  has(pool: string, family: Family): boolean {
    return this.#counts(pool)(family).free > 0;
  }

  hasSpare(pool: string, family: Family): boolean {
    return this.spare(pool, family) > 0;
  }

  take(pool: string, family: Family): void {
    this.#counts(pool)(family).free--;
  }

  readonly canReuse = never;
  readonly canOrder = never;
  readonly canForget = never;
  readonly isDelayed = never;
}

export interface Placement {
  /** The pool in which each request would be served. Those that would not are left out. */
  readonly placed: ReadonlyMap<AnyAddressRequest, string>;
  /** Counts a Service once for each family that it would get. */
  readonly served: number;
  /** The pools in which each request belongs, if not in all that it may use: where it would land, were all bought in full. */
  readonly entitled: ReadonlyMap<AnyAddressRequest, readonly string[]>;
}

/** With `rankOf`, no request goes to a pool while one of a better rank can grow. */
export function place(
  requests: readonly AnyAddressRequest[],
  demand: Demand,
  counts: FreeCounts,
  rankOf?: (pool: string) => number,
): Placement {
  const groups = cached((pool: string) =>
    cached((family: Family) => cached((group: string) => new SharedAddresses(demand.joinable(pool, family, group)))),
  );
  const sharedFor = ({ sharing }: AnyAddressRequest, pool: string, family: Family): SharedAddresses | undefined =>
    sharing?.families.includes(family) ? groups(pool)(family)(sharing.group) : undefined;

  const placed = new Map<AnyAddressRequest, string>();
  const entitled = new Map<AnyAddressRequest, readonly string[]>();
  const ofRank = cached((pools: readonly string[]) =>
    cached((rank?: number) => pools.filter((pool) => rankOf?.(pool) === rank)),
  );
  let served = 0;
  // Until somebody is served, a request like one that has found no room finds none either.
  const hopeless = new Map<AnyAddressRequest['tiers'], Map<string, readonly string[] | undefined>>();
  for (const request of requests.toSorted((a, b) => turnOf(a) - turnOf(b) || a.growable.length - b.growable.length)) {
    const alike = hopeless.get(request.tiers);
    if (alike?.has(kindOf(request))) {
      const peers = alike.get(kindOf(request));
      if (peers) entitled.set(request, peers);
      continue;
    }
    const ports = request.sharing?.ports ?? [];
    const joins: Test = (pool, family) => sharedFor(request, pool, family)?.admits(ports) ?? false;
    const spares: Test = (pool, family) => joins(pool, family) || counts.hasSpare(pool, family);
    const fits: Test = (pool, family) => joins(pool, family) || counts.has(pool, family);
    const reuses: Test = (pool, family) => fits(pool, family) || counts.canReuse(pool, family);
    const orders: Test = (pool, family) => reuses(pool, family) || counts.canOrder(pool, family);
    const forgets: Test = (pool, family) => orders(pool, family) || counts.canForget(pool, family);
    const wouldFit: Test = (pool, family) => forgets(pool, family) || counts.isDelayed(pool, family);

    const { tiers, growable } = request;
    const hasRanks = rankOf && growable.length > 1 && rankOf(growable[0] ?? '') !== rankOf(growable.at(-1) ?? '');
    const best = hasRanks ? chooseByTier(request, tiers, [wouldFit]) : undefined;
    const peers = best && ofRank(growable)(rankOf?.(best.pool));
    if (peers) entitled.set(request, peers);
    const choice =
      chooseByTier(request, peers ? [peers] : tiers, [joins, spares, fits]) ??
      choose(request, peers ?? growable, [reuses, orders, forgets]);
    if (!choice) {
      hopeless.set(tiers, (alike ?? new Map<string, typeof peers>()).set(kindOf(request), peers));
      continue;
    }

    if (hopeless.size > 0) hopeless.clear();
    const { pool, families } = choice;
    for (const family of families) {
      const isJoining = joins(pool, family);
      if (!isJoining) counts.take(pool, family);
      sharedFor(request, pool, family)?.add(ports, !isJoining);
    }
    placed.set(request, pool);
    served += families.length;
  }
  return { placed, served, entitled };
}

function kindOf({ needs, families, sharing }: AnyAddressRequest): string {
  return `${needs} ${families.join()} ${sharing ? `${sharing.group} ${sharing.ports.join()}` : ''}`;
}

/** Those with the least choice go first, so that the others can use what is ordered for them. */
function turnOf({ needs, growable, families }: AnyAddressRequest): number {
  // MetalLB tops up its holders before it serves anybody else.
  if (needs === 'extra') return 0;
  return (growable.length > 1 ? 5 : 3) - families.length;
}

type Test = (pool: string, family: Family) => boolean;

interface Choice {
  readonly pool: string;
  readonly families: readonly Family[];
}

function chooseByTier(
  request: AnyAddressRequest,
  tiers: AnyAddressRequest['tiers'],
  tests: readonly Test[],
): Choice | undefined {
  let choice: Choice | undefined;
  for (const tier of tiers) choice ??= choose(request, tier, tests);
  return choice;
}

/** The first pool with every family, else, if some will do, with the favoured one, else with the other. */
function choose(request: AnyAddressRequest, pools: readonly string[], tests: readonly Test[]): Choice | undefined {
  const isFlexible = request.needs === 'some' && request.families.length > 1;
  for (const families of isFlexible
    ? [request.families, ...request.families.map((family) => [family])]
    : [request.families]) {
    for (const test of tests) {
      const pool = pools.find((each) => families.every((family) => test(each, family)));
      if (pool !== undefined) return { pool, families };
    }
  }
  return undefined;
}

/** The addresses of one sharing group. Which newcomer lands on which is left open: only ports are counted. */
class SharedAddresses {
  readonly #held: readonly ReadonlySet<string>[];
  readonly #uses = new Map<string, number>();
  #opened = 0;

  constructor(held: readonly ReadonlySet<string>[]) {
    this.#held = held;
    for (const ports of held) this.add(ports, false);
  }

  admits(ports: readonly string[]): boolean {
    const addresses = this.#held.length + this.#opened;
    if (ports.some((port) => (this.#uses.get(port) ?? 0) >= addresses)) return false;
    // Counting alone could promise a place that does not exist, and then the Service would wait for ever.
    return this.#opened > 0 || this.#held.some((taken) => ports.every((port) => !taken.has(port)));
  }

  add(ports: Iterable<string>, opensAddress: boolean): void {
    if (opensAddress) this.#opened++;
    for (const port of new Set(ports)) this.#uses.set(port, (this.#uses.get(port) ?? 0) + 1);
  }
}
