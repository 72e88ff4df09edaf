// What MetalLB would do with each Service, were the pools laid out in a given way.
import { type Address, endsIn0Or255, type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append } from '../../core/collections.ts';
import type { ReadyFixedRequest, FixedRequest, Demand, AnyAddressRequest } from '../contract.ts';
import type { Cause } from '../../core/condition.ts';
import { countAddresses } from '../entry-list.ts';
import { nameSome, quote } from '../service.ts';
import { automaticTiers, type PoolRules } from './eligibility.ts';
import type { MetalLbService, Request } from './service.ts';

export interface LaidOutPool extends PoolRules {
  readonly ranges: readonly Range[];
}

/** `pools` are sorted by preference, and include declared ones that have no address yet. */
export function demandOf(services: readonly MetalLbService[], pools: readonly LaidOutPool[]): Demand {
  return new Replay(services, pools);
}

class Replay implements Demand {
  readonly anyAddress: AnyAddressRequest[] = [];
  readonly fixed: FixedRequest[] = [];
  readonly readyFixed: ReadyFixedRequest[] = [];
  readonly stuck: (Cause & { service: MetalLbService })[] = [];

  readonly #pools: readonly LaidOutPool[];
  readonly #byName: ReadonlyMap<string, LaidOutPool>;
  readonly #poolAt: (address: Address) => LaidOutPool | undefined;
  readonly #taken: RangeSet;
  /** Holders of the addresses that somebody could join or has asked for. The rest need only be counted. */
  readonly #holders = new Map<Address, MetalLbService[]>();
  readonly #ignoredHolders = new Map<Address, MetalLbService>();
  #joinable: Map<string, Set<string>[]> | undefined;

  constructor(services: readonly MetalLbService[], pools: readonly LaidOutPool[]) {
    this.#pools = pools;
    this.#byName = new Map(pools.map((pool) => [pool.name, pool]));
    this.#poolAt = indexRanges(pools.flatMap((pool) => pool.ranges.map((range) => [range, pool] as const)));

    const settled: MetalLbService[] = [];
    const waiting: [MetalLbService, Request][] = [];
    for (const service of services) {
      const { request } = service;
      if (!request) for (const address of service.held) this.#ignoredHolders.set(address, service);
      else if (this.#keepsAddresses(service, request)) settled.push(service);
      else waiting.push([service, request]);
    }

    const taken: Address[] = [];
    const asked = new Set(waiting.flatMap(([, { fixed }]) => fixed ?? []));
    const isAnyWaiting = waiting.length > 0 || settled.some(lacksSecondFamily);
    for (const service of settled) {
      for (const address of service.held) {
        taken.push(address);
        if (isAnyWaiting && (service.request?.sharing ?? asked.has(address))) this.#hold(address, service);
      }
      if (lacksSecondFamily(service)) this.#wantSecondFamily(service);
    }
    // Those whose fixed addresses are all there come before one that would need another bought to compete with them.
    const isClaimant = ([, { fixed }]: [MetalLbService, Request]): boolean =>
      fixed?.some((address) => !this.#poolAt(address)) ?? false;
    for (const [service, request] of [...waiting.filter((each) => !isClaimant(each)), ...waiting.filter(isClaimant)]) {
      const cause = mistakeIn(service, request) ?? this.#place(service, request);
      if (cause) this.stuck.push({ service, ...cause });
    }
    this.#taken = RangeSet.of(taken.concat(this.readyFixed.flatMap(({ addresses }) => addresses)));
  }

  free(name: string, family: Family, without = new RangeSet()): number {
    const pool = this.#byName.get(name);
    if (!pool) return 0;
    const free = new RangeSet(pool.ranges).only(family).without(without).without(this.#taken);
    return countAddresses(free, pool.avoidBuggyIPs);
  }

  joinable(pool: string, family: Family, group: string): readonly ReadonlySet<string>[] {
    if (!this.#joinable) {
      this.#joinable = new Map();
      for (const [address, holders] of this.#holders) {
        const sharing = holders[0]?.request?.sharing;
        if (!sharing) continue;
        const key = `${this.#poolAt(address)?.name ?? ''} ${familyOf(address)} ${sharing.group}`;
        const ports = new Set(holders.flatMap(({ request }) => request?.sharing?.ports ?? []));
        append(this.#joinable, key, ports);
      }
    }
    return this.#joinable.get(`${pool} ${family} ${group}`) ?? [];
  }

  #hold(address: Address, service: MetalLbService): void {
    append(this.#holders, address, service);
  }

  #keepsAddresses(service: MetalLbService, request: Request): boolean {
    const { held, families } = service;
    const pool = held[0] === undefined ? undefined : this.#poolAt(held[0]);
    if (!pool || (request.pool !== '' && request.pool !== pool.name) || !pool.admits(service)) return false;
    if (request.fixed && (request.fixed.length !== held.length || request.fixed.some((a) => !held.includes(a)))) {
      return false;
    }
    // MetalLB's top-up can give a PreferDualStack Service a family that it lacks. More addresses would not cure that.
    const fitsFamilies =
      request.policy === 'PreferDualStack' ||
      (held.length === families.length && held.every((address) => families.includes(familyOf(address))));
    return fitsFamilies && held.every((each) => this.#poolAt(each) === pool && !isAvoided(pool, each));
  }

  #wantSecondFamily(service: MetalLbService): void {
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

  /** Files the Service as a want, a claim or an arrival, or says why it is none of them. */
  #place(service: MetalLbService, request: Request): Cause | undefined {
    const named = this.#byName.get(request.pool);
    if (request.pool !== '' && !named) {
      return {
        reason: 'UnknownPool',
        message: `It names the pool ${quote(request.pool)}, which neither exists nor is declared to poolsync. Correct its address-pool annotation, or declare that pool.`,
      };
    }
    if (named && !named.admits(service)) return notAdmitted(named);
    if (request.fixed) return this.#placeFixed(service, request.fixed, named);

    const tiers = named ? [[named.name]] : automaticTiers(this.#pools, service);
    const growable = tiers.flat();
    if (growable.length === 0) {
      return {
        reason: 'NoEligiblePool',
        message:
          'No pool would be picked for it: there is none, or each has autoAssign: false or a serviceAllocation that leaves it out. Name a pool with the metallb.io/address-pool annotation, or declare one.',
      };
    }
    const needs = request.policy === 'PreferDualStack' ? 'some' : 'all';
    this.anyAddress.push({ service, families: service.families, needs, tiers, growable, sharing: sharingOf(service) });
    return undefined;
  }

  #placeFixed(service: MetalLbService, fixed: readonly Address[], named: LaidOutPool | undefined): Cause | undefined {
    const [home, otherHome] = new Set(fixed.flatMap((address) => this.#poolAt(address) ?? []));
    if (home && otherHome) {
      return misconfigured(
        `Its fixed addresses lie in two pools, ${home.name} and ${otherHome.name}, and MetalLB needs both in one. Choose two addresses of one pool.`,
      );
    }
    if (home && named && home !== named) {
      return misconfigured(
        `It names the pool ${named.name}, but its fixed address lies in ${home.name}. Change the address or the address-pool annotation.`,
      );
    }
    if (home && !home.admits(service)) return notAdmitted(home);

    const required = home ?? named;
    const admitting = required ? [required] : this.#pools.filter((pool) => pool.admits(service));
    const pools = admitting.filter((pool) => !fixed.some((address) => isAvoided(pool, address)));
    if (pools.length === 0 && admitting.length > 0) {
      return misconfigured(
        'Its fixed address ends in .0 or .255, which the pool refuses because of avoidBuggyIPs. Choose another address.',
      );
    }
    const clash = fixed.map((address) => this.#clashOn(address, service)).find(Boolean);
    if (clash) return clash;

    const missing = fixed.filter((address) => !this.#poolAt(address));
    if (home && missing.length === 0) {
      for (const address of fixed) this.#hold(address, service);
      this.readyFixed.push({ service, addresses: fixed, pool: home.name });
    } else {
      this.fixed.push({ service, addresses: missing, pools: pools.map(({ name }) => name), halfIn: home?.name });
    }
    return undefined;
  }

  #clashOn(address: Address, service: MetalLbService): Cause | undefined {
    const taken = (rivals: MetalLbService[], fix: string): Cause => {
      const how = rivals.some(({ held }) => held.includes(address)) ? 'taken' : 'also asked for';
      return {
        reason: 'AddressTaken',
        message: `Its fixed address ${formatAddress(address)} is ${how} by ${nameSome(rivals)}. ${fix}`,
      };
    };
    const stranger = this.#ignoredHolders.get(address);
    if (stranger && !this.#poolAt(address)) return taken([stranger], 'Choose another address.');

    const holders = this.#holders.get(address) ?? [];
    if (holders.length === 0) return undefined;
    const [own, theirs] = [service.request?.sharing, holders[0]?.request?.sharing];
    if (!own || own.key !== theirs?.key) {
      return taken(holders, 'Choose another address, or give both the same metallb.io/allow-shared-ip key.');
    }
    if (own.group !== theirs.group) {
      return taken(holders, 'To share it, both need externalTrafficPolicy Cluster, or Local with the same selector.');
    }
    for (const port of own.ports) {
      const user = holders.find(({ request }) => request?.sharing?.ports.includes(port));
      if (user) return taken([user], `Both use the port ${port}: change the port or the address.`);
    }
    return undefined;
  }
}

function mistakeIn({ families }: MetalLbService, { policy, fixed, malformed }: Request): Cause | undefined {
  if (malformed) return misconfigured(malformed);
  if (families.length === 0) return misconfigured('It has no cluster IP, without which MetalLB assigns nothing.');
  if (policy === 'RequireDualStack' && families.length < 2) {
    return misconfigured('It requires dual stack but has one cluster IP. Change its ipFamilyPolicy.');
  }
  if (fixed && (fixed.length !== families.length || !fixed.every((each) => families.includes(familyOf(each))))) {
    const wanted = families.map((family) => `one IPv${family}`).join(' and ');
    return misconfigured(
      `Its fixed addresses do not match its cluster IPs. Give ${wanted} address, or change its ipFamilies and ipFamilyPolicy.`,
    );
  }
  return undefined;
}

function lacksSecondFamily({ held, families, request }: MetalLbService): boolean {
  return held.length < families.length && !request?.fixed && !request?.malformed;
}

function sharingOf({ request, families }: MetalLbService): AnyAddressRequest['sharing'] {
  return request?.sharing && { group: request.sharing.group, ports: request.sharing.ports, families };
}

function isAvoided(pool: PoolRules, address: Address): boolean {
  return pool.avoidBuggyIPs && endsIn0Or255(address);
}

function misconfigured(message: string): Cause {
  return { reason: 'Misconfigured', message };
}

function notAdmitted(pool: PoolRules): Cause {
  return {
    reason: 'PoolNotAllowed',
    message: `The serviceAllocation of pool ${pool.name} leaves it out. Use another pool, or change that setting or the labels that it selects.`,
  };
}
