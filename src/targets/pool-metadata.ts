// What the metadata of an object that holds pools says about whose it is. That is the same for every load balancer.
import { isOurs, type KubeObject, ourAnnotations } from '../kube/cluster.ts';
import type { PoolObject } from './contract.ts';
import { type EntryNotes, readNotes } from './entry-notes.ts';
import { applierOf, gitOpsToolOf } from './gitops.ts';

export interface PoolMetadata {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly ours: boolean;
  /** Only poolsync's. */
  readonly annotations: Readonly<Record<string, string>>;
  /** Anybody's. */
  readonly hasAnnotations: boolean;
  readonly notes: EntryNotes;
  readonly gitOpsTool: string | undefined;
  readonly appliedBy: string | undefined;
}

export function readPoolMetadata(object: KubeObject, previous?: PoolMetadata): PoolMetadata {
  const { name = '', uid = '', resourceVersion = '', annotations } = object.metadata ?? {};
  return {
    name,
    uid,
    resourceVersion,
    ours: isOurs(object),
    annotations: ourAnnotations(annotations),
    hasAnnotations: annotations !== undefined,
    notes: readNotes(annotations, previous?.notes),
    gitOpsTool: gitOpsToolOf(object),
    appliedBy: applierOf(object),
  };
}

export function annotatedAmong(pools: readonly PoolMetadata[]): string[] {
  return pools.filter(({ annotations }) => Object.keys(annotations).length > 0).map(({ name }) => name);
}

/** Of a pool that is an object of its own, or would be. */
export function ownershipOf(
  live: PoolMetadata | undefined,
): Pick<PoolObject, 'exists' | 'ours' | 'needsInvitation' | 'annotations' | 'gitOpsTool' | 'appliedBy' | 'note'> {
  return {
    exists: live !== undefined,
    ours: live?.ours ?? false,
    needsInvitation: live?.ours === false,
    annotations: live?.annotations ?? {},
    gitOpsTool: live?.gitOpsTool,
    appliedBy: live?.appliedBy,
    note: live?.notes.get(live.name),
  };
}
