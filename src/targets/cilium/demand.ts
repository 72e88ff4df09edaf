// What Cilium would do with each Service, were the pools laid out in a given way. It serves each family, and each fixed
// address, by itself and from any pool that selects the Service. So a Service makes one request for each.
import { type Address, type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import { indexRanges, type RangeLookup } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { addressTaken } from '../causes.ts';
import type { AnyAddressRequest, Demand, FixedRequest, ReadyFixedRequest, StuckService } from '../contract.ts';
import { countAddresses } from '../entry-list.ts';
import { choicesAmong, type LaidOutPool, selects, whySwitchedOff } from './eligibility.ts';
import { type CiliumService, PROXY_NAME, type Served } from './service.ts';
import { canShare, howToShare, type Place, Places } from './sharing.ts';
import { type CiliumState, isForOtherProxy, isOfServedClass } from './state.ts';

/**
 * Cilium joins a Service to a shared address at once, unless the holder got its key after its address: that it notices
 * only at a restart. Nothing shows the difference, so a refused Service that has not joined after this long needs its own.
 */
const JOINS_WITHIN_MS = 5000;

const OTHER_PROXY: Cause = {
  reason: 'OtherClass',
  message: `It has the label ${PROXY_NAME}, so Cilium does not see it.`,
  fix: 'Remove the label, or look at the load balancer that should serve it.',
};

interface SharedAddress extends Place {
  readonly address: Address;
}

/** A Service that needs a new address, and those that could then join it. */
interface Party extends Place {
  readonly members: readonly [Served];
  /** Those that select that Service. */
  readonly pools: readonly string[];
  readonly followers: Served[];
}

export class CiliumDemand implements Demand {
  readonly anyAddress: AnyAddressRequest[] = [];
  readonly fixed: FixedRequest[] = [];
  readonly shown: FixedRequest[] = [];
  readonly readyFixed: ReadyFixedRequest[] = [];
  readonly stuck: StuckService[] = [];
  recountAt = Infinity;

  readonly #byName: ReadonlyMap<string, LaidOutPool>;
  readonly #poolAt: (address: Address) => LaidOutPool | undefined;
  readonly #withheldEnds: RangeLookup;
  readonly #choicesOf: (service: Served) => readonly string[];
  readonly #tiersOf = cached((pools: readonly string[]) => [pools]);
  /** Those that have each address of a pool, or are about to. */
  readonly #holders = new Map<Address, Served[]>();
  /** Holders that Cilium does not serve, such as Services of another class. */
  readonly #ignoredHolders = new Map<Address, CiliumService>();
  /** By sharing group: the pool of the address that the group's Services are about to join. */
  readonly #joining = new Map<string, string>();
  readonly #taken: RangeSet;

  /** `pools` include declared ones that have no address yet. With `halted`, nobody is served for that cause. */
  constructor({ services, scope }: CiliumState, pools: readonly LaidOutPool[], now: number, halted?: Cause) {
    this.#byName = new Map(pools.map((pool) => [pool.name, pool]));
    this.#poolAt = indexRanges(pools, ({ ranges }) => ranges);
    this.#withheldEnds = new RangeSet(pools.flatMap(({ live }) => live?.entries.flatMap(({ ends }) => ends) ?? []));
    this.#choicesOf = choicesAmong(pools);

    const asking: { service: Served; address: Address }[] = [];
    const lacking: Record<Family, Served[]> = { 4: [], 6: [] };
    for (const service of services) {
      if (!isOfServedClass(service, scope) || isForOtherProxy(service)) {
        for (const address of service.held) this.#ignoredHolders.set(address, service);
        if (service.unserved && isOfServedClass(service, scope)) this.stuck.push({ service, cause: OTHER_PROXY });
        continue;
      }
      const kept = this.#keepAddresses(service);
      const addresses = service.request.fixed.filter((address) => !kept.includes(address));
      const families = familiesWanted(service, scope.families).filter(
        (each) => !kept.some((a) => familyOf(a) === each),
      );
      if (halted) {
        if (service.unserved) this.stuck.push({ service, cause: halted });
        continue;
      }
      for (const address of addresses) asking.push({ service, address });
      for (const family of families) lacking[family].push(service);
    }
    for (const { service, address } of asking) {
      const cause = this.#requestFixed(service, address);
      if (cause) this.stuck.push({ service, cause });
    }
    for (const family of [4, 6] as const) this.#requestAny(family, lacking[family], now);
    this.#taken = RangeSet.of([...this.#holders.keys()]);
  }

  free(name: string, family: Family, without = new RangeSet()): number {
    const pool = this.#byName.get(name);
    if (!pool || whySwitchedOff(pool)) return 0;
    return countAddresses(new RangeSet(pool.ranges).only(family).without(without).without(this.#taken), false);
  }

  /** Who fits whom has been settled here, so no port is in the way. */
  joinable(pool: string, _family: Family, group: string): readonly ReadonlySet<string>[] {
    return this.#joining.get(group) === pool ? [new Set()] : [];
  }

  /** Notes and returns those of its addresses that Cilium leaves it. */
  #keepAddresses(service: Served): Address[] {
    const { held, request, excess } = service;
    const wanted = held.filter((each) => request.fixed.length === 0 || excess || request.fixed.includes(each));
    const kept = wanted.filter((address) => this.#poolAt(address));
    for (const address of kept) append(this.#holders, address, service);
    for (const address of wanted.filter((each) => !kept.includes(each) && !this.#withheldEnds.has(each))) {
      this.shown.push({ service, addresses: [address], pools: this.#choicesOf(service) });
    }
    return kept;
  }

  /** Adds the request to `fixed` or `readyFixed`, or returns why Cilium will not grant it. */
  #requestFixed(service: Served, address: Address): Cause | undefined {
    const pool = this.#poolAt(address);
    if (!pool) {
      if (this.#withheldEnds.has(address)) return withheldEnd(address);
      const ignored = this.#ignoredHolders.get(address);
      if (ignored) return addressTaken(address, [ignored], true, 'Choose another address.');
      const pools = this.#choicesOf(service);
      if (pools.length === 0) return noPoolSelects(service);
      this.fixed.push({ service, addresses: [address], pools });
      return undefined;
    }
    if (!selects(pool, service)) return notSelected(address, pool.name);
    const rival = this.#holders.get(address)?.find((holder) => !canShare(service, holder));
    const cause =
      whySwitchedOff(pool) ??
      (rival && addressTaken(address, [rival], rival.held.includes(address), howToShare(service, rival)));
    if (cause) return cause;
    append(this.#holders, address, service);
    this.readyFixed.push({ service, addresses: [address], pool: pool.name });
    return undefined;
  }

  /**
   * Joining comes first, and Cilium goes through the Services in no fixed order. So only Services of which no two can
   * share are sure to need an address each. The others count as joining them, and the next pass sees who really did.
   */
  #requestAny(family: Family, services: readonly Served[], now: number): void {
    const joinable = this.#sharedAddresses(family, services);
    const parties: Party[] = [];
    const partyFor = new Places<Party>();
    const following: [Served, Party][] = [];
    // A Service that no pool selects can still join, so those come last.
    const hasPool = (service: Served): number => Math.min(this.#choicesOf(service).length, 1);
    for (const service of services.toSorted((a, b) => hasPool(b) - hasPool(a))) {
      const shared = joinable(service, now);
      const party = shared ? undefined : partyFor.find(service);
      if (shared) {
        const { name } = this.#poolAt(shared.address) as LaidOutPool;
        const group = formatAddress(shared.address);
        this.#joining.set(group, name);
        this.#request(service, family, [name], group);
      } else if (party) {
        following.push([service, party]);
      } else if (hasPool(service)) {
        const opened: Party = { members: [service], pools: this.#choicesOf(service), followers: [] };
        parties.push(opened);
        partyFor.add(opened);
      } else if (!isExtra(service)) {
        this.stuck.push({ service, cause: noPoolSelects(service) });
      }
    }
    // If a pool of its own has to grow for another party anyway, it may well join that one, and bring no address to this.
    for (const [service, first] of following) {
      const pools = this.#choicesOf(service);
      const party = partyFor.find(service, (each) => each.pools.some((pool) => pools.includes(pool))) ?? first;
      party.followers.push(service);
    }
    for (const { members, followers } of parties) {
      const [first] = members;
      if (followers.length === 0) {
        this.#request(first, family, this.#choicesOf(first));
        continue;
      }
      // A join ignores the pool's selector, so an address for any of them serves the others.
      const pools = [...new Set([first, ...followers].flatMap(this.#choicesOf))];
      for (const service of [first, ...followers]) this.#request(service, family, pools, `${first.uid} ${family}`);
    }
  }

  /** Finds an address in use that a Service is about to join. */
  #sharedAddresses(
    family: Family,
    waiting: readonly Served[],
  ): (service: Served, now: number) => SharedAddress | undefined {
    const places = new Places<SharedAddress>();
    const lastChange = new Map<string | undefined, number>();
    for (const [address, members] of waiting.some(({ request }) => request.sharing) ? this.#holders : []) {
      const key = members[0]?.request.sharing?.key;
      if (key === undefined || familyOf(address) !== family) continue;
      places.add({ address, members });
      for (const member of members) {
        const changedAt = member.held.includes(address) ? lastSeenChanging(member) : Infinity;
        lastChange.set(key, Math.max(lastChange.get(key) ?? 0, changedAt));
      }
    }
    return (service, now) => {
      const shared = places.find(service);
      if (!shared || !service.wasRefused) return shared;
      const dueAt =
        Math.max(lastChange.get(service.request.sharing?.key) ?? 0, lastSeenChanging(service)) + JOINS_WITHIN_MS;
      if (dueAt <= now) return undefined;
      this.recountAt = Math.min(this.recountAt, dueAt);
      return shared;
    };
  }

  #request(service: Served, family: Family, pools: readonly string[], group?: string): void {
    const families = ONLY[family];
    this.anyAddress.push({
      service,
      families,
      needs: isExtra(service) ? 'extra' : 'all',
      tiers: this.#tiersOf(pools),
      growable: pools,
      sharing: group === undefined ? undefined : { group, families, ports: [] },
    });
  }
}

const ONLY: Record<Family, readonly Family[]> = { 4: [4], 6: [6] };

/** A Service with a fixed address gets nothing else, not even its other family. */
function familiesWanted({ families, request }: Served, enabled: readonly Family[]): readonly Family[] {
  if (request.fixed.length > 0) return [];
  return families.length > 1 ? families.filter((family) => enabled.includes(family)) : families;
}

export function lacksAddress(service: Served, enabled: readonly Family[]): boolean {
  const { held, request } = service;
  return (
    request.fixed.some((address) => !held.includes(address)) ||
    familiesWanted(service, enabled).some((family) => !held.some((address) => familyOf(address) === family))
  );
}

/** It has an address and only prefers a second, so nobody need be told if there is none. */
function isExtra({ held, families, request }: Served): boolean {
  return held.length > 0 && families.length > 1 && !request.requiresAllFamilies;
}

function lastSeenChanging({ seenAt, heldSince, editedAt = 0 }: Served): number {
  return Math.max(seenAt, heldSince, editedAt);
}

function withheldEnd(address: Address): Cause {
  return {
    reason: 'AddressUnobtainable',
    message: `Its fixed address ${formatAddress(address)} is the first or last of a cidr in a pool with allowFirstLastIPs: "No".`,
    fix: 'Choose another address.',
  };
}

function notSelected(address: Address, pool: string): Cause {
  return {
    reason: 'PoolNotAllowed',
    message: `Its fixed address ${formatAddress(address)} is in pool ${pool}, whose serviceSelector does not select it.`,
    fix: 'Choose another address, or give it the labels that the pool selects.',
  };
}

function noPoolSelects({ request }: Served): Cause {
  const isOfGateway =
    'gateway.networking.k8s.io/gateway-name' in request.labels || 'io.cilium.gateway/owning-gateway' in request.labels;
  return {
    reason: 'NoEligiblePool',
    message: 'No pool selects it.',
    fix: isOfGateway
      ? "Put the labels that a pool's serviceSelector asks for under the Gateway's spec.infrastructure.labels: its own labels do not reach its Service."
      : "Give it the labels that a pool's serviceSelector asks for, or declare a pool for it.",
  };
}
