// What MetalLB would do with the Services, and the writes to its pools.
import { type Address, compareAddresses, type Family, familyOf } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { formatRange, overlaps, type Range } from '../../addresses/range.ts';
import { cached, extended, gather } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { familyMissing } from '../causes.ts';
import type { Change, Demand, Layout, Model, PoolPolicy, Publication, Ranking } from '../contract.ts';
import { countAddresses, rangesOf } from '../entry-list.ts';
import { refusalsByDemand, type Requests } from '../requests.ts';
import { heldBy, nameSome } from '../service.ts';
import { Announcing } from './announcing.ts';
import { MetalLbDemand } from './demand.ts';
import { byPreference, type PoolRules, rankingOf, rulesOf } from './eligibility.ts';
import type { PoolRecord } from './objects.ts';
import type { MetalLbService } from './service.ts';
import { declaredShape } from './shape.ts';
import { type MetalLbState, poolRef } from './state.ts';
import { nextStep, requestWrite, withSteering } from './steering.ts';
import { poolChanges } from './writer.ts';

export class MetalLbModel implements Model {
  /** MetalLB retries every Service whenever a pool changes, so poolsync never has to conclude that it is stuck. */
  readonly patienceMs = Infinity;
  readonly followsListOrder = true;
  /**
   * After each edit of a pool, MetalLB writes again the status of every Service that it has served, before it serves
   * another. So a burst ends soonest if the pool is edited for its first Service and its last, and not in between.
   */
  readonly batchGapMs = 15_000;
  readonly ranking: Ranking | undefined;
  /** One invalid pool freezes them all. */
  readonly #invalidPool: Cause | undefined;

  readonly requests: Requests = {
    areRecords: false,
    serves: (service) => (service as MetalLbService).request !== undefined,
    write: (service, addresses) => requestWrite(service as MetalLbService, addresses),
    followUp: (wish) => nextStep(wish, () => this.#freeIn(wish.pool, wish.addresses)),
    refusals: (wishes, others) =>
      refusalsByDemand<MetalLbService>(
        wishes,
        others,
        (service, fixed, pool) => ({
          ...service,
          request: service.request && { ...service.request, fixed },
          // Steering gives an address an entry of its own, which an aggregation length rules out.
          ourRequest: fixed.every((each) => this.smallestEntry(pool, familyOf(each)) === 1) ? fixed : undefined,
        }),
        (services, added) =>
          this.#demandOf(services, (pool) => new RangeSet(this.#liveRanges(pool)).with(added.get(pool) ?? []).ranges),
      ),
  };

  readonly #state: MetalLbState;
  readonly #clusterFamilies: readonly Family[];
  readonly #announcing: Announcing;
  /** In order of preference. */
  readonly #rules: ReadonlyMap<string, PoolRules>;
  readonly #heldBack: Condition[] = [];
  readonly #familyProblem = cached((pool: string) => cached((family: Family) => this.#whyNotAddFamily(pool, family)));

  constructor(
    state: MetalLbState,
    policies: readonly PoolPolicy[],
    clusterFamilies: readonly Family[],
    refusals: ReadonlyMap<string, Cause> = new Map(),
  ) {
    this.#state = state;
    this.#clusterFamilies = clusterFamilies;
    const shaped = policies.map((policy) => {
      const live = state.pools.get(policy.name);
      const { shape, heldBack } =
        live && !policy.declared
          ? { shape: live, heldBack: [] }
          : declaredShape(policy, live, state.services, state.namespaces);
      this.#heldBack.push(...heldBack.map((cause) => conditionOn(poolRef(state, policy.name), cause)));
      return { policy, shape };
    });
    const managed = new Set(policies.map(({ name }) => name));
    const unmanaged = [...state.pools.values()].filter(({ name }) => !managed.has(name));
    this.#announcing = new Announcing(state, shaped, unmanaged, refusals);
    const shapes = [...shaped.map(({ shape }) => shape), ...unmanaged];
    const rules = byPreference(shapes.map((shape) => rulesOf(shape, state.namespaces)));
    this.#rules = new Map(rules.map((each) => [each.name, each]));
    this.ranking = rankingOf(this.#rules);
    this.#invalidPool = invalidPool([...state.pools.values()], unmanaged);
  }

  frozenBy(): Cause | undefined {
    return this.#invalidPool;
  }

  whyNotGrow(pool: string, family: Family): Cause | undefined {
    return this.#invalidPool ?? this.#familyProblem(pool)(family) ?? this.#announcing.pool(pool)?.whyNotGrow(family);
  }

  whyNotPublish(pool: string, entry: Range): Cause | undefined {
    return this.#familyProblem(pool)(familyOf(entry.first)) ?? this.#announcing.pool(pool)?.whyNotAdd(entry);
  }

  whyNotKeep(pool: string, entry: Range, isListed: boolean): Cause | undefined {
    return this.#announcing.pool(pool)?.whyNotKeep(entry, isListed);
  }

  smallestEntry(pool: string, family: Family): number {
    return this.#announcing.pool(pool)?.smallestEntry(family) ?? 1;
  }

  leaveOut(): RangeSet {
    return new RangeSet();
  }

  capacity(pool: string, addresses: RangeSet): number {
    return countAddresses(addresses, this.#rules.get(pool)?.avoidBuggyIPs ?? false);
  }

  demand(layout: Layout): Demand {
    return this.#demandOf(this.#state.services, (pool) => layout.get(pool) ?? this.#liveRanges(pool));
  }

  changes(publications: readonly Publication[]): Change[] {
    const asking = this.#state.services.filter(({ ourRequest }) => ourRequest);
    return publications.flatMap((publication) => {
      const pool = this.#announcing.pool(publication.policy.name);
      if (!pool) return [];
      // An overlap is named in the speakers' error too, but it is for whoever made it to mend.
      const notes = this.#invalidPool ? [] : pool.noteChanges(publication);
      const listed = this.#liveRanges(publication.policy.name);
      const steered = withSteering(publication, asking, listed, () => this.demand(new Map()));
      return [...poolChanges(this.#state.namespace, steered, pool), ...notes];
    });
  }

  trials(): Change[] {
    return this.#announcing.trials();
  }

  conditions(): Condition[] {
    return [...this.#heldBack, ...this.#announcing.conditions()];
  }

  #demandOf(services: readonly MetalLbService[], rangesIn: (pool: string) => readonly Range[]): Demand {
    const pools = [...this.#rules.values()].map((rules) => extended(rules, { ranges: rangesIn(rules.name) }));
    return new MetalLbDemand(services, pools);
  }

  /** In list order. `shared` count as free, whoever holds them. */
  #freeIn(pool: string, shared: readonly Address[]): Range[] {
    const taken = heldBy(this.#state.services).without(RangeSet.of(shared));
    return gather(this.#liveRanges(pool), (range) => taken.outside(range));
  }

  #liveRanges(pool: string): Range[] {
    return rangesOf(this.#state.pools.get(pool)?.entries ?? []);
  }

  /** In a pool of two families, MetalLB renumbers a PreferDualStack Service with one cluster IP over and over. */
  #whyNotAddFamily(pool: string, family: Family): Cause | undefined {
    if (!this.#clusterFamilies.includes(family)) return familyMissing(pool, family);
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
      reason: 'SingleStack',
      message: `Adding IPv${family} to pool ${pool} would make MetalLB renumber ${nameSome(renumbered)} endlessly (PreferDualStack with one cluster IP).`,
      fix: 'Make them SingleStack, or give them both families.',
    };
  }
}

/** One invalid pool makes MetalLB ignore changes to all of them. A managed pool may be empty: poolsync fills it. */
function invalidPool(pools: readonly PoolRecord[], unmanaged: readonly PoolRecord[]): Cause | undefined {
  const invalid = (fault: string): Cause => ({
    reason: 'InvalidPool',
    message: `MetalLB ignores all pool changes while ${fault}.`,
    fix: 'Correct that first.',
  });
  const empty = unmanaged.find(({ entries }) => entries.length === 0);
  if (empty) return invalid(`pool ${empty.name} has no addresses`);
  const listed: { name: string; range: Range }[] = [];
  for (const { name, entries } of pools) {
    for (const { text, range } of entries) {
      if (!range) return invalid(`pool ${name} holds ${quote(text)}, which is neither a CIDR nor a first-last range`);
      listed.push({ name, range });
    }
  }
  listed.sort((a, b) => compareAddresses(a.range.first, b.range.first));
  for (const [index, { name, range }] of listed.entries()) {
    const next = listed[index + 1];
    if (next && overlaps(range, next.range)) {
      return invalid(`${formatRange(range)} in pool ${name} overlaps ${formatRange(next.range)} in pool ${next.name}`);
    }
  }
  return undefined;
}
