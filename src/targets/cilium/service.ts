// Reads a Service exactly as Cilium's LB-IPAM does.
import type { V1Service } from '@kubernetes/client-node';
import { type Address, parseAddress } from '../../addresses/address.ts';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { readRequests } from '../requests.ts';
import { followEdits, readService, type Service } from '../service.ts';
import { MOST_ADDRESSES, MOST_LABELS, MOST_PORTS, shortened } from '../service-limits.ts';

export const IPS = 'lbipam.cilium.io/ips';
/** The older name, under which Cilium's Gateways pass on their `spec.addresses`. */
export const IPS_ALIAS = 'io.cilium/lb-ipam-ips';
export const SHARING_KEY = 'lbipam.cilium.io/sharing-key';
export const CROSS_NAMESPACE = 'lbipam.cilium.io/sharing-cross-namespace';
export const PROXY_NAME = 'service.kubernetes.io/service-proxy-name';
export const NAMESPACE_LABEL = 'io.kubernetes.service.namespace';
const NAME_LABEL = 'io.kubernetes.service.name';

/** Cilium grants any number of fixed addresses, and an entry must not go while a Service shows it. */
const MOST_HELD = 1024;
const MOST_NAMESPACES = 256;

export interface Request {
  /** As a pool's selector sees them, with the Service's namespace and name. */
  readonly labels: Readonly<Record<string, string>>;
  readonly requiresAllFamilies: boolean;
  /** Empty if any address will do. */
  readonly fixed: readonly Address[];
  /** The first requested item that is no address. Cilium skips it. */
  readonly unreadable: string | undefined;
  readonly sharing: Sharing | undefined;
}

export interface Sharing {
  readonly key: string;
  /** The other namespaces with which it consents to share, or `*`. */
  readonly namespaces: readonly string[];
  readonly ports: readonly string[];
  /** Equal for Services whose traffic policies let them share. Undefined for one that can share with none. */
  readonly backends: string | undefined;
}

export interface CiliumService extends Service {
  /** Missing unless it is of type LoadBalancer. Whether its class is served is not known here. */
  readonly request: Request | undefined;
  /** A host name in its status, which another load balancer gave. */
  readonly hostname: string | undefined;
  /** Cilium has said that it found no address for it. That may be out of date. */
  readonly wasRefused: boolean;
  /** When this process last saw its owner change what it asks for. */
  readonly editedAt?: number;
}

export type Served = CiliumService & { readonly request: Request };

export function serviceResource(addressAnnotations: readonly string[]): Resource<CiliumService> {
  return {
    ...SERVICE,
    read: (object: V1Service, previous, now) => {
      const { request, excess } = object.spec?.type === 'LoadBalancer' ? readRequest(object) : {};
      const { editedAt, asksToMove } = followEdits(previous, request, now);
      const ingress = object.status?.loadBalancer?.ingress?.slice(0, MOST_HELD) ?? [];
      const addresses = [...new Set(ingress.flatMap(({ ip = '' }) => parseAddress(ip) ?? []))];
      const reading = {
        given: { annotation: 'its status', list: { addresses, isCut: false } },
        requested: request?.fixed,
        excess,
        ...readRequests(object, IPS, [IPS_ALIAS]),
        asksToMove,
      };
      const hostname = ingress.find(({ ip, hostname }) => hostname && !ip)?.hostname;
      return Object.assign(readService(object, reading, addressAnnotations, previous, now), {
        request,
        hostname: hostname && shortened(hostname),
        wasRefused: request?.sharing !== undefined && wasRefused(object),
        editedAt,
      });
    },
  };
}

function wasRefused({ status }: V1Service): boolean {
  return status?.conditions?.find(({ type }) => type === 'cilium.io/IPAMRequestSatisfied')?.status === 'False';
}

function readRequest({ metadata = {}, spec = {} }: V1Service): { request: Request; excess: string | undefined } {
  // An annotation hides its older name, even when its value is empty.
  const annotation = (name: string, alias: string): string =>
    metadata.annotations?.[name] ?? metadata.annotations?.[alias] ?? '';
  const listed = annotation(IPS, IPS_ALIAS).split(',', MOST_ADDRESSES + 1);
  const items = [spec.loadBalancerIP ?? '', ...listed.slice(0, MOST_ADDRESSES).map((item) => item.trim())];
  const unreadable = items.find((item) => item !== '' && parseAddress(item) === undefined);

  const key = annotation(SHARING_KEY, 'io.cilium/lb-ipam-sharing-key');
  const consent = annotation(CROSS_NAMESPACE, 'io.cilium/lb-ipam-sharing-cross-namespace');
  const labels = Object.entries(metadata.labels ?? {});
  // Going by some of its ports could promise a shared address that Cilium refuses, so it counts as sharing none.
  const hasTooManyPorts = key !== '' && (spec.ports?.length ?? 0) > MOST_PORTS;
  const request = {
    labels: {
      ...Object.fromEntries(labels.slice(0, MOST_LABELS)),
      [NAMESPACE_LABEL]: metadata.namespace ?? '',
      [NAME_LABEL]: metadata.name ?? '',
    },
    requiresAllFamilies: spec.ipFamilyPolicy === 'RequireDualStack',
    fixed: [...new Set(items.flatMap((item) => parseAddress(item) ?? []))],
    unreadable: unreadable && shortened(unreadable),
    sharing:
      key && !hasTooManyPorts
        ? {
            key: shortened(key),
            namespaces: consent ? consent.split(',', MOST_NAMESPACES).map(shortened) : [],
            ports: (spec.ports ?? []).map(({ protocol = 'TCP', port }) => `${protocol}/${port}`),
            backends: backendsOf(spec),
          }
        : undefined,
  };
  if (hasTooManyPorts) return { request, excess: `a sharing key and more than ${MOST_PORTS} ports` };
  if (listed.length > MOST_ADDRESSES) return { request, excess: `more than ${MOST_ADDRESSES} addresses in ${IPS}` };
  return { request, excess: labels.length > MOST_LABELS ? `more than ${MOST_LABELS} labels` : undefined };
}

function backendsOf({ externalTrafficPolicy, selector = {} }: NonNullable<V1Service['spec']>): string | undefined {
  if (externalTrafficPolicy !== 'Local') return '';
  const pods = Object.entries(selector).sort();
  return pods.length > 0 ? shortened(JSON.stringify(pods)) : undefined;
}
