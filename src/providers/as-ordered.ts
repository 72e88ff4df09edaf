import { isDeepStrictEqual } from 'node:util';
import { familyOf } from '../addresses/address.ts';
import { formatRange, type Range, sizeOf } from '../addresses/range.ts';
import type { Block, Order } from './contract.ts';

export function whyNotAsOrdered(
  cidr: Range,
  { family, size, at }: Pick<Order, 'family' | 'size' | 'at'>,
): string | undefined {
  const name = formatRange(cidr);
  if (familyOf(cidr.first) !== family) return `${name} came for an order of IPv${family}`;
  if (Number(sizeOf(cidr)) !== size) return `${name} came for an order of size ${size}`;
  if (at && !isDeepStrictEqual(cidr, at)) return `${name} came for an order of ${formatRange(at)}`;
  return undefined;
}

/** Whether a block shows other addresses than it was known to have. */
export function hasMoved({ cidr }: Pick<Block, 'cidr'>, known: { readonly cidr?: Range }): boolean {
  return cidr !== undefined && known.cidr !== undefined && !isDeepStrictEqual(cidr, known.cidr);
}
