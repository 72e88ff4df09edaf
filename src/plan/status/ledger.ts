// The ledger to store.
import { holdsAnything, type Ledger } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import { isLeftover } from '../policies.ts';
import { type Inventory, inStoredOrder, recordsIn } from '../pool.ts';

export function nextLedger(context: PlanContext, inventory: Inventory): Ledger {
  const records = recordsIn(inventory).map((record) => {
    const leftover = isLeftover(context.policies, record.name);
    // Once the pool has left the config, its own addresses count as hand-written.
    return { ...record, leftover, ...(leftover && { addresses: [], remembered: [] }) };
  });
  return inStoredOrder(context, records).filter(holdsAnything);
}
