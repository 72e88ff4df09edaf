// What doctor's checks are given, and what each target adds to them.
import type { V1Container } from '@kubernetes/client-node';
import type { ClusterView, Kind, Resource } from '../../kube/cluster.ts';
import type { Policies } from '../../plan/policies.ts';
import type { Observation, Target } from '../../targets/contract.ts';
import type { Finding } from '../../core/finding.ts';
import type { Permission } from './rights.ts';

/** A Deployment or DaemonSet. */
export interface Workload {
  readonly name: string;
  readonly replicas: number;
  readonly containers: readonly V1Container[];
}

export interface CheckContext {
  readonly target: Target;
  readonly view: ClusterView;
  readonly observation: Observation;
  readonly policies: Policies;
}

export interface TargetChecks {
  /** What `run` writes. */
  rights(target: Target): Permission[];
  /** `deployments` are those of the target's namespace. */
  allocator(target: Target, deployments: readonly Workload[]): Finding[];
  traps(scene: CheckContext): Finding[];
}

export function resourceOf<T>({ resources }: Target, { plural }: Kind): Resource<T> {
  return resources.find((resource) => resource.plural === plural) as Resource<T>;
}
