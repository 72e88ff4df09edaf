// Reads a Service exactly as kube-vip-cloud-provider does.
import type { V1Service, V1ServicePort } from '@kubernetes/client-node';
import { type Address, type Family, isAddress, parseAddress } from '../../addresses/address.ts';
import { FIELD_MANAGER, type Resource, SERVICE, writesOf } from '../../kube/cluster.ts';
import { readService, type Service, sharedFamilies } from '../service.ts';
import { MOST_PORTS, readAddressList, shortened } from '../service-limits.ts';

export const KUBE_VIP_ADDRESSES = 'kube-vip.io/loadbalancerIPs';
const SERVED_BY_METALLB = ['metallb.io/ip-allocated-from-pool', 'metallb.universe.tf/ip-allocated-from-pool'];
export const NUDGE = 'poolsync.io/nudge';

export interface KubeVipService extends Service {
  /** Of type LoadBalancer, of the allocator's class, and not being deleted. */
  readonly isHandled: boolean;
  /** The allocator counts only the annotation of a labelled Service as in use. */
  readonly labelled: boolean;
  /** poolsync wrote its address. An allocation that was under way may yet write another over it. */
  readonly isGivenBack: boolean;
  /** It asks for its address by the annotation alone, so the allocator labels it at its next turn. */
  readonly awaitsLabel: boolean;
  /** It has `inherited` addresses, and does not yet ask for them. */
  readonly awaitsHandover: boolean;
  /** The annotation of a labelled Service, if the allocator cannot parse it. It then fails every allocation in scope. */
  readonly unreadable: string | undefined;
  /** The annotation lists more addresses than are read. The allocator reads them all. */
  readonly isListCut: boolean;
  readonly specAddress: Address | undefined;
  /** Numbers only: sharing ignores the protocol. None if there are too many to keep, and then it counts as sharing nothing. */
  readonly ports: readonly string[];
  /** The same with their protocol, unless that is TCP. */
  readonly listeners: readonly string[];
  /** Present while it waits for an address. */
  readonly request: Request | undefined;
}

export interface Request {
  readonly families: readonly Family[];
  readonly policy: string;
  readonly nudge: string;
  /** What its status still shows, as after `kubectl replace` has dropped its annotation. */
  readonly shown: readonly Address[];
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
      // On a Service of another type, the annotation means nothing unless the label makes the allocator count it.
      const list = readAddressList(labelled || spec.type === 'LoadBalancer' ? annotation : undefined);
      const isUnreadable = labelled && annotation !== undefined && !annotation.split(',').every(isAddress);
      const ports = (spec.ports?.length ?? 0) > MOST_PORTS ? [] : (spec.ports ?? []);
      const numbers = ports.map(({ port }) => String(port));
      const isHandled =
        spec.type === 'LoadBalancer' && spec.loadBalancerClass === loadBalancerClass && !metadata.deletionTimestamp;
      // An empty status means nothing: kube-vip fills it only once the Service has endpoints.
      const isUnserved = isHandled && !annotation && !spec.loadBalancerIP;
      const shown = (): readonly Address[] =>
        readAddressList(object.status?.loadBalancer?.ingress?.map(({ ip }) => ip).join()).addresses;
      const isFromMetalLb = isHandled && SERVED_BY_METALLB.some((mark) => metadata.annotations?.[mark] !== undefined);
      const inherited = isFromMetalLb ? shown() : undefined;
      // Once it is labelled, the move is over, and its owner may clear the annotation to be given another address.
      const awaitsHandover = isUnserved && !labelled && inherited !== undefined && inherited.length > 0;
      const isWaiting = isUnserved && !awaitsHandover;
      const given = { annotation: KUBE_VIP_ADDRESSES, list };
      const specAddress = parseAddress(spec.loadBalancerIP ?? '');
      const writers = writesOf(object, `f:${KUBE_VIP_ADDRESSES}`).map(({ manager = '' }) => manager);
      // Only an allocation, or poolsync in its place, leaves the label, the annotation and the field together.
      const isAllocated =
        labelled &&
        specAddress === list.addresses[0] &&
        writers.every((each) => isAllocator(each) || each === FIELD_MANAGER);
      const hasOwnRequest = !isAllocated && (!!annotation || !!spec.loadBalancerIP);
      const reading = { given, asksToMove: !writers.some(isAllocator), hasOwnRequest, ourRequest: undefined };
      return Object.assign(readService(object, reading, addressAnnotations, previous, now), {
        isHandled,
        labelled,
        isGivenBack: isAllocated && writers.includes(FIELD_MANAGER),
        awaitsLabel: isHandled && !labelled && !isUnserved && !spec.loadBalancerIP,
        inherited,
        awaitsHandover,
        unreadable: isUnreadable ? shortened(annotation) : undefined,
        isListCut: list.isCut,
        specAddress,
        ports: numbers,
        listeners: ports.every(isTcp)
          ? numbers
          : ports.map((each) => (isTcp(each) ? String(each.port) : `${each.port}/${String(each.protocol)}`)),
        request: isWaiting
          ? {
              families: sharedFamilies((spec.ipFamilies ?? ['IPv4']).map((family) => (family === 'IPv6' ? 6 : 4))),
              policy: spec.ipFamilyPolicy ?? 'SingleStack',
              nudge: shortened(metadata.annotations?.[NUDGE] ?? ''),
              shown: shown(),
            }
          : undefined,
      });
    },
  };
}

function isTcp({ protocol = 'TCP' }: V1ServicePort): boolean {
  return protocol === 'TCP';
}

/** Its field manager is named after its program. */
function isAllocator(manager: string): boolean {
  return manager.includes('kube-vip');
}
