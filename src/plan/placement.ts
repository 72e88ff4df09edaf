// Replays the allocator on counts. It serves Services in an order that nobody can predict, so this finds the lower
// bound: what is missing even if everything that could share does. The next pass sees what really happened.
import type { Family } from '../addresses/address.ts';
import { cached } from '../core/collections.ts';
import type { Demand, AnyAddressRequest } from '../targets/contract.ts';

export interface Room {
  has(pool: string, family: Family): boolean;
  /** Beyond minFree. */
  hasSpare(pool: string, family: Family): boolean;
  /** Grows the pool first if it has no room. */
  take(pool: string, family: Family): void;
  /** By taking a withdrawn block back or, if `orOrder`, by ordering. */
  canGrow(pool: string, family: Family, orOrder: boolean): boolean;
}

interface Count {
  free: number;
  readonly headroom?: number;
}

/** Pools that do not grow. */
export class FixedRoom implements Room {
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

  canGrow(): boolean {
    return false;
  }
}

export interface Placement {
  /** The pool in which each want would be served. Those that would not are left out. */
  readonly placed: ReadonlyMap<AnyAddressRequest, string>;
  /** Counts a Service once for each family that it would get. */
  readonly served: number;
}

export function place(wants: readonly AnyAddressRequest[], demand: Demand, room: Room): Placement {
  const groups = cached((pool: string) =>
    cached((family: Family) => cached((group: string) => new SharedAddresses(demand.joinable(pool, family, group)))),
  );
  const sharedFor = ({ sharing }: AnyAddressRequest, pool: string, family: Family): SharedAddresses | undefined =>
    sharing?.families.includes(family) ? groups(pool)(family)(sharing.group) : undefined;

  const placed = new Map<AnyAddressRequest, string>();
  let served = 0;
  for (const want of wants.toSorted((a, b) => turnOf(a) - turnOf(b) || a.growable.length - b.growable.length)) {
    const ports = want.sharing?.ports ?? [];
    const joins: Test = (pool, family) => sharedFor(want, pool, family)?.admits(ports) ?? false;
    const spares: Test = (pool, family) => joins(pool, family) || room.hasSpare(pool, family);
    const fits: Test = (pool, family) => joins(pool, family) || room.has(pool, family);
    const grows =
      (orOrder: boolean): Test =>
      (pool, family) =>
        fits(pool, family) || room.canGrow(pool, family, orOrder);

    let choice: Choice | undefined;
    for (const tier of want.tiers) choice ??= choose(want, tier, [joins, spares, fits]);
    choice ??= choose(want, want.growable, [grows(false), grows(true)]);
    if (!choice) continue;

    const { pool, families } = choice;
    for (const family of families) {
      const isJoining = joins(pool, family);
      if (!isJoining) room.take(pool, family);
      sharedFor(want, pool, family)?.add(ports, !isJoining);
    }
    placed.set(want, pool);
    served += families.length;
  }
  return { placed, served };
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

/** The first pool with every family, else, if some will do, with the favoured one, else with the other. */
function choose(want: AnyAddressRequest, pools: readonly string[], tests: readonly Test[]): Choice | undefined {
  const isFlexible = want.needs === 'some' && want.families.length > 1;
  for (const families of isFlexible ? [want.families, ...want.families.map((family) => [family])] : [want.families]) {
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
