// What `poolsync init` needs of a load balancer: where it is installed, and its pools in the words of the config.
import type { Resource } from '../kube/cluster.ts';
import type { Workload } from '../kube/workloads.ts';

export interface Discovery {
  /** What to call a cluster's first pool, so that it serves every Service. */
  readonly firstPool: string;
  /** Finds every install, with or without pools. */
  find(survey: Survey): Promise<Install[]>;
}

export interface Survey {
  /** The Deployments, DaemonSets and StatefulSets of all namespaces. */
  readonly workloads: readonly Workload[];
  /** Whether the config must also do in a cluster that has none of today's objects. */
  readonly isForNewCluster: boolean;
  /** Undefined if the cluster has no such kind, or the caller may not list it. */
  list<T>(resource: Resource<T>): Promise<T[] | undefined>;
}

export interface Install {
  /** The config's `target` section, but for its `type`. Undefined values are left out. */
  readonly target: { readonly namespace: string } & Readonly<Record<string, unknown>>;
  /** Whether its allocator is among the workloads, so that `target` has its class. */
  readonly isDeployed: boolean;
  readonly pools: readonly FoundPool[];
  /** Sentences on what the config leaves out. */
  readonly remarks: readonly string[];
}

export interface FoundPool {
  readonly name: string;
  /** The keys that keep the pool as it is, beginning with `addresses`. Undefined values are left out. */
  readonly settings: { readonly addresses: readonly string[] } & Readonly<Record<string, unknown>>;
  /** By key of `settings`. */
  readonly comments?: Readonly<Record<string, string | undefined>>;
}
