// What poolsync remembers, because pool objects get overwritten and providers answer late. Times are Unix milliseconds.
import type { Family } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import type { Cause } from '../core/condition.ts';

/** Blocks and open orders together. This many fit in a ConfigMap. */
export const LEDGER_CAPACITY = 2500;

export const BLOCK_STATES = [
  'pending',
  'denied',
  'unattached',
  /** Belongs in its pool. */
  'active',
  'withdrawn',
  /** The provider may have been told to take it back. */
  'releasing',
  /** No longer ours, but Services still hold addresses of it. */
  'gone',
] as const;

/** `ordered` from a provider, `carved` from ranges that nobody else records, or `adopted` from whoever reserved it. */
export const BLOCK_KINDS = ['ordered', 'carved', 'adopted'] as const;

export interface Origin {
  /** The provider's name in the config. */
  provider: string;
  source: string;
}

export interface BlockRecord extends Origin {
  id: string;
  kind: (typeof BLOCK_KINDS)[number];
  state: (typeof BLOCK_STATES)[number];
  /** When it entered that state. */
  since: number;
  family: Family;
  /** Addresses billed. */
  size: number;
  cidr?: Range;
  usable: readonly Range[];
  order?: string;
  /** Since when an active block has been surplus, or a withdrawn one out of its pool. */
  timer?: number;
}

/** An order that is about to be sent, or whose outcome is not known yet. */
export interface Intent extends Origin {
  order: string;
  since: number;
  family: Family;
  size: number;
  at?: Range;
}

export interface PoolRecord {
  name: string;
  blocks: BlockRecord[];
  intents: Intent[];
  /** What we wrote to the pool, in order. An entry is noted before it is written and until it is seen to be gone. */
  entries: Range[];
  /** Whether the pool began with an entry of ours. */
  created?: true;
  /** The controller has no such pool any more. A command's config need not be the controller's. */
  leftover?: true;
  /** Since when the pool has been closed to others, so that a fixed address reaches its owner. */
  reservedSince?: number;
  /** What last kept it from growing, for commands that cannot ask the provider. */
  trouble?: Cause;
}

export type Ledger = readonly PoolRecord[];

export function enter(block: BlockRecord, state: BlockRecord['state'], now: number): void {
  block.state = state;
  block.since = now;
  delete block.timer;
}

/** Whether it counts against maxAddresses. */
export function isBilled({ kind, state }: BlockRecord): boolean {
  return kind !== 'adopted' && state !== 'denied' && state !== 'gone';
}
