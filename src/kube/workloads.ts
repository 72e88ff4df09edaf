// Reads how another controller was deployed: its image, flags and environment.
import type { V1Container, V1Deployment, V1DeploymentStatus, V1Pod } from '@kubernetes/client-node';
import type { Kind } from './cluster.ts';

export const DEPLOYMENT: Kind = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
export const DAEMON_SET: Kind = { apiVersion: 'apps/v1', kind: 'DaemonSet', plural: 'daemonsets' };
const STATEFUL_SET: Kind = { apiVersion: 'apps/v1', kind: 'StatefulSet', plural: 'statefulsets' };
export const WORKLOAD_KINDS: readonly Kind[] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET];
export const POD: Kind = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** A Deployment, StatefulSet or DaemonSet, or a Pod that none of them runs. */
export interface Workload {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** Its label app.kubernetes.io/name. */
  readonly app?: string;
  readonly replicas: number;
  /** Kubernetes has looked at it, and found no Pod ready. */
  readonly isDown?: boolean;
  readonly serviceAccount?: string;
  readonly containers: readonly V1Container[];
}

export function readWorkload({ kind = 'Deployment', metadata, spec, status }: V1Deployment): Workload {
  // A DaemonSet counts its ready Pods under another name.
  const {
    observedGeneration,
    conditions,
    readyReplicas,
    numberReady = 0,
  }: V1DeploymentStatus & { numberReady?: number } = status ?? {};
  const isDown = (observedGeneration ?? conditions) !== undefined && (readyReplicas ?? numberReady) === 0;
  return { ...readPod({ metadata, spec: spec?.template.spec }), kind, replicas: spec?.replicas ?? 1, isDown };
}

export function readPod({ metadata, spec, status }: V1Pod): Workload {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  return {
    kind: 'Pod',
    namespace: metadata?.namespace ?? '',
    name: metadata?.name ?? '',
    app: metadata?.labels?.['app.kubernetes.io/name'],
    replicas: 1,
    isDown: status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'False'),
    serviceAccount: spec?.serviceAccountName,
    containers: [...(spec?.containers ?? []), ...sidecars],
  };
}

export function describeWorkload({ kind, namespace, name }: Pick<Workload, 'kind' | 'namespace' | 'name'>): string {
  return `${kind} ${namespace}/${name}`;
}

export function whyNotRunning(workload: Workload): string | undefined {
  if (workload.replicas === 0) return `${describeWorkload(workload)} is scaled to 0`;
  return workload.isDown ? `${describeWorkload(workload)} has no ready Pod` : undefined;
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

/** Whether Go reads this value as true. */
export function isTrue(value = ''): boolean {
  return ['1', 't', 'T', 'true', 'True', 'TRUE'].includes(value);
}

/** A flag that Go reads as true when it stands alone. */
export function hasSwitch({ command = [], args = [] }: V1Container, name: string): boolean {
  return new RegExp(`(?:^| )--?${name}(?:=(?:1|t|true))?(?: |$)`, 'i').test([...command, ...args].join(' '));
}

/** Such as `0.14.9`; undefined for a digest alone, or a tag like `main`. */
export function versionOf({ image = '' }: V1Container): string | undefined {
  return /^[^@]*:v?(\d+\.\d+(?:\.\d+)?)[^:/@]*(?:@|$)/.exec(image)?.[1];
}
