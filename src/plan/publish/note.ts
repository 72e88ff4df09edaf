// What the pool object is to say about whose its entries are.
import { RangeSet } from '../../addresses/range-set.ts';
import type { EntryNote } from '../../targets/entry-notes.ts';
import type { Pool } from '../pool.ts';

export function noteOf({ record, object, synced, awaitsTakeOver }: Pool): EntryNote {
  // Until every block has been found, the old note may know more than the record.
  const old = synced && !awaitsTakeOver ? undefined : object.note;
  const addressesOf = (isCarved: boolean, noted: RangeSet | undefined): RangeSet => {
    const blocks = record.blocks.filter(({ kind }) => (kind === 'carved') === isCarved);
    return new RangeSet([...blocks.flatMap(({ usable }) => usable), ...(noted?.ranges ?? [])]);
  };
  return { carved: addressesOf(true, old?.carved), granted: addressesOf(false, old?.granted) };
}
