import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, cached } from '../../core/collections.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import type { Change, Demand, Layout, Model, PoolPolicy, Publication, AnyAddressRequest } from '../contract.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { countAddresses, PLENTY, rangesOf } from '../entry-list.ts';
import { idOf, KUBE_VIP_ADDRESSES, quote, refTo } from '../service.ts';
import { clashConditions, inScope, mismatchConditions, unseenBy } from './clashes.ts';
import {
  afterTrimming,
  allowsSharing,
  type ConfigMapRecord,
  GLOBAL,
  ownKey,
  usesDhcp,
  winningKey,
} from './config-map.ts';
import { fingerprint, nudgeFor } from './nudge.ts';
import { isTrapped, type KubeVipService, type Request } from './service.ts';
import { configMapChanges } from './writer.ts';

export interface KubeVipState {
  readonly ref: ObjectRef;
  readonly configMap: ConfigMapRecord;
  readonly services: readonly KubeVipService[];
}

export class KubeVipModel implements Model {
  /** Long enough for the allocator's first retry, and for a queue held up by its rate limit. */
  readonly patienceMs = 10_000;

  readonly #state: KubeVipState;
  readonly #managed: ReadonlySet<string>;
  readonly #kept: readonly Address[];
  readonly #unreadable: readonly KubeVipService[];
  readonly #culprits = cached((pool: string) => this.#unreadable.filter((service) => inScope(pool, service)));
  readonly #unseen = cached((pool: string) => unseenBy(pool, this.#state.services));
  readonly #holders = cached((pool: string) => this.#state.services.filter((service) => inScope(pool, service)));
  readonly #taken = cached((pool: string) => RangeSet.of(this.#holders(pool).flatMap(({ held }) => held)));
  readonly #fingerprint = cached((pool: string) => fingerprint(ownKey(this.#state.configMap, pool)?.value ?? ''));
  readonly #portsInUse = cached((pool: string) => portsByAddress(this.#holders(pool)));

  constructor(state: KubeVipState, policies: readonly PoolPolicy[]) {
    this.#state = state;
    this.#managed = new Set(policies.map(({ name }) => name));
    this.#kept = policies.flatMap(({ keep }) => keep);
    this.#unreadable = state.services.filter(({ unreadable }) => unreadable !== undefined);
  }

  whyNotGrow(pool: string, family: Family): Cause | undefined {
    return this.#unwritableValue(pool, family) ?? this.#lastingBlocker(pool);
  }

  whyNotPublish(pool: string, entry: { first: Address }): Cause | undefined {
    return this.#unwritableValue(pool, familyOf(entry.first));
  }

  smallestEntry(): number {
    return 1;
  }

  /** The owner of a kept address needs no pool, and nothing would stop it from doubling another holder. */
  leaveOut(pool: string): RangeSet {
    return RangeSet.of([...this.#kept, ...this.#unseen(pool).map(({ address }) => address)]);
  }

  capacity(pool: string, addresses: RangeSet): number {
    return countAddresses(afterTrimming(this.#state.configMap, pool, addresses), true);
  }

  demand(layout: Layout): Demand {
    const free: Demand['free'] = (pool, family, without = new RangeSet()) => {
      const key = ownKey(this.#state.configMap, pool);
      if (usesDhcp(key, family)) return PLENTY;
      const listed = new RangeSet(layout.get(pool) ?? rangesOf(key?.entries ?? [])).only(family).without(without);
      return countAddresses(afterTrimming(this.#state.configMap, pool, listed).without(this.#taken(pool)), true);
    };
    const hasAddresses = (pool: string, family?: Family): boolean =>
      (layout.get(pool) ?? rangesOf(ownKey(this.#state.configMap, pool)?.entries ?? [])).some(
        ({ first }) => family === undefined || familyOf(first) === family,
      );

    const joinable: Demand['joinable'] = (pool, family) =>
      family === 4 && hasAddresses(pool, 4) ? this.#portsInUse(pool) : [];
    // Room that is only planned does not count, or a namespace would lose its own pool to another's order.
    const globalHasRoom = cached((family: Family) => free(GLOBAL, family) > 0);
    const fitsGlobal = ({ families, sharing }: Omit<AnyAddressRequest, 'tiers'>): boolean =>
      families.some(globalHasRoom) ||
      (sharing !== undefined &&
        joinable(GLOBAL, 4, '').some((taken) => sharing.ports.every((port) => !taken.has(port))));

    const wants: AnyAddressRequest[] = [];
    const stuck: Demand['stuck'][number][] = [];
    for (const service of this.#state.services) {
      if (!service.request) continue;
      const pool = this.#poolOf(service);
      const lasting = this.#lastingBlocker(pool);
      if (lasting) {
        stuck.push({ service, ...lasting });
        continue;
      }
      const hasKey = pool === GLOBAL || ownKey(this.#state.configMap, pool) !== undefined || hasAddresses(pool);
      const want = this.#want(service, service.request, pool);
      const tiers = !hasKey && this.#fallsBack(service) && fitsGlobal(want) ? [[pool], [GLOBAL]] : [[pool]];
      const culprit = isTrapped(service) ? undefined : this.#culprits(pool)[0];
      wants.push({ ...want, tiers, blockedBy: culprit && blockedBy(culprit) });
    }
    // The Service with the empty annotation must get the room, or the others stay blocked.
    wants.sort((a, b) => Number(b.nudge?.urgent) - Number(a.nudge?.urgent));
    return {
      anyAddress: wants,
      stuck,
      // A fixed address needs no pool: kube-vip announces whatever a Service asks for.
      fixed: [],
      readyFixed: [],
      free,
      joinable,
    };
  }

  changes(publications: readonly Publication[]): Change[] {
    return configMapChanges(this.#state.ref, this.#state.configMap, publications);
  }

  conditions(publications: readonly Publication[]): Condition[] {
    const { configMap, services } = this.#state;
    const clashes = publications.flatMap(({ policy: { name }, written }) => {
      const handWritten = new RangeSet(rangesOf(ownKey(configMap, name)?.entries ?? [])).without(written);
      return clashConditions(name, this.#unseen(name), handWritten, services);
    });
    const culprits = this.#unreadable.filter((service) => !isTrapped(service));
    const blockers = culprits.map((culprit) => conditionOn(refTo(culprit), blockedBy(culprit)));
    return [...clashes, ...mismatchConditions(services), ...blockers];
  }

  #want(service: KubeVipService, request: Request, pool: string): Omit<AnyAddressRequest, 'tiers'> {
    const { families, policy } = request;
    const isSharing = allowsSharing(this.#state.configMap, service.namespace);
    return {
      service,
      families: policy === 'SingleStack' ? families.slice(0, 1) : families,
      needs: policy === 'PreferDualStack' ? 'some' : 'all',
      growable: [pool],
      sharing: isSharing ? { group: '', families: [4], ports: service.ports } : undefined,
      nudge: nudgeFor(service, request, pool, this.#fingerprint(pool)),
    };
  }

  /** What fails every allocation from the pool, and would however far it grew. */
  #lastingBlocker(pool: string): Cause | undefined {
    const culprit = this.#culprits(pool).find((other) => !isTrapped(other) || this.#poolOf(other) !== pool);
    return this.#malformedValue(pool) ?? (culprit && blockedBy(culprit));
  }

  /** Until its own key exists, a namespace is served from the global pool, if that works. */
  #fallsBack(service: KubeVipService): boolean {
    return !this.#malformedValue(GLOBAL) && this.#culprits(GLOBAL).every((other) => other === service);
  }

  #unwritableValue(pool: string, family: Family): Cause | undefined {
    const key = ownKey(this.#state.configMap, pool);
    if (!key || !usesDhcp(key, family)) return this.#malformedValue(pool);
    return {
      reason: 'Dhcp',
      message: `${key.key} holds the DHCP value 0.0.0.0/32, which adding to it would turn off.`,
    };
  }

  #poolOf({ namespace }: KubeVipService): string {
    return this.#managed.has(namespace) ? namespace : (winningKey(this.#state.configMap, namespace)?.pool ?? GLOBAL);
  }

  readonly #malformedValue = cached((pool: string): Cause | undefined => {
    const key = ownKey(this.#state.configMap, pool);
    const entry = key?.entries.find(({ range }) => !range);
    if (!key || !entry) return undefined;
    return {
      reason: 'InvalidPool',
      message: `kube-vip cannot read ${quote(entry.text)} in ${key.key}, which fails the whole key. Write only CIDRs or only first-last ranges, with commas and no blanks or newline.`,
    };
  });
}

function blockedBy(culprit: KubeVipService): Cause {
  const fix = isTrapped(culprit)
    ? 'poolsync clears it once there is room for that Service.'
    : 'Make it addresses with a comma and no blank between them, or remove it.';
  const message = `kube-vip fails every allocation while ${idOf(culprit)} has ${KUBE_VIP_ADDRESSES}: ${quote(culprit.unreadable ?? '')}. ${fix}`;
  return { reason: 'AllocatorBlocked', message };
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
