// Reads a Service exactly as MetalLB does.
import type { V1Service } from '@kubernetes/client-node';
import { type Address, type Family, familyOf, parseAddress } from '../../addresses/address.ts';
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { readRequests } from '../requests.ts';
import { followEdits, readService, type Service } from '../service.ts';
import { MOST_LABELS, MOST_PORTS, shortened } from '../service-limits.ts';
import { IPS, readSteering, type Steering } from './steering.ts';

export interface Request {
  readonly labels: Readonly<Record<string, string>> | undefined;
  readonly policy: string;
  /** Empty when any pool will do. */
  readonly pool: string;
  readonly fixed: readonly Address[] | undefined;
  /** Why MetalLB cannot read the fixed addresses. */
  readonly malformed: Cause | undefined;
  readonly sharing: Sharing | undefined;
}

export interface Sharing {
  readonly key: string;
  /** Services may share when this is equal: it holds the key and, under the Local traffic policy, the selector. */
  readonly group: string;
  readonly ports: readonly string[];
}

export interface MetalLbService extends Service {
  /** Missing when MetalLB ignores the Service. */
  readonly request: Request | undefined;
  /** When this process last saw its owner change what it asks for. */
  readonly editedAt?: number;
  readonly steering?: Steering;
}

export function serviceResource(
  loadBalancerClass: string | undefined,
  addressAnnotations: readonly string[],
): Resource<MetalLbService> {
  return {
    ...SERVICE,
    read: (object: V1Service, previous, now) => {
      const isHandled = object.spec?.type === 'LoadBalancer' && object.spec.loadBalancerClass === loadBalancerClass;
      const { request: written, excess } = isHandled ? readRequest(object) : {};
      const requests = readRequests(object, IPS, ['metallb.universe.tf/loadBalancerIPs']);
      const steering = readSteering(object);
      // While it is steered to an address, it counts as asking for that one.
      const steered = steering && (steering.address === undefined || requests.hasOwnRequest ? [] : [steering.address]);
      const request = written && steered?.length ? { ...written, fixed: steered } : written;
      const { editedAt, asksToMove } = followEdits(previous, request, now);
      const reading = { excess, asksToMove, ...requests, ...(steered && { ourRequest: steered, requested: steered }) };
      const service = readService(object, reading, addressAnnotations, previous, now);
      return Object.assign(service, { request, editedAt }, steering && { steering });
    },
  };
}

function readRequest({ metadata = {}, spec = {} }: V1Service): { request: Request; excess: string | undefined } {
  // An annotation under metallb.io/ overrides the one under metallb.universe.tf/, even when its value is empty.
  const annotation = (name: string): string =>
    metadata.annotations?.[`metallb.io/${name}`] ?? metadata.annotations?.[`metallb.universe.tf/${name}`] ?? '';
  const fixed = readFixed(annotation('loadBalancerIPs'), spec.loadBalancerIP ?? '');
  const key = annotation('allow-shared-ip');
  const backends = spec.externalTrafficPolicy === 'Local' ? Object.entries(spec.selector ?? {}).sort() : [];
  const labels = Object.entries(metadata.labels ?? {});
  const hasTooManyLabels = labels.length > MOST_LABELS;
  // Going by some of its ports could promise a shared address that MetalLB refuses, so it counts as sharing none.
  const hasTooManyPorts = key !== '' && (spec.ports?.length ?? 0) > MOST_PORTS;
  const request = {
    labels: hasTooManyLabels ? Object.fromEntries(labels.slice(0, MOST_LABELS)) : metadata.labels,
    policy: spec.ipFamilyPolicy ?? 'SingleStack',
    pool: shortened(annotation('address-pool')),
    fixed: Array.isArray(fixed) ? fixed : undefined,
    malformed: Array.isArray(fixed) ? undefined : fixed,
    sharing:
      key && !hasTooManyPorts
        ? {
            key: shortened(key),
            group: shortened(JSON.stringify([key, backends])),
            ports: (spec.ports ?? []).map(({ protocol = 'TCP', port }) => `${protocol}/${port}`),
          }
        : undefined,
  };
  if (hasTooManyPorts) return { request, excess: `a sharing key and more than ${MOST_PORTS} ports` };
  return { request, excess: hasTooManyLabels ? `more than ${MOST_LABELS} labels` : undefined };
}

/** The addresses, or what is wrong with them. */
function readFixed(annotation: string, field: string): Address[] | Cause | undefined {
  if (annotation && field) {
    return misconfigured('It sets both spec.loadBalancerIP and the loadBalancerIPs annotation.', 'Remove one.');
  }
  if (!annotation && !field) return undefined;
  const items = annotation ? annotation.split(',', 3).map((item) => item.trim()) : [field];
  const addresses = items.map(parseAddress).filter((address) => address !== undefined);
  const families = new Set<Family>(addresses.map(familyOf));
  if (families.size === items.length) return addresses;
  return annotation
    ? misconfigured(
        `Its loadBalancerIPs annotation ${quote(annotation)} is malformed.`,
        'Give one address, or one IPv4 and one IPv6 address with a comma between them.',
      )
    : misconfigured(`Its spec.loadBalancerIP ${quote(field)} is not an IP address.`, 'Correct or remove it.');
}

export function misconfigured(message: string, fix: string): Cause {
  return { reason: 'Misconfigured', message, fix };
}
