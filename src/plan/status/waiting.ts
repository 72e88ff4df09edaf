// Says why each Service waits.
import { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn, textOf } from '../../core/condition.ts';
import { STANDARD_FIXES } from '../../core/reasons.ts';
import { providerOf } from '../../providers/state.ts';
import { refTo, type Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import type { LiveDemand } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import { undecidedReservation } from '../grow/limits.ts';
import type { Inventory, Pool } from '../pool.ts';

/** A condition on a Service. Its severity is `info` if the wait should end by itself in a moment. */
export interface Waiting extends Condition {
  readonly service: Service;
}

const MOST_CAUSES = 3;

const ORDERING: Cause = {
  reason: 'Ordering',
  message: 'An address is being obtained for it.',
  fix: STANDARD_FIXES.Ordering,
};

export function explainWaiting(
  context: PlanContext,
  { pools }: Inventory,
  live: LiveDemand,
  growth: Growth,
): Waiting[] {
  const { demand, pending, placed, unplaced } = growth;
  const delayIn = cached((name: string | undefined) => {
    const pool = name === undefined ? undefined : pools.get(name);
    return pool && delayOf(context, pool);
  });

  // A fixed address may yet turn up in a block that a provider has not been asked about.
  const isUnsure = [...pools.values()].some(({ synced, provider }) => !synced && !provider.outage);
  const forClaims = pending.map(({ service, cause: refusal, pool }) => {
    const cause = refusal ?? delayIn(pool);
    return waiting(service, cause ?? ORDERING, !cause || isUnsure);
  });

  const listedIn = cached((pool: string) => new RangeSet(context.observation.pool(pool).entries));
  const forPublication = demand.readyFixed.map(({ service, addresses, pool }) => {
    const isListed = !pools.has(pool) || addresses.every((address) => listedIn(pool).has(address));
    return waiting(service, isListed ? awaitingAllocator(pool) : (delayIn(pool) ?? ORDERING));
  });

  // A Service that blocks the others goes on doing so until there is room for it.
  const blockers = demand.anyAddress.filter((request) => request.nudge?.urgent && !placed.has(request));
  const blocked = new Set(blockers.flatMap(({ growable }) => growable));
  const whyNoRoom = cached((refusals: readonly Cause[]) =>
    cached((pools: readonly string[]) => noRoom(pools, refusals)),
  );
  const forAnyAddress = demand.anyAddress
    .filter(({ needs }) => needs !== 'extra')
    .map((request) => {
      const { service, blockedBy, growable } = request;
      const readyIn = live.ready.get(service.uid);
      if (readyIn !== undefined) return waiting(service, live.unclaimed.get(readyIn) ?? awaitingAllocator(readyIn));
      const refusals = unplaced.get(request);
      if (refusals) return waiting(service, whyNoRoom(refusals)(growable));
      const delay = delayIn(placed.get(request));
      const isPassing = !delay && (blocked.size === 0 || !growable.some((name) => blocked.has(name)));
      return waiting(service, delay ?? blockedBy ?? ORDERING, isPassing);
    });

  return [
    ...demand.stuck.map((stuck) => waiting(stuck.service, stuck)),
    ...forClaims,
    ...forPublication,
    ...forAnyAddress,
  ];
}

/** `isPassing`: whatever its reason, this wait should end by itself in a moment. */
function waiting(service: Service, cause: Cause, isPassing = false): Waiting {
  const condition = conditionOn(refTo(service), cause);
  return { ...condition, service, severity: isPassing ? 'info' : condition.severity };
}

function awaitingAllocator(pool: string): Cause {
  return {
    reason: 'AwaitingAllocator',
    message: `Pool ${pool} has room for it.`,
    fix: 'If this lasts, check that the load balancer runs with the same namespace and class.',
  };
}

/** One cause that tells why each of the request's pools does not grow. */
function noRoom(growable: readonly string[], refusals: readonly Cause[]): Cause {
  const distinct = [...new Map(refusals.map((cause) => [textOf(cause), cause])).values()].slice(0, MOST_CAUSES);
  const [first, last] = [refusals[0], distinct.pop()];
  if (first && last)
    return { ...last, reason: first.reason, message: [...distinct.map(textOf), last.message].join(' ') };
  return {
    reason: 'PoolUnmanaged',
    message: `There is no room for it in ${growable.slice(0, MOST_CAUSES).join(' or ')}, which poolsync does not manage.`,
    fix: 'Add addresses there, or let poolsync manage a pool that it may use.',
  };
}

/** What holds up the addresses that the pool is counting on. */
function delayOf(context: PlanContext, pool: Pool): Cause | undefined {
  // A command that has not asked the provider goes by what the controller last recorded.
  const isUninformed = context.memory === undefined && !pool.provider.listing;
  return (
    undecidedReservation(pool) ?? failedStep(context, pool) ?? (isUninformed ? pool.record.lastFailure : undefined)
  );
}

/** An order, attachment or write for the pool that this process has seen fail. */
export function failedStep(
  { providers, unwritable }: PlanContext,
  { name, record, provider }: Pool,
): Cause | undefined {
  for (const intent of record.intents) {
    const asked = providerOf(intent, providers);
    if (!asked?.failedOrders.has(intent.order)) continue;
    return {
      reason: 'OrderUnclear',
      message: `Provider ${asked.name} gave no clear answer to an order for pool ${name}. poolsync looks for that block during orderWindow before it orders again.`,
      fix: STANDARD_FIXES.OrderUnclear,
    };
  }
  const unattached = record.blocks.find(({ id, state }) => state === 'unattached' && provider.backoffs.has(id));
  return (unattached && provider.backoffs.get(unattached.id)) ?? unwritable.get(name);
}
