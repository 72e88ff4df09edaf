// Whether a pool may order, and how much.
import type { Family } from '../../addresses/address.ts';
import { overlaps } from '../../addresses/range.ts';
import { perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { blockSizes } from '../../core/offer.ts';
import { REASONS } from '../../core/reasons.ts';
import { billedAddresses, LEDGER_CAPACITY, nameOf, roomIn } from '../../ledger/types.ts';
import type { Backoff } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { type Decided, requeueAtFirst } from '../decisions.ts';
import { rejection } from '../inventory/vetting.ts';
import { unreadableBlock } from '../inventory/unreadable.ts';
import { whyNotAttached } from '../inventory/attachment.ts';
import { type Inventory, type Pool, poolIn, recordsIn, withPool } from '../pool.ts';
import { largestHolder } from './largest-holder.ts';
import { roomAtProvider } from './provider-cap.ts';
import type { SizeLimits } from './sizing.ts';

/** What orders for any address of a family have in common. They back off together. */
export function needOf(pool: Pool, family: Family): string {
  return `${pool.name} IPv${family}`;
}

export interface PoolLimits extends SizeLimits {
  /** What the provider's cap allows. `room` is never more. */
  readonly providerRoom: number;
}

/** Every pool asks, and the answer takes a look at every pool. */
const roomInLedger = perObject((inventory: Inventory) => Math.max(0, roomIn(recordsIn(inventory))));

export function sizeLimits(context: PlanContext, inventory: Inventory, pool: Pool, family: Family): PoolLimits {
  const { offer, blockSize, maxBlockSize, maxAddresses } = pool.policy;
  const { smallestBlock, largestBlock } = blockSizes(offer, family);
  const entry = context.model.smallestEntry(pool.name, family);
  // Without its first two and last addresses, a block holds no CIDR larger than a quarter of itself.
  const smallest = Math.max(smallestBlock, entry > 1 && offer.reservedPerBlock > 0 ? entry * 4 : entry);
  const ceiling = Math.max(smallest, pool.provider.ceilings.get(needOf(pool, family)) ?? Infinity);
  const largest = Math.min(maxBlockSize, largestBlock, ceiling);
  const providerRoom = roomAtProvider(context, inventory, pool.provider, family);
  return {
    step: Math.max(smallest, Math.min(blockSize, largest)),
    smallest,
    largest,
    reservedPerBlock: offer.reservedPerBlock,
    room: Math.max(0, Math.min(providerRoom, maxAddresses - billedAddresses(pool.record, family))),
    providerRoom,
    mostBlocks: roomInLedger(inventory),
  };
}

/** Why nothing can be ordered for `need`, whatever its size. */
export function whyNotOrder(
  context: PlanContext,
  pool: Pool,
  family: Family,
  need: string,
): Cause | Backoff | undefined {
  const { name, policy, provider } = pool;
  if (policy.lockedBy) return policy.lockedBy;
  if (pool.awaitsTakeOver) return pool.awaitsTakeOver;
  if (policy.paused) return { reason: 'Paused', message: `Pool ${name} is paused.`, fix: 'Remove its paused setting.' };
  if (policy.retire === true) {
    return {
      reason: 'Retired',
      message: `Pool ${name} is retired.`,
      fix: 'Let the Service use another pool, or remove the retire setting.',
    };
  }
  if (!policy.offer.families.includes(family)) {
    return {
      reason: 'FamilyUnavailable',
      message:
        `Pool ${name} cannot get IPv${family} addresses from its provider ${provider.name}. ${policy.offer.whyNoOtherFamily ?? ''}`.trimEnd(),
      fix: `Give the pool a source of IPv${family}, or change the Service's ipFamilies or ipFamilyPolicy.`,
    };
  }
  const { smallestBlock } = blockSizes(policy.offer, family);
  if (policy.maxBlockSize < smallestBlock) {
    return {
      reason: 'FamilyUnavailable',
      message: `Pool ${name} cannot get IPv${family} addresses: its maxBlockSize is ${policy.maxBlockSize}, and the smallest block of its provider ${provider.name} has ${smallestBlock}.`,
      fix: `Raise maxBlockSize to ${smallestBlock}.`,
    };
  }
  const backoff = provider.backoffs.get(need);
  return (
    context.model.whyNotGrow(name, family) ??
    blockInTheWay(pool) ??
    unreadableBlock(context, pool) ??
    pool.record.blocks.map((block) => whyNotAttached(context, block)).find(Boolean) ??
    provider.outage ??
    (backoff && backoff.until > context.now ? backoff : undefined)
  );
}

/** A pool could not order what was needed. If its provider is the cause, that is noted, and a pass is due at the next try. */
export function noteRefusal(
  { now }: PlanContext,
  inventory: Inventory,
  name: string,
  cause: Cause | Backoff,
): Decided<Inventory> {
  if (!('until' in cause)) return { state: inventory };
  const pool = poolIn(inventory, name);
  const state = pool.failure === cause ? inventory : withPool(inventory, { ...pool, failure: cause });
  return { state, ...requeueAtFirst([cause.until], now) };
}

/** Why `limits` allow no further block. */
export function whyNoRoom(
  { observation, policies }: PlanContext,
  { name, policy, provider }: Pool,
  family: Family,
  limits: PoolLimits,
  isLedgerFull: boolean,
): Cause {
  if (
    limits.smallest > limits.largest ||
    (limits.smallest > blockSizes(policy.offer, family).smallestBlock && limits.smallest > policy.maxAddresses)
  ) {
    return {
      reason: 'AggregationLength',
      message: `The aggregationLength of a BGPAdvertisement of pool ${name} calls for IPv${family} blocks of ${limits.smallest} addresses, more than maxBlockSize, maxAddresses or the provider allows.`,
      fix: 'Raise that length or those limits.',
    };
  }
  if (isLedgerFull) {
    return {
      reason: 'LedgerFull',
      message: `The ledger holds its limit of ${LEDGER_CAPACITY} blocks.`,
      fix: 'Release some, and raise blockSize so that fewer are needed.',
    };
  }
  if (limits.providerRoom === limits.room) {
    const pools = policies.managed.filter((each) => each.provider === provider.name).map((each) => each.name);
    return {
      reason: 'CapReached',
      message: `Pool ${name} may order no more IPv${family} addresses: the maxAddresses of its provider ${provider.name} is ${String(provider.provider.maxAddresses)}, for all pools together.${largestHolder(observation, pools, family)}`,
      fix: "Raise the provider's maxAddresses in the config, or free or share an address.",
    };
  }
  return {
    reason: 'CapReached',
    message: `Pool ${name} may order no more IPv${family} addresses: its maxAddresses is ${policy.maxAddresses}.${largestHolder(observation, [name], family)}`,
    fix: 'Raise maxAddresses, or free or share an address.',
  };
}

/** Asked for each fixed address, and it goes through all of the pool's blocks. */
const blockInTheWay = perObject((pool: Pool) => undecidedReservation(pool) ?? overlappingBlock(pool));

export function undecidedReservation({ name, record }: Pool): Cause | undefined {
  const block = record.blocks.find(({ state }) => state === 'pending' || state === 'denied');
  if (!block) return undefined;
  if (block.rejected !== undefined) return rejection(name, block, block.rejected);
  return block.state === 'pending'
    ? {
        reason: 'AwaitingApproval',
        message: `Reservation ${block.id} for pool ${name} is pending approval at ${block.provider}. Nothing more is ordered until it is decided.`,
        fix: REASONS.AwaitingApproval.fix,
      }
    : {
        reason: 'OrderDenied',
        message: `Reservation ${block.id} for pool ${name} was denied by ${block.provider}.`,
        fix: `To try again, settle it with the provider and run: poolsync blocks release ${block.id}`,
      };
}

/** A provider that hands out addresses which stand in another pool would do so again. */
function overlappingBlock({ name, record, entries }: Pool): Cause | undefined {
  const block = record.blocks.find(
    ({ kind, state, cidr }) =>
      kind === 'ordered' &&
      state === 'active' &&
      cidr !== undefined &&
      entries.foreign.covers(cidr) &&
      !entries.live.overlaps(cidr) &&
      !entries.handWritten.some((entry) => overlaps(entry, cidr)),
  );
  if (!block) return undefined;
  return {
    reason: 'BlockOverlaps',
    message: `${nameOf(block)} was ordered for pool ${name}, but stands in another pool.`,
    fix: 'Take it out of that pool; nothing more is ordered until then.',
  };
}
