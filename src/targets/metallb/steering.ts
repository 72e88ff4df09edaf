// Gives an address back to a PreferDualStack Service with two cluster IPs, in a pool of one family. MetalLB refuses a request
// that does not name both families, but it serves such a Service with the first free address of a pool that it names. So:
// 1. The request is written all the same. MetalLB takes the Service's address away, and gives it none.
// 2. The address enters the pool, at the head of its list.
// 3. The request gives way to one for that pool. If MetalLB picks another address after all, this starts again.
import type { V1Service } from '@kubernetes/client-node';
import { type Address, familyOf, formatAddress, parseAddress } from '../../addresses/address.ts';
import { type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Write } from '../../kube/cluster.ts';
import type { Demand, Publication } from '../contract.ts';
import { annotationsFor, serviceWrite, type Wish } from '../requests.ts';
import type { Service } from '../service.ts';

export const IPS = 'metallb.io/loadBalancerIPs';
const POOL = 'metallb.io/address-pool';
/** Stands on the Service in step 3: the address and, if it was poolsync that named it, the pool. */
const STEERING_MARK = 'poolsync.io/steered';

export interface Steering {
  /** Missing if the mark is malformed. */
  readonly address: Address | undefined;
  readonly namesPool: boolean;
}

interface Steerable extends Service {
  readonly request: { readonly policy: string; readonly pool: string } | undefined;
  readonly steering?: Steering;
}

export function readSteering({ metadata }: V1Service): Steering | undefined {
  const [address, pool] = metadata?.annotations?.[STEERING_MARK]?.split(' ', 2) ?? [];
  if (address === undefined) return undefined;
  return { address: parseAddress(address), namesPool: pool !== undefined && pool === metadata?.annotations?.[POOL] };
}

/** The address that poolsync asks for, if MetalLB has to be steered to it. */
export function steeredTo({ ourRequest, hasOwnRequest, families, request }: Steerable): Address | undefined {
  const isPartial = ourRequest?.length === 1 && families.length === 2 && request?.policy === 'PreferDualStack';
  return isPartial && !hasOwnRequest ? ourRequest[0] : undefined;
}

/** Writes poolsync's request, or takes it off. Either ends step 3. */
export function requestWrite(service: Steerable, addresses: readonly Address[]): Write {
  const { steering } = service;
  const cleared = steering && { [STEERING_MARK]: null, ...(steering.namesPool && { [POOL]: null }) };
  return serviceWrite(service, { annotations: { ...annotationsFor(IPS, service, addresses), ...cleared } });
}

/** The next write for a request that stands, if one is due. `free` gives what it could get of the pool, in list order. */
export function nextStep({ service: wisher, pool }: Wish, free: () => readonly Range[]): Write | undefined {
  const service = wisher as Steerable;
  const address = steeredTo(service);
  if (address === undefined) return undefined;
  if (service.steering) return service.held.length > 0 ? requestWrite(service, [address]) : undefined;
  if (service.held.length > 0) return undefined;
  if (free().find(({ first }) => familyOf(first) === familyOf(address))?.first !== address) return undefined;
  const namesPool = service.request?.pool === '';
  const annotations = {
    ...annotationsFor(IPS, service, []),
    ...(namesPool && { [POOL]: pool }),
    [STEERING_MARK]: `${formatAddress(address)}${namesPool ? ` ${pool}` : ''}`,
  };
  return serviceWrite(service, { annotations });
}

/**
 * Puts the addresses that Services are steered to at the head of the list. Those that are listed keep their order, as MetalLB
 * may be about to pick the first. None moves up while a Service waits that would take it from there. One that has reached
 * its Service goes to the end, or it would be the first to be taken once that Service is deleted.
 */
export function withSteering(
  publication: Publication,
  services: readonly Steerable[],
  listed: readonly Range[],
  demand: () => Demand,
): Publication {
  const { policy, entries, reserved, last = [] } = publication;
  const [awaited, reached] = [new Set<Address>(), new Set<Address>()];
  for (const service of services) {
    const address = steeredTo(service);
    if (address !== undefined) (service.held.includes(address) ? reached : awaited).add(address);
  }
  if (awaited.size + reached.size === 0) return publication;
  const offered = new RangeSet(entries);
  const rivals = demand().anyAddress.filter(
    ({ growable, heedsReserving }) => growable.includes(policy.name) && !(reserved && heedsReserving),
  );
  const placeOf = (address: Address): number => {
    const index = listed.findIndex((range) => range.first <= address && address <= range.last);
    return index < 0 ? listed.length : index;
  };
  const head = [...awaited]
    .filter((address) => offered.has(address) && !rivals.some(({ families }) => families.includes(familyOf(address))))
    .sort((a, b) => placeOf(a) - placeOf(b));
  return { ...publication, head: head.map(single), last: [...last, ...[...reached].map(single)] };
}
