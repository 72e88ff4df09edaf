// The record that is kept of a Service. Each target adds what its own load balancer reads.
import type { V1Service } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import type { Address, Family } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { gather } from '../core/collections.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { creationTime } from '../kube/cluster.ts';
import { type AddressList, firstOfEachFamily, MOST_ADDRESSES, readAddressList, roomTakenBy } from './service-limits.ts';

export interface RequestsOn {
  /** Whether its owner asks the load balancer for particular addresses, well-formed or not. */
  readonly hasOwnRequest: boolean;
  /** What poolsync asks for on it. Empty if only the mark of that request is left. */
  readonly ourRequest: readonly Address[] | undefined;
}

/** What is kept of every Service, whatever its type or class. */
export interface Service extends RequestsOn {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** Empty if poolsync has no cause to write to it. */
  readonly resourceVersion: string;
  /** When this process first saw it. */
  readonly seenAt: number;
  /** Empty if it names none. Missing unless it is of type LoadBalancer. */
  readonly loadBalancerClass?: string;
  /** Of its cluster IPs, in order. */
  readonly families: readonly Family[];
  /** What the load balancer has given it. */
  readonly held: readonly Address[];
  /** What it still shows from another load balancer, whose place this one has taken. */
  readonly inherited?: readonly Address[];
  /** When this process saw it get those addresses, or else when it was created. */
  readonly heldSince: number;
  /** Its last change of address, if this process saw it and nobody had asked for it. */
  readonly moved?: { readonly from: readonly Address[]; readonly at: number };
  /** What its status shows, or showed last. */
  readonly shown?: Shown;
  /** Set once this process has seen its status go back to the value before last, as when two controllers write it. */
  readonly contestedAt?: number;
  /** Set while it is of type LoadBalancer, of whatever class, and has no address. */
  readonly unserved?: { readonly loadBalancerClass: string | undefined; readonly createdAt: number };
  /** The addresses that it holds, shows or asks for, as far as they are read. Each keeps its block. */
  readonly mentioned: readonly Address[];
  /** Whether it holds its addresses because it asks for them. */
  readonly isRequested: boolean;
  /** Its externalIPs, as far as they are no room for others. Missing if it has none. */
  readonly external: readonly Address[] | undefined;
  /** Present if it has more of something than is read. */
  readonly excess: Excess | undefined;
}

export interface Shown {
  /** The first address or host name. */
  readonly text: string;
  /** The field manager that wrote it. */
  readonly by: string | undefined;
  /** The status is empty now. */
  readonly isCleared?: boolean;
  /** What it replaced, if this process saw that. */
  readonly before?: Shown;
}

export interface Excess {
  /** Such as "more than 16 addresses in spec.externalIPs". */
  readonly what: string;
  /** The part of `mentioned` for which other addresses may be bought. */
  readonly occupied: readonly Address[];
}

/** What a target reads of a Service in its own way. */
export interface TargetReading extends RequestsOn {
  /** Where its allocator records what it has given, if not in the status. */
  readonly given?: { readonly annotation: string; readonly list: AddressList };
  /** Its fixed addresses, where the load balancer grants more than one of a family. */
  readonly requested?: readonly Address[];
  /** Something other than addresses of which the Service has more than is read. */
  readonly excess?: string;
  /** Whether a change of its address would now be its owner's doing. */
  readonly asksToMove: boolean;
}

// Records share these arrays to save memory, since there may be tens of thousands of Services.
const NONE: readonly never[] = [];
const FAMILY_LISTS: Record<string, readonly Family[]> = { '4': [4], '6': [6], '4,6': [4, 6], '6,4': [6, 4] };

export function sharedFamilies(families: readonly Family[]): readonly Family[] {
  return FAMILY_LISTS[families.join()] ?? NONE;
}

export function readService(
  { metadata = {}, spec = {}, status }: V1Service,
  { given, requested: granted = NONE, excess, asksToMove, hasOwnRequest, ourRequest }: TargetReading,
  addressAnnotations: readonly string[],
  previous: Service | undefined,
  now: number,
): Service {
  const shown = readAddressList(status?.loadBalancer?.ingress?.map(({ ip }) => ip).join());
  const external = readAddressList(spec.externalIPs?.join());
  const lists = given ? [given.list, shown, external] : [shown, external];
  const held = roomTakenBy(given?.list ?? shown);
  const listed = gather(lists, ({ addresses }) => addresses);

  // No load balancer reads the request of a Service of another type, and most grant one address of each family.
  const requests =
    spec.type === 'LoadBalancer'
      ? [spec.loadBalancerIP, ...addressAnnotations.map((name) => metadata.annotations?.[name])]
      : NONE;
  const asked = gather(requests, (text) => firstOfEachFamily(readAddressList(text).addresses));
  const requested = [...granted, ...firstOfEachFamily(asked.filter((address) => !listed.includes(address)))];
  const mentioned = [...new Set([...listed, ...requested])];

  const cut = lists.find(({ isCut }) => isCut);
  const field = cut === given?.list ? given?.annotation : cut === shown ? 'its status' : 'spec.externalIPs';
  const what = cut ? `more than ${MOST_ADDRESSES} addresses in ${String(field)}` : excess;
  const clusterIPs = (spec.clusterIPs ?? []).filter((ip) => ip !== 'None');
  const ingress = readShown({ metadata, status }, previous, now);
  const hasGained = previous !== undefined && held.some((address) => !previous.held.includes(address));
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    resourceVersion: spec.type === 'LoadBalancer' || ourRequest ? (metadata.resourceVersion ?? '') : '',
    hasOwnRequest,
    ourRequest,
    seenAt: previous?.seenAt ?? now,
    loadBalancerClass: spec.type === 'LoadBalancer' ? (spec.loadBalancerClass ?? '') : undefined,
    families: sharedFamilies(clusterIPs.map((ip) => (ip.includes(':') ? 6 : 4))),
    held,
    heldSince: hasGained ? now : (previous?.heldSince ?? creationTime({ metadata })),
    moved: previous && lastMove(previous, held, asksToMove, now),
    shown: ingress.shown,
    contestedAt: ingress.contestedAt,
    unserved: held.length === 0 ? unservedOf({ metadata, spec, status }, previous?.seenAt ?? now) : undefined,
    mentioned: mentioned.length === held.length ? held : mentioned,
    isRequested: hasOwnRequest && held.length > 0 && held.every((address) => asked.includes(address)),
    external: external.addresses.length > 0 ? roomTakenBy(external) : undefined,
    excess:
      what === undefined ? undefined : { what, occupied: [...new Set([...gather(lists, roomTakenBy), ...requested])] },
  };
}

/** A load balancer moves a Service just after the edit that calls for it. */
const FOLLOWS_EDIT_MS = 60_000;

/** When the owner last changed what the Service asks for. Its labels are left out, since every deployment may change them. */
export function followEdits(
  previous: { readonly request: object | undefined; readonly editedAt?: number } | undefined,
  request: object | undefined,
  now: number,
): { editedAt: number | undefined; asksToMove: boolean } {
  const wishOf = (each: object | undefined): unknown => each && { ...each, labels: undefined };
  const editedAt = previous && !isDeepStrictEqual(wishOf(previous.request), wishOf(request)) ? now : previous?.editedAt;
  return { editedAt, asksToMove: now - (editedAt ?? -Infinity) < FOLLOWS_EDIT_MS };
}

function lastMove(previous: Service, held: readonly Address[], isAsked: boolean, now: number): Service['moved'] {
  if (previous.held.every((address) => held.includes(address))) return previous.moved;
  return isAsked ? undefined : { from: previous.held, at: now };
}

function readShown(
  { metadata, status }: V1Service,
  previous: Service | undefined,
  now: number,
): Pick<Service, 'shown' | 'contestedAt'> {
  const { ip, hostname } = status?.loadBalancer?.ingress?.[0] ?? {};
  const text = ip ?? hostname;
  const { shown: last, contestedAt } = previous ?? {};
  if (text === last?.text && !last?.isCleared) return { shown: last, contestedAt };
  if (text === undefined) return { shown: last && { ...last, isCleared: true }, contestedAt };
  const by = metadata?.managedFields?.find(
    ({ fieldsV1 }) => (fieldsV1 as StatusFields | undefined)?.['f:status']?.['f:loadBalancer']?.['f:ingress'],
  )?.manager;
  return {
    shown: { text, by, before: last && { text: last.text, by: last.by } },
    contestedAt: last?.before?.text === text ? now : contestedAt,
  };
}

interface StatusFields {
  readonly 'f:status'?: { readonly 'f:loadBalancer'?: { readonly 'f:ingress'?: object } };
}

/** Another load balancer may give a host name instead of an address. */
function unservedOf({ metadata, spec, status }: V1Service, seenAt: number): Service['unserved'] {
  if (spec?.type !== 'LoadBalancer' || metadata?.deletionTimestamp || status?.loadBalancer?.ingress?.length)
    return undefined;
  const createdAt = creationTime({ metadata }, seenAt);
  return { loadBalancerClass: spec.loadBalancerClass, createdAt };
}

/** The addresses that are no room for others because of this Service. */
export function occupiedBy({ excess, mentioned }: Service): readonly Address[] {
  return excess?.occupied ?? mentioned;
}

export function heldBy(services: readonly Service[]): RangeSet {
  return RangeSet.of(gather(services, ({ held }) => held));
}

export function mentionedBy(services: readonly Service[]): RangeSet {
  return RangeSet.of(gather(services, ({ mentioned }) => mentioned));
}

export function idOf(service: Service): string {
  return `${service.namespace}/${service.name}`;
}

export function refTo({ namespace, name, uid }: Service): ObjectRef {
  return { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
}

export const MOST_NAMED = 5;

/** The first few Services by name. */
export function nameSome(services: readonly Service[]): string {
  const ids = [...new Set(services.map(idOf))].sort();
  return ids.slice(0, MOST_NAMED).join(', ') + (ids.length > MOST_NAMED ? ' and others' : '');
}
