// What the pool object is to say about whose its entries are.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { EntryNote } from '../../targets/entry-notes.ts';
import type { Pool } from '../pool.ts';

export function noteOf({ record, object, synced, awaitsTakeOver }: Pool): EntryNote {
  // Until every block has been found, the old note may know more than the record.
  const old = synced && !awaitsTakeOver ? undefined : object.note;
  // A provider's entry that the record lacks stays noted while it stands there, or it would pass for hand-written.
  const standing = object.entries.filter((entry) => object.note?.granted.covers(entry));
  const addressesOf = (isCarved: boolean, noted: readonly Range[] = []): RangeSet => {
    const blocks = record.blocks.filter(({ kind }) => (kind === 'carved') === isCarved);
    return new RangeSet([...blocks.flatMap(({ usable }) => usable), ...noted]);
  };
  return {
    carved: addressesOf(true, old?.carved.ranges),
    granted: addressesOf(false, old?.granted.ranges ?? standing),
  };
}
