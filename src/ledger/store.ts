// The ledger as it is stored: one JSON document in a ConfigMap. docs/ledger.md describes the format.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { formatRange, parseRange } from '../addresses/range.ts';
import type { Reason } from '../core/reasons.ts';
import { keyPath } from '../schema/validate.ts';
import { BLOCK_KINDS, BLOCK_STATES, type PoolRecord, type Ledger, type Origin } from './types.ts';
import { CONFIG_MAP, OUR_LABEL, type Resource, type Write } from '../kube/cluster.ts';
import type { ObjectRef } from '../core/object-ref.ts';

export const LEDGER_NAME = 'poolsync-ledger';
const KEY = 'ledger.json';
const VERSION = 1;

export type StoredLedger = { readonly uid: string; readonly version: string } & (
  | { readonly ledger: Ledger; readonly text: string; readonly fault?: undefined }
  /** Unreadable, and so never overwritten. */
  | { readonly fault: string }
);

const range = z.string().transform((text, context) => {
  const parsed = parseRange(text);
  if (!parsed) context.addIssue('is no address range');
  return parsed ?? z.NEVER;
});
const time = z.iso.datetime().transform((text) => Date.parse(text));
const granted = { origin: z.int().min(0), since: time, family: z.literal([4, 6]), size: z.number().min(0) };

const version1 = z.strictObject({
  version: z.literal(VERSION),
  origins: z.array(z.strictObject({ provider: z.string(), source: z.string() })),
  pools: z.array(
    z.strictObject({
      name: z.string(),
      entries: z.array(range),
      blocks: z.array(
        z.strictObject({
          id: z.string(),
          ...granted,
          kind: z.enum(BLOCK_KINDS),
          state: z.enum(BLOCK_STATES),
          cidr: range.optional(),
          usable: z.array(range).optional(),
          order: z.string().optional(),
          timer: time.optional(),
        }),
      ),
      intents: z.array(z.strictObject({ order: z.string(), ...granted, at: range.optional() })),
      created: z.literal(true).optional(),
      leftover: z.literal(true).optional(),
      reservedSince: time.optional(),
      trouble: z
        .strictObject({ reason: z.string().transform((text) => text as Reason), message: z.string() })
        .optional(),
    }),
  ),
});

/** Throws an Error that says what is wrong with it. */
export function decodeLedger(text: string): Ledger {
  const document: unknown = JSON.parse(text);
  const { version } = z.object({ version: z.number() }).safeParse(document).data ?? {};
  if (version !== undefined && version > VERSION) throw new NewerLedger(`has format version ${version}`);
  const result = version1.safeParse(document);
  if (!result.success) {
    const [issue] = result.error.issues;
    throw new Error(`${keyPath(issue?.path ?? [])}: ${issue?.message ?? ''}`);
  }
  const { origins, pools } = result.data;
  const withOrigin = <T extends { origin: number }>({ origin, ...rest }: T): Omit<T, 'origin'> & Origin => {
    const found = origins[origin];
    if (!found) throw new Error(`origin ${origin} is not listed`);
    return { ...rest, ...found };
  };
  return pools.map((pool): PoolRecord => ({
    ...pool,
    intents: pool.intents.map(withOrigin),
    blocks: pool.blocks.map((block) => ({ usable: block.cidr ? [block.cidr] : [], ...withOrigin(block) })),
  }));
}

class NewerLedger extends Error {}

export function encodeLedger(ledger: Ledger): string {
  const origins: Origin[] = [];
  const originOf = ({ provider, source }: Origin): number => {
    const index = origins.findIndex((each) => each.provider === provider && each.source === source);
    return index >= 0 ? index : origins.push({ provider, source }) - 1;
  };
  const iso = (ms: number | undefined): string | undefined =>
    ms === undefined ? undefined : new Date(ms).toISOString();
  const pools = ledger.map((book) => ({
    name: book.name,
    entries: book.entries.map(formatRange),
    blocks: book.blocks.map((block) => ({
      id: block.id,
      origin: originOf(block),
      kind: block.kind,
      state: block.state,
      since: iso(block.since),
      family: block.family,
      size: block.size,
      cidr: block.cidr && formatRange(block.cidr),
      usable: isDeepStrictEqual(block.usable, block.cidr ? [block.cidr] : [])
        ? undefined
        : block.usable.map(formatRange),
      order: block.order,
      timer: iso(block.timer),
    })),
    intents: book.intents.map((intent) => ({
      order: intent.order,
      origin: originOf(intent),
      since: iso(intent.since),
      family: intent.family,
      size: intent.size,
      at: intent.at && formatRange(intent.at),
    })),
    created: book.created,
    leftover: book.leftover,
    reservedSince: iso(book.reservedSince),
    trouble: book.trouble && { reason: book.trouble.reason, message: book.trouble.message },
  }));
  return JSON.stringify({ version: VERSION, origins, pools });
}

export function ledgerResource(namespace: string): Resource<StoredLedger> {
  return {
    ...CONFIG_MAP,
    namespace,
    name: LEDGER_NAME,
    read: ({ metadata, data }: V1ConfigMap, previous) => {
      const identity = { uid: metadata?.uid ?? '', version: metadata?.resourceVersion ?? '' };
      const text = data?.[KEY] ?? '';
      if (previous && previous.fault === undefined && previous.text === text) return { ...previous, ...identity };
      try {
        return { ...identity, text, ledger: decodeLedger(text) };
      } catch (error) {
        const { message } = error as Error;
        const [what, fix] =
          error instanceof NewerLedger
            ? [`${message}, from a newer poolsync`, 'Run that newer version again']
            : [
                `is corrupt (${KEY}: ${message})`,
                "Repair it, or delete it to have it rebuilt from the providers' tags",
              ];
        return {
          ...identity,
          fault: `The ledger, ConfigMap ${namespace}/${LEDGER_NAME}, ${what}. No pool is changed meanwhile. ${fix}.`,
        };
      }
    },
  };
}

export function ledgerRef(namespace: string, stored: StoredLedger | undefined): ObjectRef {
  return { apiVersion: 'v1', kind: 'ConfigMap', namespace, name: LEDGER_NAME, uid: stored?.uid };
}

/** The write that stores `ledger` only if `stored` is still current; undefined if there is nothing new to store. */
export function ledgerWrite(namespace: string, stored: StoredLedger | undefined, ledger: Ledger): Write | undefined {
  if (stored?.fault !== undefined) throw new Error(stored.fault);
  if (isDeepStrictEqual(stored?.ledger ?? [], ledger)) return undefined;
  const data = { [KEY]: encodeLedger(ledger) };
  if (stored?.text === data[KEY]) return undefined;
  const at = { kind: CONFIG_MAP, namespace, name: LEDGER_NAME };
  return stored
    ? { ...at, verb: 'merge', body: { metadata: { resourceVersion: stored.version }, data } }
    : { ...at, verb: 'create', body: { metadata: { name: LEDGER_NAME, namespace, labels: OUR_LABEL }, data } };
}
