import type { Family } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached, extended, gather, once } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { familyMissing } from '../causes.ts';
import type { Change, Demand, Layout, Model, PoolPolicy, Publication } from '../contract.ts';
import { countAddresses } from '../entry-list.ts';
import { annotationWrite, refusalsByDemand, type Requests } from '../requests.ts';
import { heldBy, refTo } from '../service.ts';
import { CiliumDemand, lacksAddress } from './demand.ts';
import { declaredShape, invalidSelector, type PoolShape, shapeOf, whyFrozen, whySwitchedOff } from './eligibility.ts';
import { inseparableIn } from './entries.ts';
import { erasedBy, foreignAddresses, showsSomething } from './first-pool.ts';
import { usableIn } from './pools.ts';
import { type CiliumService, IPS, type Served } from './service.ts';
import { type CiliumState, isForOtherProxy, isOfServedClass, poolRef, servedIn } from './state.ts';
import { poolSteps } from './writer.ts';

export class CiliumModel implements Model {
  /** Cilium retries every waiting Service whenever a pool changes, so poolsync never has to conclude that it is stuck. */
  readonly patienceMs = Infinity;
  readonly picksAnyPool = true;
  readonly cannotReserve = true;

  readonly #state: CiliumState;
  readonly #policies: ReadonlyMap<string, PoolPolicy>;
  readonly #clusterFamilies: readonly Family[];
  readonly #now: number;
  readonly #served: readonly Served[];
  /** The Services whose status a first pool could erase. None once there is a pool. */
  readonly #atRisk: readonly Served[];
  /** The managed ones first, in the order in which they grow. */
  readonly #shapes: ReadonlyMap<string, PoolShape>;
  readonly #held = once(() => heldBy(this.#state.services));
  readonly #exposed = once(() => {
    const lacking = this.#served.filter((service) => lacksAddress(service, this.#state.scope.families));
    return RangeSet.of(gather(lacking, ({ held, request }) => [...held, ...request.fixed]));
  });
  readonly #invalidSelector = once(() => [...this.#shapes.values()].map(invalidSelector).find(Boolean));

  readonly frozenBy = cached((pool: string) => whyFrozen(this.#state.pools.get(pool)));
  readonly inseparable = cached((pool: string) =>
    inseparableIn(this.#state.pools.get(pool)?.entries ?? [], this.#held),
  );

  readonly requests: Requests = {
    areRecords: false,
    serves: (service) =>
      isOfServedClass(service as CiliumService, this.#state.scope) && !isForOtherProxy(service as Served),
    write: (service, addresses) => annotationWrite(IPS, service, addresses),
    refusals: (wishes, others) =>
      refusalsByDemand<Served>(
        wishes,
        others,
        (service, fixed) => ({ ...service, request: { ...service.request, fixed } }),
        (services, added) => {
          const pools = [...this.#shapes.values()].map((shape) => {
            const live = new RangeSet(usableIn(shape.live?.entries));
            return extended(shape, { ranges: live.with(added.get(shape.name) ?? []).ranges });
          });
          return new CiliumDemand({ ...this.#state, services }, pools, this.#now);
        },
      ),
  };

  constructor(state: CiliumState, policies: readonly PoolPolicy[], clusterFamilies: readonly Family[], now: number) {
    this.#state = state;
    this.#policies = new Map(policies.map((policy) => [policy.name, policy]));
    this.#clusterFamilies = clusterFamilies;
    this.#now = now;
    this.#served = servedIn(state);
    this.#atRisk = state.pools.size === 0 ? this.#served.filter(showsSomething) : [];
    const managed = policies.map((policy) => {
      const live = state.pools.get(policy.name);
      return live && !policy.declared ? shapeOf(live) : declaredShape(policy, live, this.#served);
    });
    const unmanaged = [...state.pools.values()].filter(({ name }) => !this.#policies.has(name)).map(shapeOf);
    this.#shapes = new Map([...managed, ...unmanaged].map((shape) => [shape.name, shape]));
  }

  whyNotGrow(pool: string, family: Family): Cause | undefined {
    if (!this.#clusterFamilies.includes(family)) return familyMissing(pool, family);
    const shape = this.#shapes.get(pool);
    return this.frozenBy(pool) ?? (shape && whySwitchedOff(shape)) ?? this.#invalidSelector() ?? this.#neverFirst(pool);
  }

  whyNotPublish(pool: string): Cause | undefined {
    return this.frozenBy(pool);
  }

  smallestEntry(): number {
    return 1;
  }

  leaveOut(): RangeSet {
    return new RangeSet();
  }

  capacity(_pool: string, addresses: RangeSet): number {
    return countAddresses(addresses, false);
  }

  demand(layout: Layout): Demand {
    const pools = [...this.#shapes.values()].map((shape) =>
      extended(shape, { ranges: layout.get(shape.name) ?? usableIn(shape.live?.entries) }),
    );
    const halted = this.#whyNoFirstPool(new Map(pools.map(({ name, ranges }) => [name, ranges])));
    return new CiliumDemand(this.#state, pools, this.#now, halted);
  }

  changes(publications: readonly Publication[]): Change[] {
    return publications.flatMap((publication) => {
      const { name } = publication.policy;
      const shape = this.#shapes.get(name);
      if (!shape || erasedBy(shape, publication.entries, this.#atRisk).length > 0) return [];
      const steps = poolSteps(this.#state.namespace, publication, shape, { shown: this.#held, exposed: this.#exposed });
      return steps.length > 0 ? [{ key: `pool ${name}`, pools: [name], steps }] : [];
    });
  }

  conditions(publications: readonly Publication[]): Condition[] {
    const halted = this.#whyNoFirstPool(new Map(publications.map(({ policy, entries }) => [policy.name, entries])));
    const onPools = [...this.#shapes.values()].flatMap((shape) => {
      const own = this.#policies.has(shape.name) ? [shape.heldBack, whySwitchedOff(shape), halted] : [];
      return [...own, this.frozenBy(shape.name), invalidSelector(shape)].flatMap((cause) =>
        cause ? conditionOn(poolRef(this.#state, shape.name), cause) : [],
      );
    });
    const misspelt = this.#served.filter(({ request }) => request.unreadable !== undefined);
    return [...onPools, ...misspelt.map((service) => conditionOn(refTo(service), unreadableRequest(service)))];
  }

  /** Unless some pool, with these addresses, would leave every Service what it shows. */
  #whyNoFirstPool(layout: ReadonlyMap<string, readonly Range[]>): Cause | undefined {
    if (this.#atRisk.length === 0) return undefined;
    const losses = [...this.#shapes.values()].map((shape) =>
      erasedBy(shape, layout.get(shape.name) ?? [], this.#atRisk),
    );
    const [fewest = this.#atRisk] = losses.sort((a, b) => a.length - b.length);
    return fewest.length > 0 ? foreignAddresses(fewest) : undefined;
  }

  /** Even if the pool got all that it may ask its provider for. */
  #neverFirst(pool: string): Cause | undefined {
    const policy = this.#policies.get(pool);
    return policy && this.#whyNoFirstPool(new Map([[pool, [...policy.addresses, ...policy.offer.space.ranges]]]));
  }
}

function unreadableRequest({ request }: Served): Cause {
  const outcome = request.fixed.length > 0 ? 'skips it' : 'gives it any address';
  return {
    reason: 'Misconfigured',
    message: `It asks for ${quote(request.unreadable ?? '')}, which is not an IP address, so Cilium ${outcome}.`,
    fix: 'Write bare addresses, with no prefix length, and commas between them.',
  };
}
