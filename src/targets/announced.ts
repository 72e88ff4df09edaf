// What the targets share of doctor's check for Services that could take traffic, and that nothing announces.
import { type Finding, ok, skipped } from '../core/finding.ts';
import type { ClusterView, Resource } from '../kube/cluster.ts';
import { READINESS } from './announcers.ts';

export const ANNOUNCED = 'announced';
export const WANTED_TO_FIND = 'find Services that nothing announces';
export const ALL_ANNOUNCED = ok(ANNOUNCED, 'Every Service that has an address and a ready endpoint is announced.');

/** The Services that have a ready endpoint, as namespace/name. One without is not announced, and rightly so. */
export function readyServices(probed: ClusterView): Set<string> {
  return new Set(probed.records(READINESS).flatMap(({ service, isReady }) => (isReady ? service : [])));
}

/** Empty if the resource was read. */
export function notChecked(probed: ClusterView, resource: Resource): Finding[] {
  const why = probed.whyUnreadable?.(resource);
  const fix = `Run doctor as a user who may list ${resource.plural}, on a cluster that has them.`;
  return why === undefined ? [] : [skipped(ANNOUNCED, { message: `Not checked: ${why}`, fix })];
}
