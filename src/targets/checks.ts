// What the doctor checks of all targets share.
import { failed, type Finding, skipped, warning } from '../core/finding.ts';
import { type Kind, type Resource, SERVICE } from '../kube/cluster.ts';
import { describeWorkload, whyNotRunning, type Workload } from '../kube/workloads.ts';
import type { Target } from './contract.ts';

export function resourceOf<T>({ resources }: Target, { plural }: Kind): Resource<T> {
  return resources.find((resource) => resource.plural === plural) as Resource<T>;
}

/** Asks the target's own reader whether it would count a Service of the class that the load balancer serves. */
export function classMismatch(check: string, target: Target, served: string | undefined): Finding[] {
  const service = { metadata: {}, spec: { type: 'LoadBalancer', loadBalancerClass: served, clusterIPs: ['10.0.0.1'] } };
  if (resourceOf<{ request: unknown }>(target, SERVICE).read(service, undefined, 0).request) return [];
  const message = `The load balancer serves Services ${served === undefined ? 'without a class' : `of class ${served}`}, and poolsync counts others.`;
  const fix = served === undefined ? 'Remove target.loadBalancerClass.' : `Set target.loadBalancerClass to ${served}.`;
  return [failed(check, message, fix)];
}

/** `workload` runs the load balancer's allocator. */
export function notRunning(check: string, workload: Workload): Finding[] {
  const trouble = whyNotRunning(workload);
  return trouble
    ? [warning(check, `${trouble}, so no Service gets an address.`, 'Start it, or read its Events and its log.')]
    : [];
}

/** For a setting that the workload takes from a ConfigMap, a Secret or another variable. */
export function unseenSetting(check: string, what: string, workload: Workload): Finding {
  const message = `Not checked: ${what} of ${describeWorkload(workload)}, which it takes from elsewhere.`;
  return skipped(check, { message, fix: 'Compare that with `target` in the config.' });
}
