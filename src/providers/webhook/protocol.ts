// The protocol's messages, and what they mean. docs/providers/webhook.openapi.yaml is its definition. No I/O.
import * as z from 'zod';
import { type Family, parseAddress } from '../../addresses/address.ts';
import { covers, formatRange, overlaps, parseCidr, parseRange, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { anyRange as range } from '../../schema/values.ts';
import type { Block, Offer, Order, Owner } from '../contract.ts';

/** Pools never order more at once. */
export const LARGEST_BLOCK = 65_536;
const MOST_RANGES = 1000;

/** Many JSON libraries write a missing value as null. */
function optional<T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

// Ids and accounts go into the ledger, which holds 2,500 blocks in 1 MiB, and into messages.
const id = z.string().regex(/^(?!\.\.?$)[!-~]{1,100}$/);
const account = z.string().regex(/^\P{C}{1,200}$/u);
const size = z.number().refine((count) => count >= 1 && 2 ** Math.round(Math.log2(count)) === count);

const familyOffer = z
  .object({ family: z.literal([4, 6]), smallestBlock: size, largestBlock: size })
  .refine(({ smallestBlock, largestBlock }) => smallestBlock <= largestBlock);

export const offerMessage = z
  .object({
    account,
    billed: z.boolean(),
    families: z
      .array(familyOffer)
      .refine((families) => new Set(families.map(({ family }) => family)).size === families.length),
    ranges: optional(z.array(range).max(MOST_RANGES)),
    reservedPerBlock: optional(z.int().min(0)),
  })
  .refine(({ families, reservedPerBlock = 0 }) => families.every((each) => each.smallestBlock > reservedPerBlock), {
    path: ['reservedPerBlock'],
  });
export type OfferMessage = z.output<typeof offerMessage>;

/** Addresses stay text here, so that one block with a bad address does not make a whole listing unreadable. */
export const blockMessage = z.object({
  id,
  state: z.enum(['ready', 'pending', 'denied']),
  cidr: optional(z.string()),
  usable: optional(z.array(z.string()).max(MOST_RANGES)),
  owner: optional(z.looseObject({ cluster: z.string(), pool: z.string(), order: z.string() })),
  tags: optional(z.array(z.string())),
});
export type BlockMessage = z.output<typeof blockMessage>;

export const pageMessage = z.object({ blocks: z.array(blockMessage), next: optional(z.string()) });

export const failureMessage = z.object({
  fault: z.enum(['unavailable', 'unclear', 'credentials', 'exhausted', 'refused', 'gone']),
  message: optional(z.string()),
  retryAfterSeconds: optional(z.number().min(0)),
});

export function orderMessage({ owner, family, size, at, avoid }: Order): object {
  return { owner, family, size, cidr: at && formatRange(at), avoid: avoid.only(family).ranges.map(formatRange) };
}

/** A family whose smallest block is more than a pool ever orders is left out. */
export function offerOf({ billed, families, ranges, reservedPerBlock = 0 }: OfferMessage): Offer {
  const usable = families
    .filter(({ smallestBlock }) => smallestBlock <= LARGEST_BLOCK)
    .map((each) => ({ ...each, largestBlock: Math.min(each.largestBlock, LARGEST_BLOCK) }));
  const offered: Family[] = usable.map(({ family }) => family);
  return {
    families: offered,
    smallestBlock: Math.min(LARGEST_BLOCK, ...usable.map(({ smallestBlock }) => smallestBlock)),
    largestBlock: Math.max(1, ...usable.map(({ largestBlock }) => largestBlock)),
    sizesByFamily: Object.fromEntries(usable.map(({ family, ...sizes }) => [family, sizes])),
    reservedPerBlock,
    billed,
    space: new RangeSet(offered.flatMap((family) => new RangeSet(ranges).only(family).ranges)),
  };
}

export function blockOf(message: BlockMessage): Block {
  const { id, state, owner, tags = [] } = message;
  const known = owner && { cluster: owner.cluster, pool: owner.pool, order: owner.order };
  return { id, state, owner: known, tags, local: true, usable: [], ...addressesOf(message) };
}

function addressesOf(message: BlockMessage): Partial<Pick<Block, 'cidr' | 'usable' | 'flaw'>> {
  if (message.state === 'denied' || (message.state === 'pending' && !message.cidr)) return {};
  const cidr = parseCidr(message.cidr ?? '');
  // 192.0.2.5/30 could mean the block from 192.0.2.4, or four addresses from 192.0.2.5.
  if (!cidr || cidr.first !== parseAddress(message.cidr?.split('/')[0] ?? '')) {
    return { flaw: 'its cidr is missing, or is not a CIDR written with its first address' };
  }
  const listed = message.usable?.map(parseRange) ?? [cidr];
  const inside = listed.filter((each): each is Range => each !== undefined && covers(cidr, each));
  if (inside.length < listed.length) return { cidr, flaw: `its usable ranges are not all within ${formatRange(cidr)}` };
  if (inside.length === 0 && message.state === 'ready') return { cidr, flaw: 'it has no usable address' };
  return { cidr, usable: new RangeSet(inside).ranges };
}

export function isSameOwner(a: Owner | undefined, b: Owner): boolean {
  return a?.cluster === b.cluster && a.pool === b.pool && a.order === b.order;
}

/** `block`, with a flaw if one of `others` has an address of it. */
export function checkedAgainst(others: readonly Block[], block: Block): Block {
  const { id, cidr, flaw } = block;
  const other = cidr && others.find((each) => each.id !== id && each.cidr && overlaps(each.cidr, cidr));
  if (!other || flaw !== undefined) return block;
  return { ...block, flaw: `${formatRange(cidr)} overlaps block ${other.id}` };
}

/** Checks every block against all others, without comparing each pair. */
export function checkedTogether(blocks: readonly Block[]): Block[] {
  const placed = blocks.filter((block): block is Block & { cidr: Range } => block.cidr !== undefined);
  placed.sort((a, b) => Number(a.cidr.first - b.cidr.first));
  const rivals = new Map<Block, Block>();
  let [furthest] = placed;
  for (const block of placed.slice(1)) {
    if (furthest && block.cidr.first <= furthest.cidr.last) {
      rivals.set(block, furthest).set(furthest, rivals.get(furthest) ?? block);
    }
    if (!furthest || block.cidr.last > furthest.cidr.last) furthest = block;
  }
  return blocks.map((block) => checkedAgainst([rivals.get(block) ?? block], block));
}
