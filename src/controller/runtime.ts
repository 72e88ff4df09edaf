import { randomBytes } from 'node:crypto';
import { monotonicNow } from '../core/clock.ts';
import type { Cause } from '../core/condition.ts';
import type { SentOrders } from './sent-orders.ts';

/** Time, chance and leadership, which a simulation supplies as well. */
export interface Runtime {
  /** Monotonic: compare it with no reading of the wall clock. */
  now(): number;
  random(): number;
  newOrderId(): string;
  /** Why the config as it is written now is not the one in force. */
  readonly configFault?: () => Cause | undefined;
  /** Shared with the controllers of earlier and later configs. */
  readonly sentOrders?: SentOrders;
  /** Asked right before every write. */
  mayAct(): boolean;
  /** Aborted when acting must stop. */
  signal(): AbortSignal;
  /** Asks for another pass. */
  wake(): void;
}

export const systemRuntime: Pick<Runtime, 'now' | 'random' | 'newOrderId'> = {
  now: monotonicNow,
  random: Math.random,
  newOrderId: () => randomBytes(8).toString('hex'),
};
