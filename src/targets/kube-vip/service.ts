// Reads a Service exactly as kube-vip-cloud-provider does.
import type { V1Service } from '@kubernetes/client-node';
import { type Address, type Family, parseAddress } from '../../addresses/address.ts';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { addressesIn, readService, type Service, sharedFamilies } from '../service.ts';

export const KUBE_VIP_ADDRESSES = 'kube-vip.io/loadbalancerIPs';
export const NUDGE = 'poolsync.io/nudge';

export interface KubeVipService extends Service {
  readonly resourceVersion: string;
  /** The allocator counts only the annotation of a labelled Service as in use. */
  readonly labelled: boolean;
  /** The annotation of a labelled Service, if the allocator cannot parse it. It then fails every allocation in scope. */
  readonly unreadable: string | undefined;
  readonly specAddress: Address | undefined;
  /** Numbers only: sharing ignores the protocol. */
  readonly ports: readonly string[];
  /** Present while it waits for an address. */
  readonly request: Request | undefined;
}

export interface Request {
  readonly families: readonly Family[];
  readonly policy: string;
  readonly nudge: string;
}

/** Whether it waits with the empty annotation that PreferDualStack leaves on a full pool. */
export function isTrapped({ unreadable, request }: KubeVipService): boolean {
  return unreadable === '' && request !== undefined;
}

export function serviceResource(
  loadBalancerClass: string | undefined,
  addressAnnotations: readonly string[],
): Resource<KubeVipService> {
  return {
    ...SERVICE,
    read: (object: V1Service, previous, now) => {
      const { metadata = {}, spec = {} } = object;
      const annotation = metadata.annotations?.[KUBE_VIP_ADDRESSES];
      const labelled = metadata.labels?.implementation === 'kube-vip';
      const isReadable = annotation?.split(',').every((item) => parseAddress(item) !== undefined) ?? true;
      const isHandled =
        spec.type === 'LoadBalancer' && spec.loadBalancerClass === loadBalancerClass && !metadata.deletionTimestamp;
      // An empty status means nothing: kube-vip fills it only once the Service has endpoints.
      const isWaiting = isHandled && !annotation && !spec.loadBalancerIP;
      return Object.assign(readService(object, addressesIn([annotation]), addressAnnotations, previous, now), {
        resourceVersion: isWaiting ? (metadata.resourceVersion ?? '') : '',
        labelled,
        unreadable: labelled && !isReadable ? annotation : undefined,
        specAddress: parseAddress(spec.loadBalancerIP ?? ''),
        ports: (spec.ports ?? []).map(({ port }) => String(port)),
        request: isWaiting
          ? {
              families: sharedFamilies((spec.ipFamilies ?? ['IPv4']).map((family) => (family === 'IPv6' ? 6 : 4))),
              policy: spec.ipFamilyPolicy ?? 'SingleStack',
              nudge: metadata.annotations?.[NUDGE] ?? '',
            }
          : undefined,
      });
    },
  };
}
