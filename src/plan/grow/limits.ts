// Why a pool cannot order.
import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import { overlaps } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { append, perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { blockSizes } from '../../core/offer.ts';
import { NO_PROVIDER } from '../../core/pool-settings.ts';
import { LEDGER_CAPACITY, nameOf } from '../../ledger/types.ts';
import { type Backoff, providerOf } from '../../providers/state.ts';
import type { Observation } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { unreadableBlock, unsettledOrder } from '../inventory/problems.ts';
import { whyNotAttached } from '../inventory/attachment.ts';
import type { Pool } from '../pool.ts';
import { needOf, type PoolLimits } from './sizing.ts';

export interface Wish {
  readonly family: Family;
  /** What the order would back off with. By default, it is for any address. */
  readonly need?: string;
  /** Left out if room is no question. */
  readonly limits?: PoolLimits;
  /** The caller's own reason against it. That is told rather than a lack of room. */
  readonly objection?: Cause;
}

/** The one answer to why a pool cannot get another block. If a failed order is why, a pass is due at its next try. */
export function whyNotOrder(context: PlanContext, pool: Pool, wish: Wish): Cause | undefined {
  const { family, need = needOf(pool, family), limits, objection } = wish;
  const cause = whyNotAtAll(context, pool, family, need);
  if (cause && 'until' in cause) context.decide.requeue(cause.until);
  if (cause || objection || !limits) return cause ?? objection;
  return isFull(limits) ? whyNoRoom(context, pool, family, limits, limits.mostBlocks < 1) : undefined;
}

export function isFull({ smallest, largest, room, mostBlocks }: PoolLimits): boolean {
  return smallest > Math.min(room, largest) || mostBlocks < 1;
}

function whyNotAtAll(context: PlanContext, pool: Pool, family: Family, need: string): Cause | Backoff | undefined {
  const { name, policy, provider } = pool;
  if (policy.lockedBy) return policy.lockedBy;
  if (pool.awaitsTakeOver) return pool.awaitsTakeOver;
  if (policy.paused) return { reason: 'Paused', message: `Pool ${name} is paused.`, fix: 'Remove its paused setting.' };
  if (policy.retire === true) {
    return {
      reason: 'Retired',
      message: `Pool ${name} is ${policy.isRemoved ? 'no longer configured or annotated' : 'retired'}.`,
      fix: `Let the Service use another pool, or ${policy.isRemoved ? 'put the pool back' : 'remove the retire setting'}.`,
    };
  }
  if (policy.provider === NO_PROVIDER) {
    return {
      reason: 'Exhausted',
      message: `Pool ${name} has no free IPv${family} address, and no provider from which to grow.`,
      fix: 'Give it a provider, add to its addresses, or free or share an address.',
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
    blockInTheWay(context)(pool) ??
    provider.outage ??
    (backoff && backoff.until > context.now ? backoff : undefined)
  );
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
const blockInTheWay = perObject((context: PlanContext) =>
  perObject(
    (pool: Pool) =>
      unsettledOrder(context, pool) ??
      overlappingBlock(pool) ??
      unreadableBlock(context, pool) ??
      pool.record.blocks
        .map((block) => providerOf(block, [pool.provider]) && whyNotAttached(context, block))
        .find(Boolean),
  ),
);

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

const holdingsByPool = perObject(({ listings, services }: Observation) => {
  const listingAt = indexRanges(listings, ({ range }) => range);
  const holdings = new Map<string | undefined, { namespace: string; address: Address }[]>();
  for (const { namespace, held } of services)
    for (const address of held) append(holdings, listingAt(address)?.pool, { namespace, address });
  return holdings;
});

/** A sentence on which namespace holds the most, if anybody holds an address. It gives no count, which would change with every Service. */
function largestHolder(observation: Observation, pools: readonly string[], family: Family): string {
  const byNamespace = new Map<string, Address[]>();
  for (const pool of pools) {
    for (const { namespace, address } of holdingsByPool(observation).get(pool) ?? [])
      if (familyOf(address) === family) append(byNamespace, namespace, address);
  }
  const [largest] = [...byNamespace]
    .map(([namespace, addresses]) => ({ namespace, count: new Set(addresses).size }))
    .sort((a, b) => b.count - a.count || (a.namespace < b.namespace ? -1 : 1));
  return largest ? ` Namespace ${largest.namespace} holds the most.` : '';
}
