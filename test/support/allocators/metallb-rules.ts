// The decisions of the MetalLB stand-in, after MetalLB 0.16. Pure: plain Kubernetes objects in, changes out.
import type { Json } from '../api.ts';
import {
  AddressSet,
  allOrNothing,
  endsIn0Or255,
  entryOf,
  familyOf,
  formatAddress,
  joinNeighbours,
  otherFamily,
  parseAddress,
  parseCidr,
  parseSpan,
  SharedAddresses,
  sorted,
  type Family,
  type Span,
} from './addresses.ts';
import { seededRandom, shuffled } from './random.ts';

const FROM_POOL = 'metallb.io/ip-allocated-from-pool';

export interface Pool {
  name: string;
  spans: Span[];
  autoAssign: boolean;
  avoidBuggyIPs: boolean;
  serviceAllocation?: Json;
}

const parseEntry = (entry: string) =>
  entry.includes('-') ? parseSpan(entry.split('-').map((end) => end.trim())) : parseCidr(entry);

/** Undefined if any IPAddressPool is empty, malformed or overlaps: MetalLB then refuses them all. */
export function loadPools(objects: Json[]): Pool[] | undefined {
  const spans = allOrNothing(objects.map(({ spec }) => allOrNothing<Span>((spec?.addresses ?? []).map(parseEntry))));
  if (!spans || spans.some((own) => own.length === 0)) return undefined;
  if (sorted(spans.flat()).some((span, index, all) => index > 0 && span.first <= all[index - 1]!.last))
    return undefined;
  return objects.map(({ metadata, spec }, index) => ({
    name: metadata.name,
    spans: joinNeighbours(spans[index]!),
    autoAssign: spec.autoAssign ?? true,
    avoidBuggyIPs: spec.avoidBuggyIPs ?? false,
    serviceAllocation: spec.serviceAllocation,
  }));
}

export function selects(selector: Json, labels: Record<string, string> = {}) {
  const holds = ({ key, operator, values }: Json) =>
    operator.endsWith('In')
      ? values.includes(labels[key]) === (operator === 'In')
      : key in labels === (operator === 'Exists');
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(holds)
  );
}

/** Whom a pool admits when asked, and to whom it is offered ahead of the general pools. */
function audienceOf({ serviceAllocation }: Pool, allNamespaces: Json[]) {
  const { namespaces = [], namespaceSelectors = [], serviceSelectors = [] } = serviceAllocation ?? {};
  const names = new Set<string>(namespaces);
  for (const { metadata } of allNamespaces) {
    if (namespaceSelectors.some((selector: Json) => selects(selector, metadata.labels))) names.add(metadata.name);
  }
  const admits = ({ metadata }: Json) =>
    (names.size === 0 || names.has(metadata.namespace)) &&
    (serviceSelectors.length === 0 || serviceSelectors.some((selector: Json) => selects(selector, metadata.labels)));
  const selectsNobody = namespaceSelectors.length > 0 && names.size === 0 && serviceSelectors.length === 0;
  return { admits, pinned: Boolean(serviceAllocation) && !selectsNobody };
}

const familiesOf = (addresses: bigint[]) => addresses.map(familyOf).sort().join();
const onePerFamily = (addresses: bigint[]) => new Set(addresses.map(familyOf)).size === addresses.length;

/** Empty if it asks for no address; undefined if the request is malformed. */
function fixedAddresses(annotation: string, specField: string) {
  if (annotation && specField) return undefined;
  const texts = annotation ? annotation.split(',').map((item) => item.trim()) : specField ? [specField] : [];
  const addresses = allOrNothing(texts.map(parseAddress));
  return addresses && onePerFamily(addresses) ? addresses : undefined;
}

function readService(service: Json) {
  const { metadata, spec, status } = service;
  const annotation = (name: string): string =>
    metadata.annotations?.[`metallb.io/${name}`] ?? metadata.annotations?.[`metallb.universe.tf/${name}`] ?? '';
  const clusterIPs = allOrNothing<bigint>((spec.clusterIPs ?? [spec.clusterIP ?? '']).map(parseAddress)) ?? [];
  const sharingKey = annotation('allow-shared-ip');
  const backend = spec.externalTrafficPolicy === 'Local' ? Object.entries(spec.selector ?? {}).sort() : [];
  const shown: string[] = (status?.loadBalancer?.ingress ?? []).flatMap(({ ip }: Json) => ip || []);
  return {
    service,
    shown,
    servable: spec.type === 'LoadBalancer' && clusterIPs.length >= (spec.ipFamilyPolicy === 'RequireDualStack' ? 2 : 1),
    families: clusterIPs.map(familyOf).sort(),
    favoured: (spec.ipFamilies?.[0] ?? 'IPv4') as Family,
    prefersDual: spec.ipFamilyPolicy === 'PreferDualStack',
    fixed: fixedAddresses(annotation('loadBalancerIPs'), spec.loadBalancerIP ?? ''),
    poolName: annotation('address-pool'),
    group: sharingKey && JSON.stringify([sharingKey, backend]),
    ports: (spec.ports ?? []).map(({ protocol = 'TCP', port }: Json) => `${protocol}/${port}`) as string[],
  };
}

type Claim = ReturnType<typeof readService>;
interface Assignment {
  pool: Pool;
  addresses: bigint[];
}

export interface MetalLbChange {
  service: Json;
  /** Empty when the Service loses its addresses. */
  addresses: string[];
  /** A JSON merge patch for the Service's status subresource. */
  patch: Json;
}

export interface MetalLbState {
  /** As the API server returns them: the family is read from `spec.clusterIPs`. */
  services: Json[];
  /** The last result of `loadPools` that was not undefined. */
  pools: Pool[];
  namespaces?: Json[];
  loadBalancerClass?: string;
  seed?: number;
}

/** One pass over all Services: holders first, then those that wait, in an order drawn from the seed. */
export function allocateMetalLb({ services, pools, namespaces = [], loadBalancerClass, seed = 1 }: MetalLbState) {
  const random = seededRandom(seed);
  const audiences = new Map(pools.map((pool) => [pool, audienceOf(pool, namespaces)]));
  const used = new AddressSet();
  const groups = new Map<string, SharedAddresses>();
  const assignments = new Map<Claim, Assignment>();

  const joinable = ({ group, ports }: Claim, from: bigint) => groups.get(group)?.firstWithRoom(ports, from);
  const admits = (pool: Pool, claim: Claim) => audiences.get(pool)!.admits(claim.service);

  function assign(claim: Claim, { pool, addresses }: Assignment) {
    for (const address of addresses) {
      used.count(address, 1);
      if (claim.group) entryOf(groups, claim.group, () => new SharedAddresses()).count(address, claim.ports, 1);
    }
    assignments.set(claim, { pool, addresses: [...(assignments.get(claim)?.addresses ?? []), ...addresses] });
  }

  function exactly(claim: Claim, addresses: bigint[]): Assignment | undefined {
    const offers = (pool: Pool, address: bigint) =>
      !(pool.avoidBuggyIPs && endsIn0Or255(address)) &&
      pool.spans.some(({ first, last }) => first <= address && address <= last);
    const pool = pools.find((each) => addresses.every((address) => offers(each, address)));
    if (!pool || !admits(pool, claim) || (claim.poolName && claim.poolName !== pool.name)) return undefined;
    const available = addresses.every((address) => !used.has(address) || joinable(claim, address) === address);
    return available ? { pool, addresses } : undefined;
  }

  function keep(claim: Claim) {
    const held = allOrNothing(claim.shown.map(parseAddress));
    if (!held?.length || !onePerFamily(held)) return undefined;
    const mayBePartial = claim.prefersDual && claim.families.length === 2;
    if (!mayBePartial && familiesOf(held) !== claim.families.join()) return undefined;
    if (claim.fixed?.length && claim.fixed.toSorted().join() !== held.toSorted().join()) return undefined;
    return exactly(claim, held);
  }

  function firstFit(claim: Claim, pool: Pool, family: Family) {
    for (const span of pool.spans) {
      if (familyOf(span.first) !== family) continue;
      const free = used.firstFree(span, { skip0And255: pool.avoidBuggyIPs });
      const shared = joinable(claim, span.first);
      if (shared !== undefined && shared <= (free ?? span.last)) return shared;
      if (free !== undefined) return free;
    }
    return undefined;
  }

  function bestOf(claim: Claim, candidates: Pool[]): Assignment | undefined {
    const offers = candidates.map((pool) => ({
      pool,
      addresses: claim.families.flatMap((family) => firstFit(claim, pool, family) ?? []),
    }));
    const complete = offers.find(({ addresses }) => addresses.length === claim.families.length);
    if (complete || !claim.prefersDual) return complete;
    const partial = offers.filter(({ addresses }) => addresses.length > 0);
    return partial.find(({ addresses }) => familiesOf(addresses) === claim.favoured) ?? partial[0];
  }

  function choose(claim: Claim) {
    if (!claim.fixed) return undefined;
    if (claim.fixed.length > 0) {
      return familiesOf(claim.fixed) === claim.families.join() ? exactly(claim, claim.fixed) : undefined;
    }
    const admitting = pools.filter((pool) => admits(pool, claim));
    const named = admitting.filter(({ name }) => name === claim.poolName);
    if (claim.poolName) return bestOf(claim, named);
    const automatic = shuffled(admitting, random).filter((pool) => pool.autoAssign);
    const rank = (pool: Pool) => pool.serviceAllocation.priority || Number.MAX_SAFE_INTEGER;
    const pinned = automatic.filter((pool) => audiences.get(pool)!.pinned).sort((a, b) => rank(a) - rank(b));
    const general = automatic.filter((pool) => !pool.serviceAllocation);
    return bestOf(claim, pinned) ?? bestOf(claim, general);
  }

  // Like the real one, this ignores the Service's own families, so a single-stack cluster can make it flap.
  function topUp(claim: Claim, { pool, addresses }: Assignment) {
    if (!claim.prefersDual || !claim.fixed || addresses.length !== 1) return undefined;
    const second = firstFit(claim, pool, otherFamily(familyOf(addresses[0]!)));
    return second === undefined ? undefined : { pool, addresses: [second] };
  }

  const claims = services
    .filter(({ spec }) => (spec.loadBalancerClass ?? '') === (loadBalancerClass ?? ''))
    .map(readService);
  // Of two holders that can no longer share, the one edited last gives way.
  const version = ({ service }: Claim) => Number(service.metadata.resourceVersion ?? 0);
  const holders = claims.filter(({ shown }) => shown.length > 0).sort((a, b) => version(a) - version(b));
  const waiting = claims.filter(({ shown }) => shown.length === 0);
  const ordered = [...holders, ...shuffled(waiting, random)];

  for (const claim of holders) {
    const kept = claim.servable && keep(claim);
    if (kept) assign(claim, kept);
  }
  for (const claim of ordered) {
    const kept = assignments.get(claim);
    const more = claim.servable && (kept ? topUp(claim, kept) : choose(claim));
    if (more) assign(claim, more);
  }

  const changes = ordered.flatMap((claim) => changeFor(claim, assignments.get(claim)));
  return { changes, poolStatus: new Map(pools.map((pool) => [pool.name, statusOf(pool, [...assignments.values()])])) };
}

function changeFor({ service, shown }: Claim, assignment: Assignment | undefined): MetalLbChange[] {
  const addresses = assignment?.addresses.map(formatAddress) ?? [];
  const pool = assignment?.pool.name;
  if (addresses.join() === shown.join() && pool === service.metadata.annotations?.[FROM_POOL]) return [];
  const patch = {
    metadata: { annotations: { [FROM_POOL]: pool ?? null } },
    status: { loadBalancer: { ingress: assignment ? addresses.map((ip) => ({ ip })) : null } },
  };
  return [{ service, addresses, patch }];
}

function statusOf(pool: Pool, assignments: Assignment[]) {
  const held = [...new Set(assignments.flatMap((each) => (each.pool === pool ? each.addresses : [])))];
  const buggyBelow = (end: bigint) => (end + 255n) / 256n + end / 256n;
  const status: Record<string, number> = {};
  for (const family of ['IPv4', 'IPv6']) {
    let size = 0n;
    for (const { first, last } of pool.spans.filter((span) => familyOf(span.first) === family)) {
      size += last - first + 1n;
      if (pool.avoidBuggyIPs && family === 'IPv4') size -= buggyBelow(last + 1n) - buggyBelow(first);
    }
    const assigned = held.filter((address) => familyOf(address) === family).length;
    status[`assigned${family}`] = assigned;
    status[`available${family}`] = Math.min(Number(size), Number.MAX_SAFE_INTEGER) - assigned;
  }
  return status;
}
