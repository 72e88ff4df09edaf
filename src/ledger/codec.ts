// The ledger as JSON text. docs/ledger.md describes the format. A new field needs one line here, which serves both ways.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { type Address, formatAddress, isAddress, parseAddress } from '../addresses/address.ts';
import { formatRange, parseRange, type Range } from '../addresses/range.ts';
import { wallClockLead } from '../core/clock.ts';
import { extended } from '../core/collections.ts';
import type { Origin } from '../providers/state.ts';
import { keyPath } from '../schema/validate.ts';
import { begin, BLOCK_STATES } from './lifecycle.ts';
import { FORMAT, migrate } from './migrations.ts';
import {
  BLOCK_KINDS,
  type BlockRecord,
  DISPUTES,
  emptyRecord,
  type Intent,
  type LastSettings,
  type Ledger,
  type PoolRecord,
  type Remembered,
} from './types.ts';

/** Makes the compiler ask for a line for every field of `Record`. */
type FieldsOf<Record> = { [Field in Exclude<keyof Record, keyof Origin>]-?: z.ZodType } & { origin?: z.ZodType };

const range = z.codec(z.string(), z.custom<Range>(), {
  decode: (text, { issues }) => {
    const parsed = parseRange(text);
    if (!parsed) issues.push({ code: 'custom', input: text, message: 'is no address range' });
    return parsed ?? z.NEVER;
  },
  encode: formatRange,
});

const address = z.codec(z.string().refine(isAddress, 'is no address'), z.custom<Address>(), {
  decode: (text) => parseAddress(text) as Address,
  encode: formatAddress,
});

const time = z.codec(z.iso.datetime(), z.custom<number>(), {
  decode: (text) => Date.parse(text) - wallClockLead(),
  encode: (ms) => new Date(ms + wallClockLead()).toISOString(),
});

/** Left out when false. */
const flag = z.codec(z.literal(true).optional(), z.custom<boolean>(), {
  decode: (value) => value === true,
  encode: (value) => value || undefined,
});

/** Left out when empty. */
function list<Item extends z.ZodType>(item: Item): z.ZodType<readonly z.output<Item>[]> {
  return z.codec(z.array(item).optional(), z.custom<readonly z.output<Item>[]>(), {
    decode: (items) => items ?? [],
    encode: (items) => (items.length > 0 ? [...items] : undefined),
  });
}

/** `origin` is an index into `origins`, since a source is long and most blocks share one. */
const ordered = { origin: z.int().min(0), since: time, family: z.literal([4, 6]), size: z.number().min(0) };

const intent = z.strictObject({
  order: z.string(),
  ...ordered,
  at: range.optional(),
  answer: z.string().optional(),
} satisfies FieldsOf<Intent>);

const block = z.strictObject({
  id: z.string(),
  kind: z.enum(BLOCK_KINDS),
  state: z.enum(BLOCK_STATES),
  ...ordered,
  cidr: range.optional(),
  usable: z.array(range).readonly().optional(),
  order: z.string().optional(),
  tokenHash: z.string().optional(),
  timer: time.optional(),
  at: range.optional(),
  rejected: z.string().optional(),
  dispute: z.enum(DISPUTES).optional(),
  billed: z.number().min(0).optional(),
  adoptedBy: z.array(z.string()).readonly().optional(),
  takenOver: z.literal(true).optional(),
} satisfies FieldsOf<BlockRecord>);

const remembered = z.strictObject({
  address,
  service: z.string(),
  by: z.enum(['reservation', 'remember']).optional(),
  requested: z.literal(true).optional(),
  since: time.optional(),
  peak: z.int().optional(),
} satisfies FieldsOf<Remembered>);

const settings = z.strictObject({
  provider: z.string(),
  releaseAfter: z.codec(z.union([z.number().min(0), z.literal('never')]), z.custom<number>(), {
    decode: (value) => (value === 'never' ? Infinity : value),
    encode: (ms) => (ms === Infinity ? 'never' : ms),
  }),
  keep: list(address),
  adoptTags: list(z.string()),
  paused: flag,
  declared: flag,
  target: z.record(z.string(), z.unknown()),
} satisfies Record<keyof LastSettings, z.ZodType>);

const pool = z.strictObject({
  name: z.string(),
  entries: z.array(range).readonly(),
  addresses: list(range),
  remembered: list(remembered),
  blocks: z.array(block),
  intents: z.array(intent),
  created: flag,
  leftover: flag,
  settings: settings.optional(),
  reservedSince: time.optional(),
} satisfies FieldsOf<PoolRecord>);

const stored = z.strictObject({
  version: z.literal(FORMAT),
  origins: z.array(z.strictObject({ provider: z.string(), source: z.string() })),
  pools: z.array(pool),
});

/** Throws an Error that says what is wrong with it. */
export function decodeLedger(text: string): Ledger {
  const result = stored.safeParse(migrate(JSON.parse(text)));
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
  return pools.map((record): PoolRecord => ({
    ...emptyRecord(record.name),
    ...record,
    intents: record.intents.map(withOrigin),
    blocks: record.blocks.map(({ state, since, timer, usable, ...fields }) =>
      begin({ ...withOrigin(fields), usable: usable ?? wholeOf(fields) }, state, since, timer),
    ),
  }));
}

export function encodeLedger(ledger: Ledger): string {
  const origins: Origin[] = [];
  const withIndex = <T extends Origin>({
    provider,
    source,
    ...rest
  }: T): Omit<T, keyof Origin> & { origin: number } => {
    const index = origins.findIndex((each) => each.provider === provider && each.source === source);
    return extended(rest, { origin: index >= 0 ? index : origins.push({ provider, source }) - 1 });
  };
  const pools = ledger.map((record) => ({
    ...record,
    blocks: record.blocks.map((each) => ({
      ...withIndex(each),
      usable: isDeepStrictEqual(each.usable, wholeOf(each)) ? undefined : each.usable,
    })),
    intents: record.intents.map(withIndex),
  }));
  return JSON.stringify(stored.encode({ version: FORMAT, origins, pools }));
}

/** What is usable of a block, unless the ledger says otherwise. */
function wholeOf({ cidr }: { cidr?: Range }): Range[] {
  return cidr ? [cidr] : [];
}
