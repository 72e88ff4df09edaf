// All that one pass reads of Cilium and its Services.
import { RangeSet } from '../../addresses/range-set.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import { POOL, type PoolRecord, usableIn } from './pools.ts';
import type { Scope } from './scope.ts';
import { type CiliumService, PROXY_NAME, type Served } from './service.ts';

export interface CiliumState {
  /** It holds the ledger, and so names this install. */
  readonly namespace: string;
  readonly scope: Scope;
  readonly services: readonly CiliumService[];
  readonly pools: ReadonlyMap<string, PoolRecord>;
}

export function poolRef({ pools }: CiliumState, name: string): ObjectRef {
  return { apiVersion: POOL.apiVersion, kind: POOL.kind, namespace: '', name, uid: pools.get(name)?.uid };
}

/** What Cilium hands out of all its pools. */
export function listedIn({ pools }: CiliumState): RangeSet {
  return new RangeSet([...pools.values()].flatMap(({ entries }) => usableIn(entries)));
}

export function isOfServedClass(service: CiliumService, { classes }: Scope): service is Served {
  return service.loadBalancerClass !== undefined && classes.includes(service.loadBalancerClass);
}

/** Cilium does not even watch a Service that is labelled for another proxy. */
export function isForOtherProxy({ request }: Served): boolean {
  return PROXY_NAME in request.labels;
}

export function servedIn({ services, scope }: CiliumState): Served[] {
  return services.filter((each): each is Served => isOfServedClass(each, scope) && !isForOtherProxy(each));
}
