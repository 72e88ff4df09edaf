// Sorts a pool's entries into ours and other people's, and works out which addresses of our blocks belong in it.
import { isDeepStrictEqual } from 'node:util';
import { blockAround, contains, type Range, single } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Cause } from '../core/condition.ts';
import type { Draft, PoolDraft } from './draft.ts';
import type { BlockRecord } from '../ledger/types.ts';

export interface Addition {
  readonly block: BlockRecord;
  readonly range: Range;
}

export class Holdings {
  readonly pool: PoolDraft;
  /** Noted in the ledger as written by us. */
  readonly written: RangeSet;
  /** Written by us, and in the pool now. */
  readonly live: RangeSet;
  readonly handWritten: readonly Range[];
  /** In any pool, and not written by us to this one. */
  readonly foreign: RangeSet;
  /** Addresses under `keep` that no Service holds. */
  readonly idleKept: RangeSet;
  readonly #draft: Draft;
  readonly #barred: RangeSet;

  constructor(draft: Draft, pool: PoolDraft) {
    this.#draft = draft;
    this.pool = pool;
    this.written = new RangeSet(pool.book.entries);
    const [live, foreign]: [Range[], Range[]] = [[], []];
    for (const { pool: name, range } of draft.input.observation.listings) {
      (name === pool.name && this.written.covers(range) ? live : foreign).push(range);
    }
    this.live = new RangeSet(live);
    this.foreign = new RangeSet(foreign);
    this.handWritten = pool.object.entries.filter((entry) => !this.written.covers(entry));
    this.idleKept = new RangeSet(pool.policy.keep.filter((address) => !draft.held.has(address)).map(single));
    // An overlap that somebody else has made is theirs to mend: taking our entry out could evict its holders.
    this.#barred = this.foreign.without(this.live).with(draft.model.leaveOut(pool.name).ranges);
  }

  /** Whether anything or anybody still counts on an address of this block. */
  isInUse({ cidr }: BlockRecord): boolean {
    if (!cidr) return false;
    const isKept = this.pool.policy.keep.some((address) => contains(cidr, address));
    return isKept || this.#draft.mentioned.overlaps(cidr) || this.foreign.overlaps(cidr);
  }

  /** What the pool would gain from this block if it were active. */
  offeredBy(block: BlockRecord): Range[] {
    const { staying, additions } = this.#divide([block]);
    return [...staying, ...additions.map(({ range }) => range)];
  }

  /** The addresses of active blocks: already written, to be added, or kept out for a cause. */
  wanted(): { staying: Range[]; additions: Addition[]; objections: Cause[] } {
    const { blocks } = this.pool.book;
    const wanted = this.#divide(blocks.filter(({ state }) => state === 'active'));
    for (const block of blocks) if (block.state === 'gone') wanted.staying.push(...this.#remainsOf(block));
    return wanted;
  }

  /** All that the pool will hold once the fixed addresses that are on their way have come. */
  layout(): Range[] {
    const { staying, additions } = this.wanted();
    const claimed = this.pool.book.intents.flatMap(({ at }) => at ?? []);
    return [...this.handWritten, ...staying, ...additions.map(({ range }) => range), ...claimed];
  }

  /** Whether the pool holds these very addresses now. */
  isLaidOutAs(layout: readonly Range[]): boolean {
    return isDeepStrictEqual(new RangeSet(layout).ranges, new RangeSet(this.pool.object.entries).ranges);
  }

  #divide(blocks: readonly BlockRecord[]): { staying: Range[]; additions: Addition[]; objections: Cause[] } {
    const [staying, additions, objections]: [Range[], Addition[], Cause[]] = [[], [], []];
    for (const block of blocks) {
      for (const piece of block.usable.flatMap((range) => this.#barred.outside(range))) {
        staying.push(...this.written.inside(piece));
        for (const range of this.written.outside(piece)) {
          const objection = this.pool.policy.lockedBy ?? this.#draft.model.whyNotPublish(this.pool.name, range);
          if (objection) objections.push(objection);
          else additions.push({ block, range });
        }
      }
    }
    return { staying, additions, objections };
  }

  /** Of a block that is no longer ours, only addresses that Services hold stay in the pool, in entries large enough for it. */
  #remainsOf(block: BlockRecord): Range[] {
    const live = block.usable.flatMap((range) => this.live.inside(range));
    const size = BigInt(this.#draft.model.smallestEntry(this.pool.name, block.family));
    const held = new RangeSet(
      live
        .flatMap((range) => this.#draft.held.inside(range))
        .map(({ first, last }) => ({ first: blockAround(first, size).first, last: blockAround(last, size).last })),
    );
    const isOnlyEntry = !this.mayBeEmptied() && this.pool.book.blocks.every(({ state }) => state !== 'active');
    if (isOnlyEntry || live.every((range) => held.covers(range)) || !this.#draft.isConfirmed()) return live;
    return live.flatMap((range) => held.inside(range));
  }

  /** Whether every entry of ours may go. The user's own IPAddressPool is never emptied. */
  mayBeEmptied(): boolean {
    return this.pool.policy.declared || this.pool.object.mayBeEmptied || this.handWritten.length > 0;
  }
}
