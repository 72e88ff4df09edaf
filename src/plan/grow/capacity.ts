// Counts one family of one pool while waiting Services are placed: what is free, what they take, and how far it can grow.
// Only the counts change here. The ledger is edited afterwards, from the result.
import { type Address, type Family, familyOf } from '../../addresses/address.ts';
import type { RangeSet } from '../../addresses/range-set.ts';
import { once, sum } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { isRetired, misfitOf, offLimitsIn } from '../fit.ts';
import { isSeenUnattached, whyNotAttached } from '../inventory/attachment.ts';
import { expectedUntil } from '../inventory/open-orders.ts';
import { carvedCapacity } from '../offer/used-elsewhere.ts';
import type { Inventory, Pool } from '../pool.ts';
import { capacityOf, closedIn } from '../offer/offer.ts';
import { forgettable } from '../offer/remembered.ts';
import { isFull, whyNoRoom, whyNotOrder } from './limits.ts';
import { freeSpace } from './orders.ts';
import { type PoolLimits, sizeLimits, sizeOrders, usableIn } from './sizing.ts';

/** Usable addresses of one family of one pool. */
export interface Balance {
  readonly family: Family;
  /** In the pool, or about to be written to it. */
  readonly free: number;
  /** Ordered, and not here yet. */
  readonly incoming: number;
  /** What the waiting Services would take. */
  readonly taken: number;
  /** How many should stay free. */
  readonly headroom: number;
  /** How many must stay free for a block to go. Never fewer. */
  readonly headroomToKeep: number;
  /** How many to order now. */
  readonly shortfall: number;
  /** Whether there is more to be had than is free, if only once its provider works again. */
  readonly mayGrow: boolean;
}

/** With these, a pool has all that it will get, and its Services may go to the next. With any other, they wait. */
const FINAL: readonly Cause['reason'][] = [
  'CapReached',
  'Exhausted',
  'ProviderExhausted',
  'LedgerFull',
  'Paused',
  'Retired',
  'ManagedByGitOps',
  'FamilyUnavailable',
  'SingleStack',
  'AggregationLength',
];

/** A withdrawn block that is needed again. */
export interface Reuse {
  readonly pool: string;
  readonly block: BlockRecord<'withdrawn'>;
}

interface Bounds {
  readonly limits: PoolLimits;
  /** Finite where blocks are carved, since the ranges end. It takes a look at every pool, which one at its cap is spared. */
  readonly mostUsable: () => number;
}

export class Capacity implements Balance {
  readonly pool: Pool;
  readonly family: Family;
  free: number;
  readonly incoming: number;
  taken = 0;
  headroom = 0;
  headroomToKeep = 0;
  /** Lowered when other pools turn out to have room for what was placed here. */
  orderLimit = Infinity;
  /** Remembered addresses that have given way. */
  readonly forgotten: Address[] = [];

  readonly #context: PlanContext;
  readonly #inventory: Inventory;
  readonly #unclaimed: Cause | undefined;
  readonly #withdrawn: BlockRecord<'withdrawn'>[];
  /** Usable addresses that have been counted on, and are still to be ordered. */
  #planned = 0;
  #nextStep: number | Cause | undefined;
  #forgettable: Address[] | undefined;
  #bounds: Bounds | Cause | undefined;

  /** `unclaimed` stops orders, as the allocator is not using what there is. */
  constructor(
    context: PlanContext,
    inventory: Inventory,
    pool: Pool,
    family: Family,
    demand: Demand,
    unclaimed?: Cause,
  ) {
    const { name, record, policy } = pool;
    this.#context = context;
    this.#inventory = inventory;
    this.#unclaimed = unclaimed;
    this.pool = pool;
    this.family = family;
    this.free = demand.free(name, family, closedIn(pool));
    const awaited = [
      ...record.intents.filter((intent) => !intent.at && expectedUntil(context, intent) > context.now),
      ...record.blocks.filter(
        (block) => isIn(block, 'pending', 'unattached') && !whyNotAttached(context, block) && !misfitOf(pool, block),
      ),
    ];
    const sizes = awaited.filter((each) => each.family === family).map(({ size }) => size);
    this.incoming = sum(sizes.map((size) => Math.max(0, usableIn([size], policy.offer))));
    this.#withdrawn = record.blocks
      .filter((block) => isIn(block, 'withdrawn'))
      .filter((block) => block.family === family && isReusable(context, pool, block));
  }

  /** Counting what is on its way and what this pass has planned. */
  get available(): number {
    return this.free + this.incoming + this.#planned - this.taken;
  }

  get shortfall(): number {
    return Math.min(this.#planned, this.taken + this.headroom - this.free - this.incoming, this.orderLimit);
  }

  /** What would be free once the shortfall has been ordered, rounding included, were nothing taken. */
  get onceOrdered(): number {
    const { shortfall } = this;
    const limits = shortfall > 0 && sizeLimits(this.#context, this.#inventory, this.pool, this.family);
    const ordered = limits ? Math.min(this.#planned, usableIn(sizeOrders(shortfall, limits), limits)) : 0;
    return this.free + this.incoming + ordered;
  }

  get canReuse(): boolean {
    return this.#withdrawn.length > 0;
  }

  /** Memory never makes a Service wait. */
  get canForget(): boolean {
    this.#forgettable ??= forgettable(this.#context, this.pool).filter((each) => familyOf(each) === this.family);
    return this.#forgettable.length > 0 && !this.#unclaimed;
  }

  get mayGrow(): boolean {
    return this.incoming + this.#planned > 0 || this.canReuse || !this.refusal || this.canForget || this.isDelayed;
  }

  /** Whether it could order, but for a fault that may pass. */
  get isDelayed(): boolean {
    const { refusal, pool, family } = this;
    return (
      !!refusal && !FINAL.includes(refusal.reason) && !isFull(sizeLimits(this.#context, this.#inventory, pool, family))
    );
  }

  /** Why no more can be ordered than is planned. */
  get refusal(): Cause | undefined {
    const step = (this.#nextStep ??= this.#findNextStep());
    return typeof step === 'number' ? undefined : step;
  }

  /** Counts on one more block: a withdrawn one, which is returned, or else a new one. Failing that, on a remembered address. */
  grow(): Reuse[] {
    const block = this.#withdrawn.shift();
    if (block) {
      this.free += capacityOf(this.#context, this.pool, block);
      return [{ pool: this.pool.name, block }];
    }
    if (!this.refusal) {
      [this.#planned, this.#nextStep] = [this.#nextStep as number, undefined];
    } else if (this.canForget) {
      this.forgotten.push(this.#forgettable?.shift() as Address);
      this.free++;
    }
    return [];
  }

  /** What `#planned` would be after one more block. */
  #findNextStep(): number | Cause {
    const bounds = (this.#bounds ??= this.#findBounds());
    if ('reason' in bounds) return bounds;
    const { pool, family } = this;
    const { limits, mostUsable } = bounds;
    const sizes = sizeOrders(this.#planned + 1, limits);
    const usable = usableIn(sizes, limits);
    if (usable <= this.#planned)
      return whyNoRoom(this.#context, pool, family, limits, sizes.length >= limits.mostBlocks);
    if (mostUsable() > this.#planned) return Math.min(usable, mostUsable());
    return {
      reason: 'Exhausted',
      message: `Provider ${pool.provider.name} has no IPv${family} block left for pool ${pool.name}.`,
      fix: 'Add to its ranges, or free or share an address.',
    };
  }

  #findBounds(): Bounds | Cause {
    const [context, inventory, { pool, family }] = [this.#context, this.#inventory, this];
    const limits = sizeLimits(context, inventory, pool, family);
    const refusal = whyNotOrder(context, pool, { family, limits, objection: this.#unclaimed });
    if (refusal) return refusal;
    if (pool.provider.provider.api) return { limits, mostUsable: () => Infinity };
    const space = (): RangeSet => freeSpace(context, inventory, pool, family, limits.smallest);
    return { limits, mostUsable: once(() => carvedCapacity(context, pool, space())) };
  }
}

/** A withdrawn block that is retired, unattached, or from where the pool no longer orders, is left to be released. */
function isReusable(context: PlanContext, pool: Pool, block: BlockRecord): boolean {
  if (isRetired(pool.policy, block) || isSeenUnattached(context, block) || misfitOf(pool, block) !== undefined)
    return false;
  const { excluded, cutOff } = offLimitsIn(pool, block);
  return excluded.length + cutOff.length === 0 && capacityOf(context, pool, block) > 0;
}

/** By pool. */
export type Capacities = ReadonlyMap<string, Readonly<Record<Family, Capacity>>>;
