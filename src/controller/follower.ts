// One pass of following: which addresses are ours, who announces them, and the moves that this calls for. It needs
// neither the Lease nor the ledger, since the node that has died may be the leader's.
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import type { Condition } from '../core/condition.ts';
import type { Cluster, ClusterView, Resource } from '../kube/cluster.ts';
import { isIn } from '../ledger/lifecycle.ts';
import { ledgerIn } from '../ledger/store.ts';
import type { Ledger } from '../ledger/types.ts';
import { Collector } from '../plan/decisions.ts';
import type { Block } from '../providers/contract.ts';
import { asSeenFrom } from '../providers/order-id.ts';
import { providerOf, type ProviderState } from '../providers/state.ts';
import { findHeld, READINESS } from '../targets/announcers.ts';
import type { PassOutcome } from './loop.ts';
import { type Followed, Mover, type MoverParts } from './mover.ts';
import type { Observer } from './observer.ts';
import type { Scope } from './scope.ts';

/** Listing every Service is costly, so after each list this many times its duration passes before the next. */
const REST_PER_LIST = 3;

/** What following watches beyond the controller's cache. Nothing, unless a provider follows. */
export function followingResources({ target, providers }: Config): Resource[] {
  return [...providers.values()].some(({ router }) => router) ? [target.announcers.resource, READINESS] : [];
}

export interface FollowerParts extends MoverParts {
  readonly scope: Scope;
  /** Holds the scope's resources. */
  readonly cluster: ClusterView & Pick<Cluster, 'refresh'>;
  readonly announcements: Omit<Cluster, 'write'>;
  readonly endpoints: ClusterView;
  /** While this process leads: what lists the providers for the planner, and reports problems. */
  readonly leader: () => Pick<Observer, 'workers' | 'alsoReport'> | undefined;
}

export class Follower {
  readonly #parts: FollowerParts;
  readonly #movers: readonly Mover[];
  #reported: readonly Condition[] = [];
  /** The last that could be read. */
  #ledger: Ledger | undefined;
  /** When announcements and Services were last listed for an assign, and when that may be done again. */
  #confirmed = { at: -Infinity, nextAt: -Infinity };

  constructor(parts: FollowerParts) {
    this.#parts = parts;
    this.#movers = [...parts.scope.config.providers].flatMap(([name, { router }]) =>
      router ? [new Mover(name, router, parts)] : [],
    );
  }

  /** Starts the calls that are due, and waits for none. */
  pass(): PassOutcome {
    const { scope, cluster, announcements, runtime } = this.#parts;
    const { announcers } = scope.config.target;
    if (announcements.staleness() !== undefined) return { wakeAt: Infinity, isSettled: false };
    const [now, leader, [stored]] = [runtime.now(), this.#parts.leader(), cluster.records(scope.ledger)];
    this.#ledger = ledgerIn(stored) ?? this.#ledger;

    const decide = new Collector({ now, isFresh: false });
    for (const mover of this.#movers) {
      const worker = leader?.workers.find(({ name }) => name === mover.name);
      const blocks = this.#blocksAt(mover, worker);
      mover.step(blocks, {
        now,
        decide,
        held: findHeld(announcers, this.#parts, new Set(blocks.map(({ address }) => address))),
        unreadable: announcements.whyUnreadable?.(announcers.resource),
        isLeader: leader !== undefined,
        listedAt: worker?.listing?.at ?? -Infinity,
        lacksLedger: this.#ledger === undefined,
        isConfirmedSince: (at) => {
          if (this.#confirmed.at < at && !decide.waitUntil(this.#confirmed.nextAt)) void this.#confirm();
          return this.#confirmed.at >= at;
        },
      });
    }
    const { conditions, requeueAt, isUnderWay } = decide.finish([]);
    if (leader && !isDeepStrictEqual(conditions, this.#reported)) leader.alsoReport((this.#reported = conditions));
    return { wakeAt: requeueAt, isSettled: !isUnderWay };
  }

  async #confirm(): Promise<void> {
    const { scope, cluster, announcements, runtime } = this.#parts;
    const { resource, services } = scope.config.target.announcers;
    const [startedAt, before] = [runtime.now(), this.#confirmed.at];
    this.#confirmed = { at: before, nextAt: Infinity };
    const lists = await Promise.allSettled([announcements.refresh(resource), cluster.refresh(services)]);
    const now = runtime.now();
    this.#confirmed = lists.every(({ status }) => status === 'fulfilled')
      ? { at: now, nextAt: now + (now - startedAt) * REST_PER_LIST }
      : { at: before, nextAt: now + 1000 };
    runtime.wake();
  }

  /** Those in the ledger, also of paused and leftover pools. Without a ledger, those that carry this cluster's tags. */
  #blocksAt({ name, listing }: Mover, worker: ProviderState | undefined): Followed[] {
    const { config, identity } = this.#parts.scope;
    const observed = new Map<string, { block: Block | undefined; at: number }>(worker?.observed);
    for (const block of listing.blocks) {
      if (listing.at >= (observed.get(block.id)?.at ?? -Infinity))
        observed.set(block.id, { block: asSeenFrom(config.target.namespace, block), at: listing.at });
    }
    const followed = (id: string, cidr: Block['cidr'], pool: string, owner: string | undefined): Followed[] => {
      const { block, at } = observed.get(id) ?? {};
      if (!cidr || (at !== undefined && (!block || block.owner?.cluster !== owner))) return [];
      return [{ id, address: cidr.first, pool, seen: at === undefined ? undefined : { server: block?.server, at } }];
    };

    if (!this.#ledger)
      return [...observed].flatMap(([id, { block }]) =>
        followed(id, block?.cidr, block?.owner?.pool ?? '', identity.id),
      );
    const providers = [...config.providers].map(([name, provider]) => ({ name, provider }));
    return this.#ledger.flatMap(({ name: pool, blocks }) =>
      blocks
        .filter((each) => isIn(each, 'active', 'draining', 'withdrawn') && providerOf(each, providers)?.name === name)
        .flatMap(({ id, cidr, kind }) => followed(id, cidr, pool, kind === 'adopted' ? undefined : identity.id)),
    );
  }
}
