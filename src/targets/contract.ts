// A target is pure: it reads records, models its allocator, and describes writes for the applier to make.
import type * as z from 'zod';
import type { Address, Family } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import type { RangeLookup } from '../addresses/range-index.ts';
import type { RangeSet } from '../addresses/range-set.ts';
import type { Finding } from '../core/finding.ts';
import type { PoolInput, PoolSettings, ValidationError } from '../core/pool-settings.ts';
import type { Permission } from '../kube/permissions.ts';
import type { Workload } from '../kube/workloads.ts';
import type { ClusterView, Kind, KubeObject, Resource, Write } from '../kube/cluster.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import type { Action } from '../core/action.ts';
import type { Cause, Condition } from '../core/condition.ts';
import type { Discovery } from './discovery.ts';
import type { EntryNote } from './entry-notes.ts';
import type { Announcers } from './announcers.ts';
import type { Requests } from './requests.ts';
import type { Service } from './service.ts';

export interface TargetType<Settings = unknown> {
  readonly type: string;
  /** The load balancer's name in messages. */
  readonly title: string;
  /** The `target` section of the config, with its `type` key. */
  readonly settings: z.ZodType<Settings>;
  readonly poolKeys?: TargetPoolKeys;
  /** By a pool key of another load balancer: what to do in its place. */
  readonly insteadOf?: Readonly<Record<string, string>>;
  /** The annotations by which a Service asks this load balancer for particular addresses. */
  readonly addressAnnotations: readonly string[];
  readonly dialect: Dialect;
  readonly discovery: Discovery;
  readonly poolObjects: PoolObjects;
  /** `addressAnnotations` are those of all load balancers, to be passed to `readService`. */
  create(settings: Settings, addressAnnotations: readonly string[]): Target<OwnObservation>;
}

/** The objects that hold a load balancer's pools, for the guard against re-applied pools and for other installs. */
export interface PoolObjects {
  readonly kind: Kind;
  entries(object: KubeObject): Range[];
  /** The same in CEL: a list of texts, each a CIDR or a first-last range. `object` is the variable that holds one. */
  readonly entriesInCel: (object: string) => string;
  /** Where other installs keep theirs. `ownNamespace` is given if this install writes objects of this kind itself. */
  ofOtherInstalls(
    ownNamespace: string | undefined,
  ): Pick<Resource, 'namespace' | 'name' | 'exceptNamespace'> | undefined;
}

/** How `poolsync expose` writes a Service for one load balancer. */
export interface Dialect {
  /** Whether a Service names its pool. */
  readonly namesPool: boolean;
  /** `addresses` are joined by commas. An annotation whose value is undefined is left out. */
  annotations(request: { pool?: string; sharingKey?: string; addresses?: string }): Record<string, string | undefined>;
}

/** Pool settings that only one load balancer has. Each must be optional. */
export interface TargetPoolKeys {
  /** Given in the config, or by an annotation on the pool. */
  readonly annotatable: z.ZodRawShape;
  readonly configOnly: z.ZodRawShape;
}

export interface Target<Seen extends OwnObservation = Observation> {
  readonly type: string;
  /** Also holds the ledger and the Lease. */
  readonly namespace: string;
  /** What it writes in that namespace. A ledger serves one such place, so that two installs cannot share it. */
  readonly home: string;
  /** The config's `target` section, with its defaults. It holds no secret, and is published with the status. */
  readonly settings: { readonly namespace: string; readonly loadBalancerClass?: string };
  readonly resources: readonly Resource[];
  /** What `run` must be allowed to write for this load balancer. Reading `resources` is implied. */
  readonly permissions: readonly Permission[];
  readonly checks: TargetChecks;
  readonly probe: Probe;
  readonly announcers: Announcers;
  /** Whether a Service's status that this field manager wrote is the load balancer's own. */
  isOwnFieldManager(name: string): boolean;
  validatePool(pool: PoolInput): ValidationError[];
  observe(cluster: ClusterView): Seen;
}

/** What `doctor` checks for one load balancer. */
export interface TargetChecks {
  /** Whether its controller is installed to match the config. `workloads` are all that the caller may list. */
  allocator(target: Target, workloads: readonly Workload[]): Finding[];
  /** Pools and Services that the load balancer is known to handle badly. */
  traps(context: CheckContext): Finding[];
}

/** A check of `doctor` that reads more than `run` does. */
export interface Probe {
  /** Each must be optional. */
  readonly resources: readonly Resource[];
  /** `probed` holds these resources. */
  check(context: CheckContext, probed: ClusterView): Finding[];
}

export interface CheckContext {
  readonly target: Target;
  readonly view: ClusterView;
  readonly observation: Observation;
  readonly policies: { readonly managed: readonly PoolPolicy[] };
}

/** With what `withSurroundings` adds for every target. */
export interface Observation extends OwnObservation {
  /** Whether the guard against re-applied pools is installed. */
  readonly isGuarded: boolean;
  readonly usedByCluster: RangeSet;
  readonly inOtherPools: RangeSet;
}

/** What a target sees of Services, and of its load balancer's own objects. */
export interface OwnObservation {
  readonly services: readonly Service[];
  /** The loadBalancerClasses that the load balancer serves. The empty one stands for Services that name none. */
  readonly classes: readonly string[];
  /** The entries of all pools, managed or not, including those that the load balancer ignores. */
  readonly listings: readonly { readonly pool: string; readonly range: Range }[];
  /** The pools that carry a poolsync annotation. */
  readonly annotated: readonly string[];
  /** Also describes a pool that does not exist yet. */
  pool(name: string): PoolObject;
  /** `families` are those that the cluster is known to have, the primary one first. `refusals` are by the key of the change. */
  model(
    policies: readonly PoolPolicy[],
    families: readonly Family[],
    refusals?: ReadonlyMap<string, Cause>,
    now?: number,
  ): Model;
}

export interface PoolObject {
  readonly ref: ObjectRef;
  readonly exists: boolean;
  /** Whether the object carries poolsync's managed-by label. */
  readonly ours: boolean;
  /** Somebody else made the object, so poolsync adds to it only if it has the poolsync.io/provider annotation. */
  readonly needsInvitation: boolean;
  /** Whether poolsync may take the last entry out of a pool that somebody else made. */
  readonly mayBeEmptied: boolean;
  readonly annotations: Readonly<Record<string, string>>;
  /** The GitOps tool that manages the object and would undo poolsync's writes, if any. */
  readonly gitOpsTool: string | undefined;
  /** The tool that wrote it from a manifest, and would undo them if it were run again. */
  readonly appliedBy?: string;
  /** In list order. */
  readonly entries: readonly Range[];
  /** The restrictions of the live pool that these settings omit, each as the config would have to give it. */
  lostByTakeOver(pool: PoolInput): string[];
  /** The namespaces that it admits, if a plain list says so. */
  readonly onlyFor?: readonly string[];
  /** Which entries were ours at our last write. */
  readonly note?: EntryNote;
}

export interface PoolPolicy extends PoolSettings {
  /** Whether poolsync creates and owns the pool, as opposed to writing only entries into the user's. */
  readonly declared: boolean;
  /** The pool becomes poolsync's with the next write, and so do all the entries that it has. */
  readonly isTakingOver: boolean;
  /** It has left the config or lost its annotation, and drains under the settings that it had. */
  readonly isRemoved?: boolean;
  /** Why `takeOver` or `addresses` is not applied. */
  readonly heldBack?: Cause;
  /** The user has not set minFree, so the pool may keep headroom against spilling. */
  readonly isMinFreeDefault?: boolean;
  /** Why the pool must not grow, whatever the demand. */
  readonly lockedBy: Cause | undefined;
}

/** The entries that managed pools would have. Pools left out are as they are now. */
export type Layout = ReadonlyMap<string, readonly Range[]>;

/** What the load balancer's allocator would do with the observed Services, and how to write its pools. */
export interface Model {
  /** Why more addresses of this family could not help. */
  whyNotGrow(pool: string, family: Family): Cause | undefined;
  /** Why this entry must not be added. */
  whyNotPublish(pool: string, entry: Range): Cause | undefined;
  /** Why an entry that poolsync once wrote must leave the pool or, unless it `isListed`, must not be restored. */
  whyNotKeep?(pool: string, entry: Range, isListed: boolean): Cause | undefined;
  /** The size of the CIDR block that every entry must hold. */
  smallestEntry(pool: string, family: Family): number;
  /** Addresses that the allocator would wrongly take for free. */
  leaveOut(pool: string): RangeLookup;
  /** Addresses that share an entry with a held one, where entries cannot be recut. They stay in the pool whatever closes them. */
  inseparable?(pool: string): RangeSet;
  /** For an allocator that tries another pool when one is full. */
  readonly ranking?: Ranking;
  /** Whether chance decides from which of its pools a Service is served. */
  readonly picksAnyPool?: boolean;
  /** Whether no pool can be closed to the Services that would take any address. See `Publication.reserved`. */
  readonly cannotReserve?: boolean;
  /** Whether the allocator takes the first free address in the order of a pool's list. */
  readonly followsListOrder?: boolean;
  /** How long an order waits for the end of a burst, where an edit of a pool sets the allocator back. */
  readonly batchGapMs?: number;
  /** Why the allocator may leave alone addresses that look free, although it runs. */
  whyUnclaimed?(pool: string): Cause | undefined;
  /** How many of these addresses the allocator could hand out, were none taken. */
  capacity(pool: string, addresses: RangeSet): number;
  demand(layout: Layout): Demand;
  readonly requests: Requests;
  /** Unless `isPartial`, a pool without a publication is not managed. */
  changes(publications: readonly Publication[], options?: { readonly isPartial: boolean }): Change[];
  /** Changes that the pools will need once they grow, to be made as dry runs before anything is ordered. */
  trials?(): Change[];
  conditions(publications: readonly Publication[]): Condition[];
  /** Why the allocator ignores changes to this pool, and so may still assign what has been taken out. */
  frozenBy?(pool: string): Cause | undefined;
  /** Orders stop when the allocator leaves Services waiting beside free addresses for this long. */
  readonly patienceMs: number;
  /** For an allocator that does not notice new room by itself. `memory` is what the last call returned. */
  nudges?(step: QueueStep, memory: unknown): Nudges;
}

export interface Ranking {
  /** Lower is tried first. Among equals the allocator may pick any. */
  readonly rankOf: (pool: string) => number;
  /** The pools of a worse rank into which some Service of this pool could spill. */
  behind(pool: string): readonly string[];
  /** The pools of a better rank that the allocator must have tried before it served the Service from this one. */
  passedOver(service: Service, pool: string): readonly string[];
}

/** The Services that wait, as they are followed from pass to pass. */
export interface Queue {
  /** By UID: since when a pool has had room for the Service. Undefined while none has. */
  readonly readySince: ReadonlyMap<string, number | undefined>;
  /** Whether a Service has stopped waiting since the last pass, and when that last happened. */
  readonly hasProgress: boolean;
  readonly progressAt: number;
}

export interface QueueStep {
  readonly now: number;
  readonly observation: Observation;
  readonly demand: Demand;
  readonly queue: Queue;
  readonly previous: Queue | undefined;
}

export interface Nudges {
  readonly changes: readonly Change[];
  readonly memory: unknown;
  readonly requeueAt: number;
  /** A nudge is only waiting for its moment. */
  readonly isUnderWay: boolean;
}

export interface Demand {
  readonly anyAddress: readonly AnyAddressRequest[];
  /** Services that wait for fixed addresses which are in no pool. */
  readonly fixed: readonly FixedRequest[];
  /** Services of `anyAddress` that show addresses which are in no pool, and would keep them if they were. */
  readonly shown?: readonly FixedRequest[];
  /** Services whose fixed addresses are in a pool and free, so that only the allocator has yet to act. */
  readonly readyFixed: readonly ReadyFixedRequest[];
  /** Services that wait for a reason which more addresses would not cure. */
  readonly stuck: readonly StuckService[];
  /** When the count may change although nothing else does. */
  readonly recountAt?: number;
  /** Free addresses of the pool, less those in `without`. */
  free(pool: string, family: Family, without?: RangeSet): number;
  /** The ports taken on each address in use that a Service of this sharing group may join. */
  joinable(pool: string, family: Family, group: string): readonly ReadonlySet<string>[];
}

export interface StuckService {
  readonly service: Service;
  readonly cause: Cause;
}

/** A Service that waits for any address. Where each family is served by itself, it makes one request for each. */
export interface AnyAddressRequest {
  readonly service: Service;
  /** The favoured one first. */
  readonly families: readonly Family[];
  /** `all` families from one pool, `some` of them, or an `extra` one beside the address that it has. */
  readonly needs: 'all' | 'some' | 'extra';
  /** The pools that the allocator tries; a later tier only when the earlier ones have nothing. */
  readonly tiers: readonly (readonly string[])[];
  /** The pools whose growth would serve it, best first. */
  readonly growable: readonly string[];
  readonly sharing?: {
    readonly group: string;
    readonly families: readonly Family[];
    readonly ports: readonly string[];
  };
  /** Whether it keeps out of a pool whose publication is `reserved`. */
  readonly heedsReserving?: boolean;
  /** What keeps the allocator from serving it for now, even if there is room. */
  readonly blockedBy?: Cause;
  /** For an allocator that does not notice new room by itself. */
  readonly nudge?: Nudge;
}

/** A change to a waiting Service that makes the allocator try it again. */
export interface Nudge {
  /** Differs once the Service has been nudged. */
  readonly mark: string;
  /** Whether it was nudged with the pool as it is now, for a process that did not see that happen. */
  readonly current: boolean;
  /** The nudge is due whenever the pool has a free address, however recently the Service was nudged. */
  readonly urgent: boolean;
  change(now: number): Change;
}

export interface ReadyFixedRequest {
  readonly service: Service;
  readonly addresses: readonly Address[];
  readonly pool: string;
}

export interface FixedRequest {
  readonly service: Service;
  readonly addresses: readonly Address[];
  /** The pools from which it could take them, best first. */
  readonly pools: readonly string[];
  /** For a dual-stack Service with one of its two addresses already in a pool: that pool. */
  readonly halfIn?: string;
}

/** What the planner has decided that one pool should hold. */
export interface Publication {
  readonly policy: PoolPolicy;
  /** The entries of ours that the pool should have, in order. */
  readonly entries: readonly Range[];
  /** An entry is ours if it lies in here. */
  readonly written: RangeSet;
  /** Addresses of `entries` that go to the end of the list, in this order. */
  readonly last?: readonly Range[];
  /** The same for its head. */
  readonly head?: readonly Range[];
  /** To be stored on the pool object, if its entries are written. */
  readonly note?: EntryNote;
  /** Whether the pool began with an entry of ours. */
  readonly created: boolean;
  /**
   * A fixed address in the pool awaits its Service. If the target can, it keeps other Services out until then. This is about
   * the whole pool, for a moment, unlike the config's `reservations`.
   */
  readonly reserved: boolean;
  /** For a declared pool behind another: the only namespaces that it is to admit for now. */
  readonly onlyFor?: readonly string[];
}

/** Writes that are made in order, and stop at the first that fails. */
export interface Change {
  /** Changes with the same key share one back-off after a failure. */
  readonly key: string;
  /** The pools whose entries it writes. */
  readonly pools: readonly string[];
  readonly steps: readonly Step[];
  /** Set if the API server's refusal of this change lasts until somebody acts, and is to be passed to the next model. */
  readonly whenRefused?: (words: string) => Condition;
}

export interface Step {
  readonly write: Write;
  /** What has been done once the write succeeds. */
  readonly actions: readonly Action[];
}
