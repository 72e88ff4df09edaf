// The working state of one planning pass. It is built from copies, so planning changes nothing that it is given.
import { formatRange, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { sum } from '../core/collections.ts';
import type { Config } from '../config/config.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import type { ClusterIdentity } from '../kube/identity.ts';
import type { Model, Notice, Observation, PoolObject, PoolPolicy } from '../targets/contract.ts';
import type { Action } from '../core/action.ts';
import type { Cause } from '../core/condition.ts';
import type { ProviderCall, ProviderState } from '../providers/state.ts';
import { type BlockRecord, type PoolRecord, type Ledger, LEDGER_CAPACITY } from '../ledger/types.ts';
import type { Pace } from './ordering.ts';
import type { Queue } from './queue.ts';

export interface PlanInput {
  readonly config: Config;
  readonly cluster: ClusterIdentity;
  readonly observation: Observation;
  /** Whether the observation was listed just now. Nothing leaves a pool or goes back to a provider otherwise. */
  readonly isFresh: boolean;
  /** Undefined when there is none. */
  readonly ledger: Ledger | undefined;
  readonly ledgerRef: ObjectRef;
  readonly providers: readonly ProviderState[];
  /** The pools whose last write failed, and why, unless it was a mere conflict. */
  readonly unwritable: ReadonlyMap<string, Cause | undefined>;
  readonly memory: Memory | undefined;
  readonly now: number;
  newOrderId(): string;
}

/** Handed from one pass to the next. Losing it costs a batch or a nudge, never an address. */
export interface Memory {
  readonly queue: Queue;
  readonly paces: ReadonlyMap<string, Pace>;
}

export class Draft {
  readonly input: PlanInput;
  readonly now: number;
  readonly model: Model;
  readonly books: PoolRecord[];
  /** Every address that any Service holds, shows or asks for. */
  readonly mentioned: RangeSet;
  readonly actions: Action[] = [];
  readonly calls: ProviderCall[] = [];
  readonly notices: Notice[] = [];
  wakeAt = Infinity;
  /** Whether something is about to happen without outside help. */
  isUnderWay = false;
  needsFreshView = false;
  #held: RangeSet | undefined;

  constructor(input: PlanInput, model: Model) {
    this.input = input;
    this.now = input.now;
    this.model = model;
    this.books = (input.ledger ?? []).map((book) => ({
      ...book,
      blocks: book.blocks.map((block) => ({ ...block })),
      intents: [...book.intents],
    }));
    this.mentioned = RangeSet.of(input.observation.services.flatMap(({ mentioned }) => mentioned));
  }

  get held(): RangeSet {
    return (this.#held ??= RangeSet.of(this.input.observation.services.flatMap(({ held }) => held)));
  }

  get ledgerRoom(): number {
    return LEDGER_CAPACITY - sum(this.books.map(({ blocks, intents }) => blocks.length + intents.length));
  }

  /** `facts` are of the provider that its new orders go to. */
  open(policy: PoolPolicy, facts: ProviderState): PoolDraft {
    const { name } = policy;
    let book = this.books.find((each) => each.name === name);
    if (!book) this.books.push((book = { name, blocks: [], intents: [], entries: [] }));
    return { name, policy, book, facts, object: this.input.observation.pool(name), inDoubt: false };
  }

  /** Whether `time` has come. If not, a pass is due then. */
  hasReached(time: number): boolean {
    if (time > this.now) this.wakeAt = Math.min(this.wakeAt, time);
    return time <= this.now;
  }

  /** Whether a short wait is still on, which `run --once` sits out. */
  waitsUntil(time: number): boolean {
    const isWaiting = !this.hasReached(time);
    this.isUnderWay ||= isWaiting;
    return isWaiting;
  }

  /** Whether a step that takes addresses away may be made now. If not, the pass is repeated on a fresh list. */
  isConfirmed(): boolean {
    this.needsFreshView ||= !this.input.isFresh;
    return this.input.isFresh;
  }

  /** Everything in the ledger, of any pool. */
  recorded(): Range[] {
    return this.books.flatMap(({ blocks, intents }) => [
      ...blocks.flatMap(({ cidr }) => cidr ?? []),
      ...intents.flatMap(({ at }) => at ?? []),
    ]);
  }

  /** In anybody's pool or in the ledger. */
  spokenFor(): RangeSet {
    return new RangeSet([...this.input.observation.listings.map(({ range }) => range), ...this.recorded()]);
  }
}

/** One managed pool within a pass. */
export interface PoolDraft {
  readonly name: string;
  readonly policy: PoolPolicy;
  readonly object: PoolObject;
  readonly book: PoolRecord;
  /** Of the provider that new orders go to. */
  readonly facts: ProviderState;
  /** The provider may hold blocks for it that are not on the books yet, so nothing is ordered. */
  inDoubt: boolean;
  /** Becomes the book's `trouble`. */
  trouble?: Cause;
}

export function act(draft: Draft, type: Action['type'], pool: PoolDraft, block: BlockRecord, reason: string): void {
  draft.actions.push({ type, pool: pool.name, subject: nameOf(block), reason });
}

export function notify(draft: Draft, pool: PoolDraft, { reason, message }: Cause): void {
  draft.notices.push({ scope: pool.object.ref, reason, message });
}

export function nameOf({ cidr, id }: BlockRecord): string {
  return cidr ? formatRange(cidr) : `reservation ${id}`;
}
