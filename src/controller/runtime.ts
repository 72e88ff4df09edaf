import { randomBytes } from 'node:crypto';

/** Time, chance and leadership, which a simulation supplies as well. */
export interface Runtime {
  now(): number;
  random(): number;
  newOrderId(): string;
  /** Asked right before every write. */
  mayAct(): boolean;
  /** Aborted when acting must stop. */
  signal(): AbortSignal;
  /** Asks for another pass. */
  wake(): void;
}

export const systemRuntime: Pick<Runtime, 'now' | 'random' | 'newOrderId'> = {
  now: Date.now,
  random: Math.random,
  newOrderId: () => randomBytes(8).toString('hex'),
};
