// The ledger to store, with the notes that commands read from it.
import type { Cause } from '../../core/condition.ts';
import { holdsAnything, type Ledger } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import { isLeftover } from '../policies.ts';
import { type Inventory, inStoredOrder, type Pool } from '../pool.ts';
import { failedStep } from './delays.ts';

export function nextLedger(context: PlanContext, { pools, unmanaged }: Inventory): Ledger {
  const records = [
    ...unmanaged.map((each) => ({
      ...each,
      leftover: isLeftover(context.policies, each.name),
      // Once the pool has left the config, its own addresses count as hand-written.
      addresses: isLeftover(context.policies, each.name) ? [] : each.addresses,
      lastFailure: undefined,
    })),
    ...[...pools.values()].map((pool) => ({
      ...pool.record,
      leftover: false,
      lastFailure: lastFailureOf(context, pool),
    })),
  ];
  return inStoredOrder(context, records).filter((record) => holdsAnything(record) || record.lastFailure);
}

/** A process that has not heard from the provider yet leaves the stored failure standing. */
function lastFailureOf(context: PlanContext, pool: Pool): Cause | undefined {
  const failure = failedStep(context, pool) ?? pool.failure;
  if (!failure) return pool.synced ? undefined : pool.record.lastFailure;
  return { reason: failure.reason, message: failure.message, fix: failure.fix };
}
