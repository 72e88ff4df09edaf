// Addresses that Services hold or ask for, and that an allocation from a pool would take for free. The allocator counts
// only the annotation of a Service that it has labelled, and for a namespace's pool only within that namespace.
import { type Address, compareAddresses, isUnspecified } from '../../addresses/address.ts';
import { type Range, single } from '../../addresses/range.ts';
import { indexOverlaps } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached, gather, once } from '../../core/collections.ts';
import { occupiedBy } from '../service.ts';
import { GLOBAL } from './config-map.ts';
import type { KubeVipService } from './service.ts';

export interface Unseen {
  readonly service: KubeVipService;
  readonly address: Address;
}

/** Whether an allocation from this pool lists the Service. */
export function inScope(pool: string, service: KubeVipService): boolean {
  return service.labelled && (pool === GLOBAL || pool === service.namespace);
}

/** Every other namespace's address is unseen by a namespace's pool, so they are found by range and never listed. */
export function indexUnseen(
  services: readonly KubeVipService[],
  byNamespace: ReadonlyMap<string, readonly KubeVipService[]>,
): (pool: string, within: Range) => Unseen[] {
  // While nobody waits, the label comes before any allocation, and cutting the address out would only churn the pool.
  const isAnyWaiting = services.some(({ request }) => request);
  const isSafe = ({ labelled, awaitsLabel, held, request }: KubeVipService, address: Address): boolean =>
    // A waiting Service should be able to get back the address that it still shows.
    request ? request.shown.includes(address) : (labelled || (awaitsLabel && !isAnyWaiting)) && held.includes(address);
  const index = (among: readonly KubeVipService[], isCounted: boolean): ((range: Range) => Unseen[]) => {
    const found: Unseen[] = [];
    for (const service of among) {
      for (const address of occupiedBy(service)) {
        if (isUnspecified(address) || isSafe(service, address) !== isCounted) continue;
        found.push({ service, address });
      }
    }
    return indexOverlaps(found, ({ address }) => single(address));
  };
  const neverCounted = index(services, false);
  // A namespace's pool seldom holds an address of another namespace, so Services are looked at only once it does.
  const namespacesIn = once(() =>
    indexOverlaps(
      byNamespace.keys(),
      (namespace) => RangeSet.of(gather(byNamespace.get(namespace) ?? [], occupiedBy)).ranges,
    ),
  );
  const countedIn = cached((namespace: string) => index(byNamespace.get(namespace) ?? [], true));
  const countedElsewhere = (pool: string, within: Range): Unseen[] =>
    [...new Set(namespacesIn()(within))]
      .flatMap((namespace) => (namespace === pool ? [] : countedIn(namespace)(within)))
      .sort((a, b) => compareAddresses(a.address, b.address));
  return (pool, within) => [...neverCounted(within), ...(pool === GLOBAL ? [] : countedElsewhere(pool, within))];
}
