// One managed pool as the speakers will see it: what may be added to it, and which of poolsync's writes to undo.
import { isDeepStrictEqual } from 'node:util';
import { type Family, familyOf } from '../../addresses/address.ts';
import { overlaps, type Range } from '../../addresses/range.ts';
import type { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import type { Change, Publication } from '../contract.ts';
import { describeRanges, rangesOf } from '../entry-list.ts';
import { type Advertising, advertisingOf } from './advertisement.ts';
import type { Advertisement, PoolRecord, PoolShape } from './objects.ts';
import type { MetalLbPolicy } from './pool-settings.ts';
import {
  aggregateSize,
  aggregationFault,
  familiesIn,
  familyFault,
  type Fault,
  poolFault,
  selecting,
  titleOf,
} from './speaker-rules.ts';
import { type MetalLbState, poolRef } from './state.ts';
import { blames, circumstancesOf, namedEntries, type Note, noteChange } from './undo.ts';
import type { ManagedPool } from './writer.ts';

export interface ShapedPool {
  readonly policy: MetalLbPolicy;
  readonly shape: PoolShape;
}

/** What all pools of a pass share. */
export interface Surroundings {
  readonly state: MetalLbState;
  /** The speakers may be in native mode, and nothing shows that they take IPv6. */
  readonly isIpv6InDoubt: boolean;
  /** Those of MetalLB's objects that poolsync does not write. */
  readonly othersObjects: unknown;
  /** Of all Services. */
  readonly addresses: (by: 'held' | 'mentioned') => RangeSet;
}

export class AnnouncedPool implements ManagedPool {
  readonly policy: MetalLbPolicy;
  readonly ref: ObjectRef;
  readonly live: PoolRecord | undefined;
  readonly entries: readonly Range[];
  readonly shape: PoolShape;
  readonly keepsLabels: boolean;
  readonly advertising: Advertising;
  /** The advertisements that select the pool now. They count too, since the write that ends that may come late. */
  readonly standing: readonly Advertisement[];
  /** The API server's, of the pool's advertisement. */
  readonly refusal: Cause | undefined;
  /** Why the speakers would not take a further entry of this family. */
  readonly whyNotFamily = cached((family: Family) => this.#undoneIn(family) ?? this.#predictedFor(family));

  readonly #surroundings: Surroundings;
  readonly #labelFault: Fault | undefined;
  /** Only while it holds. */
  readonly #note: Note | undefined;

  constructor({ policy, shape }: ShapedPool, surroundings: Surroundings, refusal: Cause | undefined) {
    const { state } = surroundings;
    const live = state.pools.get(policy.name);
    const note = state.notes?.byPool.get(policy.name);
    this.#surroundings = surroundings;
    this.policy = policy;
    this.ref = poolRef(state, policy.name);
    this.live = live;
    this.entries = rangesOf(live?.entries ?? []);
    this.refusal = refusal;
    this.standing = selecting(state.advertisements, live ?? shape);
    this.#labelFault = live && this.#relabellingFault(live, shape);
    this.shape = live && this.#labelFault ? { ...shape, labels: live.labels } : shape;
    this.keepsLabels = this.#labelFault !== undefined;
    this.#note = note && note.circumstances === this.#circumstances() ? note : undefined;
    this.advertising = advertisingOf(policy, this.shape, this.entries, state, this.#note);
  }

  whyNotGrow(family: Family): Cause | undefined {
    return this.refusal ?? this.advertising.rejected ?? this.whyNotFamily(family);
  }

  /** An entry that a Service holds goes in whatever the speakers make of it, or MetalLB would renumber that Service. */
  whyNotAdd(entry: Range): Cause | undefined {
    const cause = this.#whyTooSmall(entry) ?? this.whyNotGrow(familyOf(entry.first));
    return cause && !this.#surroundings.addresses('held').overlaps(entry) ? cause : undefined;
  }

  whyNotKeep(entry: Range, isListed: boolean): Cause | undefined {
    const family = familyOf(entry.first);
    if (isListed) {
      const isNoted = this.#note?.entries.some((each) => overlaps(each, entry));
      return isNoted && this.#mayLeave(entry) ? this.whyNotFamily(family) : undefined;
    }
    const cause = this.#whyTooSmall(entry) ?? this.whyNotFamily(family);
    return cause && !this.#surroundings.addresses('held').overlaps(entry) ? cause : undefined;
  }

  smallestEntry(family: Family): number {
    return Math.max(1, ...[...this.advertising.inForce, ...this.standing].map((each) => aggregateSize(each, family)));
  }

  /** What is held back or undone. A refusal by the API server is reported by whoever met it. */
  causes(): (Cause | undefined)[] {
    const { heldBack, rejected } = this.advertising;
    const fault = this.#labelFault;
    const labels: Cause | undefined = fault && {
      reason: 'SettingHeldBack',
      message: `The new labels of pool ${this.policy.name} are held back, because every speaker would reject them: ${fault.message}.`,
      fix: fault.fix,
    };
    const undone = familiesIn(this.#note?.entries ?? []).map(this.whyNotFamily);
    return [heldBack, this.refusal ? undefined : rejected, labels, ...undone];
  }

  /** Notes what the speakers' errors name of poolsync's writes, or drops a note that no longer holds. */
  noteChanges({ written }: Publication): Change[] {
    const { namespace, notes, speakers } = this.#surroundings.state;
    const [{ name }, before] = [this.policy, this.#note];
    if (!notes) return [];
    for (const verdict of speakers.rejections ?? []) {
      // The error stands for a moment after the undoing.
      if (verdict.error === before?.error) continue;
      const noted = before?.entries ?? [];
      const named = namedEntries(verdict.error, this.entries).filter(
        (entry) => written.covers(entry) && this.#mayLeave(entry) && !noted.some((each) => overlaps(each, entry)),
      );
      const blamed =
        before?.advertisement === undefined && this.advertising.existing.find((each) => blames(verdict, name, each));
      if (!blamed && named.length === 0) continue;
      const next = {
        circumstances: this.#circumstances(),
        error: verdict.error,
        // Where the advertisement is at fault, an error may name an entry that is sound without it.
        entries: blamed ? noted : [...noted, ...named],
        advertisement: blamed ? blamed.previous : before?.advertisement,
      };
      return [noteChange(namespace, notes, name, { before, next })];
    }
    return !before && notes.byPool.has(name) ? [noteChange(namespace, notes, name, {})] : [];
  }

  #circumstances(): string {
    return circumstancesOf(this.policy, this.#surroundings.othersObjects);
  }

  /** A pool of the user's own is never emptied. */
  #mayLeave(entry: Range): boolean {
    const hasOther = this.entries.some(
      (each) => !overlaps(each, entry) && !this.#note?.entries.some((noted) => overlaps(noted, each)),
    );
    return (this.policy.declared || hasOther) && !this.#surroundings.addresses('mentioned').overlaps(entry);
  }

  /** New labels can bring the pool under somebody else's advertisement. */
  #relabellingFault(live: PoolRecord, shape: PoolShape): Fault | undefined {
    if (isDeepStrictEqual(live.labels, shape.labels)) return undefined;
    const { advertisements, speakers } = this.#surroundings.state;
    if (poolFault(live.name, this.entries, this.standing, speakers)) return undefined;
    return poolFault(live.name, this.entries, selecting(advertisements, shape), speakers);
  }

  #whyTooSmall(entry: Range): Cause | undefined {
    const fault = aggregationFault(entry, [...this.advertising.inForce, ...this.standing]);
    const message = `${fault?.message ?? ''}, so every speaker would reject it.`;
    return fault && { reason: 'AggregationLength', message, fix: fault.fix };
  }

  #predictedFor(family: Family): Cause | undefined {
    const { state, isIpv6InDoubt } = this.#surroundings;
    const faultUnder = (advertisements: readonly Advertisement[]): Fault | undefined =>
      familyFault(this.policy.name, [family], advertisements, state.speakers);
    const fault = faultUnder(this.advertising.inForce) ?? faultUnder(this.standing);
    if (fault) return this.#closed(family, `every speaker would reject its whole config: ${fault.message}`, fault.fix);

    const routed = this.advertising.inForce.find(({ protocol }) => protocol === 'bgp');
    if (family !== 6 || !isIpv6InDoubt || !routed) return undefined;
    return this.#closed(
      family,
      `${titleOf(routed)} selects it, native BGP mode does not support IPv6, and poolsync cannot read the speakers' mode`,
      "Set target.bgpMode, or let poolsync list and watch the DaemonSets in MetalLB's namespace.",
    );
  }

  /** A speaker has rejected an entry of this family, and would reject the next as well. */
  #undoneIn(family: Family): Cause | undefined {
    const isOfFamily = ({ first }: Range): boolean => familyOf(first) === family;
    const undone = this.#note?.entries.filter(isOfFamily) ?? [];
    if (this.#note && undone.length > 0) {
      return this.#closed(
        family,
        `MetalLB's speakers rejected ${describeRanges(undone)}: ${this.#note.error}`,
        "Correct that. poolsync tries again when the pool's settings or MetalLB's objects change.",
      );
    }
    const { rejections = [] } = this.#surroundings.state.speakers;
    const verdict = rejections.find(({ error }) => namedEntries(error, this.entries).some(isOfFamily));
    return (
      verdict && this.#closed(family, `MetalLB's speakers reject an entry of it: ${verdict.error}`, 'Correct that.')
    );
  }

  #closed(family: Family, cause: string, fix: string): Cause {
    return {
      reason: 'NotAnnounceable',
      message: `Pool ${this.policy.name} gets no IPv${family} block, because ${cause}.`,
      fix,
    };
  }
}
