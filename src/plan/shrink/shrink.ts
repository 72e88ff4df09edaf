// Hands idle blocks back. MetalLB silently renumbers a Service whose address leaves the pool, hence the order:
// idle for releaseAfter, a fresh list, withdrawn, out of the pool for releaseGrace, another fresh list, released.
import { FAMILIES } from '../../addresses/address.ts';
import { conditionOn } from '../../core/condition.ts';
import type { PlanContext } from '../context.ts';
import { andThen, type Decided, inTurn } from '../decisions.ts';
import type { Growth } from '../grow/grow.ts';
import { type Inventory, poolIn, withPool } from '../pool.ts';
import { withdrawDrained } from './drained.ts';
import { releaseWithdrawn } from './release.ts';
import { withdrawUnattached } from './unattached.ts';
import { withdrawSurplus } from './withdraw.ts';

export function shrink(
  context: PlanContext,
  start: Inventory,
  { balances, placed, demand }: Growth,
): Decided<Inventory> {
  // The edit that is not in force may be the one that adds `keep`, or sets releaseAfter to never.
  if (context.configFault) return { state: start, conditions: [conditionOn(context.ledgerRef, context.configFault)] };
  const awaited = new Set([...new Set([...placed.keys()].map(({ tiers }) => tiers))].flat(2));
  return inTurn(balances, start, (inventory, [name, families]) => {
    if (poolIn(inventory, name).awaitsTakeOver) return { state: inventory };
    const withdrawn = inTurn(FAMILIES, poolIn(inventory, name), (pool, family) =>
      withdrawSurplus(context, pool, families[family], demand, awaited.has(name)),
    );
    const drained = andThen(withdrawn, (pool) => withdrawDrained(context, pool, families));
    const givenUp = andThen(drained, (pool) => withdrawUnattached(context, pool, families, demand));
    return andThen(givenUp, (pool) => releaseWithdrawn(context, withPool(inventory, pool), name));
  });
}
