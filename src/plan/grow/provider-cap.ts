// A provider's maxAddresses, which caps all its pools together.
import { type Family, familyOf } from '../../addresses/address.ts';
import { sizeOf } from '../../addresses/range.ts';
import { cached, perObject, sum } from '../../core/collections.ts';
import { isBilled } from '../../ledger/types.ts';
import { providerOf, type ProviderState } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, recordsIn } from '../pool.ts';

/** How many more addresses may be ordered from the provider. Blocks of disabled and leftover pools count too. */
export function roomAtProvider(
  context: PlanContext,
  inventory: Inventory,
  provider: ProviderState,
  family: Family,
): number {
  const { maxAddresses = Infinity } = provider.provider;
  if (maxAddresses === Infinity) return Infinity;
  return Math.max(0, maxAddresses - billedBy(context)(inventory)(provider)(family));
}

/** Each of a provider's pools asks, and the answer takes a look at every block. */
const billedBy = perObject((context: PlanContext) =>
  perObject((inventory: Inventory) =>
    cached((provider: ProviderState) => cached((family: Family) => countBilled(context, inventory, provider, family))),
  ),
);

function countBilled(
  { providers, cluster }: PlanContext,
  inventory: Inventory,
  provider: ProviderState,
  family: Family,
): number {
  const records = recordsIn(inventory);
  const blocks = records.flatMap((record) => record.blocks);
  const intents = records.flatMap((record) => record.intents);
  const recorded = [...blocks.filter(isBilled), ...intents].filter(
    (each) => each.family === family && providerOf(each, providers) === provider,
  );

  // After a lost ledger, one pool may be ready to order while another's blocks are known only by their tags.
  const [ids, orders] = [new Set(blocks.map(({ id }) => id)), new Set(intents.map(({ order }) => order))];
  const unrecorded = [...provider.observed.values()].flatMap(({ block }) => {
    const isOurs = block?.owner?.cluster === cluster.id && !ids.has(block.id) && !orders.has(block.owner.order);
    return isOurs && block.cidr && familyOf(block.cidr.first) === family ? Number(sizeOf(block.cidr)) : [];
  });
  return sum(recorded.map(({ size }) => size)) + sum(unrecorded);
}
