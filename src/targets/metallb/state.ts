// All that one pass reads of MetalLB and its Services.
import { indexRanges } from '../../addresses/range-index.ts';
import { append } from '../../core/collections.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import { rangesOf } from '../entry-list.ts';
import { type AdvertisementRecord, type NamespaceRecord, POOL, type PoolRecord } from './objects.ts';
import type { MetalLbService } from './service.ts';
import type { Speakers } from './speakers.ts';
import type { Notes } from './undo.ts';

export interface MetalLbState {
  readonly namespace: string;
  readonly services: readonly MetalLbService[];
  readonly pools: ReadonlyMap<string, PoolRecord>;
  readonly advertisements: readonly AdvertisementRecord[];
  readonly namespaces: readonly NamespaceRecord[];
  readonly speakers: Speakers;
  /** Undefined if they cannot be read. */
  readonly notes: Notes | undefined;
}

export function poolRef({ namespace, pools }: MetalLbState, name: string): ObjectRef {
  return { apiVersion: POOL.apiVersion, kind: POOL.kind, namespace, name, uid: pools.get(name)?.uid };
}

/** The pools in use, each with the Services to which MetalLB has given an address of it. */
export function servicesByPool({ pools, services }: MetalLbState): Map<PoolRecord, MetalLbService[]> {
  const poolAt = indexRanges(pools.values(), ({ entries }) => rangesOf(entries));
  const holders = new Map<PoolRecord, MetalLbService[]>();
  for (const service of services) {
    const pool = service.request && service.held[0] !== undefined ? poolAt(service.held[0]) : undefined;
    if (pool) append(holders, pool, service);
  }
  return holders;
}
