// What NetBox's records mean. No I/O.
import * as z from 'zod';
import { familyOf, parseAddress } from '../../addresses/address.ts';
import { covers, parseCidr, type Range, single, sizeOf } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { parsed } from '../../schema/values.ts';
import type { Block, Owner } from '../contract.ts';
import { ownerOf, ownerTags, withOwner } from '../tags.ts';

const id = z.int();
const host = parsed((written) => parseAddress(written.replace(/\/\d+$/, '')), 'an address');
/** Missing on a record that was imported past NetBox's models. */
const created = z
  .string()
  .nullish()
  .transform((text) => Date.parse(text ?? '') || 0);

export const namedRecord = z.object({ id });
export const addressRecord = z.object({ id, address: host, created });
export const availableAddresses = z.array(z.object({ address: host }));
export const availablePrefixes = z.array(z.object({ prefix: parsed(parseCidr, 'a prefix') }));
export const rangeRecord = z.object({
  id,
  start_address: host,
  end_address: host,
  description: z.string().default(''),
  /** From NetBox 4.3. */
  mark_populated: z.boolean().default(false),
  created,
});
export const prefixRecord = z.object({
  id,
  prefix: parsed(parseCidr, 'a prefix'),
  vrf: namedRecord.nullable(),
  status: z.object({ value: z.string() }),
  is_pool: z.boolean(),
  description: z.string(),
  comments: z.string(),
  tags: z.array(z.object({ slug: z.string() })),
  created,
});
export type Prefix = z.output<typeof prefixRecord>;

/** Everything that NetBox records over, on or inside some range. */
export interface Surroundings {
  readonly prefixes: readonly Prefix[];
  /** IP addresses and IP ranges. */
  readonly hosts: readonly Range[];
}

/** In `comments` from creation until the check has passed. Not the status, which people change. */
export const UNCHECKED = 'Not yet checked for overlaps by poolsync.';

export function isChecked({ comments }: Prefix): boolean {
  return !comments.includes(UNCHECKED);
}

/** `givenUp` is the status of a prefix that has failed the check. */
export function stateOf(prefix: Prefix, givenUp: string): Block['state'] {
  if (isChecked(prefix)) return 'ready';
  return prefix.status.value === givenUp ? 'denied' : 'unattached';
}

const OWNER_PHRASE = /usage=poolsync\s+cluster=\S*\s+pool=\S*\s+order=[a-z0-9]*/;

function wordsOf(text: string): string[] {
  return text.trim().split(/\s+/);
}

export function describeOwner(owner: Owner): string {
  return ownerTags(owner).join(' ');
}

/** Whatever a person has written around the phrase does not count. */
export function ownerIn(description: string): Owner | undefined {
  return ownerOf(wordsOf(OWNER_PHRASE.exec(description)?.[0] ?? description));
}

export function replaceOwner(description: string, owner: Owner): string {
  return OWNER_PHRASE.test(description)
    ? description.replace(OWNER_PHRASE, () => describeOwner(owner))
    : withOwner(wordsOf(description), owner).join(' ');
}

/** IPv4's network and broadcast addresses; IPv6's subnet-router anycast address. */
export function edgesOf(subnet: Range): Range[] {
  if (sizeOf(subnet) <= 2n) return [];
  return familyOf(subnet.first) === 4 ? [single(subnet.first), single(subnet.last)] : [single(subnet.first)];
}

/** What is not free in `parent`, leaving the record `ours` aside. A prefix above the parent takes nothing from it. */
export function takenIn(parent: Range, { prefixes, hosts }: Surroundings, ours?: Prefix): RangeSet {
  const taken = prefixes.filter(
    ({ id, prefix, description }) => id !== ours?.id && (!covers(prefix, parent) || ownerIn(description)),
  );
  return new RangeSet([...hosts, ...taken.map(({ prefix }) => prefix)]);
}

/** Inside a parent, a prefix is a slice of that subnet. Elsewhere it is a subnet itself, unless marked as a pool. */
export function adoptable(
  adopted: Prefix,
  { prefixes, hosts }: Surroundings,
  parents: readonly Range[],
  exclude: readonly Range[],
): Range[] {
  const others = prefixes.filter(
    ({ id, prefix, description }) => id !== adopted.id && (covers(adopted.prefix, prefix) || ownerIn(description)),
  );
  const isSubnet = !adopted.is_pool && !parents.some((parent) => covers(parent, adopted.prefix));
  const edges = [...parents, ...(isSubnet ? [adopted.prefix] : [])].flatMap(edgesOf);
  return new RangeSet([...hosts, ...others.map(({ prefix }) => prefix), ...edges, ...exclude]).outside(adopted.prefix);
}

export function blockOf(prefix: Prefix, vrf: number | undefined, givenUp: string): Block {
  return {
    id: String(prefix.id),
    state: stateOf(prefix, givenUp),
    cidr: prefix.prefix,
    usable: [prefix.prefix],
    owner: ownerIn(prefix.description),
    tags: prefix.tags.map(({ slug }) => slug),
    local: prefix.vrf?.id === vrf,
  };
}
