// Which namespace holds most of a pool, for the message of a pool that is at its cap.
import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { append, perObject } from '../../core/collections.ts';
import type { Observation } from '../../targets/contract.ts';

const holdingsByPool = perObject(({ listings, services }: Observation) => {
  const poolAt = indexRanges(listings.map(({ pool, range }) => [range, pool] as const));
  const holdings = new Map<string | undefined, { namespace: string; address: Address }[]>();
  for (const { namespace, held } of services)
    for (const address of held) append(holdings, poolAt(address), { namespace, address });
  return holdings;
});

/** A sentence to append, or nothing if nobody holds an address. It gives no count, which would change with every Service. */
export function largestHolder(observation: Observation, pools: readonly string[], family: Family): string {
  const byNamespace = new Map<string, Address[]>();
  for (const pool of pools) {
    for (const { namespace, address } of holdingsByPool(observation).get(pool) ?? [])
      if (familyOf(address) === family) append(byNamespace, namespace, address);
  }
  const [largest] = [...byNamespace]
    .map(([namespace, addresses]) => ({ namespace, count: new Set(addresses).size }))
    .sort((a, b) => b.count - a.count || (a.namespace < b.namespace ? -1 : 1));
  return largest ? ` Namespace ${largest.namespace} holds the most.` : '';
}
