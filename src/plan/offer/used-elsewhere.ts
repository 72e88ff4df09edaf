// Addresses that the cluster, its network or another install uses. No Service is given one unless it asks for it.
import { type Address, parseAddress } from '../../addresses/address.ts';
import { count0Or255, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { gather } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import type { Pool } from '../pool.ts';

/** The pool's own `addresses` are left alone: a cluster of one Node may serve on that Node's address on purpose. */
export function usedElsewhere(context: PlanContext, pool: Pool): RangeSet {
  const { usedByCluster, inOtherPools } = context.observation;
  // Whose any other block is, its provider's tags tell.
  const isCarving = !pool.provider.provider.api;
  const carved = gather(pool.record.blocks, ({ kind, cidr }) => (kind === 'carved' && cidr ? [cidr] : []));
  const used = usedByCluster.with([
    ...(isCarving ? inOtherPools.ranges : []),
    ...subnetEnds(context, pool, carved).ranges,
  ]);
  return used.without(new RangeSet(pool.policy.addresses));
}

/** The addresses of these carved blocks that end in .0 or .255, where poolsync has to leave them out. */
export function subnetEnds(context: PlanContext, pool: Pool, blocks: readonly Range[]): RangeSet {
  const ends = gather(blocks, (block) => (count0Or255(block) > 0n ? endsIn(block) : []));
  return RangeSet.of(ends.length > 0 && hidesEnds(context, pool) ? ends : []);
}

/** How many of these addresses the allocator could hand out, once they are carved. */
export function carvedCapacity(context: PlanContext, pool: Pool, addresses: RangeSet): number {
  const ends = hidesEnds(context, pool) ? addresses.ranges.reduce((sum, range) => sum + count0Or255(range), 0n) : 0n;
  return context.model.capacity(pool.name, addresses) - Number(ends);
}

const AN_END = RangeSet.of([parseAddress('192.0.2.0') as Address]);

/**
 * An address that ends in .0 or .255 is mostly a LAN's network or broadcast address. Some allocators skip those by
 * themselves, and an entry that must hold a whole aggregate cannot be cut.
 */
function hidesEnds({ model }: PlanContext, { name }: Pool): boolean {
  return model.capacity(name, AN_END) > 0 && model.smallestEntry(name, 4) === 1;
}

function endsIn({ first, last }: Range): Address[] {
  const ends: Address[] = [];
  for (let subnet = first - (first % 256n); subnet <= last; subnet += 256n) ends.push(subnet, subnet + 255n);
  return ends.filter((address) => first <= address && address <= last);
}
