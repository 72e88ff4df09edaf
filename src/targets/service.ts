import type { V1Service } from '@kubernetes/client-node';
import { type Address, type Family, parseAddress } from '../addresses/address.ts';
import type { ObjectRef } from '../core/object-ref.ts';

/** What is kept of every Service, whatever its type or class. */
export interface Service {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** When this process first saw it. */
  readonly seenAt: number;
  /** Of its cluster IPs, in order. */
  readonly families: readonly Family[];
  /** What the load balancer has given it. */
  readonly held: readonly Address[];
  /** What it held before that, if this process saw it move. */
  readonly heldBefore: readonly Address[];
  /** Every address that it holds, shows or asks for. Each keeps its block. */
  readonly mentioned: readonly Address[];
}

// Records share these arrays to save memory, since there may be tens of thousands of Services.
const NONE: readonly never[] = [];
const FAMILY_LISTS: Record<string, readonly Family[]> = { '4': [4], '6': [6], '4,6': [4, 6], '6,4': [6, 4] };

export function sharedFamilies(families: readonly Family[]): readonly Family[] {
  return FAMILY_LISTS[families.join()] ?? NONE;
}

/** Lenient on purpose: the user may correct a request like "192.0.2.10;", so its address must not be released. */
export function addressesIn(texts: readonly (string | undefined)[]): readonly Address[] {
  const items = texts.flatMap((text) => (text ? text.split(/[\s,;/"'[\]]+/) : []));
  const addresses = new Set(items.map(parseAddress).filter((address) => address !== undefined));
  return addresses.size > 0 ? [...addresses] : NONE;
}

export function shownAddresses(object: V1Service): readonly Address[] {
  return addressesIn((object.status?.loadBalancer?.ingress ?? []).map(({ ip }) => ip));
}

export function readService(
  object: V1Service,
  held: readonly Address[],
  addressAnnotations: readonly string[],
  previous: Service | undefined,
  now: number,
): Service {
  const { metadata = {}, spec = {} } = object;
  const clusterIPs = (spec.clusterIPs ?? []).filter((ip) => ip !== 'None');
  const mentioned = addressesIn([
    ...(object.status?.loadBalancer?.ingress ?? []).map(({ ip }) => ip),
    ...(spec.externalIPs ?? []),
    spec.loadBalancerIP,
    ...addressAnnotations.map((name) => metadata.annotations?.[name]),
  ]);
  const hasMoved = previous?.held.some((address) => !held.includes(address));
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    seenAt: previous?.seenAt ?? now,
    families: sharedFamilies(clusterIPs.map((ip) => (ip.includes(':') ? 6 : 4))),
    held,
    heldBefore: (hasMoved ? previous?.held : previous?.heldBefore) ?? NONE,
    mentioned: mentioned.length === held.length ? held : mentioned,
  };
}

export function idOf(service: Service): string {
  return `${service.namespace}/${service.name}`;
}

export function refTo({ namespace, name, uid }: Service): ObjectRef {
  return { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
}

/** Up to five Services by name. */
export function nameSome(services: readonly Service[]): string {
  const ids = [...new Set(services.map(idOf))].sort();
  return ids.slice(0, 5).join(', ') + (ids.length > 5 ? ' and others' : '');
}

/** A user's text inside a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}...` : text);
}
