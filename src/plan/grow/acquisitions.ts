// The particular blocks that one round of claims gets. Carved ones enter the records together at the end, and are only
// counted until then: copying and recounting a pool's record for each of thousands would stall the pass.
import { type Family, familyOf } from '../../addresses/address.ts';
import { type Range, sizeOf } from '../../addresses/range.ts';
import { firstReaching } from '../../addresses/range-set.ts';
import { append, cached, perObject } from '../../core/collections.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, type Pool, poolIn } from '../pool.ts';
import { carveBlocks, orderBlock, type WantedBlock } from './orders.ts';
import { type PoolLimits, sizeLimits } from './sizing.ts';

export class Acquisitions {
  #inventory: Inventory;
  readonly #context: PlanContext;
  /** Ascending. */
  readonly #ranges: Range[] = [];
  /** By pool. */
  readonly #toCarve = new Map<string, WantedBlock[]>();
  #blocksToCarve = 0;
  /** How many addresses are to be carved for a pool, or from a provider. */
  readonly #tally = cached<object, Record<Family, number>>(() => ({ 4: 0, 6: 0 }));
  readonly #limits = perObject((inventory: Inventory) =>
    cached((pool: Pool) => cached((family: Family) => sizeLimits(this.#context, inventory, pool, family))),
  );

  constructor(context: PlanContext, inventory: Inventory) {
    this.#context = context;
    this.#inventory = inventory;
  }

  get isEmpty(): boolean {
    return this.#ranges.length === 0;
  }

  pool(name: string): Pool {
    return poolIn(this.#inventory, name);
  }

  overlaps({ first, last }: Range): boolean {
    const next = this.#ranges[firstReaching(this.#ranges, first)];
    return next !== undefined && next.first <= last;
  }

  /** What is left of the pool's limits. */
  limits(pool: Pool, family: Family): PoolLimits {
    const limits = this.#limits(this.#inventory)(pool)(family);
    const providerRoom = limits.providerRoom - this.#tally(pool.provider)[family];
    const room = Math.min(providerRoom, limits.room - this.#tally(pool.policy)[family]);
    return { ...limits, providerRoom, room, mostBlocks: limits.mostBlocks - this.#blocksToCarve };
  }

  /** False if the provider cannot be called yet. */
  acquire({ name, policy, provider }: Pool, wanted: WantedBlock): boolean {
    const { cidr } = wanted;
    if (provider.provider.api) {
      const ordered = orderBlock(this.#context, this.#inventory, name, wanted);
      if (ordered === this.#inventory) return false;
      this.#inventory = ordered;
    } else {
      append(this.#toCarve, name, wanted);
      this.#blocksToCarve++;
      for (const owner of [policy, provider]) this.#tally(owner)[familyOf(cidr.first)] += Number(sizeOf(cidr));
    }
    this.#ranges.splice(firstReaching(this.#ranges, cidr.first), 0, cidr);
    return true;
  }

  /** Carves what has only been counted so far. */
  finish(): Inventory {
    let inventory = this.#inventory;
    for (const [name, wanted] of this.#toCarve) inventory = carveBlocks(this.#context, inventory, name, wanted);
    return inventory;
  }
}
