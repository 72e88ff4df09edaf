// How much is remembered. Any team can create and delete Services without end, and must not get addresses or room in the
// ledger by it. docs/limits.md lists these numbers.
import { append, gather, sum } from '../../core/collections.ts';
import { conditionOn } from '../../core/condition.ts';
import { bytesOf, type Ledger, type Remembered, roomForMemory } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import { reservationsIn } from './reservations.ts';

/** Addresses that were only held by request cost no block, so even the smallest namespace may leave this many. */
const LEAST_REQUESTED = 16;
const MOST_SHARERS = 100;

/** A namespace leaves no more addresses behind than it has held at one time. Beyond that, the oldest is forgotten. */
export function withinBounds(all: readonly Remembered[], before: readonly Remembered[]): readonly Remembered[] {
  const left = byNamespace(oldestFirst(all));
  if (left.size === 0) return all;
  const [earlier, present] = [byNamespace(before), byNamespace(all)];
  const replaced = new Map<Remembered, Remembered | undefined>();
  for (const [namespace, notes] of left) {
    const peak = Math.max(peakOf(earlier.get(namespace) ?? []), peakOf(present.get(namespace) ?? []));
    const sharers = new Map<Remembered['address'], Remembered[]>();
    for (const note of notes.toReversed()) append(sharers, note.address, note);
    for (const [place, group] of [...sharers.values()].entries()) {
      for (const [index, note] of group.entries()) {
        const by = place < peak ? note.by : undefined;
        const requested = place < Math.max(peak, LEAST_REQUESTED) ? note.requested : undefined;
        if (index >= MOST_SHARERS || !(by ?? requested)) replaced.set(note, undefined);
        else if (by !== note.by || note.peak === undefined) replaced.set(note, { ...note, by, requested, peak });
      }
    }
  }
  return all.map((each) => (replaced.has(each) ? replaced.get(each) : each)).filter((each) => each !== undefined);
}

function peakOf(notes: readonly Remembered[]): number {
  const held = notes.filter(({ since, by }) => since === undefined && by !== 'reservation');
  return notes.reduce((most, { peak = 0 }) => Math.max(most, peak), new Set(held.map(({ address }) => address)).size);
}

/** Those whose Services have gone. */
export function oldestFirst(all: readonly Remembered[]): Remembered[] {
  return all.filter(({ since }) => since !== undefined).sort((a, b) => (a.since ?? 0) - (b.since ?? 0));
}

/** Left out first is what the cluster or the config would tell again after a restart. Within that, namespaces take turns. */
export function fittedToLedger(
  { policies, decide, ledgerRef }: PlanContext,
  whole: Ledger,
): { ledger: Ledger; unstored: Remembered[] } {
  const all = gather(whole, ({ remembered }) => remembered);
  let room = roomForMemory(whole);
  if (sum(all.map(bytesOf)) <= room) return { ledger: whole, unstored: [] };
  const isOnlyHere = ({ by, service }: Remembered): boolean =>
    by === 'reservation' && reservationsIn(policies).get(service)?.addresses.length === 0;
  const rankOf = (note: Remembered): number =>
    isOnlyHere(note) ? 0 : note.since !== undefined ? 1 : note.by === 'reservation' ? 2 : 3;
  const unstored = gather([0, 1, 2, 3], (rank) =>
    inTurns([...byNamespace(all.filter((each) => rankOf(each) === rank)).values()]),
  ).filter((each) => (room -= bytesOf(each)) < 0);
  if (unstored.some(isOnlyHere)) {
    const message = 'The ledger has no room for every reservation without an address, so a restart may lose some.';
    decide.condition(
      conditionOn(ledgerRef, { reason: 'LedgerFull', message, fix: 'Give reservations their addresses.' }),
    );
  }
  const leftOut = new Set(unstored);
  return {
    ledger: whole.map((record) => ({ ...record, remembered: record.remembered.filter((each) => !leftOut.has(each)) })),
    unstored,
  };
}

/** The first of each group, then the second of each, and so on. By name, so that every pass makes the same choice. */
function inTurns(groups: Remembered[][]): Remembered[] {
  const compare = (a: Remembered, b: Remembered): number =>
    a.service === b.service ? Number(a.address - b.address) : a.service < b.service ? -1 : 1;
  const turns = new Map<number, Remembered[]>();
  for (const group of groups) for (const [turn, each] of group.sort(compare).entries()) append(turns, turn, each);
  return gather([...turns.values()], (turn) => turn.sort(compare));
}

function byNamespace(all: readonly Remembered[]): Map<string, Remembered[]> {
  const groups = new Map<string, Remembered[]>();
  for (const each of all) append(groups, each.service.slice(0, each.service.indexOf('/')), each);
  return groups;
}
