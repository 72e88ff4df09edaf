// A provider's books in memory: no idempotent create, a list that lags, approvals, and blocks that must be attached.
import { parseAddress } from '../../src/addresses/address.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import type { Block, Offer, Owner } from '../../src/providers/contract.ts';
import type { Clock } from './clock.ts';

export class Vendor {
  readonly offer: Offer;
  readonly blocks = new Map<string, Block>();

  listLagMs = 0;
  needsApproval = false;
  #clock: Clock;
  #past: { at: number; blocks: Block[] }[] = [];
  #count = 0;

  constructor(clock: Clock, { attaches = false, largestBlock = 16 } = {}) {
    this.#clock = clock;
    this.offer = {
      families: [4],
      smallestBlock: attaches ? 8 : 1,
      largestBlock,
      reservedPerBlock: attaches ? 3 : 0,
      billed: true,
      space: new RangeSet(),
    };
  }

  get attaches() {
    return this.offer.reservedPerBlock > 0;
  }

  /** When its books last changed. */
  get changedAt() {
    return this.#past.at(-1)?.at ?? -Infinity;
  }

  get nextId() {
    return `block-${this.#count + 1}`;
  }

  create(size: number, owner: Owner | undefined, tags: string[] = []) {
    const first = parseAddress('198.18.0.16')! + 256n * BigInt(++this.#count);
    const cidr = { first, last: first + BigInt(size - 1) };
    const usable = [this.attaches ? { first: first + 2n, last: cidr.last - 1n } : cidr];
    const state = owner && this.needsApproval ? 'pending' : owner && this.attaches ? 'unattached' : 'ready';
    return this.set({ id: `block-${this.#count}`, state, cidr, usable, owner, tags, local: true });
  }

  set(block: Block) {
    this.blocks.set(block.id, block);
    this.#remember();
    return block;
  }

  remove(id: string) {
    this.blocks.delete(id);
    this.#remember();
  }

  /** As things stood a while ago: new blocks are missing, and released ones still there. */
  list() {
    return this.#past.findLast(({ at }) => at <= this.#clock.now - this.listLagMs)?.blocks ?? [];
  }

  #remember() {
    this.#past.push({ at: this.#clock.now, blocks: [...this.blocks.values()] });
  }
}
