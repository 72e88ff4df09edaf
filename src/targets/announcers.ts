// What the load balancers share in telling which node announces an address.
import type { Address } from '../addresses/address.ts';
import { append } from '../core/collections.ts';
import type { KubeObject } from '../kube/cluster.ts';
import type { Announced } from './contract.ts';
import { idOf, refTo, type Service } from './service.ts';

export const WANTED_TO_FOLLOW = 'assign an address to the server that announces it';

/** An object's word that a node announces a Service. */
export interface Announcement {
  /** As namespace/name. */
  readonly service: string;
  /** Empty while the object names none yet. */
  readonly node: string;
  /** The resourceVersion with which it was first seen to name that node. Timestamps are too coarse to tell the order. */
  readonly version: number;
  /** Goes before the version. For an object that is made anew for each announcer, since any edit raises its version. */
  readonly createdAt?: number;
}

export function namedNode(
  node: string,
  { metadata }: KubeObject,
  previous: Announcement | null | undefined,
): Pick<Announcement, 'node' | 'version'> {
  return { node, version: previous?.node === node ? previous.version : Number(metadata?.resourceVersion) };
}

export interface Claim extends Announcement {
  readonly holder: Service;
}

/** For each of `addresses`, the announcements of the Services that hold it. */
export function claimsOn(
  addresses: ReadonlySet<Address>,
  services: readonly Service[],
  announcements: readonly (Announcement | null)[],
): Map<Address, Claim[]> {
  const byService = new Map<string, Announcement[]>();
  for (const each of announcements) if (each?.node) append(byService, each.service, each);
  const claims = new Map<Address, Claim[]>();
  for (const holder of services) {
    for (const address of holder.held) {
      if (!addresses.has(address)) continue;
      for (const each of byService.get(idOf(holder)) ?? []) append(claims, address, { ...each, holder });
    }
  }
  return claims;
}

export function newestFirst(claims: ReadonlyMap<Address, readonly Claim[]>): Map<Address, Announced> {
  const announced = new Map<Address, Announced>();
  for (const [address, own] of claims) {
    const sorted = own.toSorted((a, b) => (b.createdAt ?? 0) - (a.createdAt ?? 0) || b.version - a.version);
    const nodes = [...new Set(sorted.map(({ node }) => node))];
    if (sorted[0]) announced.set(address, { nodes, service: refTo(sorted[0].holder) });
  }
  return announced;
}
