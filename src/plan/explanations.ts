// Says why each Service waits, and what else in the cluster needs a person.
import { formatAddress } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { cached } from '../core/collections.ts';
import type { ReadyFixedRequest, Notice, AnyAddressRequest } from '../targets/contract.ts';
import type { Cause } from '../core/condition.ts';
import { refTo, type Service } from '../targets/service.ts';
import type { Draft, PoolDraft } from './draft.ts';
import { taggedPools } from '../providers/state.ts';
import { unclearOrder } from './intents.ts';
import { undecidedReservation } from './limits.ts';
import { isLeftover, type Policies } from './policies.ts';
import type { QueueOutcome } from './queue.ts';
import type { Supply } from './supply.ts';

export interface Waiting extends Cause {
  readonly service: Service;
  /** It should end by itself in a moment, so it raises no Event. */
  readonly isPassing: boolean;
}

const MOST_CAUSES = 3;

export const UNDER_WAY: Cause = { reason: 'Ordering', message: 'An address is being obtained for it.' };

function awaitingAllocator(pool: string): Cause {
  return {
    reason: 'AwaitingAllocator',
    message: `Pool ${pool} has room for it. If this lasts, check that the load balancer runs with the same namespace and class.`,
  };
}

export function explainArrivals(draft: Draft, arrivals: readonly ReadyFixedRequest[], { stocks }: Supply): Waiting[] {
  const listed = cached((pool: string) => new RangeSet(draft.input.observation.pool(pool).entries));
  return arrivals.map(({ service, addresses, pool }): Waiting => {
    const managed = stocks.get(pool)?.[4].holdings.pool;
    if (!managed || addresses.every((address) => listed(pool).has(address)))
      return { service, ...awaitingAllocator(pool), isPassing: true };
    const delay = delayOf(draft, managed);
    return { service, ...(delay ?? UNDER_WAY), isPassing: !delay };
  });
}

export function explainWants(
  draft: Draft,
  wants: readonly AnyAddressRequest[],
  supply: Supply,
  queue: QueueOutcome,
  policies: Policies,
): Waiting[] {
  const delays = new Map([...supply.stocks].map(([name, { 4: stock }]) => [name, delayOf(draft, stock.holdings.pool)]));
  // A Service that blocks the others goes on doing so until there is room for it.
  const unserved = wants.filter((want) => want.nudge?.urgent && !supply.placed.has(want));
  const blocked = new Set(unserved.flatMap(({ growable }) => growable));
  return wants
    .filter(({ needs }) => needs !== 'extra')
    .map((want): Waiting => {
      const { service } = want;
      const readyIn = queue.ready.get(service.uid);
      if (readyIn !== undefined) {
        const stall = queue.stalls.get(readyIn);
        return { service, ...(stall ?? awaitingAllocator(readyIn)), isPassing: !stall };
      }
      const pool = supply.placed.get(want);
      if (pool === undefined) return { service, ...refusalOf(want, supply, policies), isPassing: false };
      const delay = delays.get(pool);
      const isBlocked = want.blockedBy !== undefined && want.growable.some((name) => blocked.has(name));
      return { service, ...(delay ?? want.blockedBy ?? UNDER_WAY), isPassing: !delay && !isBlocked };
    });
}

/** What holds up addresses that have been counted on. */
export function delayOf(draft: Draft, pool: PoolDraft): Cause | undefined {
  const { book, facts } = pool;
  const attaching = book.blocks.find(({ id, state }) => state === 'unattached' && facts.backoffs.has(id));
  const setback = attaching && facts.backoffs.get(attaching.id);
  const trouble = unclearOrder(draft, pool) ?? setback ?? draft.input.unwritable.get(pool.name);
  if (trouble) pool.trouble = { reason: trouble.reason, message: trouble.message };
  const isUninformed = draft.input.memory === undefined && !facts.listing;
  return undecidedReservation(pool) ?? (trouble && pool.trouble) ?? (isUninformed ? book.trouble : undefined);
}

function refusalOf({ growable, families }: AnyAddressRequest, { stocks }: Supply, { disabled }: Policies): Cause {
  const causes = growable.flatMap((pool) => {
    const short = families
      .flatMap((family) => stocks.get(pool)?.[family] ?? [])
      .filter(({ available }) => available <= 0);
    return disabled.get(pool) ?? short.flatMap((stock) => stock.refusal ?? []);
  });
  const messages = [...new Set(causes.map(({ message }) => message))].slice(0, MOST_CAUSES);
  if (causes[0]) return { reason: causes[0].reason, message: messages.join(' ') };
  return {
    reason: 'PoolUnmanaged',
    message: `There is no room for it in ${growable.slice(0, MOST_CAUSES).join(' or ')}, which poolsync does not manage. Add addresses there, or let poolsync manage a pool that it may use.`,
  };
}

/** Blocks of pools that have been removed or renamed, or have lost their annotation. Nothing is done to them. */
export function leftoverNotices(draft: Draft, policies: Policies): Notice[] {
  const { providers, cluster, observation, ledgerRef } = draft.input;
  const booked = draft.books
    .filter(({ blocks, intents }) => blocks.length + intents.length > 0)
    .map(({ name }) => name);
  return [...new Set([...booked, ...taggedPools(providers, cluster.id)])]
    .filter((name) => isLeftover(policies, name))
    .map((name) => ({
      scope: observation.pool(name).exists ? observation.pool(name).ref : ledgerRef,
      reason: 'LeftoverBlocks',
      message: `Pool ${name} is no longer configured or annotated, and its blocks are kept as they are. Put the pool back, or hand them back with: poolsync blocks release --leftover`,
    }));
}

export function renumberingNotices(draft: Draft): Notice[] {
  const moved = draft.input.observation.services.filter(
    ({ held, heldBefore }) => heldBefore.length > 0 && held.length > 0,
  );
  if (moved.length === 0) return [];
  const ours = new RangeSet(draft.recorded());
  return moved
    .filter(({ held, heldBefore }) => heldBefore.some((address) => ours.has(address) && !held.includes(address)))
    .map((service) => ({
      scope: refTo(service),
      reason: 'Renumbered',
      message: `Its address changed from ${service.heldBefore.map(formatAddress).join(',')} to ${service.held.map(formatAddress).join(',')}. The load balancer can do that just after it first serves a Service. If it came later and nobody asked for it, look for a tool that overwrites the pool.`,
    }));
}
