// How kube-vip-cloud-provider is deployed, and so which ConfigMap it reads.
import type { V1Container } from '@kubernetes/client-node';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Cause } from '../../core/condition.ts';
import type { Resource } from '../../kube/cluster.ts';
import {
  DEPLOYMENT,
  describeWorkload,
  flagOf,
  isTrue,
  readWorkload,
  settingOf,
  versionOf,
  type Workload,
} from '../../kube/workloads.ts';
import { rangesOf } from '../entry-list.ts';
import type { ConfigMapRecord } from './config-map.ts';
import type { KubeVipService } from './service.ts';

/** Of the image, the program and, in both its manifest and its chart, the Deployment. */
const NAME = 'kube-vip-cloud-provider';

export interface Allocator {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly isScaledDown: boolean;
  readonly version: string | undefined;
  readonly workers: number;
  readonly loadBalancerClass: string | undefined;
  /** False if it may take its class from another object. It then counts as having none, or the usual one. */
  readonly isClassKnown: boolean;
  /** As NAMESPACE/NAME. Undefined if the workload takes it from another object. */
  readonly configMap: string | undefined;
}

export function allocatorsIn(workload: Workload): Allocator[] {
  return workload.containers
    .filter(({ image, command }) => image?.includes(NAME) === true || command?.[0]?.endsWith(NAME))
    .map((container) => readAllocator(workload, container));
}

function readAllocator(workload: Workload, container: V1Container): Allocator {
  const setting = (name: string, byDefault: string): string | undefined =>
    settingOf(workload, container, name, byDefault);
  const namespace = setting('KUBEVIP_NAMESPACE', 'kube-system');
  const name = setting('KUBEVIP_CONFIG_MAP', 'kubevip');
  const usualClass = 'kube-vip.io/kube-vip-class';
  const classMode = setting('KUBEVIP_ENABLE_LOADBALANCERCLASS', '');
  const className = setting('KUBEVIP_CUSTOM_LOADBALANCERCLASS_NAME', usualClass);
  const isClassMode = isTrue(classMode);
  return {
    kind: workload.kind,
    namespace: workload.namespace,
    name: workload.name,
    isScaledDown: workload.replicas === 0,
    version: versionOf(container),
    workers: Number(flagOf(container, 'concurrent-service-syncs') ?? 1),
    loadBalancerClass: isClassMode ? (className ?? usualClass) : undefined,
    isClassKnown: classMode !== undefined && (!isClassMode || className !== undefined),
    configMap: namespace && name && `${namespace}/${name}`,
  };
}

/**
 * All Deployments of the target's namespace and, so as to need no right to everyone's, those of one name elsewhere. Its
 * manifest and its chart both make a Deployment. Other kinds would need further rights, so only `doctor` reads those.
 */
export function allocatorResources(namespace: string): Resource<Allocator[]>[] {
  const resource: Resource<Allocator[]> = {
    ...DEPLOYMENT,
    optionalFor: `see which ConfigMap ${NAME} reads`,
    read: (object) => allocatorsIn(readWorkload(object)),
  };
  return [
    { ...resource, namespace },
    { ...resource, name: NAME },
  ];
}

/** Undefined unless each allocator that runs is known to read another ConfigMap than `ours`, a NAMESPACE/NAME. */
export function whyUnread(ours: string, allocators: readonly Allocator[]): Cause | undefined {
  const running = allocators.filter(({ isScaledDown }) => !isScaledDown);
  const [first] = running;
  if (!first?.configMap || running.some(({ configMap = ours }) => configMap === ours)) return undefined;
  const [namespace = '', name = ''] = first.configMap.split('/');
  return {
    reason: 'ConfigMapUnread',
    message: `${NAME} (${describeWorkload(first)}) reads the ConfigMap ${first.configMap}, not ${ours}, so nothing is ordered.`,
    fix: `Set target.namespace to ${namespace} and target.configMap to ${name}, and grant poolsync its rights there.`,
  };
}

/**
 * Any team can give a Deployment of its own the allocator's name. So if all stand outside the target's namespace, they
 * are believed only while no Service holds an address of our ConfigMap, which would show that something reads it.
 */
export function credibleAllocators(
  allocators: readonly Allocator[],
  namespace: string,
  configMap: ConfigMapRecord,
  services: readonly KubeVipService[],
): readonly Allocator[] {
  if (allocators.length === 0 || allocators.some((allocator) => allocator.namespace === namespace)) return allocators;
  const listed = new RangeSet([...configMap.keys.values()].flatMap(({ entries }) => rangesOf(entries)));
  const isInUse = services.some(({ labelled, held }) => labelled && held.some((address) => listed.has(address)));
  return isInUse ? [] : allocators;
}
