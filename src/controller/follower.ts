// One pass of following: which addresses are ours, who announces them, and the moves that this calls for. It has a loop
// and a cache of its own, so that neither a planning pass nor the fresh list before a release holds up a failover.
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { type Condition, conditionOn } from '../core/condition.ts';
import type { Cluster, ClusterView, Resource } from '../kube/cluster.ts';
import { isIn } from '../ledger/lifecycle.ts';
import type { Ledger } from '../ledger/types.ts';
import { merge } from '../plan/decisions.ts';
import { announcersUnreadable } from '../plan/follow/causes.ts';
import type { Router } from '../providers/contract.ts';
import { type ProviderState, providerOf } from '../providers/state.ts';
import type { Reporter } from '../report/reporter.ts';
import type { PassOutcome } from './loop.ts';
import { type Followed, Mover } from './mover.ts';
import type { Observer } from './observer.ts';
import type { Runtime } from './runtime.ts';
import type { Scope } from './scope.ts';

/** What the follower's cache holds. Nothing, unless a provider follows. */
export function announcerResources({ target, providers }: Config): Resource[] {
  return [...providers.values()].some(({ router }) => router) ? [target.announcers.resource] : [];
}

export interface FollowerParts {
  readonly scope: Scope;
  readonly observer: Observer;
  /** What the observer reads. */
  readonly cluster: ClusterView;
  /** Holds `announcerResources`. */
  readonly announcements: ClusterView & Pick<Cluster, 'staleness'>;
  /** Its `wake` asks for a pass of the follower. */
  readonly runtime: Runtime;
  readonly reporter: Pick<Reporter, 'acted' | 'called'>;
  /** Reports each move, and makes none. */
  readonly dryRun?: boolean;
}

export class Follower {
  readonly #parts: FollowerParts;
  readonly #movers: readonly Mover[];
  #conditions: readonly Condition[] = [];
  /** Addresses go on following while the stored ledger is missing or unreadable. */
  #ledger: Ledger = [];

  constructor(parts: FollowerParts) {
    const { observer, runtime, dryRun } = parts;
    const reporter = dryRun ? tellingOnce(parts.reporter) : parts.reporter;
    this.#parts = parts;
    this.#movers = observer.workers.flatMap((worker) => {
      const { router } = worker.provider;
      return router ? [new Mover(worker, dryRun ? withoutMoves(router) : router, runtime, reporter)] : [];
    });
  }

  /** Starts the calls that are due, and waits for none. */
  pass(): PassOutcome {
    const { scope, observer, cluster, announcements, runtime } = this.#parts;
    const { target } = scope.config;
    if (this.#movers.length === 0) return { wakeAt: Infinity, isSettled: true };
    if (!runtime.mayAct() || announcements.staleness() !== undefined) return { wakeAt: Infinity, isSettled: false };
    const stored = observer.storedLedger();
    if (stored && stored.fault === undefined) this.#ledger = stored.ledger;

    const work = this.#movers.map((mover) => ({ mover, blocks: this.#blocksAt(mover.provider) }));
    const all = work.flatMap(({ blocks }) => blocks);
    const announced = target.announcers.find(announcements, cluster, new Set(all.map(({ address }) => address)));
    const decisions = merge(work.map(({ mover, blocks }) => mover.step(blocks, announced)));

    const why = announcements.whyUnreadable?.(target.announcers.resource);
    const unreadable = [...new Set(all.map(({ pool }) => pool))].flatMap((pool) =>
      why === undefined ? [] : [conditionOn(target.observe(cluster).pool(pool).ref, announcersUnreadable(pool, why))],
    );
    const conditions = [...unreadable, ...decisions.conditions];
    if (!isDeepStrictEqual(conditions, this.#conditions)) observer.alsoReport((this.#conditions = conditions));
    return { wakeAt: decisions.requeueAt, isSettled: !decisions.isUnderWay };
  }

  /** Also those of paused and leftover pools, whose Services still take traffic. */
  #blocksAt(provider: ProviderState): Followed[] {
    const { scope, observer } = this.#parts;
    return this.#ledger.flatMap(({ name: pool, blocks }) =>
      blocks.flatMap((record): Followed[] => {
        const { id, cidr, kind } = record;
        if (!cidr || !isIn(record, 'active', 'draining', 'withdrawn')) return [];
        if (providerOf(record, observer.workers) !== provider) return [];
        const observed = provider.observed.get(id);
        const cluster = kind === 'adopted' ? undefined : scope.identity.id;
        const isLost = observed && (!observed.block || observed.block.owner?.cluster !== cluster);
        return isLost ? [] : [{ id, address: cidr.first, pool }];
      }),
    );
  }
}

function withoutMoves(router: Router): Router {
  return {
    isRationed: false,
    servers: (signal) => router.servers(signal),
    move: () => Promise.resolve(undefined),
    hasFinished: () => Promise.resolve(true),
  };
}

/** A move that is never made is due again after every listing. */
function tellingOnce(reporter: FollowerParts['reporter']): FollowerParts['reporter'] {
  const told = new Set<string>();
  return {
    called: (...call) => reporter.called(...call),
    acted: (action) => {
      if (!told.has(action.subject)) reporter.acted(action);
      told.add(action.subject);
    },
  };
}
