// One pass of a deliberate release, made on a fresh list. The ledger's states are the controller's own, so that
// either can go on where the other stopped: withdrawn, out of the pool for the grace, releasing, off the books.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { mayCall } from '../../plan/calls.ts';
import type { PoolDraft } from '../../plan/draft.ts';
import { DETACHING, isOwnedBy, type ProviderCall, type ProviderState, providerOf } from '../../providers/state.ts';
import { type BlockRecord, enter, type Ledger } from '../../ledger/types.ts';
import { isLeftover, isManaged } from '../../plan/policies.ts';
import { addressesOf, stateOf } from '../../plan/records.ts';
import type { Change, Publication } from '../../targets/contract.ts';
import { barePolicy, type Books, poolsListing } from './books.ts';
import { inventory, type Item, keyOf } from './inventory.ts';
import { type ControllerState, poolOf, refusals, useOf } from './refusals.ts';

export interface Outcome {
  readonly result: 'released' | 'refused' | 'kept' | 'failed';
  readonly reason: string;
}

export interface Job {
  /** Those without an outcome yet. */
  readonly items: readonly Item[];
  /** Whether the ledger has been told. */
  readonly hasBegun: boolean;
  readonly controller: ControllerState;
  readonly graceMs: number;
}

export interface ReleaseStep {
  /** Written first. Nothing below holds unless that succeeds. */
  readonly ledger: Ledger;
  readonly changes: readonly Change[];
  readonly calls: readonly ProviderCall[];
  /** By `keyOf`. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
  readonly wakeAt: number;
}

/** What a pass wants of one pool's entries. */
interface Edit {
  readonly leaving: Range[];
  readonly returning: Range[];
}

export function releaseStep(books: Books, job: Job): ReleaseStep {
  const { draft } = books;
  const { providers, cluster } = draft.input;
  const current = new Map(inventory(providers, books).map((item) => [keyOf(item), item]));
  const items = job.items.map((item) => current.get(keyOf(item)) ?? item);
  const objections = job.hasBegun
    ? []
    : refusals(items, { cluster: cluster.id, providers, books, controller: job.controller });

  const edits = new Map<PoolDraft, Edit>();
  const outcomes = new Map<string, Outcome>();
  for (const [index, item] of items.entries()) {
    const pool = poolOf(books, item);
    const record = pool?.book.blocks.find((each) => keyOf(each) === keyOf(item));
    const reason = objections[index];
    let outcome: Outcome | undefined;
    if (reason !== undefined) {
      outcome = { result: 'refused', reason };
    } else if (pool && record) {
      const edit = edits.get(pool) ?? { leaving: [], returning: [] };
      edits.set(pool, edit);
      outcome = advance({ books, job, pool, record, item, edit });
    } else {
      outcome = current.has(keyOf(item))
        ? { result: 'failed', reason: 'it has left the ledger, yet its provider still shows it: try again' }
        : { result: 'released', reason: 'it is gone already' };
    }
    if (outcome) outcomes.set(keyOf(item), outcome);
  }

  const changes = changesFor(books, edits);
  for (const item of items) {
    const [listedIn] = poolsListing(books, item.cidr);
    if (listedIn === undefined || outcomes.has(keyOf(item)) || draft.calls.length > 0) continue;
    if (changes.some(({ pools }) => pools.includes(listedIn))) continue;
    const reason = `its entry cannot be taken out of pool ${listedIn}: see \`poolsync doctor\``;
    outcomes.set(keyOf(item), { result: 'failed', reason });
  }
  return { ledger: ledgerOf(books, edits), changes, calls: draft.calls, outcomes, wakeAt: draft.wakeAt };
}

interface Subject {
  readonly books: Books;
  readonly job: Job;
  readonly pool: PoolDraft;
  readonly record: BlockRecord;
  readonly item: Item;
  readonly edit: Edit;
}

function advance(subject: Subject): Outcome | undefined {
  const { books, job, pool, record, item, edit } = subject;
  const { draft } = books;
  const owner = { cluster: draft.input.cluster.id, pool: pool.name };
  if (record.state !== 'withdrawn' && record.state !== 'releasing') {
    if (job.hasBegun && record.state !== 'gone') return { result: 'kept', reason: 'the controller has put it back' };
    // A reservation that was never granted has been in no pool, and needs no grace.
    const isUngranted = record.state === 'pending' || record.state === 'denied';
    if (isUngranted && item.block) Object.assign(record, addressesOf(item.block));
    enter(record, isUngranted ? 'releasing' : 'withdrawn', draft.now);
  }

  const facts = record.kind === 'carved' ? undefined : providerOf(record, draft.input.providers);
  const sighting = facts?.observed.get(record.id);
  const isListed = poolsListing(books, item.cidr).length > 0;
  const isLost = sighting && (!sighting.block || !isOwnedBy(sighting.block, owner));
  if (isLost && !isListed) {
    strikeOff(pool, record);
    return sighting.block
      ? { result: 'refused', reason: "it no longer carries this pool's tags, and has only been taken out of the pool" }
      : { result: 'released', reason: `${record.provider} has taken it back` };
  }
  const failure = facts && failureOf(facts, record.id);
  if (failure !== undefined) return { result: 'failed', reason: `${failure}. Run this again to finish` };

  const use = useOf(books, item);
  if (use !== undefined) return putBack(subject, facts, use);
  if (isListed) {
    enter(record, 'withdrawn', record.since);
    edit.leaving.push(...record.usable);
    return undefined;
  }
  if (record.state === 'withdrawn' && !draft.hasReached((record.timer ??= draft.now) + job.graceMs)) return undefined;
  if (!facts) {
    strikeOff(pool, record);
    return { result: 'released', reason: 'its addresses are free again' };
  }
  if (mayCall(draft, facts, record.id)) {
    // Renewed on every try, so that each is preceded by a conditional write of the ledger.
    enter(record, 'releasing', draft.now);
    draft.calls.push({ type: 'release', provider: facts.name, subject: record.id, owner });
  }
  return undefined;
}

/** What ends the tries at a block. The pause while it detaches does not. */
export function failureOf({ backoffs, outage }: ProviderState, id: string): string | undefined {
  const setback = backoffs.get(id);
  return (setback && setback.reason !== DETACHING ? setback : outage)?.message;
}

function putBack(
  { books, pool, record, edit }: Subject,
  facts: ProviderState | undefined,
  use: string,
): Outcome | undefined {
  const { draft } = books;
  const sighting = facts?.observed.get(record.id);
  // After a try at releasing it, only a direct read shows what is left of it.
  if (facts && (!sighting || (sighting.block && !sighting.direct))) {
    draft.calls.push({ type: 'read', provider: facts.name, subject: record.id });
    return undefined;
  }
  const state = !sighting ? 'active' : sighting.block ? stateOf(sighting.block) : 'gone';
  enter(record, state, draft.now);
  // The settings of a leftover pool went with its object, and default ones could hand its addresses to anybody.
  const hasPlace =
    pool.object.exists || pool.object.mayBeEmptied || (isManaged(books.policies, pool.name) && pool.policy.declared);
  if (state !== 'active' || !hasPlace)
    return { result: 'kept', reason: `${use}. The controller publishes it again once it manages pool ${pool.name}` };
  const listed = new RangeSet(draft.input.observation.listings.map(({ range }) => range));
  const missing = new RangeSet(pool.book.entries).without(listed);
  edit.returning.push(...record.usable.flatMap((range) => missing.inside(range)));
  return { result: 'kept', reason: `${use}, so it is back in its pool` };
}

function strikeOff({ book }: PoolDraft, record: BlockRecord): void {
  const released = new RangeSet(record.usable);
  book.blocks = book.blocks.filter((each) => each !== record);
  book.entries = book.entries.flatMap((entry) => released.outside(entry));
}

/** Only entries change. The one exception is a pool of ours, which goes with its last entry and comes back with its first. */
function changesFor({ draft }: Books, edits: ReadonlyMap<PoolDraft, Edit>): Change[] {
  const publications = [...edits].flatMap(([{ name, object, policy, book }, { leaving, returning }]): Publication[] => {
    if (leaving.length + returning.length === 0) return [];
    const written = new RangeSet([...leaving, ...returning]);
    const isEmptied = returning.length === 0 && object.entries.every((entry) => written.covers(entry));
    const applied = object.exists ? barePolicy(name, isEmptied && object.ours) : policy;
    return [{ policy: applied, entries: returning, written, created: book.created ?? false, reserved: false }];
  });
  const { observation, cluster } = draft.input;
  const model = observation.model(
    publications.map(({ policy }) => policy),
    cluster.families,
  );
  return model.changes(publications).filter(({ pools }) => pools.length > 0);
}

/** Other managed pools' books are the controller's business, unless the whole ledger is being rebuilt. */
function ledgerOf(books: Books, edits: ReadonlyMap<PoolDraft, Edit>): Ledger {
  const stored = books.draft.input.ledger;
  const isTouched = (pool: PoolDraft): boolean => !stored || edits.has(pool) || isLeftover(books.policies, pool.name);
  const touched = new Map(books.pools.filter(isTouched).map(({ name, book }) => [name, book]));
  return books.draft.books.flatMap(({ name }) => {
    const book = touched.get(name);
    if (!book) return stored?.find((each) => each.name === name) ?? [];
    return book.blocks.length + book.intents.length + book.entries.length > 0 ? book : [];
  });
}
