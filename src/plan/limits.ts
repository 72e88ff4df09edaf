// Whether a pool may order, and how much.
import type { Family } from '../addresses/address.ts';
import { sum } from '../core/collections.ts';
import type { Cause } from '../core/condition.ts';
import { type Draft, nameOf, type PoolDraft } from './draft.ts';
import type { Holdings } from './holdings.ts';
import { type PoolRecord, isBilled, LEDGER_CAPACITY } from '../ledger/types.ts';
import type { SizeLimits } from './sizing.ts';

/** What orders for any address of a family have in common. */
export function needOf(pool: PoolDraft, family: Family): string {
  return `${pool.name} IPv${family}`;
}

export function billedAddresses({ blocks, intents }: PoolRecord, family: Family): number {
  return sum([...blocks.filter(isBilled), ...intents].filter((each) => each.family === family).map(({ size }) => size));
}

export function sizeLimits(draft: Draft, pool: PoolDraft, family: Family): SizeLimits {
  const { offer, blockSize, maxBlockSize, maxAddresses } = pool.policy;
  const entry = draft.model.smallestEntry(pool.name, family);
  // Without its first two and last addresses, a block holds no CIDR larger than a quarter of itself.
  const smallest = Math.max(offer.smallestBlock, entry > 1 && offer.reservedPerBlock > 0 ? entry * 4 : entry);
  const ceiling = Math.max(smallest, pool.facts.ceilings.get(needOf(pool, family)) ?? Infinity);
  const largest = Math.min(maxBlockSize, ceiling);
  return {
    step: Math.max(smallest, Math.min(blockSize, largest)),
    smallest,
    largest,
    reservedPerBlock: offer.reservedPerBlock,
    room: Math.max(0, maxAddresses - billedAddresses(pool.book, family)),
    mostBlocks: Math.max(0, draft.ledgerRoom),
  };
}

/** Why nothing can be ordered for `need`, whatever its size. */
export function orderRefusal(draft: Draft, holdings: Holdings, family: Family, need: string): Cause | undefined {
  const { pool } = holdings;
  const { name, policy, facts } = pool;
  if (policy.lockedBy) return policy.lockedBy;
  if (policy.paused) return { reason: 'Paused', message: `Pool ${name} is paused. Remove its paused setting.` };
  if (!policy.offer.families.includes(family)) {
    return {
      reason: 'FamilyUnavailable',
      message: `Pool ${name} cannot get IPv${family} addresses from its provider ${facts.name}. Give the pool a source of IPv${family}, or change the Service's ipFamilies or ipFamilyPolicy.`,
    };
  }
  const cause = draft.model.whyNotGrow(name, family) ?? undecidedReservation(pool) ?? unusableBlock(holdings);
  if (cause) return cause;

  const setback = facts.backoffs.get(need);
  const trouble = facts.outage ?? (setback && !draft.hasReached(setback.until) ? setback : undefined);
  if (!trouble) return undefined;
  pool.trouble = { reason: trouble.reason, message: trouble.message };
  return pool.trouble;
}

/** Why `limits` allow no further block. */
export function sizeRefusal({ name, policy }: PoolDraft, family: Family, limits: SizeLimits, isFull: boolean): Cause {
  if (
    limits.smallest > limits.largest ||
    (limits.smallest > policy.offer.smallestBlock && limits.smallest > policy.maxAddresses)
  ) {
    return {
      reason: 'AggregationLength',
      message: `The aggregationLength of a BGPAdvertisement of pool ${name} calls for IPv${family} blocks of ${limits.smallest} addresses, more than maxBlockSize, maxAddresses or the provider allows. Raise that length or those limits.`,
    };
  }
  if (isFull) {
    return {
      reason: 'LedgerFull',
      message: `The ledger holds its limit of ${LEDGER_CAPACITY} blocks. Release some, and raise blockSize so that fewer are needed.`,
    };
  }
  return {
    reason: 'CapReached',
    message: `Pool ${name} may order no more IPv${family} addresses: its maxAddresses is ${policy.maxAddresses}. Raise maxAddresses, or free or share an address.`,
  };
}

export function undecidedReservation({ name, book }: PoolDraft): Cause | undefined {
  const block = book.blocks.find(({ state }) => state === 'pending' || state === 'denied');
  if (!block) return undefined;
  return block.state === 'pending'
    ? {
        reason: 'AwaitingApproval',
        message: `Reservation ${block.id} for pool ${name} is pending approval at ${block.provider}. Nothing more is ordered until it is decided.`,
      }
    : {
        reason: 'OrderDenied',
        message: `Reservation ${block.id} for pool ${name} was denied by ${block.provider}. To try again, settle it with the provider and run: poolsync blocks release ${block.id}`,
      };
}

/** A provider that hands out addresses which stand in another pool would do so again. */
function unusableBlock({ pool, foreign, live, handWritten }: Holdings): Cause | undefined {
  const block = pool.book.blocks.find(
    ({ kind, state, cidr }) =>
      kind === 'ordered' &&
      state === 'active' &&
      cidr !== undefined &&
      foreign.covers(cidr) &&
      !live.overlaps(cidr) &&
      !handWritten.some(({ first, last }) => first <= cidr.last && cidr.first <= last),
  );
  if (!block) return undefined;
  return {
    reason: 'BlockOverlaps',
    message: `${nameOf(block)} was ordered for pool ${pool.name}, but stands in another pool. Take it out of that pool; nothing more is ordered until then.`,
  };
}
