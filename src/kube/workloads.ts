// Reads how another controller was deployed: its image, flags and environment.
import type { V1Container, V1Deployment } from '@kubernetes/client-node';
import type { Kind } from './cluster.ts';

export const DEPLOYMENT: Kind = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
export const DAEMON_SET: Kind = { apiVersion: 'apps/v1', kind: 'DaemonSet', plural: 'daemonsets' };
export const POD: Kind = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** A Deployment or DaemonSet. */
export interface Workload {
  readonly namespace: string;
  readonly name: string;
  readonly replicas: number;
  readonly containers: readonly V1Container[];
}

export function readWorkload({ metadata, spec }: V1Deployment): Workload {
  return {
    namespace: metadata?.namespace ?? '',
    name: metadata?.name ?? '',
    replicas: spec?.replicas ?? 1,
    containers: spec?.template.spec?.containers ?? [],
  };
}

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

/** What a program makes of a variable that has a default. Undefined if the value may come from another object. */
export function settingOf(
  { namespace }: Workload,
  { env, envFrom }: V1Container,
  name: string,
  byDefault: string,
): string | undefined {
  const variable = env?.findLast((each) => each.name === name);
  if (!variable) return envFrom?.length ? undefined : byDefault;
  if (variable.valueFrom)
    return variable.valueFrom.fieldRef?.fieldPath === 'metadata.namespace' ? namespace : undefined;
  return variable.value?.includes('$(') ? undefined : variable.value || byDefault;
}

export function flagOf({ command = [], args = [] }: V1Container, name: string): string | undefined {
  return new RegExp(`(?:^| )--?${name}[= ](\\S+)`).exec([...command, ...args].join(' '))?.[1];
}

/** Such as `0.14.9`; undefined for a digest alone, or a tag like `main`. */
export function versionOf({ image = '' }: V1Container): string | undefined {
  return /^[^@]*:v?(\d+\.\d+(?:\.\d+)?)[^:/@]*(?:@|$)/.exec(image)?.[1];
}
