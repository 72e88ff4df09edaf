// Tells which node announces an address, from what a load balancer writes about each Service.
import type { V1EndpointSlice } from '@kubernetes/client-node';
import type { Address } from '../addresses/address.ts';
import { append } from '../core/collections.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { type ClusterView, ENDPOINT_SLICE, fieldWrittenAt, type KubeObject, type Resource } from '../kube/cluster.ts';
import { nodesNotReady } from '../kube/nodes.ts';
import { idOf, refTo, type Service } from './service.ts';

export const TO_FOLLOW = 'assign an address to the server that announces it';

/** What a target supplies for providers that deliver each address to one server. */
export interface Announcers<S extends Service = Service> {
  /** Cached apart from the target's `resources`, and only if a provider follows. */
  readonly resource: Resource<Announcement | null>;
  /** One of the target's `resources`. */
  readonly services: Resource<S>;
  /** What announcements call this Service. Undefined if the load balancer does not handle it. */
  nameOf(service: S): string | undefined;
  /** Whoever may edit a Service can write its announcement, and can make it hold any address. */
  readonly isForgeable?: boolean;
}

/** An object's word that a node announces a Service. */
export interface Announcement {
  /** As `nameOf` has it. */
  readonly service: string;
  readonly node: string;
  /** When the node was written, to the second. */
  readonly at: number;
  /** The resourceVersion with which it was first seen to name that node, which settles the order within a second. */
  readonly version: number;
}

/** `field` holds the node, and is spelt as in managedFields: its writer's time there is not raised by others' edits. */
export function announcement(
  service: string,
  node: string | undefined,
  object: KubeObject,
  field: string,
  previous: Announcement | null | undefined,
): Announcement | null {
  if (!node) return null;
  if (previous?.node === node) return { ...previous, service };
  return { service, node, at: fieldWrittenAt(object, field), version: Number(object.metadata?.resourceVersion) };
}

/** Each EndpointSlice's Service, as namespace/name, and whether it has a ready endpoint. */
export const READINESS: Resource<{ readonly service: string; readonly isReady: boolean }> = {
  ...ENDPOINT_SLICE,
  optionalFor: 'find Services that nothing announces',
  read: ({ metadata, endpoints }: Partial<V1EndpointSlice>) => ({
    service: [metadata?.namespace, metadata?.labels?.['kubernetes.io/service-name']].join('/'),
    isReady: endpoints?.some(({ conditions }) => conditions?.ready !== false) ?? false,
  }),
};

/** An address that Services hold. */
export interface Held {
  /** Those that claim to announce it. It belongs at the first. */
  readonly nodes: readonly string[];
  /** The first one's Node is not ready. It may well be dead, and its claim a leftover. */
  readonly isAnnouncerDown: boolean;
  /** A Service of another namespace, which is not believed, names another node. Replicas may believe different ones. */
  readonly isContested: boolean;
  /** Whose share of the provider's calls its moves use. */
  readonly namespace: string;
  readonly addressesOfNamespace: number;
  /** The Services that are down unless it is at its announcer: those with a ready endpoint, or that may have one. */
  readonly services: readonly ObjectRef[];
  /** Whether one of them is known to have a ready endpoint, so that some node should announce it. */
  readonly isReady: boolean;
}

export interface AnnouncerViews {
  /** Holds the `services`, and NODES. */
  readonly cluster: ClusterView;
  /** Holds the `resource`. */
  readonly announcements: ClusterView;
  /** Holds READINESS. */
  readonly endpoints: ClusterView;
}

/** Those of `addresses` that Services hold. */
export function findHeld(
  announcers: Announcers,
  { cluster, announcements, endpoints }: AnnouncerViews,
  addresses: ReadonlySet<Address>,
): Map<Address, Held> {
  const holders = new Map<Address, Service[]>();
  for (const service of cluster.records(announcers.services))
    for (const address of service.held)
      if (addresses.has(address) && announcers.nameOf(service) !== undefined) append(holders, address, service);
  const byService = new Map<string | undefined, Announcement[]>();
  for (const each of announcements.records(announcers.resource)) if (each) append(byService, each.service, each);
  const readiness = new Map<string, boolean>();
  for (const { service, isReady } of endpoints.records(READINESS))
    if (!readiness.get(service)) readiness.set(service, isReady);
  const down = nodesNotReady(cluster);
  const counts = new Map<string, number>();
  for (const namespace of [...holders.values()].map(firstNamespace))
    counts.set(namespace, (counts.get(namespace) ?? 0) + 1);

  const heldBy = (all: readonly Service[]): Held => {
    const namespace = firstNamespace(all);
    const trusted = announcers.isForgeable ? all.filter((each) => each.namespace === namespace) : all;
    const claimsOf = (holder: Service): Announcement[] => byService.get(announcers.nameOf(holder)) ?? [];
    const wanting = trusted.filter((each) => readiness.get(idOf(each)) !== false);
    // A Service without endpoints is not announced anew, so what it says may be from before a failover.
    const claims = trusted
      .flatMap((holder) => claimsOf(holder).map((each) => ({ ...each, isLive: wanting.includes(holder) })))
      .sort((a, b) => Number(b.isLive) - Number(a.isLive) || b.at - a.at || b.version - a.version);
    return {
      nodes: [...new Set(claims.map(({ node }) => node))],
      isAnnouncerDown: down.has(claims[0]?.node ?? ''),
      isContested: all.some((each) => !trusted.includes(each) && claimsOf(each)[0]?.node !== claims[0]?.node),
      namespace,
      addressesOfNamespace: counts.get(namespace) ?? 1,
      services: wanting.map(refTo),
      isReady: wanting.some((each) => readiness.get(idOf(each))),
    };
  };
  return new Map([...holders].map(([address, all]) => [address, heldBy(all)]));
}

/** Of the Service that has held an address longest. */
function firstNamespace(holders: readonly Service[]): string {
  return holders.reduce((a, b) => (b.heldSince < a.heldSince ? b : a)).namespace;
}
