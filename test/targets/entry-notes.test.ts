import { expect, test } from 'vitest';
import { formatRange } from '../../src/addresses/range.ts';
import { ENTRY_NOTES, readNotes } from '../../src/targets/entry-notes.ts';

const noting = (carved: string) => ({ [ENTRY_NOTES]: JSON.stringify({ main: { carved: [carved] } }) });

test('notes are read again only when their text has changed', () => {
  const notes = readNotes(noting('10.0.0.0/30'));
  expect(readNotes(noting('10.0.0.0/30'), notes)).toBe(notes);
  expect(readNotes(noting('10.0.0.4/30'), notes).get('main').carved.ranges.map(formatRange)).toEqual(['10.0.0.4/30']);
  expect(readNotes({ [ENTRY_NOTES]: '{' }, notes).size).toBe(0);
  expect(readNotes(undefined, notes).size).toBe(0);
});
