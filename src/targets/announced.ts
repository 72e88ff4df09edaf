// What the targets share of doctor's check for Services that could take traffic, and that nothing announces.
import type { V1EndpointSlice } from '@kubernetes/client-node';
import { type Finding, ok, skipped } from '../core/finding.ts';
import { type ClusterView, ENDPOINT_SLICE, type Resource } from '../kube/cluster.ts';

export const ANNOUNCED = 'announced';
export const WANTED_TO_FIND = 'find Services that nothing announces';
export const ALL_ANNOUNCED = ok(ANNOUNCED, 'Every Service that has an address and a ready endpoint is announced.');

/** The Service of each slice that has a ready endpoint, as namespace/name. One without is not announced, and rightly so. */
export const READY_SLICES: Resource<string | null> = {
  ...ENDPOINT_SLICE,
  wantedTo: WANTED_TO_FIND,
  read: ({ metadata, endpoints }: Partial<V1EndpointSlice>) =>
    endpoints?.some(({ conditions }) => conditions?.ready !== false)
      ? [metadata?.namespace, metadata?.labels?.['kubernetes.io/service-name']].join('/')
      : null,
};

/** Empty if the resource was read. */
export function notChecked(probed: ClusterView, resource: Resource): Finding[] {
  const why = probed.whyUnreadable?.(resource);
  const fix = `Run doctor as a user who may list ${resource.plural}, on a cluster that has them.`;
  return why === undefined ? [] : [skipped(ANNOUNCED, { message: `Not checked: ${why}`, fix })];
}
