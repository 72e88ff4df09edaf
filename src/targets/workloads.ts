// Reads how a load balancer's controller was deployed.
import type { V1Container } from '@kubernetes/client-node';
import { SERVICE } from '../kube/cluster.ts';
import type { Target } from './contract.ts';
import { resourceOf, type Workload } from '../commands/doctor/contract.ts';
import { failed, type Finding } from '../core/finding.ts';

export function findContainer(
  workloads: readonly Workload[],
  image: RegExp,
): { workload: Workload; container: V1Container } | undefined {
  return workloads
    .flatMap((workload) => workload.containers.map((container) => ({ workload, container })))
    .find(({ container }) => image.test(container.image ?? ''));
}

export function variableOf({ env }: V1Container, name: string): string | undefined {
  return env?.find((each) => each.name === name)?.value || undefined;
}

export function flagOf({ command = [], args = [] }: V1Container, name: string): string | undefined {
  return new RegExp(`(?:^| )--?${name}[= ](\\S+)`).exec([...command, ...args].join(' '))?.[1];
}

/** Such as `0.14.9`; undefined for a digest alone, or a tag like `main`. */
export function versionOf({ image = '' }: V1Container): string | undefined {
  return /^[^@]*:v?(\d+\.\d+(?:\.\d+)?)[^:/@]*(?:@|$)/.exec(image)?.[1];
}

export function isOlder(version: string, than: string): boolean {
  return version.localeCompare(than, 'en', { numeric: true }) < 0;
}

/** Asks the target's own reader whether it would count a Service of the class that the load balancer serves. */
export function classMismatch(check: string, target: Target, served: string | undefined): Finding[] {
  const service = { metadata: {}, spec: { type: 'LoadBalancer', loadBalancerClass: served, clusterIPs: ['10.0.0.1'] } };
  if (resourceOf<{ request: unknown }>(target, SERVICE).read(service, undefined, 0).request) return [];
  const message = `The load balancer serves Services ${served === undefined ? 'without a class' : `of class ${served}`}, and poolsync counts others.`;
  const fix = served === undefined ? 'Remove target.loadBalancerClass.' : `Set target.loadBalancerClass to ${served}.`;
  return [failed(check, message, fix)];
}
