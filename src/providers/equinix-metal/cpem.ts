// What cloud-provider-equinix-metal (CPEM) still does, or has left behind.
import { formatRange } from '../../addresses/range.ts';
import type { RangeSet } from '../../addresses/range-set.ts';
import type { Block } from '../contract.ts';
import { failed, type Finding, warning } from '../../core/finding.ts';
import { findContainer, variableOf, type Workload } from '../../kube/workloads.ts';

/** CPEM is configured by these, so poolsync can take its place with the same environment. */
export const CPEM_VARIABLES = ['METAL_API_KEY', 'METAL_PROJECT_ID', 'METAL_METRO_NAME'];
export const CPEM_LABEL = ['cloud-provider', 'equinix-metal'] as const;
const CPEM_TAG = 'usage=cloud-provider-equinix-metal-auto';

export function runningCpem(workloads: readonly Workload[]): Finding[] {
  const found = findContainer(
    workloads.filter(({ replicas }) => replicas > 0),
    /cloud-provider-equinix-metal/,
  );
  if (!found) return [];
  const name = `CPEM runs as ${found.workload.namespace}/${found.workload.name}`;
  const fix = 'Leave METAL_LOAD_BALANCER, and `loadbalancer` in its Secret, unset. It goes on managing nodes.';
  return variableOf(found.container, 'METAL_LOAD_BALANCER') === undefined
    ? [warning('cpem', `${name}. If its Secret names a load balancer, it buys an address for each Service too.`, fix)]
    : [failed('cpem', `${name} with METAL_LOAD_BALANCER set, so it buys an address for each Service too.`, fix)];
}

/** `blocks` are those that poolsync has not adopted. */
export function cpemReservations(blocks: readonly Block[], cluster: string, mentioned: RangeSet): Finding[] {
  const left = blocks.filter(({ tags }) => tags.includes(CPEM_TAG) && tags.includes(`cluster=${cluster}`));
  const unused = left.filter(({ cidr }) => !cidr || !mentioned.overlaps(cidr));
  const used = left.filter((block) => !unused.includes(block));
  const finding = (some: readonly Block[], state: string, fix: string): Finding[] => {
    const names = some.map(({ id, cidr }) => (cidr ? formatRange(cidr) : id));
    return some.length === 0
      ? []
      : [warning('cpem', `CPEM reserved ${names.join(', ')} for this cluster, ${state}.`, fix)];
  };
  return [
    ...finding(
      unused,
      'still billed though no Service uses it',
      `Delete it at Equinix Metal, or use it with adoptTags: [${CPEM_TAG}, cluster=${cluster}].`,
    ),
    ...finding(
      used,
      'which poolsync will not release when its Service goes',
      'Delete it at Equinix Metal then. Without CPEM, that Service also needs its finalizer service.kubernetes.io/load-balancer-cleanup removed.',
    ),
  ];
}
