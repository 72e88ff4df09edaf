// What must hold of a generated cluster on Cilium. It goes by the objects alone, and shares no code with poolsync.
import {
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

export function overbought({ pools }: Case, state: State) {
  const held = new Set(state.services.flatMap(heldBy));
  return pools.flatMap((pool) =>
    ['IPv4', 'IPv6'].flatMap((family) => {
      const spare = orderedFor(state, pool, family).filter((address) => !held.has(address)).length;
      return spare < pool.blockSize
        ? []
        : `${pool.name} has ${spare} spare of ${family}, with blockSize ${pool.blockSize}`;
    }),
  );
}

export function idleBlocks({ services, blocks }: State) {
  const used = services.flatMap((service) => [...heldBy(service), ...requestedBy(service)]);
  const idle = [...blocks.values()].flat().filter((block) => !used.some((address) => within([block], address)));
  return idle.map(({ first }) => `the idle block at ${formatAddress(first)} is kept`);
}

export function badEdit(pool: Json, before: Json) {
  const entries = sorted(entriesOf(pool));
  if (entries.some((entry, at) => at > 0 && entry.first <= entries[at - 1]!.last)) return ['wrote an overlap'];
  const isRecut = (old: Span) =>
    entries.some(
      ({ first, last }) => first <= old.last && old.first <= last && (first !== old.first || last !== old.last),
    );
  return entriesOf(before).some(isRecut) ? ['recut an entry'] : [];
}

/** Why Cilium may move this holder of its own accord. e2e/cilium.full.test.ts shows each of these without poolsync. */
export function whyUnsettled(service: Json, { services, pools }: State, isRestart: boolean) {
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

/** What the stand-in makes of this state when it starts, in many orders. */
export function standInOutcomes({ services, pools }: State) {
  const outcomes = Array.from({ length: 300 }, (_, seed) => {
    const patches = new Map(new LbIpam(seed).allocate(services, pools).map(({ service, patch }) => [service, patch]));
    return summaryOf(services.map((service) => patched(service, patches.get(service) ?? {})));
  });
  return new Set(outcomes);
}
