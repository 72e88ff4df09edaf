// Which advertisement a pool should have of ours, and what all of its advertisements demand of its entries.
import { bitsOf, type Family, familyOf } from '../../addresses/address.ts';
import { formatRange, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { ValidationError, PoolInput } from '../../core/pool-settings.ts';
import type { Cause } from '../../core/condition.ts';
import { matches } from './eligibility.ts';
import type { Advertisement, AdvertisementRecord, PoolShape, Protocol } from './objects.ts';
import type { MetalLbPolicy, PoolKeys } from './pool-settings.ts';

const ONLY_FOR: Record<string, Protocol | undefined> = {
  interfaces: 'l2',
  preferredNodeSelectors: 'l2',
  peers: 'bgp',
  communities: 'bgp',
  localPref: 'bgp',
  aggregationLength: 'bgp',
  aggregationLengthV6: 'bgp',
};

export function validateAdvertisement({ advertise = 'l2', advertisement }: PoolInput & PoolKeys): ValidationError[] {
  if (advertisement && advertise === 'none') {
    return [{ key: 'advertisement', message: 'has no effect with advertise: none; remove one of them' }];
  }
  return Object.keys(advertisement ?? {}).flatMap((key): ValidationError[] => {
    const protocol = ONLY_FOR[key] ?? advertise;
    return protocol === advertise ? [] : [{ key: 'advertisement', message: `${key} needs advertise: ${protocol}` }];
  });
}

export function selects({ spec }: Advertisement, pool: PoolShape): boolean {
  const { ipAddressPools: names = [], ipAddressPoolSelectors: selectors = [] } = spec;
  if (names.length === 0 && selectors.length === 0) return true;
  return names.includes(pool.name) || selectors.some((selector) => matches(selector, pool.labels));
}

export interface Advertising {
  /** The advertisements that poolsync has made for the pool. */
  readonly existing: readonly AdvertisementRecord[];
  /** The advertisement that poolsync should keep while the pool exists. */
  readonly desired: Advertisement | undefined;
  /** All advertisements that will select the pool, whoever made them. */
  readonly inForce: readonly Advertisement[];
  readonly heldBack: Cause | undefined;
}

export function advertisingOf(
  policy: MetalLbPolicy,
  pool: PoolShape,
  entries: readonly Range[],
  all: readonly AdvertisementRecord[],
): Advertising {
  const name = `poolsync-${pool.name}`;
  const existing = all.filter((each) => each.ours && each.name === name);
  const others = all.filter((each) => !existing.includes(each) && selects(each, pool));
  const outcome = (desired: Advertisement | undefined, heldBack?: { message: string; fix: string }): Advertising => ({
    existing,
    desired,
    inForce: desired ? [...others, desired] : others,
    heldBack: heldBack && { reason: 'SettingHeldBack', ...heldBack },
  });

  // MetalLB applies every advertisement that selects a pool. If the user's own limits the pool to some nodes, a default
  // one from poolsync would announce it from all of them.
  const isImplied = policy.advertisement !== undefined || (policy.declared && others.length === 0);
  const protocol = policy.advertise ?? (isImplied ? 'l2' : 'none');
  if (protocol === 'none') return outcome(undefined);
  if (all.some((each) => !each.ours && each.name === name && each.protocol === protocol)) {
    return outcome(existing[0], {
      message: `Somebody else's advertisement is named ${name}.`,
      fix: 'Rename it, or set advertise: none.',
    });
  }
  const desired = { protocol, name, spec: { ...policy.advertisement, ipAddressPools: [pool.name] } };
  const misfit = entries.find((entry) => !holdsBlockOf(entry, aggregateSize(desired, familyOf(entry.first))));
  if (!misfit) return outcome(desired);
  return outcome(existing[0], {
    message: `The aggregation length of pool ${pool.name} is held back, because every speaker would reject its entry ${formatRange(misfit)}.`,
    fix: 'Raise the length.',
  });
}

/** How many addresses one announced route covers. Speakers reject the whole config if an entry is smaller. */
export function aggregateSize({ spec }: Advertisement, family: Family): number {
  const length = family === 4 ? spec.aggregationLength : spec.aggregationLengthV6;
  return 2 ** (bitsOf(family) - (length ?? bitsOf(family)));
}

export function holdsBlockOf(entry: Range, size: number): boolean {
  return size <= 1 || new RangeSet([entry]).firstBlock(BigInt(size)) !== undefined;
}
