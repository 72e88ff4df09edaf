// CiliumLoadBalancerIPPools, reduced to records.
import type { V1Condition, V1LabelSelector } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import { parseCidr, parseSpan, type Range, single, sizeOf } from '../../addresses/range.ts';
import { gather } from '../../core/collections.ts';
import type { Kind, KubeObject, Resource } from '../../kube/cluster.ts';
import type { PoolObjects } from '../contract.ts';
import { type PoolMetadata, readPoolMetadata } from '../pool-metadata.ts';

export const POOL: Kind = {
  apiVersion: 'cilium.io/v2',
  kind: 'CiliumLoadBalancerIPPool',
  plural: 'ciliumloadbalancerippools',
};

/** Pools have no namespace to tell two installs apart, so each write names the namespace that holds the ledger. */
export const INSTALL = 'applied.poolsync.io/install';

/** An item of `spec.blocks`. */
export interface Block {
  readonly cidr?: string;
  readonly start?: string;
  readonly stop?: string;
}

export interface Entry {
  readonly block: Block;
  /** What Cilium hands out of it. Missing when Cilium cannot read it. */
  readonly range: Range | undefined;
  /** The ends that `allowFirstLastIPs: "No"` withholds. Another entry must not overlap them either. */
  readonly ends: readonly Range[];
}

export interface PoolRecord extends PoolMetadata {
  /** Rises with each change of `spec`, and not with Cilium's many writes of the status. */
  readonly generation: number;
  /** The namespace of another poolsync that writes this pool. */
  readonly otherInstall: string | undefined;
  readonly entries: readonly Entry[];
  readonly serviceSelector: V1LabelSelector | undefined;
  readonly disabled: boolean;
  /** Cilium's words, if it has switched the pool off for an overlap. */
  readonly conflict: string | undefined;
}

interface PoolManifest extends KubeObject {
  spec?: { blocks?: Block[]; allowFirstLastIPs?: string; serviceSelector?: V1LabelSelector; disabled?: boolean };
  status?: { conditions?: V1Condition[] };
}

export function poolResource(namespace: string): Resource<PoolRecord> {
  return {
    ...POOL,
    read: ({ metadata = {}, spec = {}, status }: PoolManifest, previous) => {
      const { generation = 0, annotations } = metadata;
      const otherInstall = annotations?.[INSTALL] === namespace ? undefined : annotations?.[INSTALL];
      const conflict = status?.conditions?.find(({ type }) => type === 'cilium.io/PoolConflict');
      // Cilium writes a pool's status for each address that it gives out, so the same entries come again and again.
      const entries =
        previous?.generation === generation
          ? previous.entries
          : (spec.blocks ?? []).map((block) => readEntry(block, spec.allowFirstLastIPs === 'No'));
      return {
        ...readPoolMetadata({ metadata }, previous),
        // The other install's label, settings and notes say nothing to this one.
        ...(otherInstall !== undefined && { ours: false, annotations: {}, notes: new Map() }),
        generation,
        otherInstall,
        entries,
        serviceSelector: isDeepStrictEqual(spec.serviceSelector, {}) ? undefined : spec.serviceSelector,
        disabled: spec.disabled ?? false,
        conflict: conflict?.status === 'True' ? conflict.message : undefined,
      };
    },
  };
}

export const POOL_OBJECTS: PoolObjects = {
  kind: POOL,
  entries: ({ spec }: PoolManifest) => (spec?.blocks ?? []).flatMap((block) => readEntry(block, false).range ?? []),
  entriesInCel: (object) =>
    `${object}.?spec.?blocks.orValue([]).map(b, has(b.cidr) ? b.cidr : b.?start.orValue('') + '-' + b.?stop.orValue(b.?start.orValue('')))`,
  // An install for Cilium sees every pool already, since pools have no namespace.
  ofOtherInstalls: (ownNamespace) => (ownNamespace === undefined ? {} : undefined),
};

export function usableIn(entries: readonly Entry[] = []): Range[] {
  return gather(entries, ({ range }) => (range ? [range] : []));
}

function readEntry(block: Block, withholdsEnds: boolean): Entry {
  const { cidr, start = '', stop } = block;
  const range = cidr ? parseCidr(cidr) : parseSpan(`${start}-${stop || start}`);
  if (!range || !cidr || !withholdsEnds || sizeOf(range) < 4n) return { block, range, ends: [] };
  const { first, last } = range;
  return { block, range: { first: first + 1n, last: last - 1n }, ends: [single(first), single(last)] };
}
