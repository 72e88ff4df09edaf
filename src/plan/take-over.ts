// Whether an existing pool can become a declared one in place. The config then rules its entries and settings, so it must
// not leave out anything that matters.
import { RangeSet } from '../addresses/range-set.ts';
import type { Cause } from '../core/condition.ts';
import type { PoolInput } from '../core/pool-settings.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Observation, PoolObject } from '../targets/contract.ts';
import { describeRanges } from '../targets/entry-list.ts';

export function whyNotTakeOver(
  pool: PoolInput,
  object: PoolObject,
  { services }: Observation,
  ledger: Ledger,
): Cause | undefined {
  const written = ledger.find(({ name }) => name === pool.name)?.entries ?? [];
  const covered = new RangeSet([...(pool.addresses ?? []), ...written]);
  const used = RangeSet.of([...services.flatMap(({ mentioned }) => mentioned), ...(pool.keep ?? [])]);
  const omitted = object.entries.filter((entry) => covered.outside(entry).some((range) => used.overlaps(range)));
  const missing = [
    ...(omitted.length > 0 ? [`addresses: [${describeRanges(omitted)}], which is in use`] : []),
    ...object.lostByTakeOver(pool),
  ];
  if (missing.length === 0) return undefined;
  return {
    reason: 'SettingHeldBack',
    message: `The takeOver of pool ${pool.name} is held back, because the config omits what the live pool has: ${missing.join('; ')}.`,
    fix: 'Add that to the pool in the config, or take it out of the live pool.',
  };
}
