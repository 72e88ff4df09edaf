// What MetalLB would do with each Service, were the pools laid out in a given way.
import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather } from '../../core/collections.ts';
import { addressTaken } from '../causes.ts';
import type { ReadyFixedRequest, FixedRequest, Demand, AnyAddressRequest, StuckService } from '../contract.ts';
import type { Cause } from '../../core/condition.ts';
import { countAddresses } from '../entry-list.ts';
import { automaticChoices, isAvoided, type PoolChoice, type PoolRules } from './eligibility.ts';
import { Holders } from './holders.ts';
import { AVOIDED_ADDRESS, NO_ELIGIBLE_POOL, notAdmitted, unknownPool, whyInvalid, whyWrongPool } from './rejections.ts';
import type { MetalLbService, Request } from './service.ts';

export interface LaidOutPool extends PoolRules {
  readonly ranges: readonly Range[];
}

type HandledService = MetalLbService & { readonly request: Request };

export class MetalLbDemand implements Demand {
  readonly anyAddress: AnyAddressRequest[] = [];
  readonly fixed: FixedRequest[] = [];
  readonly shown: FixedRequest[] = [];
  readonly readyFixed: ReadyFixedRequest[] = [];
  readonly stuck: StuckService[] = [];

  readonly #pools: readonly LaidOutPool[];
  readonly #byName: ReadonlyMap<string, LaidOutPool>;
  readonly #poolAt: (address: Address) => LaidOutPool | undefined;
  readonly #taken: RangeSet;
  /** Kept only for addresses that a waiting Service could share or has asked for. Other addresses are just counted. */
  readonly #holders = new Map<Address, MetalLbService[]>();
  /** The same, for addresses that have been asked for. */
  readonly #askedOf = new Map<Address, Holders>();
  readonly #automaticChoice: (service: MetalLbService) => PoolChoice;
  /** Holders that MetalLB does not serve, such as Services of another loadBalancerClass. */
  readonly #ignoredHolders = new Map<Address, MetalLbService>();
  #addressesByGroup: Map<string, Address[]> | undefined;

  /** `pools` are sorted by preference, and include declared ones that have no address yet. */
  constructor(services: readonly MetalLbService[], pools: readonly LaidOutPool[]) {
    this.#pools = pools;
    this.#automaticChoice = automaticChoices(pools);
    this.#byName = new Map(pools.map((pool) => [pool.name, pool]));
    this.#poolAt = indexRanges(pools, ({ ranges }) => ranges);

    const settled: MetalLbService[] = [];
    const waiting: HandledService[] = [];
    for (const service of services) {
      if (!isHandled(service)) for (const address of service.held) this.#ignoredHolders.set(address, service);
      else if (this.#keepsAddresses(service, service.request)) settled.push(service);
      else waiting.push(service);
    }

    const taken: Address[] = [];
    const asked = new Set(gather(waiting, ({ request }) => request.fixed ?? []));
    const isAnyWaiting = waiting.length > 0 || settled.some(lacksSecondFamily);
    for (const service of settled) {
      for (const address of service.held) {
        taken.push(address);
        if (isAnyWaiting && (service.request?.sharing ?? asked.has(address))) this.#hold(address, service);
      }
      if (lacksSecondFamily(service)) this.#requestSecondFamily(service);
    }
    // Services whose fixed addresses are all in a pool go first. If A asks for 192.0.2.1, which is in a pool, and B for
    // 192.0.2.1 and 2001:db8::1, which is not, then A gets the address and nothing is ordered for B.
    const isInPool = (address: Address): boolean => this.#poolAt(address) !== undefined;
    const [first, later]: [HandledService[], HandledService[]] = [[], []];
    for (const service of waiting) (service.request.fixed?.every(isInPool) === false ? later : first).push(service);
    for (const service of first.concat(later)) {
      const cause = whyInvalid(service, service.request) ?? this.#classify(service, service.request);
      if (cause) this.stuck.push({ service, cause });
    }
    this.#taken = RangeSet.of(taken.concat(gather(this.readyFixed, ({ addresses }) => addresses)));
  }

  free(name: string, family: Family, without = new RangeSet()): number {
    const pool = this.#byName.get(name);
    if (!pool) return 0;
    const free = new RangeSet(pool.ranges).only(family).without(without).without(this.#taken);
    return countAddresses(free, pool.avoidBuggyIPs);
  }

  joinable(pool: string, family: Family, group: string): readonly ReadonlySet<string>[] {
    if (!this.#addressesByGroup) {
      this.#addressesByGroup = new Map();
      for (const [address, holders] of this.#holders) {
        const sharing = holders[0]?.request?.sharing;
        if (sharing) append(this.#addressesByGroup, sharing.group, address);
      }
    }
    return (this.#addressesByGroup.get(group) ?? [])
      .filter((address) => familyOf(address) === family && this.#poolAt(address)?.name === pool)
      .map(
        (address) => new Set(gather(this.#holders.get(address) ?? [], ({ request }) => request?.sharing?.ports ?? [])),
      );
  }

  #hold(address: Address, service: MetalLbService): void {
    append(this.#holders, address, service);
    this.#askedOf.get(address)?.add(service);
  }

  #keepsAddresses(service: MetalLbService, request: Request): boolean {
    const { held } = service;
    // Loops in place of `every`, here and in `#wouldKeepIn`, since these run for each Service in each pass.
    const pool = held[0] === undefined ? undefined : this.#poolAt(held[0]);
    for (const other of held) if (other !== held[0] && this.#poolAt(other) !== pool) return false;
    return !!pool && this.#wouldKeepIn(pool, service, request);
  }

  #noteShown(service: MetalLbService, request: Request): void {
    const addresses = service.held.filter((each) => !this.#poolAt(each));
    const [home] = service.held.flatMap((each) => this.#poolAt(each) ?? []);
    const pools = (home ? [home] : this.#pools).filter((pool) => this.#wouldKeepIn(pool, service, request));
    if (addresses.length > 0 && service.held.length <= 2)
      this.shown.push({ service, addresses, pools: pools.map(({ name }) => name) });
  }

  /** Whether MetalLB would leave the Service its addresses, were they in this pool. */
  #wouldKeepIn(pool: LaidOutPool, service: MetalLbService, request: Request): boolean {
    const { held, families } = service;
    if ((request.pool !== '' && request.pool !== pool.name) || !pool.admits(service)) return false;
    if (request.fixed && request.fixed.length !== held.length) return false;
    // MetalLB's top-up can give a PreferDualStack Service a family that it lacks. More addresses would not cure that.
    const isStrict = request.policy !== 'PreferDualStack';
    if (isStrict && held.length !== families.length) return false;
    for (const address of held) {
      if (request.fixed?.includes(address) === false || isAvoided(pool, address)) return false;
      if (isStrict && !families.includes(familyOf(address))) return false;
    }
    return true;
  }

  #requestSecondFamily(service: MetalLbService): void {
    const held = service.held[0] as Address;
    const pool = [(this.#poolAt(held) as LaidOutPool).name];
    const families = service.families.filter((family) => family !== familyOf(held));
    this.anyAddress.push({
      service,
      families,
      needs: 'extra',
      tiers: [pool],
      growable: pool,
      sharing: sharingOf(service),
    });
  }

  /** Adds a waiting Service to `anyAddress`, `fixed` or `readyFixed`, or returns why MetalLB will not serve it. */
  #classify(service: MetalLbService, request: Request): Cause | undefined {
    const named = this.#byName.get(request.pool);
    if (request.pool !== '' && !named) return unknownPool(request.pool);
    if (named && !named.admits(service)) return notAdmitted(named);
    if (request.fixed) return this.#classifyFixed(service, request.fixed, named);

    if (service.held.length > 0) this.#noteShown(service, request);
    const { tiers, growable } = named
      ? { tiers: [[named.name]], growable: [named.name] }
      : this.#automaticChoice(service);
    if (growable.length === 0) return NO_ELIGIBLE_POOL;
    const needs = request.policy === 'PreferDualStack' ? 'some' : 'all';
    this.anyAddress.push({
      service,
      families: service.families,
      needs,
      tiers,
      growable,
      sharing: sharingOf(service),
      heedsReserving: !named,
    });
    return undefined;
  }

  #classifyFixed(
    service: MetalLbService,
    fixed: readonly Address[],
    named: LaidOutPool | undefined,
  ): Cause | undefined {
    const homes = fixed.map(this.#poolAt);
    const home = homes.find(Boolean);
    const otherHome = homes.find((each) => each && each !== home);
    const wrongPool = whyWrongPool(service, home, otherHome, named);
    if (wrongPool) return wrongPool;

    const required = home ?? named;
    const admitting = required ? [required] : this.#pools.filter((pool) => pool.admits(service));
    const pools = admitting.filter((pool) => !fixed.some((address) => isAvoided(pool, address)));
    if (pools.length === 0 && admitting.length > 0) return AVOIDED_ADDRESS;
    const conflict = fixed.map((address) => this.#conflictOn(address, service)).find(Boolean);
    if (conflict) return conflict;

    const missing = fixed.filter((_, index) => !homes[index]);
    if (home && missing.length === 0) {
      for (const address of fixed) this.#hold(address, service);
      this.readyFixed.push({ service, addresses: fixed, pool: home.name });
    } else {
      this.fixed.push({ service, addresses: missing, pools: pools.map(({ name }) => name), halfIn: home?.name });
    }
    return undefined;
  }

  #conflictOn(address: Address, service: MetalLbService): Cause | undefined {
    const ignoredHolder = this.#ignoredHolders.get(address);
    if (ignoredHolder && !this.#poolAt(address))
      return addressTaken(address, [ignoredHolder], true, 'Choose another address.');
    const services = this.#holders.get(address);
    if (!services) return undefined;
    const holders = this.#askedOf.get(address) ?? new Holders(address, services);
    this.#askedOf.set(address, holders);
    return holders.whyNotJoin(service);
  }
}

function isHandled(service: MetalLbService): service is HandledService {
  return service.request !== undefined;
}

function lacksSecondFamily({ held, families, request }: MetalLbService): boolean {
  return held.length < families.length && !request?.fixed && !request?.malformed;
}

function sharingOf({ request, families }: MetalLbService): AnyAddressRequest['sharing'] {
  return request?.sharing && { group: request.sharing.group, ports: request.sharing.ports, families };
}
