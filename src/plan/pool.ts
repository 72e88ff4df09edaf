// The state that the phases hand on: each pool with its record, as the new ledger will have it.
import type { Address, Family } from '../addresses/address.ts';
import { type Range, single } from '../addresses/range.ts';
import { indexOverlaps, type RangeLookup } from '../addresses/range-index.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Action } from '../core/action.ts';
import { gather } from '../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../core/condition.ts';
import { type BlockRecord, type Ledger, nameOf, type PoolRecord, recordedRanges } from '../ledger/types.ts';
import type { Owner } from '../providers/contract.ts';
import type { ProviderState } from '../providers/state.ts';
import type { PoolObject, PoolPolicy } from '../targets/contract.ts';
import type { PlanContext } from './context.ts';

/** A pool while its record is being brought up to date. */
export interface TrackedPool {
  readonly name: string;
  readonly policy: PoolPolicy;
  readonly object: PoolObject;
  /** The provider that new orders go to. Older blocks may be another's. */
  readonly provider: ProviderState;
  readonly record: PoolRecord;
  /** Whether the record has every block that a provider holds for the pool. Until then nothing is ordered. */
  readonly synced: boolean;
  /** Why its provider is sent no more orders, whichever pool the cause lies in. */
  readonly stoppedBy?: Cause;
  /** Its blocks carry the tags of the cluster from which this one was restored. */
  readonly awaitsTakeOver?: Cause;
  /** Addresses of its blocks that are not in the pool, and that their provider cannot confirm for now. */
  readonly unconfirmed?: RangeSet;
}

export interface Pool extends TrackedPool {
  readonly entries: PoolEntries;
  /** What is not on offer to just any Service, and why. */
  readonly closures: readonly Closure[];
  /** Addresses that Services ask for, which are on offer even if they are closed. */
  readonly asked: RangeSet;
  /** While something drains: the families in which the pool can get no other room. */
  readonly stalled?: readonly Family[];
  /** Idle blocks that are about to be withdrawn, and first go to the end of the list. */
  readonly goingLast?: readonly Range[];
  /** The namespaces to which it is limited for the moment. */
  readonly onlyFor?: readonly string[];
}

/** The pool's entries as the pass found them, sorted into ours and other people's. */
export interface PoolEntries {
  /** Noted as written by us, in the ledger or on the pool object. */
  readonly written: RangeSet;
  /** Written by us, and in the pool now. */
  readonly live: RangeSet;
  /** In the pool now, and from its `addresses`, as they are or were. */
  readonly own: readonly Range[];
  readonly handWritten: readonly Range[];
  /** In any pool, and not written by us to this one. */
  readonly foreign: RangeLookup;
  /** Not to be written: they stand elsewhere, or the allocator would wrongly take them for free. */
  readonly barred: RangeLookup;
}

/** These addresses stand in the pool only while a Service holds them, or asks for them and is about to be served. offer/offer.ts sees to that. */
export interface Closure {
  readonly reason:
    | 'lost' // its provider has taken the block back
    | 'excluded'
    | 'draining'
    | 'cluster' // a Node or the like has it, or it is among a Service's externalIPs
    | 'kept'
    | 'reserved'
    | 'remembered'
    | 'spill' // a Service that a preferred pool should serve would take it
    | 'contested'; // a Service asks for it, and another would take it first
  /** May reach beyond the pool. */
  readonly addresses: RangeSet;
  /** Not even a holder brings them into the pool. */
  readonly ignoresHolders?: boolean;
}

export interface Inventory {
  /** By name, in the order of the policies. */
  readonly pools: ReadonlyMap<string, Pool>;
  /** The records of pools that are disabled or no longer configured. */
  readonly unmanaged: Ledger;
}

export function poolIn({ pools }: Inventory, name: string): Pool {
  return pools.get(name) as Pool;
}

/** Finds the pool that has an address, in a block or under its `addresses`. */
export function homeFinder({ pools }: Inventory): (address: Address) => Pool | undefined {
  const poolsAt = indexOverlaps(pools.values(), ({ policy, record }) => [
    ...policy.addresses,
    ...gather(record.blocks, ({ usable }) => usable),
  ]);
  return (address) => poolsAt(single(address))[0];
}

export function withPool(inventory: Inventory, pool: Pool): Inventory {
  if (inventory.pools.get(pool.name) === pool) return inventory;
  return { ...inventory, pools: new Map(inventory.pools).set(pool.name, pool) };
}

export function withRecord<P extends TrackedPool>(pool: P, changes: Partial<PoolRecord>): P {
  return { ...pool, record: { ...pool.record, ...changes } };
}

/** Without `next`, the block leaves the ledger. */
export function replaceBlock(
  inventory: Inventory,
  name: string,
  block: BlockRecord,
  next: BlockRecord | undefined,
): Inventory {
  const pool = poolIn(inventory, name);
  const blocks = pool.record.blocks.map((each) => (each === block ? next : each)).filter((each) => each !== undefined);
  return withPool(inventory, withRecord(pool, { blocks }));
}

/** Replaces each block of the pool by what `step` returns. Undefined takes it out of the ledger. */
export function mapBlocks<P extends TrackedPool>(pool: P, step: (block: BlockRecord) => BlockRecord | undefined): P {
  const before = pool.record.blocks;
  const blocks = before.map(step);
  const isSame = blocks.every((block, index) => block === before[index]);
  return isSame ? pool : withRecord(pool, { blocks: blocks.filter((block) => block !== undefined) });
}

export function mapPools(inventory: Inventory, step: (pool: Pool) => Pool): Inventory {
  return { ...inventory, pools: new Map([...inventory.pools].map(([name, pool]) => [name, step(pool)])) };
}

export function recordsIn({ pools, unmanaged }: Inventory): PoolRecord[] {
  return [...unmanaged, ...[...pools.values()].map(({ record }) => record)];
}

/** Records keep their places in the stored ledger, so that an unchanged ledger is not written again. */
export function inStoredOrder({ ledger = [] }: PlanContext, records: Ledger): Ledger {
  const places = new Map(ledger.map(({ name }, index) => [name, index]));
  return records.toSorted((a, b) => (places.get(a.name) ?? ledger.length) - (places.get(b.name) ?? ledger.length));
}

/** The addresses in anybody's pool, under a pool's `addresses` or in the ledger. */
export function spokenFor({ observation, policies }: PlanContext, inventory: Inventory): RangeSet {
  return new RangeSet([
    ...observation.listings.map(({ range }) => range),
    ...policies.managed.flatMap(({ addresses }) => addresses),
    ...recordedRanges(recordsIn(inventory)),
  ]);
}

/** The tags that the pool's blocks carry. */
export function ownerOf({ cluster }: PlanContext, pool: TrackedPool): Pick<Owner, 'cluster' | 'pool'> {
  return { cluster: cluster.id, pool: pool.name };
}

export function blockAction(type: Action['type'], pool: TrackedPool, block: BlockRecord, reason: string): Action {
  return { type, pool: pool.name, subject: nameOf(block), reason };
}

export function poolCondition(pool: TrackedPool, cause: Cause): Condition {
  return conditionOn(pool.object.ref, cause);
}
