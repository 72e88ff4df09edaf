// The ledger as JSON text. docs/ledger.md describes the format.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { formatRange, parseRange } from '../addresses/range.ts';
import { wallClockLead } from '../core/clock.ts';
import { extended } from '../core/collections.ts';
import { type Cause, textOf } from '../core/condition.ts';
import { type Reason, standardFixFor } from '../core/reasons.ts';
import type { Origin } from '../providers/state.ts';
import { keyPath } from '../schema/validate.ts';
import { begin, BLOCK_STATES } from './lifecycle.ts';
import { BLOCK_KINDS, emptyRecord, type Ledger, type PoolRecord } from './types.ts';

const NEWEST_VERSION = 2;

const range = z.string().transform((text, context) => {
  const parsed = parseRange(text);
  if (!parsed) context.addIssue('is no address range');
  return parsed ?? z.NEVER;
});
const time = z.iso.datetime().transform((text) => Date.parse(text) - wallClockLead());
const granted = { origin: z.int().min(0), since: time, family: z.literal([4, 6]), size: z.number().min(0) };

/** Format 2 only adds to format 1, so one schema reads both. */
const stored = z.strictObject({
  version: z.literal([1, NEWEST_VERSION]),
  origins: z.array(z.strictObject({ provider: z.string(), source: z.string() })),
  pools: z.array(
    z.strictObject({
      name: z.string(),
      entries: z.array(range),
      addresses: z.array(range).default([]),
      blocks: z.array(
        z.strictObject({
          id: z.string(),
          ...granted,
          kind: z.enum(BLOCK_KINDS),
          state: z.enum(BLOCK_STATES),
          cidr: range.optional(),
          usable: z.array(range).optional(),
          order: z.string().optional(),
          tokenHash: z.string().optional(),
          timer: time.optional(),
          at: range.optional(),
          rejected: z.string().optional(),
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
  if (version !== undefined && version > NEWEST_VERSION) throw new NewerLedger(`has format version ${version}`);
  const result = stored.safeParse(document);
  if (!result.success) {
    const [issue] = result.error.issues;
    throw new Error(`${keyPath(issue?.path ?? [])}: ${issue?.message ?? ''}`);
  }
  const { origins, pools } = result.data;
  const withOrigin = <T extends { origin: number }>({ origin, ...rest }: T): Omit<T, 'origin'> & Origin => {
    const found = origins[origin];
    if (!found) throw new Error(`origin ${origin} is not listed`);
    return extended(rest, found);
  };
  return pools.map(({ trouble, ...pool }): PoolRecord => ({
    ...emptyRecord(pool.name),
    ...pool,
    intents: pool.intents.map(withOrigin),
    blocks: pool.blocks.map(({ state, since, timer, ...block }) =>
      begin({ usable: block.cidr ? [block.cidr] : [], ...withOrigin(block) }, state, since, timer),
    ),
    lastFailure: trouble && { ...trouble, fix: standardFixFor(trouble.reason) },
  }));
}

export class NewerLedger extends Error {}

export function encodeLedger(ledger: Ledger): string {
  const origins: Origin[] = [];
  const originOf = ({ provider, source }: Origin): number => {
    const index = origins.findIndex((each) => each.provider === provider && each.source === source);
    return index >= 0 ? index : origins.push({ provider, source }) - 1;
  };
  const iso = (ms: number | undefined): string | undefined =>
    ms === undefined ? undefined : new Date(ms + wallClockLead()).toISOString();
  const pools = ledger.map((record) => ({
    name: record.name,
    entries: record.entries.map(formatRange),
    addresses: record.addresses.length > 0 ? record.addresses.map(formatRange) : undefined,
    blocks: record.blocks.map((block) => ({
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
      tokenHash: block.tokenHash,
      timer: iso(block.timer),
      at: block.at && formatRange(block.at),
      rejected: block.rejected,
    })),
    intents: record.intents.map((intent) => ({
      order: intent.order,
      origin: originOf(intent),
      since: iso(intent.since),
      family: intent.family,
      size: intent.size,
      at: intent.at && formatRange(intent.at),
    })),
    created: record.created || undefined,
    leftover: record.leftover || undefined,
    reservedSince: iso(record.reservedSince),
    trouble: record.lastFailure && troubleOf(record.lastFailure),
  }));
  return JSON.stringify({ version: ledger.some(needsFormat2) ? 2 : 1, origins, pools });
}

/** Format 1 is written as long as it will do, so that an earlier release can be run again. */
function needsFormat2({ blocks, addresses }: PoolRecord): boolean {
  return (
    addresses.length > 0 ||
    blocks.some(
      ({ state, at, rejected, tokenHash }) => state === 'draining' || (at ?? rejected ?? tokenHash) !== undefined,
    )
  );
}

/** The format has no field for the fix. A standard one follows from the reason, and any other joins the message. */
function troubleOf(cause: Cause): { reason: Reason; message: string } {
  const { reason, message, fix } = cause;
  return { reason, message: fix === standardFixFor(reason) ? message : textOf(cause) };
}
