// What poolsync remembers, because pool objects get overwritten and providers answer late. Times are Unix milliseconds.
import { type Address, type Family, familyOf } from '../addresses/address.ts';
import { formatRange, type Range } from '../addresses/range.ts';
import { perObject, sum } from '../core/collections.ts';
import type { Origin } from '../providers/state.ts';
import type { BlockState, Staged } from './lifecycle.ts';

/** Blocks and open orders together. This many fit in a ConfigMap. */
export const LEDGER_CAPACITY = 2500;

/** `ordered` from a provider, `carved` from ranges that nobody else records, or `adopted` from whoever reserved it. */
export const BLOCK_KINDS = ['ordered', 'carved', 'adopted'] as const;

/**
 * Why a block that is `gone` may still be billed: it has lost its `owner` at the provider, its `addresses` have changed
 * there, or it reads as gone and is still in the `listing`.
 */
export const DISPUTES = ['owner', 'addresses', 'listing'] as const;
export type Dispute = (typeof DISPUTES)[number];

export interface BlockFields extends Origin {
  readonly id: string;
  readonly kind: (typeof BLOCK_KINDS)[number];
  readonly family: Family;
  /** Addresses billed. */
  readonly size: number;
  readonly cidr?: Range;
  readonly usable: readonly Range[];
  readonly order?: string;
  /** The very block that a plug-in was asked for, until it has granted that. */
  readonly at?: Range;
  /** Why poolsync itself has `denied` a plug-in's block. The record then has the order's size, and no addresses. */
  readonly rejected?: string;
  readonly dispute?: Dispute;
  /** The size of a block that is not used, if that is more than was ordered. */
  readonly billed?: number;
  /** It came by `blocks take-over` and no Service has held an address of it since, so its Services may be yet to come. */
  readonly takenOver?: true;
  /** The adoptTags that it last matched, which tell an edit of those from a change at the provider. */
  readonly adoptedBy?: readonly string[];
  /** As its provider last gave it. */
  readonly tokenHash?: string;
}

export type BlockRecord<State extends BlockState = BlockState> = Staged<BlockFields, State>;

/** An order that is about to be sent, or whose outcome is not known yet. */
export interface Intent extends Origin {
  readonly order: string;
  readonly since: number;
  readonly family: Family;
  readonly size: number;
  /** The very block that was asked for, if the order is for a fixed address. */
  readonly at?: Range;
  /** The id of the block that a plug-in answered with. Should it have stored no owner, nothing else would find it. */
  readonly answer?: string;
}

/** An address that is not for whoever comes next, because it is a Service's, or lately was. */
export interface Remembered {
  readonly address: Address;
  /** As NAMESPACE/NAME. */
  readonly service: string;
  /** The setting by which a Service of that name is given it back. */
  readonly by?: 'reservation' | 'remember';
  /** The Service asked for it itself, and may do so again within releaseAfter. */
  readonly requested?: true;
  /** Since when the Service no longer holds it. A reservation has no such time. */
  readonly since?: number;
  /** With `since`: the most addresses that its namespace had held at one time. */
  readonly peak?: number;
}

/** The settings under which a pool drains, should it leave the config or lose its annotation. */
export interface LastSettings {
  readonly provider: string;
  /** Infinity for `never`. */
  readonly releaseAfter: number;
  readonly keep: readonly Address[];
  readonly adoptTags: readonly string[];
  readonly paused: boolean;
  readonly declared: boolean;
  /** The pool's keys that only its load balancer has, such as `advertise`. */
  readonly target: Readonly<Record<string, unknown>>;
}

export interface PoolRecord {
  readonly name: string;
  readonly blocks: readonly BlockRecord[];
  readonly intents: readonly Intent[];
  /** What we wrote to the pool, in order. An entry is noted before it is written and until it is seen to be gone. */
  readonly entries: readonly Range[];
  /** The same for the user's own `addresses`. */
  readonly addresses: readonly Range[];
  readonly remembered: readonly Remembered[];
  /** Whether the pool began with an entry of ours. */
  readonly created: boolean;
  /** The controller manages no such pool any more. It is stored because a command may be run with another config. */
  readonly leftover: boolean;
  /** Missing if they are not known. Its blocks are then released only by hand. */
  readonly settings: LastSettings | undefined;
  /** Since when the pool has been closed to other Services, so that a fixed address reaches its owner. */
  readonly reservedSince: number | undefined;
}

export type Ledger = readonly PoolRecord[];

export function emptyRecord(name: string): PoolRecord {
  const flags = { created: false, leftover: false, settings: undefined, reservedSince: undefined };
  return { name, blocks: [], intents: [], entries: [], addresses: [], remembered: [], ...flags };
}

export function holdsAnything({ blocks, intents, entries, addresses, remembered }: PoolRecord): boolean {
  return blocks.length + intents.length + entries.length + addresses.length + remembered.length > 0;
}

/** How many more blocks and orders fit. */
export function roomIn(ledger: Ledger): number {
  const byCount = LEDGER_CAPACITY - sum(ledger.map(({ blocks, intents }) => blocks.length + intents.length));
  // Memories give way to blocks. Reservations do not.
  const reserved = Math.min(MOST_MEMORY_BYTES, sum(ledger.map(({ remembered }) => reservedBytes(remembered))));
  return reserved === 0 ? byCount : Math.min(byCount, Math.floor((bytesBesideBlocks(ledger) - reserved) / BLOCK_BYTES));
}

/** A ConfigMap holds 1 MiB. The sizes here are upper bounds, each with the entry that it adds to its pool. */
const MOST_BYTES = 1_000_000;
const MOST_MEMORY_BYTES = MOST_BYTES / 2;
const BLOCK_BYTES = MOST_BYTES / LEDGER_CAPACITY;
const CARVED_IPV4_BYTES = 250;

export function bytesOf({ address, service, since }: Remembered): number {
  return service.length + (familyOf(address) === 4 ? 110 : 180) + (since === undefined ? 0 : 65);
}

export function roomForMemory(ledger: Ledger): number {
  return Math.min(MOST_MEMORY_BYTES, bytesBesideBlocks(ledger));
}

function bytesBesideBlocks(ledger: Ledger): number {
  const bytesOfBlock = ({ kind, family }: BlockRecord): number =>
    kind === 'carved' && family === 4 ? CARVED_IPV4_BYTES : BLOCK_BYTES;
  return (
    MOST_BYTES - sum(ledger.map(({ blocks, intents }) => sum(blocks.map(bytesOfBlock)) + intents.length * BLOCK_BYTES))
  );
}

const reservedBytes = perObject((notes: readonly Remembered[]) =>
  sum(notes.filter(({ by }) => by === 'reservation').map(bytesOf)),
);

/** Every block, and every open order for a particular block. */
export function recordedRanges(ledger: Ledger): Range[] {
  return ledger.flatMap(({ blocks, intents }) => [
    ...blocks.flatMap(({ cidr }) => cidr ?? []),
    ...intents.flatMap(({ at }) => at ?? []),
  ]);
}

export function isBilled({ kind, state, rejected, dispute }: BlockRecord): boolean {
  if (kind === 'adopted') return false;
  return state === 'gone' ? dispute !== undefined : state !== 'denied' || rejected !== undefined;
}

export function billedSize({ size, billed = size }: Pick<BlockFields, 'size' | 'billed'>): number {
  return billed;
}

/** What counts against maxAddresses. */
export function billedAddresses({ blocks, intents }: PoolRecord, family: Family): number {
  return sum([...blocks.filter(isBilled), ...intents].filter((each) => each.family === family).map(billedSize));
}

export function nameOf({ cidr, id }: BlockFields): string {
  return cidr ? formatRange(cidr) : `reservation ${id}`;
}
