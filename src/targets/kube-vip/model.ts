// What kube-vip-cloud-provider would do with the Services, and the writes to its ConfigMap.
import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import { type Range, single } from '../../addresses/range.ts';
import { lookupBy, type RangeLookup } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached, extended, gather } from '../../core/collections.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import type {
  Change,
  Demand,
  Layout,
  Model,
  Nudges,
  PoolPolicy,
  Publication,
  QueueStep,
  StuckService,
  AnyAddressRequest,
} from '../contract.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { countAddresses, PLENTY, rangesOf } from '../entry-list.ts';
import type { Requests } from '../requests.ts';
import { heldBy, mentionedBy, nameSome } from '../service.ts';
import { MOST_ADDRESSES } from '../service-limits.ts';
import { mismatchConditions, portClashes, unprotectedConditions } from './clashes.ts';
import {
  afterTrimming,
  allowsSharing,
  type ConfigMapRecord,
  GLOBAL,
  ownKey,
  usesDhcp,
  winningKey,
} from './config-map.ts';
import { AllocatorFailures, blockedBy } from './failures.ts';
import { afterHandover } from './handover.ts';
import { fingerprint, nudgeFor } from './nudge.ts';
import { scheduleNudges } from './nudge-timing.ts';
import { kubeVipRequests } from './requests.ts';
import { isTrapped, KUBE_VIP_ADDRESSES, type KubeVipService, type Request } from './service.ts';
import { indexUnseen, type Unseen } from './unseen.ts';
import { configMapChanges } from './writer.ts';

export interface KubeVipState {
  readonly ref: ObjectRef;
  readonly configMap: ConfigMapRecord;
  readonly services: readonly KubeVipService[];
  /** Set if the allocator is known to read another ConfigMap. */
  readonly unread?: Cause;
}

export class KubeVipModel implements Model {
  /** Long enough for the allocator's first retry, and for a queue held up by its rate limit. */
  readonly patienceMs = 10_000;
  readonly requests: Requests;

  readonly #state: KubeVipState;
  /** A retired pool is left out: it serves its namespace only for as long as it has a key. */
  readonly #managed: ReadonlySet<string>;
  readonly #kept: RangeSet;
  readonly #failures: AllocatorFailures;
  readonly #unseen: (pool: string, within: Range) => Unseen[];
  readonly #byNamespace = new Map<string, KubeVipService[]>();
  readonly #holders = cached((pool: string) =>
    (pool === GLOBAL ? this.#state.services : (this.#byNamespace.get(pool) ?? [])).filter(isCounted),
  );
  readonly #taken = cached((pool: string) => heldBy(this.#holders(pool)));
  readonly #fingerprint = cached((pool: string) => fingerprint(ownKey(this.#state.configMap, pool)?.value ?? ''));
  readonly #portsInUse = cached((pool: string) => portsByAddress(this.#holders(pool)));

  constructor(state: KubeVipState, policies: readonly PoolPolicy[]) {
    this.#state = state;
    this.#managed = new Set(policies.filter(({ retire }) => retire !== true).map(({ name }) => name));
    const reservations = gather(policies, (policy) => policy.reservations);
    this.#kept = RangeSet.of([
      ...gather(policies, ({ keep }) => keep),
      ...gather(reservations, ({ address = [] }) => address),
    ]).with(heldBy(state.services.filter(({ isGivenBack }) => isGivenBack)).ranges);
    this.requests = kubeVipRequests(state.configMap, reservations);
    for (const service of state.services) append(this.#byNamespace, service.namespace, service);
    this.#unseen = indexUnseen(state.services, this.#byNamespace);
    this.#failures = new AllocatorFailures(state.configMap, state.services);
  }

  whyNotGrow(pool: string, family: Family): Cause | undefined {
    return this.#failures.unwritableValue(pool, family) ?? this.#lastingFailure(pool);
  }

  whyNotPublish(pool: string, entry: Range): Cause | undefined {
    return this.#failures.unwritableValue(pool, familyOf(entry.first));
  }

  nudges(step: QueueStep, memory: unknown): Nudges {
    const known = this.#state.services.filter(({ labelled, isHandled }) => labelled || isHandled);
    return scheduleNudges(step, mentionedBy(known), memory, this.patienceMs);
  }

  smallestEntry(): number {
    return 1;
  }

  /**
   * kube-vip never checks a fixed address. Were the kept or reserved 192.0.2.10 in the pool, it could go to any Service, and the
   * Service that asks for it later would get it too. A fixed address needs no pool, so it is left out.
   */
  leaveOut(pool: string): RangeLookup {
    return lookupBy((range) => [
      ...this.#kept.inside(range),
      // What is only among externalIPs is the planner's to withhold, or not.
      ...this.#unseen(pool, range)
        .filter(
          ({ service, address }) =>
            !service.external?.includes(address) || service.held.includes(address) || service.specAddress === address,
        )
        .map(({ address }) => single(address)),
    ]);
  }

  whyUnclaimed(pool: string): Cause | undefined {
    const hoarders = this.#holders(pool).filter(({ isListCut }) => isListCut);
    if (hoarders.length === 0) return undefined;
    return {
      reason: 'AllocatorBlocked',
      message: `kube-vip leaves free addresses of pool ${pool} alone while it counts all that ${nameSome(hoarders)} lists in ${KUBE_VIP_ADDRESSES}, which is more than ${MOST_ADDRESSES}. Nothing is ordered to make up for them.`,
      fix: 'Shorten that annotation to the addresses that the Service needs.',
    };
  }

  capacity(pool: string, addresses: RangeSet): number {
    return countAddresses(afterTrimming(this.#state.configMap, pool, addresses), true);
  }

  demand(layout: Layout): Demand {
    const rangesIn = (pool: string): readonly Range[] => layout.get(pool) ?? this.#liveRanges(pool);
    const free: Demand['free'] = (pool, family, without = new RangeSet()) => {
      if (usesDhcp(ownKey(this.#state.configMap, pool), family)) return PLENTY;
      const listed = new RangeSet(rangesIn(pool)).only(family).without(without);
      return countAddresses(afterTrimming(this.#state.configMap, pool, listed).without(this.#taken(pool)), true);
    };
    const joinable: Demand['joinable'] = (pool, family) =>
      family === 4 && rangesIn(pool).some(({ first }) => familyOf(first) === 4) ? this.#portsInUse(pool) : [];

    const anyAddress: AnyAddressRequest[] = [];
    const stuck: StuckService[] = [];
    for (const service of this.#state.services) {
      if (!service.request) continue;
      const pool = this.#poolOf(service);
      const lasting = this.#lastingFailure(pool);
      if (lasting) {
        stuck.push({ service, cause: lasting });
        continue;
      }
      const request = this.#request(service, service.request, pool);
      const unreadable = isTrapped(service) ? undefined : this.#failures.unreadableIn(pool)[0];
      anyAddress.push(extended(request, { tiers: [[pool]], blockedBy: unreadable && blockedBy(unreadable) }));
    }
    // A Service with an empty address annotation fails all other allocations, so it gets free addresses first.
    anyAddress.sort((a, b) => Number(b.nudge?.urgent) - Number(a.nudge?.urgent));
    return {
      anyAddress,
      stuck,
      // A fixed address needs no pool: kube-vip announces whatever a Service asks for.
      fixed: [],
      readyFixed: [],
      free,
      joinable,
    };
  }

  changes(publications: readonly Publication[], { isPartial } = { isPartial: false }): Change[] {
    const { ref, configMap, services } = this.#state;
    if (isPartial) return configMapChanges(ref, configMap, publications, undefined);
    const changes = configMapChanges(ref, configMap, publications, this.#managed);
    return afterHandover(services, (service) => this.#poolOf(service), changes);
  }

  conditions(publications: readonly Publication[]): Condition[] {
    const { ref, services, unread } = this.#state;
    const unprotected = publications.flatMap(({ policy: { name }, written }) => {
      const handWritten = new RangeSet(this.#liveRanges(name)).without(written);
      const unseen = handWritten.ranges.flatMap((range) => this.#unseen(name, range));
      // An address that the allocator counts for another Service is shared, and not open.
      return unprotectedConditions(
        name,
        unseen.filter(({ address }) => !this.#taken(name).has(address)),
      );
    });
    return [
      ...portClashes(services),
      ...unprotected,
      ...mismatchConditions(services),
      ...this.#failures.conditions(),
      ...(unread ? [conditionOn(ref, unread)] : []),
    ];
  }

  #request(service: KubeVipService, request: Request, pool: string): Omit<AnyAddressRequest, 'tiers'> {
    const { families, policy } = request;
    const isSharing = allowsSharing(this.#state.configMap, service.namespace) && service.ports.length > 0;
    return {
      service,
      families: policy === 'SingleStack' ? families.slice(0, 1) : families,
      needs: policy === 'PreferDualStack' ? 'some' : 'all',
      growable: [pool],
      sharing: isSharing ? { group: '', families: [4], ports: service.ports } : undefined,
      nudge: nudgeFor(service, request, pool, this.#fingerprint(pool)),
    };
  }

  /** Why every allocation from the pool fails, in a way that more addresses would not cure. */
  #lastingFailure(pool: string): Cause | undefined {
    const unreadable = this.#failures
      .unreadableIn(pool)
      .find((other) => !isTrapped(other) || this.#poolOf(other) !== pool);
    return this.#state.unread ?? this.#failures.malformedValue(pool) ?? (unreadable && blockedBy(unreadable));
  }

  #liveRanges(pool: string): Range[] {
    return rangesOf(ownKey(this.#state.configMap, pool)?.entries ?? []);
  }

  #poolOf({ namespace }: KubeVipService): string {
    return this.#managed.has(namespace) ? namespace : (winningKey(this.#state.configMap, namespace)?.pool ?? GLOBAL);
  }
}

function isCounted({ labelled, awaitsLabel }: KubeVipService): boolean {
  return labelled || awaitsLabel;
}

/** A holder without ports makes its address unshareable. */
function portsByAddress(holders: readonly KubeVipService[]): Set<string>[] {
  const byAddress = new Map<Address, KubeVipService[]>();
  for (const holder of holders) {
    for (const address of holder.held) if (familyOf(address) === 4) append(byAddress, address, holder);
  }
  return [...byAddress.values()]
    .filter((sharers) => sharers.every(({ ports }) => ports.length > 0))
    .map((sharers) => new Set(sharers.flatMap(({ ports }) => ports)));
}
