// An annotation on the pool object that says which entries are ours. It is written with the entries, so it is right even
// when the ledger is lost or comes from a backup, and it is all that tells a carved block from a hand-written entry.
import * as z from 'zod';
import { formatRange, parseRange, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { JsonPatchStep } from '../kube/cluster.ts';
import { storedJson } from '../schema/validate.ts';

export const ENTRY_NOTES = 'applied.poolsync.io/entries';

export interface EntryNote {
  /** From ranges that nobody else records. */
  readonly carved: RangeSet;
  /** From blocks that a provider lists. */
  readonly granted: RangeSet;
  /** From the pool's `addresses`. */
  readonly own: RangeSet;
}

/** By pool. */
export type EntryNotes = ReadonlyMap<string, EntryNote>;

const ranges = z
  .array(z.string())
  .default([])
  .transform((texts) => new RangeSet(texts.flatMap((text) => parseRange(text) ?? [])));
const stored = z.record(z.string(), z.object({ carved: ranges, granted: ranges, own: ranges }));

/** The text that each was read from. */
const sources = new WeakMap<EntryNotes, string>();

/** Notes that cannot be read count as none. */
export function readNotes(
  annotations: Readonly<Record<string, string>> | undefined,
  previous?: EntryNotes,
): EntryNotes {
  const text = annotations?.[ENTRY_NOTES] ?? '{}';
  // MetalLB writes a pool's status for each address that it gives out, so the same notes come again and again.
  if (previous && sources.get(previous) === text) return previous;
  const notes = new Map(Object.entries(storedJson(stored, text) ?? {}));
  sources.set(notes, text);
  return notes;
}

/** What a write leaves in a pool. Entries outside `written` stay as they are. */
interface NotedWrite {
  readonly policy: { readonly name: string };
  readonly entries: readonly Range[];
  readonly written: RangeSet;
  /** Left out, the old note goes on. */
  readonly note?: EntryNote;
}

/** The annotation's value after these writes. */
export function writeNotes(before: EntryNotes, writes: readonly NotedWrite[]): string {
  const notes = new Map(before);
  for (const { policy, entries, written, note } of writes) {
    const old = before.get(policy.name);
    const leaving = written.without(new RangeSet(entries));
    // Addresses of a block that are not in the pool are not noted, or an entry of the user's might pass for them.
    const listed = (kind: keyof EntryNote): RangeSet => {
      const staying = old?.[kind].without(leaving) ?? new RangeSet();
      return note ? new RangeSet(staying.with(entries).ranges.flatMap((each) => note[kind].inside(each))) : staying;
    };
    if (note ?? old)
      notes.set(policy.name, { carved: listed('carved'), granted: listed('granted'), own: listed('own') });
  }
  const entriesOf = new Map(writes.map(({ policy, entries }) => [policy.name, entries]));
  const pools = [...notes].map(([pool, note]) => {
    // The guard knows an entry by its first address, so neighbouring entries are noted apart.
    const entries = entriesOf.get(pool) ?? [];
    const texts = (set: RangeSet): string[] | undefined =>
      set.size > 0n
        ? [...set.without(new RangeSet(entries)).ranges, ...entries.flatMap((entry) => set.inside(entry))].map(
            formatRange,
          )
        : undefined;
    return [pool, { carved: texts(note.carved), granted: texts(note.granted), own: texts(note.own) }];
  });
  return JSON.stringify(Object.fromEntries(pools));
}

/** A JSON patch cannot add a key to a map that is missing. The test keeps it from replacing one that has just been made. */
export function annotating(hasAnnotations: boolean, annotations: Record<string, string>): JsonPatchStep[] {
  const path = '/metadata/annotations';
  if (!hasAnnotations) {
    return [
      { op: 'test', path, value: null },
      { op: 'add', path, value: annotations },
    ];
  }
  return Object.entries(annotations).map(([key, value]) => ({
    op: 'add',
    path: `${path}/${key.replace('/', '~1')}`,
    value,
  }));
}
