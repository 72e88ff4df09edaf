import { type Family, familyOf } from '../../addresses/address.ts';
import { formatRange, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import type { Change, Demand, Layout, Model, PoolPolicy, Publication } from '../contract.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { countAddresses, rangesOf } from '../entry-list.ts';
import { nameSome } from '../service.ts';
import { advertisingOf, aggregateSize, holdsBlockOf } from './advertisement.ts';
import { demandOf } from './demand.ts';
import { byPreference, type PoolRules, rulesOf } from './eligibility.ts';
import { invalidPool } from './invalid-pools.ts';
import { type AdvertisementRecord, type NamespaceRecord, POOL, type PoolRecord } from './objects.ts';
import type { MetalLbService } from './service.ts';
import { declaredShape } from './shape.ts';
import { type ManagedPool, poolChanges } from './writer.ts';

export interface MetalLbState {
  readonly namespace: string;
  readonly services: readonly MetalLbService[];
  readonly pools: ReadonlyMap<string, PoolRecord>;
  readonly advertisements: readonly AdvertisementRecord[];
  readonly namespaces: readonly NamespaceRecord[];
}

export function poolRef({ namespace, pools }: MetalLbState, name: string): ObjectRef {
  return { apiVersion: POOL.apiVersion, kind: POOL.kind, namespace, name, uid: pools.get(name)?.uid };
}

export class MetalLbModel implements Model {
  /** MetalLB retries every Service whenever a pool changes, so poolsync never has to conclude that it is stuck. */
  readonly patienceMs = Infinity;
  readonly frozenBy: Cause | undefined;

  readonly #state: MetalLbState;
  readonly #clusterFamilies: readonly Family[];
  readonly #managed = new Map<string, ManagedPool>();
  /** In order of preference. */
  readonly #rules: ReadonlyMap<string, PoolRules>;
  readonly #heldBack: Condition[] = [];
  readonly #familyProblem = cached((pool: string) => cached((family: Family) => this.#whyNotAddFamily(pool, family)));

  constructor(state: MetalLbState, policies: readonly PoolPolicy[], clusterFamilies: readonly Family[]) {
    this.#state = state;
    this.#clusterFamilies = clusterFamilies;
    for (const policy of policies) {
      const live = state.pools.get(policy.name);
      const { shape, heldBack } =
        live && !policy.declared
          ? { shape: live, heldBack: [] }
          : declaredShape(policy, live, state.services, state.namespaces);
      const advertising = advertisingOf(policy, shape, rangesOf(live?.entries ?? []), state.advertisements);
      this.#managed.set(policy.name, { live, shape, advertising });
      for (const cause of [...heldBack, advertising.heldBack]) {
        if (cause) this.#heldBack.push(conditionOn(poolRef(state, policy.name), cause));
      }
    }
    const unmanaged = [...state.pools.values()].filter(({ name }) => !this.#managed.has(name));
    const shapes = [...[...this.#managed.values()].map(({ shape }) => shape), ...unmanaged];
    const rules = byPreference(shapes.map((shape) => rulesOf(shape, state.namespaces)));
    this.#rules = new Map(rules.map((each) => [each.name, each]));
    this.frozenBy = invalidPool([...state.pools.values()], unmanaged);
  }

  whyNotGrow(pool: string, family: Family): Cause | undefined {
    return this.frozenBy ?? this.#familyProblem(pool)(family);
  }

  whyNotPublish(pool: string, entry: Range): Cause | undefined {
    const family = familyOf(entry.first);
    const strict = this.#managed
      .get(pool)
      ?.advertising.inForce.find((each) => !holdsBlockOf(entry, aggregateSize(each, family)));
    if (!strict) return this.#familyProblem(pool)(family);
    return {
      reason: 'AggregationLength',
      message: `${formatRange(entry)} is smaller than the aggregation length of BGPAdvertisement ${strict.name} allows, so every speaker would reject it.`,
      fix: 'Raise that length.',
    };
  }

  smallestEntry(pool: string, family: Family): number {
    const advertisements = this.#managed.get(pool)?.advertising.inForce ?? [];
    return Math.max(1, ...advertisements.map((each) => aggregateSize(each, family)));
  }

  leaveOut(): RangeSet {
    return new RangeSet();
  }

  capacity(pool: string, addresses: RangeSet): number {
    return countAddresses(addresses, this.#rules.get(pool)?.avoidBuggyIPs ?? false);
  }

  demand(layout: Layout): Demand {
    const pools = [...this.#rules.values()].map((rules) => ({
      ...rules,
      ranges: layout.get(rules.name) ?? this.#liveRanges(rules.name),
    }));
    return demandOf(this.#state.services, pools);
  }

  changes(publications: readonly Publication[]): Change[] {
    return publications.flatMap((publication) => {
      const pool = this.#managed.get(publication.policy.name);
      return pool ? poolChanges(this.#state.namespace, publication, pool) : [];
    });
  }

  conditions(): Condition[] {
    return this.#heldBack;
  }

  #liveRanges(pool: string): Range[] {
    return rangesOf(this.#state.pools.get(pool)?.entries ?? []);
  }

  /** In a pool of two families, MetalLB renumbers a PreferDualStack Service with one cluster IP over and over. */
  #whyNotAddFamily(pool: string, family: Family): Cause | undefined {
    const reason = 'SingleStack';
    if (!this.#clusterFamilies.includes(family)) {
      return {
        reason,
        message: `The cluster has no IPv${family}, so pool ${pool} gets no IPv${family} address.`,
        fix: '',
      };
    }
    const addresses = new RangeSet(this.#liveRanges(pool));
    const rules = this.#rules.get(pool);
    if (!rules || addresses.size === 0n || addresses.only(family).size > 0n) return undefined;
    const renumbered = this.#state.services.filter((service) => {
      const { request, families, held } = service;
      if (request?.policy !== 'PreferDualStack' || families.length !== 1) return false;
      if (held.length > 0) return held.some((each) => addresses.has(each));
      return (request.pool === '' ? rules.automatic : request.pool === pool) && rules.admits(service);
    });
    if (renumbered.length === 0) return undefined;
    return {
      reason,
      message: `Adding IPv${family} to pool ${pool} would make MetalLB renumber ${nameSome(renumbered)} endlessly (PreferDualStack with one cluster IP).`,
      fix: 'Make them SingleStack, or give them both families.',
    };
  }
}
