import { type Address, bitsOf, familyOf, formatAddress, parseAddress } from './address.ts';

/** Inclusive, and within one family. */
export interface Range {
  readonly first: Address;
  readonly last: Address;
}

export function single(address: Address): Range {
  return { first: address, last: address };
}

export function sizeOf(range: Range): bigint {
  return range.last - range.first + 1n;
}

export function contains(range: Range, address: Address): boolean {
  return range.first <= address && address <= range.last;
}

export function covers(outer: Range, inner: Range): boolean {
  return outer.first <= inner.first && inner.last <= outer.last;
}

export function overlaps(a: Range, b: Range): boolean {
  return a.first <= b.last && b.first <= a.last;
}

/** The CIDR block of `size` addresses, a power of two, that holds `address`. */
export function blockAround(address: Address, size: bigint): Range {
  const first = address - (address % size);
  return { first, last: first + size - 1n };
}

/** Host bits are masked off, as MetalLB and kube-vip do. */
export function parseCidr(text: string): Range | undefined {
  const [, host = '', length = ''] = /^([^/]+)\/(\d{1,3})$/.exec(text) ?? [];
  const address = parseAddress(host);
  if (address === undefined) return undefined;
  const hostBits = (host.includes(':') ? 128 : 32) - Number(length);
  if (hostBits < 0 || hostBits > bitsOf(familyOf(address))) return undefined;
  return blockAround(address, 1n << BigInt(hostBits));
}

/** `first-last`, with no blanks. */
export function parseSpan(text: string): Range | undefined {
  const ends = text.split('-');
  const [first, last] = ends.map(parseAddress);
  if (ends.length !== 2 || first === undefined || last === undefined) return undefined;
  return familyOf(first) === familyOf(last) && first <= last ? { first, last } : undefined;
}

/** A CIDR, `first-last` or one address, as people type them. */
export function parseRange(text: string): Range | undefined {
  const tidy = text
    .split('-')
    .map((end) => end.trim())
    .join('-');
  const address = parseAddress(tidy);
  return address === undefined ? (parseCidr(tidy) ?? parseSpan(tidy)) : single(address);
}

/** The fewest CIDR blocks that make up the range, ascending. */
export function toCidrs(range: Range): Range[] {
  const blocks: Range[] = [];
  for (let first = range.first; first <= range.last;) {
    let size = 1n << BigInt((range.last - first + 1n).toString(2).length - 1);
    while (first % size !== 0n) size >>= 1n;
    blocks.push({ first, last: first + size - 1n });
    first += size;
  }
  return blocks;
}

function prefixLength(cidr: Range): number {
  return bitsOf(familyOf(cidr.first)) - (sizeOf(cidr).toString(2).length - 1);
}

export function formatSpan(range: Range): string {
  return `${formatAddress(range.first)}-${formatAddress(range.last)}`;
}

/** A CIDR where the range is one, else `first-last`. */
export function formatRange(range: Range): string {
  const size = sizeOf(range);
  const isCidr = (size & (size - 1n)) === 0n && range.first % size === 0n;
  return isCidr ? `${formatAddress(range.first)}/${prefixLength(range)}` : formatSpan(range);
}

/** How many of its addresses end in .0 or .255. */
export function count0Or255(range: Range): bigint {
  if (familyOf(range.first) === 6) return 0n;
  const below = (end: Address): bigint => (end + 255n) / 256n + end / 256n;
  return below(range.last + 1n) - below(range.first);
}
