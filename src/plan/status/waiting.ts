// Says why each Service waits.
import { cached, distinctBy } from '../../core/collections.ts';
import { type Cause, causeOf, textOf } from '../../core/condition.ts';
import type { Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import type { LiveDemand } from '../demand/queue.ts';
import type { Growth } from '../grow/grow.ts';
import type { Inventory } from '../pool.ts';
import { delayOf } from './delays.ts';
import { otherClasses } from './other-classes.ts';
import { type Waiting, waiting } from './problems.ts';

const MOST_CAUSES = 3;

export const ORDERING = causeOf('Ordering', 'An address is being obtained for it.');

export function explainWaiting(
  context: PlanContext,
  { pools }: Inventory,
  live: LiveDemand,
  growth: Growth,
  contested: ReadonlyMap<string, Cause>,
): Waiting[] {
  const { demand, pending, placed, unplaced } = growth;
  const delayIn = cached((name: string | undefined) => {
    const pool = name === undefined ? undefined : pools.get(name);
    return pool && delayOf(context, pool);
  });

  const withRoomIn = cached((pool: string): Cause => live.overdue.get(pool) ?? awaitingAllocator(pool));

  // A fixed address may yet turn up in a block that a provider has not been asked about.
  const isUnsure = [...pools.values()].some(
    ({ name, synced, provider }) => !synced && !provider.outage && !delayIn(name),
  );
  const forClaims = pending.map(({ service, cause: refusal, pool }) => {
    const cause = refusal ?? delayIn(pool);
    return waiting(service, cause ?? ORDERING, !cause || isUnsure);
  });

  const forPublication = demand.readyFixed.map(({ service, addresses, pool }) => {
    const isListed = !pools.has(pool) || addresses.every((address) => context.listedIn(pool).has(address));
    return waiting(service, isListed ? withRoomIn(pool) : (contested.get(service.uid) ?? delayIn(pool) ?? ORDERING));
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
      if (readyIn !== undefined) return waiting(service, withRoomIn(readyIn));
      const refusals = unplaced.get(request);
      if (refusals) return waiting(service, whyNoRoom(refusals)(growable));
      const delay = delayIn(placed.get(request));
      const isPassing = !delay && (blocked.size === 0 || !growable.some((name) => blocked.has(name)));
      return waiting(service, delay ?? blockedBy ?? ORDERING, isPassing);
    });

  const others = otherClasses(context.observation, context.now);
  for (const { overdueAt } of others) context.decide.requeue(overdueAt);
  return onePerService([
    ...demand.stuck.map(({ service, cause }) => waiting(service, cause)),
    ...forClaims,
    ...forPublication,
    ...forAnyAddress,
    ...growth.returning.map(({ service }) => waiting(service, ORDERING, true)),
    ...others.map(({ service, cause, isNew }) => waiting(service, cause, isNew)),
  ]);
}

/** A Service may wait for several addresses. What will not pass by itself is what its owner needs to hear. */
function onePerService(all: readonly Waiting[]): Waiting[] {
  const chosen = new Map<Service, Waiting>();
  for (const each of all) {
    const first = chosen.get(each.service);
    if (!first || (first.severity === 'info' && each.severity !== 'info')) chosen.set(each.service, each);
  }
  return [...chosen.values()];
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
  const distinct = distinctBy(refusals, textOf).slice(0, MOST_CAUSES);
  const [first, last] = [refusals[0], distinct.pop()];
  if (first && last)
    return { ...last, reason: first.reason, message: [...distinct.map(textOf), last.message].join(' ') };
  return {
    reason: 'PoolUnmanaged',
    message: `There is no room for it in ${growable.slice(0, MOST_CAUSES).join(' or ')}, which poolsync does not manage.`,
    fix: 'Add addresses there, or let poolsync manage a pool that it may use.',
  };
}
