// The ledger to store.
import { holdsAnything, type Ledger } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import { isLeftover } from '../policies.ts';
import { type Inventory, inStoredOrder, recordsIn } from '../pool.ts';
import { settingsOf } from '../removed-pools.ts';

export function nextLedger(context: PlanContext, inventory: Inventory): Ledger {
  const { policies } = context;
  const records = recordsIn(inventory).map((record) => {
    const leftover = isLeftover(policies, record.name);
    const pool = inventory.pools.get(record.name);
    return {
      ...record,
      leftover,
      // A mistyped annotation may have been meant to keep something, so a disabled pool's settings are not known.
      settings: pool && settingsOf(pool.policy, record.settings),
      ...(leftover && { remembered: [] }),
      // The own addresses of a removed pool that does not drain count as hand-written.
      ...(leftover && !pool && { addresses: [] }),
    };
  });
  return inStoredOrder(context, records).filter(holdsAnything);
}
