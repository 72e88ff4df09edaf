// Recognises MetalLB's controller, whether its manifests, its chart, its operator or OpenShift installed it.
import type { V1Container } from '@kubernetes/client-node';
import { flagOf, settingOf, type Workload } from '../../kube/workloads.ts';

export interface Controller {
  readonly workload: Workload;
  readonly container: V1Container;
  /** The operator runs the same program a second time, for the webhook alone. */
  readonly isWebhookOnly: boolean;
  /** Where it looks for pools. */
  readonly namespace: string;
  readonly loadBalancerClass: string | undefined;
}

export function controllersIn(workload: Workload): Controller[] {
  return workload.containers.filter(isController).map((container) => ({
    workload,
    container,
    isWebhookOnly: flagOf(container, 'webhook-mode') === 'onlywebhook',
    namespace: namespaceOf(workload, container),
    loadBalancerClass: flagOf(container, 'lb-class'),
  }));
}

function namespaceOf(workload: Workload, container: V1Container): string {
  const flag = flagOf(container, 'namespace');
  if (flag !== undefined && !flag.includes('$(')) return flag;
  return settingOf(workload, container, 'METALLB_NAMESPACE', workload.namespace) ?? workload.namespace;
}

/** OpenShift has one image for the controller and the speaker, and a mirror may rename any image. */
function isController({ name, image = '', command, env = [] }: V1Container): boolean {
  if (/metallb[^:@]*controller/.test(image)) return true;
  const isMetalLb = /metallb(?!.*operator)/.test(image) || env.some((each) => each.name.startsWith('METALLB_'));
  return isMetalLb && (name === 'controller' || command?.[0] === '/controller');
}

/** OpenShift's builds bear a digest or OpenShift's own version, which says nothing of MetalLB's. */
export function isOpenShiftBuild({ image = '' }: V1Container): boolean {
  return /metallb-rhel\d|origin-metallb/.test(image);
}
