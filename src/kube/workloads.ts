// Reads how another controller was deployed: its image, flags and environment.
import type { V1Container } from '@kubernetes/client-node';

/** A Deployment or DaemonSet. */
export interface Workload {
  readonly name: string;
  readonly replicas: number;
  readonly containers: readonly V1Container[];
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

export function flagOf({ command = [], args = [] }: V1Container, name: string): string | undefined {
  return new RegExp(`(?:^| )--?${name}[= ](\\S+)`).exec([...command, ...args].join(' '))?.[1];
}

/** Such as `0.14.9`; undefined for a digest alone, or a tag like `main`. */
export function versionOf({ image = '' }: V1Container): string | undefined {
  return /^[^@]*:v?(\d+\.\d+(?:\.\d+)?)[^:/@]*(?:@|$)/.exec(image)?.[1];
}
