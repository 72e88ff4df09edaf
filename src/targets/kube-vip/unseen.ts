// Addresses that Services hold or ask for, and that an allocation from a pool would take for free. The allocator counts
// only the annotation of a Service that it has labelled, and for a namespace's pool only within that namespace.
import { type Address, isUnspecified } from '../../addresses/address.ts';
import { type Range, single } from '../../addresses/range.ts';
import { indexOverlaps } from '../../addresses/range-index.ts';
import { once } from '../../core/collections.ts';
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
export function indexUnseen(services: readonly KubeVipService[]): (pool: string, within: Range) => Unseen[] {
  // While nobody waits, the label comes before any allocation, and cutting the address out would only churn the pool.
  const isAnyWaiting = services.some(({ request }) => request);
  const isSafe = ({ labelled, awaitsLabel, held, request }: KubeVipService, address: Address): boolean =>
    // A waiting Service should be able to get back the address that it still shows.
    request ? request.shown.includes(address) : (labelled || (awaitsLabel && !isAnyWaiting)) && held.includes(address);
  const index = (isCounted: boolean): ((range: Range) => Unseen[]) => {
    const found: [Range, Unseen][] = [];
    for (const service of services) {
      for (const address of occupiedBy(service)) {
        if (isUnspecified(address) || isSafe(service, address) !== isCounted) continue;
        found.push([single(address), { service, address }]);
      }
    }
    return indexOverlaps(found);
  };
  const neverCounted = index(false);
  const counted = once(() => index(true));
  return (pool, within) => [
    ...neverCounted(within),
    ...(pool === GLOBAL ? [] : counted()(within).filter(({ service }) => service.namespace !== pool)),
  ];
}
