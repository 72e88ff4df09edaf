// One family of one pool within a pass: what is free, what waiting Services take of it, and how far it can grow.
import type { Family } from '../addresses/address.ts';
import { sizeOf, toCidrs } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { sum } from '../core/collections.ts';
import type { Demand } from '../targets/contract.ts';
import type { Cause } from '../core/condition.ts';
import { act, type Draft } from './draft.ts';
import type { Holdings } from './holdings.ts';
import { isExpected } from './intents.ts';
import { type BlockRecord, enter } from '../ledger/types.ts';
import { needOf, orderRefusal, sizeLimits, sizeRefusal } from './limits.ts';
import { type SizeLimits, sizeOrders, usableIn } from './sizing.ts';

/** By pool. */
export type Stocks = ReadonlyMap<string, Readonly<Record<Family, Stock>>>;

export class Stock {
  readonly holdings: Holdings;
  readonly family: Family;
  /** In the pool, or about to be written to it. */
  free: number;
  /** Ordered, and not here yet. */
  readonly incoming: number;
  taken = 0;
  /** How many should stay free. */
  headroom = 0;
  /** Lowered when other pools turn out to have room for what was placed here. */
  orderLimit = Infinity;

  readonly #draft: Draft;
  readonly #stall: Cause | undefined;
  readonly #withdrawn: BlockRecord[];
  #planned = 0;
  #nextStep: number | Cause | undefined;
  #bounds: { limits: SizeLimits; mostUsable: number } | Cause | undefined;

  /** `stall` stops orders, as the allocator is not using what there is. */
  constructor(draft: Draft, holdings: Holdings, family: Family, demand: Demand, stall: Cause | undefined) {
    const { name, book, policy } = holdings.pool;
    this.#draft = draft;
    this.#stall = stall;
    this.holdings = holdings;
    this.family = family;
    // A kept address is not meant for others, but once it is in the pool the allocator does not know that.
    this.free = demand.free(name, family, holdings.idleKept.without(holdings.live));
    const awaited = [
      ...book.intents.filter((intent) => !intent.at && isExpected(draft, intent)),
      ...book.blocks.filter(({ state }) => state === 'pending' || state === 'unattached'),
    ];
    const sizes = awaited.filter((each) => each.family === family).map(({ size }) => size);
    this.incoming = sum(sizes.map((size) => Math.max(0, usableIn([size], policy.offer))));
    this.#withdrawn = book.blocks.filter((block) => block.family === family && this.#isReusable(block));
  }

  /** Counting what is on its way and what this pass has planned. */
  get available(): number {
    return this.free + this.incoming + this.#planned - this.taken;
  }

  /** Usable addresses to order now. */
  get shortfall(): number {
    return Math.min(this.#planned, this.taken + this.headroom - this.free - this.incoming, this.orderLimit);
  }

  /** What would be free once the shortfall has been ordered, rounding included, were nothing taken. */
  get onceOrdered(): number {
    const { shortfall } = this;
    const limits = shortfall > 0 && sizeLimits(this.#draft, this.holdings.pool, this.family);
    const ordered = limits ? Math.min(this.#planned, usableIn(sizeOrders(shortfall, limits), limits)) : 0;
    return this.free + this.incoming + ordered;
  }

  get canReuse(): boolean {
    return this.#withdrawn.length > 0;
  }

  /** Why it cannot be ordered for, beyond what is planned. */
  get refusal(): Cause | undefined {
    const step = (this.#nextStep ??= this.#findNextStep());
    return typeof step === 'number' ? undefined : step;
  }

  take(): void {
    if (this.available <= 0) this.#grow();
    this.taken++;
  }

  #grow(): void {
    const block = this.#withdrawn.shift();
    if (block) {
      this.free += this.#capacityOf(block);
      enter(block, 'active', this.#draft.now);
      act(this.#draft, 'reuse', this.holdings.pool, block, 'it is needed again');
    } else if (!this.refusal) {
      this.#planned = this.#nextStep as number;
      this.#nextStep = undefined;
    }
  }

  /** Returns what keeps it from getting there. */
  growTo(available: number): Cause | undefined {
    while (this.available < available) {
      if (!this.canReuse && this.refusal) return this.refusal;
      this.#grow();
    }
    return undefined;
  }

  /** Where a block can be carved: in nobody's pool, and not held or asked for by any Service. */
  carvable(smallest: number): RangeSet {
    const { policy } = this.holdings.pool;
    const free = policy.offer.space.only(this.family).without(this.#draft.spokenFor()).without(this.#draft.mentioned);
    return new RangeSet(free.ranges.flatMap(toCidrs).filter((cidr) => sizeOf(cidr) >= smallest));
  }

  #findNextStep(): number | Cause {
    const bounds = (this.#bounds ??= this.#findBounds());
    if ('reason' in bounds) return bounds;
    const { pool } = this.holdings;
    const sizes = sizeOrders(this.#planned + 1, bounds.limits);
    const usable = usableIn(sizes, bounds.limits);
    if (usable <= this.#planned)
      return sizeRefusal(pool, this.family, bounds.limits, sizes.length >= bounds.limits.mostBlocks);
    if (bounds.mostUsable > this.#planned) return Math.min(usable, bounds.mostUsable);
    return {
      reason: 'Exhausted',
      message: `Provider ${pool.facts.name} has no IPv${this.family} block left for pool ${pool.name}. Add to its ranges, or free or share an address.`,
    };
  }

  #findBounds(): { limits: SizeLimits; mostUsable: number } | Cause {
    const { pool } = this.holdings;
    const refusal = orderRefusal(this.#draft, this.holdings, this.family, needOf(pool, this.family)) ?? this.#stall;
    if (refusal) return refusal;
    const limits = sizeLimits(this.#draft, pool, this.family);
    if (pool.facts.provider.api) return { limits, mostUsable: Infinity };
    return { limits, mostUsable: this.#draft.model.capacity(pool.name, this.carvable(limits.smallest)) };
  }

  /** A block from where the pool no longer orders is left to go. */
  #isReusable(block: BlockRecord): boolean {
    const { provider, observed } = this.holdings.pool.facts;
    if (block.state !== 'withdrawn' || block.source !== provider.source) return false;
    const isLocal = provider.api
      ? (observed.get(block.id)?.block?.local ?? true)
      : block.usable.every((range) => provider.offer.space.covers(range));
    return isLocal && this.#capacityOf(block) > 0;
  }

  #capacityOf(block: BlockRecord): number {
    return this.#draft.model.capacity(this.holdings.pool.name, new RangeSet(this.holdings.offeredBy(block)));
  }
}
