// MetalLB's own objects, reduced to records.
import type { V1LabelSelector } from '@kubernetes/client-node';
import * as z from 'zod';
import { parseCidr, parseSpan, type Range } from '../../addresses/range.ts';
import {
  FIELD_MANAGER,
  isOurs,
  type Kind,
  type KubeObject,
  NAMESPACE,
  type Resource,
  writtenAt,
} from '../../kube/cluster.ts';
import { storedJson } from '../../schema/validate.ts';
import type { PoolObjects } from '../contract.ts';
import type { Entry } from '../entry-list.ts';
import { type PoolMetadata, readPoolMetadata } from '../pool-metadata.ts';
import { appliedAnnotations } from './pool-annotations.ts';

export const apiVersion = 'metallb.io/v1beta1';
export const POOL: Kind = { apiVersion, kind: 'IPAddressPool', plural: 'ipaddresspools' };
export const ADVERTISEMENT_KINDS = {
  l2: { apiVersion, kind: 'L2Advertisement', plural: 'l2advertisements' },
  bgp: { apiVersion, kind: 'BGPAdvertisement', plural: 'bgpadvertisements' },
} satisfies Record<string, Kind>;

/** Names the labels that came from the config, so that one taken out of it can be taken off the pool. */
export const APPLIED_LABELS = 'applied.poolsync.io/labels';

/** What an advertisement was before poolsync last wrote it, so that the write can be undone. */
export const APPLIED_PREVIOUS = 'applied.poolsync.io/previous';

export type Labels = Readonly<Record<string, string>>;
export type Protocol = keyof typeof ADVERTISEMENT_KINDS;

export interface ServiceAllocation {
  readonly priority?: number;
  readonly namespaces?: readonly string[];
  readonly namespaceSelectors?: readonly V1LabelSelector[];
  readonly serviceSelectors?: readonly V1LabelSelector[];
}

/** All of a pool but its addresses. */
export interface PoolShape {
  readonly name: string;
  readonly labels: Labels;
  readonly autoAssign: boolean;
  readonly avoidBuggyIPs: boolean;
  readonly serviceAllocation: ServiceAllocation | undefined;
}

export interface PoolRecord extends PoolShape, PoolMetadata {
  readonly appliedLabels: readonly string[];
  readonly appliedAnnotations: Labels;
  readonly entries: readonly Entry[];
}

export interface AdvertisementSpec {
  readonly ipAddressPools?: readonly string[];
  readonly ipAddressPoolSelectors?: readonly V1LabelSelector[];
  readonly nodeSelectors?: readonly V1LabelSelector[];
  readonly serviceSelectors?: readonly V1LabelSelector[];
  readonly peers?: readonly string[];
  readonly communities?: readonly string[];
  readonly localPref?: number;
  readonly aggregationLength?: number;
  readonly aggregationLengthV6?: number;
}

export interface Advertisement {
  readonly protocol: Protocol;
  readonly name: string;
  readonly spec: AdvertisementSpec;
}

/** Null if there was no advertisement. */
export const PREVIOUS = z
  .object({
    protocol: z.enum(['l2', 'bgp']),
    spec: z.looseObject({ communities: z.array(z.string()).optional() }).transform((spec): AdvertisementSpec => spec),
  })
  .nullable();

export interface AdvertisementRecord extends Advertisement {
  readonly uid: string;
  readonly resourceVersion: string;
  readonly ours: boolean;
  /** Undefined if the last write cannot be undone. */
  readonly previous: z.output<typeof PREVIOUS> | undefined;
  /** When poolsync last wrote it. */
  readonly writtenAt: number | undefined;
}

export interface NamespaceRecord {
  readonly name: string;
  readonly labels: Labels;
}

type PoolSpec = Partial<Omit<PoolShape, 'name' | 'labels'>> & { addresses?: string[] };

export function poolResource(namespace: string): Resource<PoolRecord> {
  return {
    ...POOL,
    namespace,
    read: (object: KubeObject & { spec?: PoolSpec }, previous) => ({
      ...readPoolMetadata(object, previous),
      labels: object.metadata?.labels ?? {},
      appliedLabels: object.metadata?.annotations?.[APPLIED_LABELS]?.split(',') ?? [],
      appliedAnnotations: appliedAnnotations(object.metadata?.annotations),
      entries: (object.spec?.addresses ?? []).map((text) => ({ text, range: parseEntry(text) })),
      autoAssign: object.spec?.autoAssign ?? true,
      avoidBuggyIPs: object.spec?.avoidBuggyIPs ?? false,
      serviceAllocation: object.spec?.serviceAllocation,
    }),
  };
}

export const POOL_OBJECTS: PoolObjects = {
  kind: POOL,
  entries: ({ spec }: KubeObject & { spec?: PoolSpec }) =>
    (spec?.addresses ?? []).flatMap((text) => parseEntry(text) ?? []),
  entriesInCel: (object) => `${object}.?spec.?addresses.orValue([])`,
  ofOtherInstalls: (exceptNamespace) => ({ exceptNamespace }),
};

export function advertisementResource(protocol: Protocol, namespace: string): Resource<AdvertisementRecord> {
  return {
    ...ADVERTISEMENT_KINDS[protocol],
    namespace,
    read: (object: KubeObject & { spec?: AdvertisementSpec }) => ({
      name: object.metadata?.name ?? '',
      uid: object.metadata?.uid ?? '',
      resourceVersion: object.metadata?.resourceVersion ?? '',
      ours: isOurs(object),
      protocol,
      spec: object.spec ?? {},
      previous: storedJson(PREVIOUS, object.metadata?.annotations?.[APPLIED_PREVIOUS]),
      writtenAt: writtenAt(object, FIELD_MANAGER),
    }),
  };
}

export const NAMESPACES: Resource<NamespaceRecord> = {
  ...NAMESPACE,
  read: ({ metadata }) => ({ name: metadata?.name ?? '', labels: metadata?.labels ?? {} }),
};

/** MetalLB allows blanks around the ends of a range, but neither around a CIDR nor a bare address. */
function parseEntry(text: string): Range | undefined {
  const ends = text.split('-').map((end) => end.trim());
  return ends.length === 1 ? parseCidr(text) : parseSpan(ends.join('-'));
}
