// Sorts a pool's entries into ours and other people's.
import { contains, type Range } from '../addresses/range.ts';
import { lookupBy } from '../addresses/range-index.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { gather, perObject } from '../core/collections.ts';
import type { BlockRecord, Remembered } from '../ledger/types.ts';
import type { PlanContext } from './context.ts';
import { offeredAddresses } from './own-addresses.ts';
import type { Policies } from './policies.ts';
import type { Pool, PoolEntries, TrackedPool } from './pool.ts';

export function entriesOf(context: PlanContext, { name, policy, object, record }: TrackedPool): PoolEntries {
  const written = writtenTo(object, record);
  const isOurs = ({ pool, range }: { pool: string; range: Range }): boolean => pool === name && written.covers(range);
  const listedNear = (range: Range, ours: boolean): Range[] =>
    context
      .listingsNear(range)
      .filter((listing) => isOurs(listing) === ours)
      .map((listing) => listing.range);
  const live = new RangeSet(written.ranges.flatMap((range) => listedNear(range, true)));
  const foreign = lookupBy((range) => listedNear(range, false));
  const leftOut = context.model.leaveOut(name);
  const listed = new RangeSet(
    policy.declared ? [...record.addresses, ...policy.addresses, ...(object.note?.own.ranges ?? [])] : [],
  );
  const isOwn = (entry: Range): boolean => policy.isTakingOver || listed.covers(entry);
  const unwritten = object.entries.filter((entry) => !written.covers(entry));
  return {
    written,
    live,
    foreign,
    own: unwritten.filter(isOwn),
    handWritten: unwritten.filter((entry) => !isOwn(entry)),
    // An overlap that somebody else has made is theirs to mend: taking our entry out could evict its holders.
    barred: lookupBy((range) => [
      ...listedNear(range, false).flatMap((each) => live.outside(each)),
      ...leftOut.inside(range),
    ]),
  };
}

/** An entry leaves the record once it is withheld. If its write was still under way then, only the note knows of it. */
function writtenTo({ entries, note }: TrackedPool['object'], record: TrackedPool['record']): RangeSet {
  const recorded = new RangeSet(record.entries);
  const noted = entries.filter(
    (entry) => !recorded.covers(entry) && (note?.carved.covers(entry) === true || note?.granted.covers(entry)),
  );
  if (noted.length === 0) return recorded;
  const usable = new RangeSet(gather(record.blocks, (block) => block.usable));
  return recorded.with(noted.filter((entry) => usable.covers(entry)));
}

/** Whether an entry of ours still lists an address of this block. */
export function standsInPool({ entries }: Pool, { usable }: BlockRecord): boolean {
  return usable.some((range) => entries.live.overlaps(range));
}

/** Whether a Service, `keep`, a memory, a pool's `addresses` or somebody else's entry still counts on an address of this block. */
export function isInUse(context: PlanContext, { policy, entries, record }: Pool, block: BlockRecord): boolean {
  const { cidr } = block;
  if (!cidr) return false;
  const { reservation, remember } = promisedIn(record.remembered);
  const isKept =
    policy.keep.some((address) => contains(cidr, address)) ||
    reservation.overlaps(cidr) ||
    (block.state !== 'draining' && remember.overlaps(cidr));
  return isKept || context.mentioned.overlaps(cidr) || entries.foreign.overlaps(cidr) || isListedAsOwn(context, block);
}

const promisedIn = perObject((notes: readonly Remembered[]) => {
  const under = (setting: Remembered['by']): RangeSet =>
    RangeSet.of(notes.filter(({ by }) => by === setting).map(({ address }) => address));
  return { reservation: under('reservation'), remember: under('remember') };
});

/** Once a provider's block had left the ledger, a pool that lists it under `addresses` would publish what is no longer ours. */
export function isListedAsOwn({ policies }: PlanContext, { kind, cidr }: BlockRecord): boolean {
  return kind === 'ordered' && cidr !== undefined && allOwnAddresses(policies).overlaps(cidr);
}

const allOwnAddresses = perObject(
  ({ managed }: Policies) => new RangeSet(gather(managed, (policy) => offeredAddresses(policy).ranges)),
);

/** Whether every entry of ours may go. A user's own pool is never emptied, unless its load balancer allows that. */
export function mayBeEmptied({ policy, object, entries }: Pool): boolean {
  return policy.declared || object.mayBeEmptied || entries.handWritten.length > 0;
}
