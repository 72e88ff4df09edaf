// Follows waiting Services from pass to pass: who has room already, and whether the allocator takes what there is.
import { cached } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { AnyAddressRequest, Change, Demand, Layout, Queue } from '../../targets/contract.ts';
import type { Service } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { FixedCounts, place } from './placement.ts';

/** A load balancer that leaves a Service waiting for this long is reported. It outlasts kube-vip's first retry, at 5 s. */
export const OVERDUE_MS = 7000;
/** How long the allocator is given to serve a Service that has room, before a step that waits for that goes ahead. */
export const ALLOCATOR_WAIT_MS = 10_000;

export interface LiveDemand {
  /** With the pools as they are now. */
  readonly demand: Demand;
  /** With other entries in the pools. */
  readonly under: (layout: Layout) => Demand;
  /** Left out of both, since poolsync is about to ask for their own addresses. */
  readonly returning: readonly AnyAddressRequest[];
  readonly queue: Queue;
  /** By UID: the pool that has room for the Service as things stand. */
  readonly ready: ReadonlyMap<string, string>;
  /** By pool: it has had room for a Service for too long, while the allocator served nobody. */
  readonly overdue: ReadonlyMap<string, Cause>;
  /** By pool: its free addresses go unclaimed, so more would not help. */
  readonly unclaimed: ReadonlyMap<string, Cause>;
  readonly nudges: { readonly changes: readonly Change[]; readonly memory: unknown };
}

export function readDemand(context: PlanContext, under: LiveDemand['under']): LiveDemand {
  const { model, memory, now, observation, decide } = context;
  const demand = under(new Map());
  decide.requeue(demand.recountAt ?? Infinity);
  const unblocked = demand.anyAddress.filter(({ blockedBy }) => !blockedBy);
  const { placed } = place(unblocked, demand, new FixedCounts((pool, family) => ({ free: demand.free(pool, family) })));
  const ready = new Map([...placed].map(([{ service }, pool]) => [service.uid, pool]));

  const previous = memory?.queue;
  const readySince = new Map<string, number | undefined>();
  for (const { service } of [...demand.stuck, ...demand.anyAddress]) {
    readySince.set(service.uid, ready.has(service.uid) ? (previous?.readySince.get(service.uid) ?? now) : undefined);
  }
  for (const { service } of demand.readyFixed)
    readySince.set(service.uid, previous?.readySince.get(service.uid) ?? now);
  const hasProgress = [...(previous?.readySince.keys() ?? [])].some((uid) => !readySince.has(uid));
  const queue = { readySince, hasProgress, progressAt: previous && !hasProgress ? previous.progressAt : now };

  const unclaimed = new Map<string, Cause>();
  const overdue = new Map<string, Cause>();
  const causeFor = cached((pool: string) => model.whyUnclaimed?.(pool) ?? noAllocator(pool));
  for (const [uid, pool] of [...ready, ...demand.readyFixed.map(({ service, pool }) => [service.uid, pool] as const)]) {
    const idleSince = Math.max(readySince.get(uid) ?? now, queue.progressAt);
    decide.requeue(idleSince + OVERDUE_MS);
    decide.requeue(idleSince + model.patienceMs);
    if (idleSince + OVERDUE_MS <= now) overdue.set(pool, causeFor(pool));
    if (idleSince + model.patienceMs <= now) unclaimed.set(pool, causeFor(pool));
  }

  const nudges = model.nudges?.({ now, observation, demand, queue, previous }, memory?.nudges);
  if (nudges?.isUnderWay) decide.waitUntil(nudges.requeueAt);
  else if (nudges) decide.requeue(nudges.requeueAt);
  return {
    demand,
    under,
    returning: [],
    queue,
    ready,
    overdue,
    unclaimed,
    nudges: nudges ?? { changes: [], memory: undefined },
  };
}

export function withoutReturning(live: LiveDemand, services: ReadonlySet<Service>): LiveDemand {
  const returning = live.demand.anyAddress.filter(({ service }) => services.has(service));
  if (returning.length === 0) return live;
  const without = (demand: Demand): Demand =>
    amended(demand, { anyAddress: demand.anyAddress.filter(({ service }) => !services.has(service)) });
  return { ...live, returning, demand: without(live.demand), under: (layout) => without(live.under(layout)) };
}

/** The same demand with other lists. It may be of a class, whose methods a spread alone would lose. */
export function amended(demand: Demand, lists: Partial<Demand>): Demand {
  return { ...demand, free: demand.free.bind(demand), joinable: demand.joinable.bind(demand), ...lists };
}

export function noAllocator(pool: string): Cause {
  return {
    reason: 'NoAllocator',
    message: `Free addresses in pool ${pool} go unclaimed, so no allocator seems to be running.`,
    fix: "Check that the load balancer's controller runs, and that the settings under `target` match how it was started.",
  };
}
