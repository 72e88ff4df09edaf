// Hands idle blocks back. MetalLB silently renumbers a Service whose address leaves the pool, hence the order:
// idle for releaseAfter, a fresh list, withdrawn, out of the pool for releaseGrace, another fresh list, released.
import { FAMILIES } from '../../addresses/address.ts';
import { conditionOn } from '../../core/condition.ts';
import type { PlanContext } from '../context.ts';
import type { Growth } from '../grow/grow.ts';
import { type Inventory, poolIn, withPool } from '../pool.ts';
import { releaseWithdrawn } from './release.ts';
import { cancelUndecided, withdrawDrained, withdrawSurplus, withdrawUnattached } from './withdraw.ts';

export function shrink(context: PlanContext, start: Inventory, { balances, placed, demand }: Growth): Inventory {
  // The edit that is not in force may be the one that adds `keep`, or sets releaseAfter to never.
  if (context.configFault) {
    context.decide.condition(conditionOn(context.ledgerRef, context.configFault));
    return start;
  }
  const awaited = new Set([...new Set([...placed.keys()].map(({ tiers }) => tiers))].flat(2));
  let inventory = start;
  for (const [name, families] of balances) {
    let pool = poolIn(inventory, name);
    if (pool.awaitsTakeOver) continue;
    for (const family of FAMILIES) pool = withdrawSurplus(context, pool, families[family], demand, awaited.has(name));
    pool = withdrawDrained(context, pool, families);
    pool = withdrawUnattached(context, pool, families, demand);
    pool = cancelUndecided(context, pool);
    inventory = releaseWithdrawn(context, withPool(inventory, pool), name);
  }
  return inventory;
}
