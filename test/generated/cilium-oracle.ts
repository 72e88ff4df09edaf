// What must hold of a generated cluster on Cilium. It goes by the objects alone, and shares no code with poolsync.
import {
  endsIn0Or255,
  familyOf,
  formatAddress,
  parseAddress,
  parseCidr,
  sorted,
  type Span,
} from '../support/allocators/addresses.ts';
import {
  areCompatible,
  isResponsibleFor,
  LbIpam,
  parseBlock,
  poolSelects,
  requestedBy,
} from '../support/allocators/cilium-rules.ts';
import { patched } from '../support/allocators/merge-patch.ts';
import type { Json } from '../support/api.ts';
import type { Case, PoolCase } from './cilium-case.ts';

export interface State {
  services: Json[];
  pools: Json[];
  /** By pool: the CIDR of each block in the ledger. */
  blocks: Map<string, Span[]>;
}

export function blocksIn(records: Json[]) {
  const cidrsOf = (blocks: Json[] = []): Span[] => blocks.flatMap(({ cidr = '' }) => parseCidr(cidr) ?? []);
  return new Map<string, Span[]>(records.map(({ name, blocks }) => [name, cidrsOf(blocks)]));
}

export const heldBy = ({ status }: Json): bigint[] =>
  (status?.loadBalancer?.ingress ?? []).map(({ ip }: Json) => parseAddress(ip));
const within = (spans: Span[], address: bigint) => spans.some(({ first, last }) => first <= address && address <= last);
const entriesOf = (pool: Json): Span[] => (pool?.spec.blocks ?? []).map(parseBlock);
const addressesIn = ({ first, last }: Span) =>
  Array.from({ length: Number(last - first) + 1 }, (_, n) => first + BigInt(n));
const keyOf = ({ metadata }: Json) => metadata.annotations?.['lbipam.cilium.io/sharing-key'];
const orderedFor = ({ blocks }: State, { name }: PoolCase, family: string) =>
  (blocks.get(name) ?? []).filter(({ first }) => familyOf(first) === family).flatMap(addressesIn);

/** The families, or the fixed addresses, that the Service still lacks. */
function missingOf(service: Json): (string | bigint)[] {
  const [held, requested] = [heldBy(service), requestedBy(service)];
  if (requested.length > 0) return requested.filter((address) => !held.includes(address));
  return service.spec.ipFamilies.filter((family: string) => !held.some((address) => familyOf(address) === family));
}

/** What poolsync or the allocator has yet to do. */
export function outstanding({ pools }: Case, state: State, explained: Set<string>) {
  return state.services.filter(isResponsibleFor).flatMap((service) => {
    const { name, uid } = service.metadata;
    const managed = pools.filter((pool) => pool.kind !== 'unmanaged' && poolSelects(pool, service));
    const obtainable = missingOf(service).filter((wanted) => {
      const isFixed = typeof wanted === 'bigint';
      const family = isFixed ? familyOf(wanted) : wanted;
      const holders = state.services.filter((other) => isFixed && heldBy(other).includes(wanted));
      if (holders.some((holder) => !areCompatible(holder, service))) return false;
      return managed.some((pool) => {
        // A fixed address stays out of a pool in which a Service that has no room would take it.
        const isRival = (other: Json) =>
          isResponsibleFor(other) && poolSelects(pool, other) && missingOf(other).includes(family);
        if (isFixed && explained.has(uid) && state.services.some(isRival)) return false;
        const ranges = pool.ranges?.map((text) => parseCidr(text)!);
        const ordered = orderedFor(state, pool, family);
        if (isFixed)
          return within(ranges ?? [], wanted) && (ordered.includes(wanted) || ordered.length < pool.maxAddresses);
        const sells = ranges ? ranges.some(({ first }) => familyOf(first) === family) : family === 'IPv4';
        return sells && ordered.length < pool.maxAddresses;
      });
    });
    if (obtainable.length > 0)
      return `${name} lacks ${obtainable.map((each) => (typeof each === 'bigint' ? formatAddress(each) : each))}`;
    return heldBy(service).length === 0 && !explained.has(uid) ? `${name} waits, and no Event says why` : [];
  });
}

/** Each of `leftOver` excuses one spare address of its family. */
export function overbought({ pools }: Case, state: State, leftOver: bigint[]) {
  const held = new Set(state.services.flatMap((service) => [...heldBy(service), ...requestedBy(service)]));
  return pools.flatMap((pool) =>
    ['IPv4', 'IPv6'].flatMap((family) => {
      const usable = orderedFor(state, pool, family).filter((address) => !pool.ranges || !endsIn0Or255(address));
      const spare = usable.filter((address) => !held.has(address)).length;
      return spare - leftOver.filter((address) => familyOf(address) === family).length < pool.blockSize
        ? []
        : `${pool.name} has ${spare} spare of ${family}, with blockSize ${pool.blockSize}`;
    }),
  );
}

export function idleBlocks({ services, pools, blocks }: State) {
  const used = services.flatMap((service) => [...heldBy(service), ...requestedBy(service)]);
  const idle = pools
    .flatMap(({ metadata }) => blocks.get(metadata.name) ?? [])
    .filter((block) => !used.some((address) => within([block], address)));
  return idle.map(({ first }) => `the idle block at ${formatAddress(first)} is kept`);
}

function badEdit(pool: Json, before: Json) {
  const entries = sorted(entriesOf(pool));
  if (entries.some((entry, at) => at > 0 && entry.first <= entries[at - 1]!.last)) return ['wrote an overlap'];
  const isRecut = (old: Span) =>
    entries.some(
      ({ first, last }) => first <= old.last && old.first <= last && (first !== old.first || last !== old.last),
    );
  return entriesOf(before).some(isRecut) ? ['recut an entry'] : [];
}

/** Why Cilium may move this holder of its own accord. e2e/cilium.full.test.ts shows each of these without poolsync. */
function whyUnsettled(service: Json, { services, pools }: State, isRestart: boolean) {
  const isStray = (holder: Json) =>
    heldBy(holder).some((address) =>
      pools.some((pool) => within(entriesOf(pool), address) && !poolSelects(pool, holder)),
    );
  if (isStray(service)) return 'joined an address of a pool that does not select it';
  if (!isRestart) return undefined;
  if (missingOf(service).length > 0) return 'half-served at a restart';
  const kin = services.filter((other) => keyOf(service) && keyOf(other) === keyOf(service) && isResponsibleFor(other));
  const addresses = [...new Set(kin.flatMap(heldBy))];
  const isSpread = new Set(addresses.map(familyOf)).size < addresses.length || kin.some(isStray);
  const isSharing = kin.some(
    (other) => other !== service && heldBy(other).some((each) => heldBy(service).includes(each)),
  );
  return isSpread && isSharing ? 'its key has several addresses at a restart' : undefined;
}

/** Which Service gets which address is left to chance, so outcomes are compared by their counts. */
export function summaryOf(services: Json[]) {
  const held = services.flatMap(heldBy);
  const satisfied = services.filter((each) => isResponsibleFor(each) && missingOf(each).length === 0);
  return `${satisfied.length} satisfied, ${held.length} given, ${new Set(held).size} distinct`;
}

/** Whether the stand-in, started on this state, comes to this outcome in any of many orders. */
export function standInCanReach({ services, pools }: State, outcome: string) {
  return Array.from({ length: 500 }).some((_, seed) => {
    const patches = new Map(new LbIpam(seed).allocate(services, pools).map(({ service, patch }) => [service, patch]));
    return summaryOf(services.map((service) => patched(service, patches.get(service) ?? {}))) === outcome;
  });
}

/** From poolsync's look at the Services to its write of a pool, at most. */
const INSTANT_MS = 1000;

/** Follows every change of a Service's addresses. */
export class Moves {
  readonly faults: string[] = [];
  /** What is no fault of poolsync's. */
  readonly excused: string[] = [];
  /** The addresses that Cilium has moved a Service from, and so may have left idle. */
  readonly leftOver: bigint[] = [];
  #restart: { state: State; losses: [Json, bigint][] } | undefined;
  readonly #holders = new Map<bigint, Set<string>>();
  readonly #createdAt = new Map<string, number>();
  readonly #listedAt = new Map<bigint, number>();

  constructor(readonly now: () => number) {}

  notePool(pool: Json, before: Json) {
    this.faults.push(...badEdit(pool, before));
    for (const { first } of entriesOf(pool))
      if (!within(entriesOf(before), first)) this.#listedAt.set(first, this.now());
  }

  note(service: Json, before: Json, state: State) {
    if (!before) return void this.#createdAt.set(service.metadata.uid, this.now());
    const [had, has] = [heldBy(before), heldBy(service)];
    for (const address of had.filter((each) => !has.includes(each))) {
      if (this.#restart) this.#restart.losses.push([before, address]);
      else this.#judge(before, address, whyUnsettled(before, state, false));
    }
    for (const address of has.filter((each) => !had.includes(each))) {
      this.#holders.set(address, (this.#holders.get(address) ?? new Set<string>()).add(service.metadata.uid));
      if (requestedBy(service).length === 0) this.#noteSnatching(service, address, state);
    }
  }

  /** An address that entered a pool for one Service may go to another only if poolsync could not know of both. */
  #noteSnatching(taker: Json, address: bigint, { services }: State) {
    const listedAt = this.#listedAt.get(address) ?? 0;
    const ageOf = ({ metadata }: Json) => listedAt - this.#createdAt.get(metadata.uid)!;
    const isOwner = (each: Json) =>
      isResponsibleFor(each) && missingOf(each).includes(address) && !areCompatible(each, taker) && ageOf(each) >= 0;
    const owners = services.filter(isOwner);
    const isJoining = services.some(
      (each) => each.metadata.uid !== taker.metadata.uid && heldBy(each).includes(address),
    );
    if (isJoining || owners.length === 0) return;
    if (ageOf(taker) < INSTANT_MS || owners.every((owner) => ageOf(owner) < INSTANT_MS))
      this.excused.push('a fixed address went to another Service, in the instant when one of them came');
    else this.faults.push(`${taker.metadata.name} took ${formatAddress(address)}, which another asks for`);
  }

  beginRestart(state: State) {
    this.#restart = { state, losses: [] };
    this.#holders.clear();
  }

  endRestart() {
    const { state, losses } = this.#restart!;
    this.#restart = undefined;
    const excuseOf = ({ metadata }: Json) =>
      whyUnsettled(
        state.services.find((each) => each.metadata.uid === metadata.uid),
        state,
        true,
      );
    const hasCause = losses.some(([service]) => excuseOf(service));
    for (const [service, address] of losses) {
      const isDisplaced =
        hasCause &&
        losses.some(
          ([other]) =>
            other.metadata.uid !== service.metadata.uid && this.#holders.get(address)?.has(other.metadata.uid),
        );
      this.#judge(
        service,
        address,
        excuseOf(service) ?? (isDisplaced ? 'displaced at a restart by one that Cilium moved' : undefined),
      );
    }
  }

  #judge({ metadata }: Json, address: bigint, excuse: string | undefined) {
    if (!excuse) return void this.faults.push(`the settled ${metadata.name} lost ${formatAddress(address)}`);
    this.excused.push(`moved by Cilium: ${excuse}`);
    this.leftOver.push(address);
  }
}
