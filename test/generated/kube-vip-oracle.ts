// Judges a kube-vip cluster from its objects, by listing addresses one by one. It shares no code with src/.
import {
  endsIn0Or255,
  familyOf,
  formatAddress,
  parseAddress,
  parseCidr,
  parseSpan,
  type Family,
} from '../support/allocators/addresses.ts';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import { keyOf, type Json } from '../support/api.ts';
import type { Case, PoolCase } from './kube-vip-cases.ts';

export interface Snapshot {
  services: Json[];
  data: Record<string, string>;
  /** By pool: the CIDRs that it has been given. */
  blocks: Record<string, string[]>;
}

const FAMILIES: Family[] = ['IPv4', 'IPv6'];
const POOL_KEY = /^(cidr|range)-/;

/** Undefined if kube-vip cannot read the value. */
function listed(value: string) {
  const addresses = new Set<bigint>();
  for (const text of value === '' ? [] : value.split(',')) {
    const span = value.includes('/') ? parseCidr(text) : parseSpan(text.split('-'));
    if (!span) return undefined;
    for (let address = span.first; address <= span.last; address++) addresses.add(address);
  }
  return addresses;
}

const expand = (texts: string[] = []) => texts.flatMap((text) => [...listed(text)!]);
const only = (family: Family, addresses: Iterable<bigint>) => [...addresses].filter((a) => familyOf(a) === family);

/** Whether it is an end of the widest aligned prefix around it that the set holds, if that is a /30 or wider. */
function isPrefixEnd(address: bigint, all: Set<bigint>) {
  const holds = (size: bigint) =>
    Array.from({ length: Number(size) }, (_, i) => address - (address % size) + BigInt(i)).every((a) => all.has(a));
  let size = 1n;
  while (holds(size * 2n)) size *= 2n;
  return familyOf(address) === 'IPv4' && size >= 4n && [0n, size - 1n].includes(address % size);
}

export const annotationOf = (service: Json): string | undefined => service.metadata.annotations?.[KUBE_VIP_ADDRESSES];
const heldBy = (service: Json) => (annotationOf(service) ?? '').split(',').flatMap((t) => parseAddress(t) ?? []);
const isLabelled = (service: Json) => service.metadata.labels?.implementation === 'kube-vip';
const isHandled = ({ spec }: Json) => spec.type === 'LoadBalancer' && !spec.loadBalancerClass;
export const isWaiting = (service: Json) => isHandled(service) && !annotationOf(service);
const isUnreadable = (service: Json) =>
  annotationOf(service)
    ?.split(',')
    .some((text) => parseAddress(text) === undefined);
const portsOf = ({ spec }: Json): number[] => spec.ports.map(({ port }: Json) => port);

function viewOf({ pools }: Case, { services, data, blocks }: Snapshot) {
  const keyFor = (name: string) =>
    [`cidr-${name}`, 'cidr-global', `range-${name}`, 'range-global'].find((key) => key in data);
  const servingPool = (namespace: string) => keyFor(namespace)?.replace(POOL_KEY, '') ?? 'global';
  const valueOf = (pool: string) => (servingPool(pool) === pool ? (data[keyFor(pool) ?? ''] ?? '') : '');
  const seenBy = (pool: string) =>
    services.filter((each) => isLabelled(each) && (pool === 'global' || each.metadata.namespace === pool));
  const isTrimmed = (pool: string) => data['skip-end-ips-in-cidr'] === 'true' && valueOf(pool).includes('/');
  const shares = (namespace: string) =>
    ['true', 'T'].includes(data[`allow-share-${namespace}`] ?? data['allow-share-global'] ?? '');

  function trimmedEnds(pool: string, family: Family) {
    const all = listed(valueOf(pool)) ?? new Set();
    return isTrimmed(pool) ? only(family, all).filter((a) => isPrefixEnd(a, all)) : [];
  }

  function free(pool: string, family: Family) {
    const unavailable = [...seenBy(pool).flatMap(heldBy), ...trimmedEnds(pool, family)];
    return only(family, listed(valueOf(pool)) ?? []).filter((a) => !endsIn0Or255(a) && !unavailable.includes(a));
  }

  function canGrow(name: string, family: Family) {
    const pool = pools.find((each) => each.name === name);
    const ours = only(family, expand(blocks[name]));
    if (!pool || ours.length >= (pool.maxAddresses ?? Infinity)) return false;
    const spoken = [...ours, ...services.flatMap(heldBy)];
    return only(family, expand(pool.ranges)).some((a) => !endsIn0Or255(a) && !spoken.includes(a));
  }

  function canJoin(pool: string, service: Json) {
    if (!shares(service.metadata.namespace) || only('IPv4', listed(valueOf(pool)) ?? []).length === 0) return false;
    const clashing = seenBy(pool).filter((other) => portsOf(other).some((port) => portsOf(service).includes(port)));
    return only('IPv4', seenBy(pool).flatMap(heldBy)).some((a) => !clashing.flatMap(heldBy).includes(a));
  }

  /** An empty annotation of the Service's own is poolsync's to clear. */
  const isBlocked = (pool: string, service?: Json) =>
    !listed(valueOf(pool)) || seenBy(pool).some((other) => other !== service && isUnreadable(other));

  return { servingPool, valueOf, seenBy, isTrimmed, trimmedEnds, shares, free, canGrow, canJoin, isBlocked };
}

/** What poolsync or the allocator could still do, and must. */
export function unfinished(scenario: Case, snapshot: Snapshot): string[] {
  const view = viewOf(scenario, snapshot);
  const found: string[] = [];
  for (const service of snapshot.services) {
    const { metadata, spec } = service;
    if (metadata.deletionTimestamp) found.push(`${keyOf(service)} is being deleted`);
    if (isHandled(service) && annotationOf(service) && !spec.loadBalancerIP && !isLabelled(service))
      found.push(`${keyOf(service)} is not labelled yet`);
    if (!isWaiting(service)) continue;
    const serving = view.servingPool(metadata.namespace);
    const own = scenario.pools.some(({ name }) => name === metadata.namespace) ? metadata.namespace : serving;
    const canBeServed = [serving, own].some((pool) => {
      const has = (family: Family) =>
        view.free(pool, family).length > 0 ||
        (family === 'IPv4' && view.canJoin(pool, service)) ||
        (pool === own && view.canGrow(pool, family));
      const fits = spec.ipFamilyPolicy === 'PreferDualStack' ? spec.ipFamilies.some(has) : spec.ipFamilies.every(has);
      return fits && !view.isBlocked(pool, service);
    });
    if (canBeServed || spec.loadBalancerIP) found.push(`${keyOf(service)} waits, and could be served`);
  }
  for (const { name, minFree } of scenario.pools) {
    if (
      name !== 'global' &&
      view.servingPool(name) === 'global' &&
      ['cidr-global', 'range-global'].some((key) => key in snapshot.data)
    )
      found.push(`namespace ${name} is left to the global key`);
    if (view.free(name, 'IPv4').length < minFree && view.canGrow(name, 'IPv4') && !view.isBlocked(name))
      found.push(`pool ${name} is below minFree`);
    const unseen = snapshot.services.filter((each) => !view.seenBy(name).includes(each)).flatMap(heldBy);
    const exposed = expand(snapshot.blocks[name]).filter(
      (a) => unseen.includes(a) && listed(view.valueOf(name))?.has(a),
    );
    for (const address of exposed) found.push(`pool ${name} offers ${formatAddress(address)}, which is held unseen`);
  }
  return found;
}

/** The Services that were served since `before` from another key than that of their namespace's pool. */
export function spills({ pools }: Case, before: Snapshot, after: Snapshot): string[] {
  const wasServed = before.services.filter(annotationOf).map(keyOf);
  return after.services.flatMap((service) => {
    const { namespace } = service.metadata;
    const isAssigned = isLabelled(service) && service.spec.loadBalancerIP && !wasServed.includes(keyOf(service));
    if (!isAssigned || !pools.some(({ name }) => name === namespace)) return [];
    const written = ['cidr', 'range'].flatMap((kind) => [...(listed(after.data[`${kind}-${namespace}`] ?? '') ?? [])]);
    // The allocator shares any address of the namespace, whichever key it once came from.
    const joined = before.services.filter(({ metadata }) => metadata.namespace === namespace).flatMap(heldBy);
    return heldBy(service).every((address) => [...written, ...joined].includes(address))
      ? []
      : `${keyOf(service)} spilled`;
  });
}

/** What must never be so. */
export function violations(scenario: Case, snapshot: Snapshot): string[] {
  const { services, data, blocks } = snapshot;
  const view = viewOf(scenario, snapshot);
  const found: string[] = [];
  for (const address of new Set(services.flatMap(heldBy))) {
    const holders = services.filter((each) => heldBy(each).includes(address));
    const joiners = holders.filter((each) => each.spec.loadBalancerIP && view.shares(each.metadata.namespace));
    const isShared = familyOf(address) === 'IPv4' && holders.every(isLabelled) && joiners.length >= holders.length - 1;
    if (holders.length > 1 && !isShared) found.push(`${formatAddress(address)} is given to ${holders.map(keyOf)}`);
  }
  const entries = Object.entries(data).flatMap(([key, value]) =>
    POOL_KEY.test(key) ? [...(listed(value) ?? [])] : [],
  );
  if (new Set(entries).size < entries.length) found.push('an address stands under two keys');
  for (const [key, value] of Object.entries({ ...data, ...scenario.data })) {
    const original = scenario.data?.[key];
    const mayGrow = POOL_KEY.test(key) && scenario.pools.some(({ name }) => name === key.replace(POOL_KEY, ''));
    const isAppended = mayGrow && data[key]?.startsWith(original ? `${original},` : '') && listed(data[key])?.size;
    const isKeptEmpty = mayGrow && original === undefined && data[key] === '';
    if (data[key] !== original && !isAppended && !isKeptEmpty)
      found.push(`${key} went from ${original && value} to ${data[key]}`);
  }
  for (const { name, maxAddresses = Infinity } of scenario.pools) {
    if (FAMILIES.some((family) => only(family, expand(blocks[name])).length > maxAddresses))
      found.push(`pool ${name} is over its cap`);
  }
  return found;
}

/**
 * What a pool gained between two states of rest is needless if the pool was blocked all along, if neither a Service nor minFree
 * drew on that family, or if a whole blockSize is free beyond minFree. Under skip-end-ips-in-cidr only free addresses
 * of the new blocks count, since merging also brings back the ends of old ones. While a namespace gets its first key,
 * each of its newly served Services may have drawn on either that or the global one, and excuses one spare address.
 * So does, under minFree, a PreferDualStack Service that went without the family: it may have been served just too soon.
 * So does a Service that was given an address just before merging trimmed it, since it then takes none that is counted.
 */
export function needlessOrders(scenario: Case, before: Snapshot, after: Snapshot): string[] {
  const [earlier, view] = [viewOf(scenario, before), viewOf(scenario, after)];
  const wasServed = before.services.filter(annotationOf).map(keyOf);
  const newlyServed = after.services.filter((each) => annotationOf(each) && !wasServed.includes(keyOf(each)));
  function judge({ name, minFree, blockSize }: PoolCase, family: Family) {
    const had = expand(before.blocks[name]);
    const gained = only(family, expand(after.blocks[name])).filter((a) => !had.includes(a));
    if (gained.length === 0) return undefined;
    // A blocker that came with the wave may have come after the order.
    if (view.isBlocked(name)) {
      const isNew = view.seenBy(name).some((each) => annotationOf(each) === '');
      return earlier.isBlocked(name) && !isNew ? 'it is blocked' : undefined;
    }
    const customers = newlyServed.filter(({ metadata }) => view.servingPool(metadata.namespace) === name);
    const isDrawnOn = only(family, customers.flatMap(heldBy)).length > 0;
    const ends = view.trimmedEnds(name, family);
    const holdsTrimmedEnd = (service: Json) =>
      !scenario.waves.some(({ fixed }) => keyOf(service) in fixed) && heldBy(service).some((a) => ends.includes(a));
    const excused = newlyServed.filter((each) => {
      const { namespace } = each.metadata;
      const hasMoved = earlier.servingPool(namespace) !== view.servingPool(namespace);
      const wentWithout = each.spec.ipFamilyPolicy === 'PreferDualStack' && only(family, heldBy(each)).length === 0;
      const wasEarly = (wentWithout && minFree > 0) || holdsTrimmedEnd(each);
      return (hasMoved && [namespace, 'global'].includes(name)) || (wasEarly && customers.includes(each));
    }).length;
    // Merging can trim all that a small block adds, and the cap may then stop the next order.
    const isInVain = view.isTrimmed(name) && view.free(name, family).length === 0;
    if (minFree === 0 && !isDrawnOn && !isInVain && excused === 0) return 'nobody drew on it';
    const spare = view.free(name, family).filter((a) => !view.isTrimmed(name) || gained.includes(a)).length - minFree;
    return spare >= blockSize + excused ? `${spare} are free beyond minFree` : undefined;
  }
  return scenario.pools.flatMap((pool) =>
    FAMILIES.flatMap((family) => {
      const fault = judge(pool, family);
      return fault ? `pool ${pool.name} ordered ${family}, though ${fault}` : [];
    }),
  );
}
