import { compareAddresses } from '../../addresses/address.ts';
import { formatRange, overlaps, type Range } from '../../addresses/range.ts';
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import type { PoolRecord } from './objects.ts';

/** One invalid pool makes MetalLB ignore changes to all of them. A managed pool may be empty: poolsync fills it. */
export function invalidPool(pools: readonly PoolRecord[], unmanaged: readonly PoolRecord[]): Cause | undefined {
  const invalid = (fault: string): Cause => ({
    reason: 'InvalidPool',
    message: `MetalLB ignores all pool changes while ${fault}.`,
    fix: 'Correct that first.',
  });
  const empty = unmanaged.find(({ entries }) => entries.length === 0);
  if (empty) return invalid(`pool ${empty.name} has no addresses`);
  const listed: { name: string; range: Range }[] = [];
  for (const { name, entries } of pools) {
    for (const { text, range } of entries) {
      if (!range) return invalid(`pool ${name} holds ${quote(text)}, which is neither a CIDR nor a first-last range`);
      listed.push({ name, range });
    }
  }
  listed.sort((a, b) => compareAddresses(a.range.first, b.range.first));
  for (const [index, { name, range }] of listed.entries()) {
    const next = listed[index + 1];
    if (next && overlaps(range, next.range)) {
      return invalid(`${formatRange(range)} in pool ${name} overlaps ${formatRange(next.range)} in pool ${next.name}`);
    }
  }
  return undefined;
}
