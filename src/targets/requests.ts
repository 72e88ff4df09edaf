// How poolsync gives a Service an address back: it writes the load balancer's own request on the Service, with a mark
// that tells that request from one of the Service's owner.
import type { V1Service } from '@kubernetes/client-node';
import { type Address, formatAddress } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Cause } from '../core/condition.ts';
import { SERVICE, type Write } from '../kube/cluster.ts';
import type { RequestsOn, Service } from './service.ts';
import { firstOfEachFamily, readAddressList } from './service-limits.ts';

/** Has the value of the load balancer's annotation, for as long as that is poolsync's. */
const REQUEST_MARK = 'poolsync.io/requested';

/** A request that poolsync would like to make. */
export interface Wish {
  readonly service: Service;
  /** All that the Service is to have, one of each family. */
  readonly addresses: readonly Address[];
  readonly pool: string;
}

export interface Requests {
  /** The request is the allocator's own record of an address. So it needs no pool, holds at once, and stays on the Service. */
  readonly areRecords: boolean;
  /** Whether this load balancer serves the Service. */
  serves(service: Service): boolean;
  /**
   * Why each would be refused if all were made now, in this order, and their addresses were in their pools. `others` are
   * the remaining Services that hold or ask for one of those addresses.
   */
  refusals(wishes: readonly Wish[], others: readonly Service[]): ReadonlyMap<Service, Cause>;
  /** Without addresses, it takes poolsync's request off. */
  write(service: Service, addresses: readonly Address[]): Write;
  /** For a request that stands: a further write, without which the load balancer would not grant it. */
  followUp?(wish: Wish): Write | undefined;
}

/** `annotation` is the one in which poolsync asks. `others` are the remaining places where the load balancer looks. */
export function readRequests({ metadata, spec }: V1Service, annotation: string, others: readonly string[]): RequestsOn {
  const { [annotation]: value, [REQUEST_MARK]: mark } = metadata?.annotations ?? {};
  const isOurs = mark !== undefined && value === mark;
  return {
    hasOwnRequest:
      (!!value && !isOurs) || !!spec?.loadBalancerIP || others.some((name) => !!metadata?.annotations?.[name]),
    ourRequest: mark === undefined ? undefined : isOurs ? firstOfEachFamily(readAddressList(mark).addresses) : [],
  };
}

/** For a load balancer that takes a request in one annotation. If the owner has changed that, only the mark comes off. */
export function annotationWrite(annotation: string, service: Service, addresses: readonly Address[]): Write {
  return serviceWrite(service, { annotations: annotationsFor(annotation, service, addresses) });
}

export function annotationsFor(annotation: string, service: Service, addresses: readonly Address[]): object {
  const value = addresses.map(formatAddress).join() || null;
  const isOurs = value !== null || service.ourRequest?.length !== 0;
  return { ...(isOurs && { [annotation]: value }), [REQUEST_MARK]: value };
}

/** It fails if the Service has been replaced or edited since it was read, as it may have a request of its own by now. */
export function serviceWrite(
  { namespace, name, uid, resourceVersion }: Service,
  metadata: object,
  spec?: object,
): Write {
  const body = { metadata: { uid, resourceVersion, ...metadata }, spec };
  return { verb: 'merge', kind: SERVICE, namespace, name, body };
}

/**
 * `refusals` for a target whose model of demand checks fixed addresses. `assume` gives the Service as it would be with the
 * request on it, and `demandOf` what would become of just these Services.
 */
export function refusalsByDemand<Own extends Service>(
  wishes: readonly Wish[],
  others: readonly Service[],
  assume: (service: Own, addresses: readonly Address[], pool: string) => Own,
  demandOf: (
    services: readonly Own[],
    added: ReadonlyMap<string, readonly Range[]>,
  ) => { readonly stuck: readonly { service: Service; cause: Cause }[] },
): Map<Service, Cause> {
  const assumed = new Map<Service, Service>(
    wishes.map((each) => [assume(each.service as Own, each.addresses, each.pool), each.service]),
  );
  const added = [...new Set(wishes.map(({ pool }) => pool))].map((name) => {
    const addresses = wishes.flatMap((each) => (each.pool === name ? each.addresses : []));
    return [name, RangeSet.of(addresses).ranges] as const;
  });
  const { stuck } = demandOf([...others, ...assumed.keys()] as Own[], new Map(added));
  return new Map(
    stuck.flatMap(({ service, cause }) => (assumed.has(service) ? [[assumed.get(service) as Service, cause]] : [])),
  );
}
