// Which pools MetalLB lets a Service use, and in what order it tries them.
import { type Address, endsIn0Or255 } from '../../addresses/address.ts';
import { append, cached, extended } from '../../core/collections.ts';
import { matches } from '../../kube/selectors.ts';
import type { AnyAddressRequest, Ranking } from '../contract.ts';
import type { NamespaceRecord, PoolShape } from './objects.ts';
import type { MetalLbService } from './service.ts';

export interface PoolRules extends PoolShape {
  /** Whether serviceAllocation lets the Service hold an address of this pool. */
  admits(service: MetalLbService): boolean;
  /** The only namespaces that it admits. Empty if any will do. */
  readonly namespaces: ReadonlySet<string>;
  /** Whether MetalLB ever picks this pool for a Service that names neither pool nor address. */
  readonly automatic: boolean;
}

export function rulesOf(shape: PoolShape, allNamespaces: readonly NamespaceRecord[]): PoolRules {
  const { namespaces = [], namespaceSelectors = [], serviceSelectors = [] } = shape.serviceAllocation ?? {};
  const selected = namespaceSelectors.flatMap((each) => allNamespaces.filter(({ labels }) => matches(each, labels)));
  const allowed = new Set([...namespaces, ...selected.map(({ name }) => name)]);
  // When the namespace selectors match no namespace, MetalLB lets any Service name the pool, but never picks it itself.
  const isUnreachable = namespaceSelectors.length > 0 && allowed.size === 0 && serviceSelectors.length === 0;
  return extended(shape, {
    namespaces: allowed,
    automatic: shape.autoAssign && !isUnreachable,
    admits: ({ namespace, request }: MetalLbService) =>
      (allowed.size === 0 || allowed.has(namespace)) &&
      (serviceSelectors.length === 0 || serviceSelectors.some((each) => matches(each, request?.labels))),
  });
}

/** Pools with a serviceAllocation come first, by priority. Among equals MetalLB picks at random; this keeps their order. */
export function byPreference(pools: readonly PoolRules[]): PoolRules[] {
  return pools.toSorted((a, b) => rank(a) - rank(b));
}

function rank({ serviceAllocation }: PoolRules): number {
  if (!serviceAllocation) return 2 ** 33;
  const { priority = 0 } = serviceAllocation;
  return priority > 0 ? priority : 2 ** 32;
}

/** `pools` are by name. Undefined if all that MetalLB picks by itself are of one rank. */
export function rankingOf(pools: ReadonlyMap<string, PoolRules>): Ranking | undefined {
  const automatic = [...pools.values()].filter((pool) => pool.automatic);
  if (new Set(automatic.map(rank)).size <= 1) return undefined;
  const ranks = new Map([...pools].map(([name, pool]) => [name, rank(pool)]));
  const rankOf = (name: string): number => ranks.get(name) ?? Infinity;
  const worseThan = cached((limit: number) => automatic.filter((pool) => rank(pool) > limit));
  // Whatever the serviceSelectors are, a Service may come that matches those of both pools.
  const meet = (a: PoolRules, b: PoolRules): boolean =>
    a.namespaces.size === 0 || b.namespaces.size === 0 || [...a.namespaces].some((each) => b.namespaces.has(each));
  return {
    rankOf,
    behind: cached((name: string) => {
      const pool = pools.get(name);
      return pool?.automatic ? worseThan(rank(pool)).flatMap((other) => (meet(pool, other) ? other.name : [])) : [];
    }),
    passedOver: (service: MetalLbService, name) =>
      service.request?.pool === '' && !service.request.fixed
        ? automatic.flatMap((pool) => (rank(pool) < rankOf(name) && pool.admits(service) ? pool.name : []))
        : [],
  };
}

export type PoolChoice = Pick<AnyAddressRequest, 'tiers' | 'growable'>;

/**
 * For Services that name neither pool nor address. `pools` are sorted by preference. Services with the same pools get the
 * very same lists, by which the planner sees that it need work out only one answer for them all.
 */
export function automaticChoices(pools: readonly PoolRules[]): (service: MetalLbService) => PoolChoice {
  const automatic = pools.filter((pool) => pool.automatic);
  const selective = automatic.filter(({ serviceAllocation }) => serviceAllocation?.serviceSelectors?.length);
  const choices = new Map<string, PoolChoice>();
  const candidatesIn = indexByNamespace(automatic);
  const isByNamespace = automatic.some(({ serviceAllocation }) => serviceAllocation);
  return (service) => {
    const key = `${isByNamespace ? service.namespace : ''} ${selective.map((pool) => Number(pool.admits(service))).join('')}`;
    const known = choices.get(key);
    if (known) return known;
    const eligible = candidatesIn(service.namespace).filter((pool) => pool.admits(service));
    const tiers = [true, false].map((isPinned) =>
      eligible.filter((pool) => (pool.serviceAllocation !== undefined) === isPinned).map(({ name }) => name),
    );
    const choice = { tiers, growable: tiers.flat() };
    choices.set(key, choice);
    return choice;
  };
}

/** Finds the pools that are open to a namespace, in their order. With a pool for each team, none need look at them all. */
function indexByNamespace(pools: readonly PoolRules[]): (namespace: string) => PoolRules[] {
  const open: number[] = [];
  const reserved = new Map<string, number[]>();
  for (const [index, { namespaces }] of pools.entries()) {
    if (namespaces.size === 0) open.push(index);
    for (const namespace of namespaces) append(reserved, namespace, index);
  }
  return (namespace) =>
    [...open, ...(reserved.get(namespace) ?? [])].sort((a, b) => a - b).map((index) => pools[index] as PoolRules);
}

export function isAvoided(pool: PoolShape, address: Address): boolean {
  return pool.avoidBuggyIPs && endsIn0Or255(address);
}
