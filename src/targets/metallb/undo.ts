// The net under the prediction. When a speaker's error names something that poolsync wrote, that is first noted in a
// ConfigMap, and the undoing follows from the note. So it outlasts the error, which the undoing ends, and a restart.
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { covers, formatRange, parseRange, type Range } from '../../addresses/range.ts';
import { CONFIG_MAP, type KubeObject, OUR_LABEL, type Resource } from '../../kube/cluster.ts';
import { storedJson } from '../../schema/validate.ts';
import type { Change, PoolPolicy } from '../contract.ts';
import { describeRanges } from '../entry-list.ts';
import { type AdvertisementRecord, PREVIOUS } from './objects.ts';
import { type Verdict, WANTED_TO_UNDO } from './speakers.ts';

const UNDONE_NAME = 'poolsync-undone';

/** An error that comes later than this after a write has another cause, and the advertisement may carry traffic. */
const BLAME_WINDOW_MS = 120_000;

const NOTE = z.object({
  /** A digest of the pool's settings and MetalLB's objects. The note holds only while that stays the same. */
  circumstances: z.string(),
  error: z.string(),
  entries: z.array(z.string()).transform((texts) => texts.flatMap((text) => parseRange(text) ?? [])),
  /** What the pool's advertisement goes back to. */
  advertisement: PREVIOUS.optional(),
});

export type Note = z.output<typeof NOTE>;

export interface Notes {
  /** Whether their ConfigMap does. */
  readonly exists: boolean;
  readonly byPool: ReadonlyMap<string, Note>;
}

export const NO_NOTES: Notes = { exists: false, byPool: new Map() };

export function notesResource(namespace: string): Resource<Notes> {
  return {
    ...CONFIG_MAP,
    namespace,
    name: UNDONE_NAME,
    optionalFor: WANTED_TO_UNDO,
    read: ({ data = {} }: KubeObject & { data?: Record<string, string> }) => ({
      exists: true,
      byPool: new Map(
        Object.entries(data).flatMap(([pool, text]) => {
          const note = storedJson(NOTE, text);
          return note ? [[pool, note]] : [];
        }),
      ),
    }),
  };
}

/** `objects` must leave out what poolsync writes, or undoing a write would be the change that allows the next try. */
export function circumstancesOf(policy: PoolPolicy, objects: unknown): string {
  const settings = { ...policy, offer: undefined, lockedBy: undefined };
  const text = JSON.stringify([settings, objects], (_, value: unknown) =>
    typeof value === 'bigint' ? String(value) : value,
  );
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/** A speaker names an entry that is a range by one of its CIDR blocks. */
export function namedEntries(error: string, entries: readonly Range[]): Range[] {
  const named = wordsOf(error).flatMap((word) => (/[/-]/.test(word) ? (parseRange(word) ?? []) : []));
  return entries.filter((entry) => named.some((range) => covers(entry, range)));
}

/**
 * Whether the error came with poolsync's last write to this advertisement, and names it or what that write brought in.
 * A speaker names a bad community or preference by its value alone, and a pool that BGP cannot carry by the pool.
 */
export function blames({ error, at }: Verdict, pool: string, advertisement: AdvertisementRecord): boolean {
  const { name, spec, protocol, previous, writtenAt } = advertisement;
  const isUntimely =
    at !== undefined && writtenAt !== undefined && (at < writtenAt || at > writtenAt + BLAME_WINDOW_MS);
  if (previous === undefined || isUntimely) return false;
  if (previous && previous.protocol !== protocol && error.includes(JSON.stringify(pool))) return true;
  const before = new Set(valuesOf(previous?.spec ?? {}));
  const names = [name, ...valuesOf(spec).filter((value) => !before.has(value))];
  return wordsOf(error).some((word) => names.includes(word));
}

/** The write that replaces the pool's note by `next`. `before` is the note in force, if any. */
export function noteChange(
  namespace: string,
  { exists }: Notes,
  pool: string,
  { before, next }: { before?: Note; next?: Note },
): Change {
  const at = { kind: CONFIG_MAP, namespace, name: UNDONE_NAME };
  const data = { [pool]: next ? JSON.stringify({ ...next, entries: next.entries.map(formatRange) }) : null };
  const write = exists
    ? ({ ...at, verb: 'merge', body: { data } } as const)
    : ({ ...at, verb: 'create', body: { metadata: { labels: OUR_LABEL }, data } } as const);
  const leaving = next?.entries.slice(before?.entries.length) ?? [];
  const reason = "MetalLB's speakers reject it";
  const action = { type: 'withdraw', pool, subject: describeRanges(leaving), reason } as const;
  return { key: `note ${pool}`, pools: [], steps: [{ write, actions: leaving.length > 0 ? [action] : [] }] };
}

/** The API server fills in the default length, so that is nothing which a write brought in. */
function valuesOf({ communities = [], localPref, aggregationLength }: AdvertisementRecord['spec']): string[] {
  const numbers = [localPref, aggregationLength === 32 ? undefined : aggregationLength];
  return [...communities, ...numbers.filter((each) => each !== undefined).map(String)];
}

/** Only names are looked for, so nothing depends on how a release of MetalLB words its errors. */
function wordsOf(error: string): string[] {
  return error.split(/:?(?:[\s",]+|$)/);
}
