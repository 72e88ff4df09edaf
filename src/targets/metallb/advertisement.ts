// Which advertisement a pool should have of ours, and whether the speakers would take it.
import { isDeepStrictEqual } from 'node:util';
import type { Range } from '../../addresses/range.ts';
import { extended } from '../../core/collections.ts';
import type { ValidationError, PoolInput } from '../../core/pool-settings.ts';
import type { Cause } from '../../core/condition.ts';
import type { Advertisement, AdvertisementRecord, PoolShape, Protocol } from './objects.ts';
import type { MetalLbPolicy, PoolKeys } from './pool-settings.ts';
import {
  additionFault,
  advertisementFault,
  aggregationFault,
  familyFault,
  type Fault,
  first,
  poolFault,
  selecting,
  titleOf,
} from './speaker-rules.ts';
import type { Speakers } from './speakers.ts';
import type { MetalLbState } from './state.ts';
import type { Note } from './undo.ts';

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

export interface Advertising {
  /** The advertisements that poolsync has made for the pool. */
  readonly existing: readonly AdvertisementRecord[];
  /** The advertisement that poolsync should keep while the pool exists. */
  readonly desired: Advertisement | undefined;
  /** All advertisements that will select the pool, whoever made them. */
  readonly inForce: readonly Advertisement[];
  /** Why `desired` is not what the settings call for, though the pool may grow under it. */
  readonly heldBack?: Cause;
  /** Why what the settings call for cannot be had. The pool must not grow. */
  readonly rejected?: Cause;
  /** What the settings call for, if the speakers are predicted to reject it. */
  readonly faulty?: Advertisement;
  /** `desired` is what was there before poolsync's last write. */
  readonly isUndone?: boolean;
}

export function advertisingOf(
  policy: MetalLbPolicy,
  pool: PoolShape,
  entries: readonly Range[],
  { advertisements: all, speakers }: Pick<MetalLbState, 'advertisements' | 'speakers'>,
  note?: Note,
): Advertising {
  const name = `poolsync-${pool.name}`;
  const namesakes = all.filter((each) => each.name === name);
  const existing = namesakes.filter(({ ours }) => ours);
  const others = selecting(all, pool).filter((each) => !existing.includes(each));
  const keeping = (desired: Advertisement | undefined): Advertising => ({
    existing,
    desired,
    inForce: desired ? [...others, desired] : others,
  });

  if (note?.advertisement !== undefined) {
    const rejected = refusedAdvertisement(pool.name, {
      message: `MetalLB's speakers rejected the last write to its advertisement ${name}, which is undone: ${note.error}`,
      fix: "Correct that. poolsync tries again when the pool's settings or MetalLB's objects change.",
    });
    return { ...keeping(note.advertisement ? { ...note.advertisement, name } : undefined), rejected, isUndone: true };
  }

  const protocol = policy.advertise ?? defaultProtocol(policy, existing, others);
  if (protocol === 'none') return keeping(undefined);
  if (namesakes.some((each) => !each.ours && each.protocol === protocol)) {
    const message = `Somebody else's advertisement is named ${name}.`;
    const fix = 'Rename it, or set advertise: none.';
    return { ...keeping(existing[0]), heldBack: { reason: 'SettingHeldBack', message, fix } };
  }

  const wanted = { protocol, name, spec: extended(policy.advertisement ?? {}, { ipAddressPools: [pool.name] }) };
  const written = existing.find((each) => isSame(each, wanted));
  const unchanged = keeping(existing.find((each) => each.protocol === protocol) ?? existing[0]);
  const ownFault = advertisementFault(wanted, speakers);
  const misfit = written || ownFault ? undefined : first(entries, (entry) => aggregationFault(entry, [wanted]));
  if (misfit && unchanged.desired) {
    const message = `The aggregation length of pool ${pool.name} is held back, because every speaker would reject it: ${misfit.message}.`;
    return { ...unchanged, heldBack: { reason: 'SettingHeldBack', message, fix: misfit.fix } };
  }
  const fault = ownFault ?? (written ? undefined : additionFault(faultIn(policy, entries, speakers), wanted, others));
  if (!fault) return keeping(written ?? wanted);
  const message = `${fault.message}. Every speaker ${written ? 'rejects its whole config for that' : 'would reject its whole config for that, so it is not written'}`;
  const rejected = refusedAdvertisement(pool.name, { message, fix: fault.fix });
  return { ...unchanged, rejected, faulty: written ? undefined : wanted };
}

/**
 * MetalLB applies every advertisement that selects a pool. If the user's own limits the pool to some nodes, a default one
 * from poolsync would announce it from all of them. But where ours answers ARP already, one for BGP or for only some
 * Services is no substitute.
 */
function defaultProtocol(
  policy: MetalLbPolicy,
  existing: readonly Advertisement[],
  others: readonly Advertisement[],
): Protocol | 'none' {
  if (policy.advertisement !== undefined) return 'l2';
  const isL2 = ({ protocol }: Advertisement): boolean => protocol === 'l2';
  const isSubstitute = (other: Advertisement): boolean => isL2(other) && !other.spec.serviceSelectors?.length;
  return policy.declared && (others.length === 0 || (existing.some(isL2) && !others.some(isSubstitute)))
    ? 'l2'
    : 'none';
}

/** A pool without entries has a fault if it would have one in every family that it can get. */
function faultIn(
  { name, offer }: MetalLbPolicy,
  entries: readonly Range[],
  speakers: Speakers,
): (advertisements: readonly Advertisement[]) => Fault | undefined {
  return (advertisements) => {
    if (entries.length > 0) return poolFault(name, entries, advertisements, speakers);
    const faults = offer.families.map((family) => familyFault(name, [family], advertisements, speakers));
    return faults.includes(undefined) ? undefined : faults[0];
  };
}

function refusedAdvertisement(pool: string, { message, fix }: Fault): Cause {
  return { reason: 'AdvertisementRefused', message: `Pool ${pool} does not grow: ${message}.`, fix };
}

/** `words` are the API server's, or those of MetalLB's webhook. */
export function refusalOf(pool: string, { desired, rejected }: Advertising, words: string): Cause {
  if (rejected) return { ...rejected, message: `${rejected.message} The API server says: ${words}.` };
  const title = desired ? titleOf(desired) : 'its advertisement';
  return refusedAdvertisement(pool, {
    message: `${title} is refused: ${words}`,
    fix: "Correct the pool's advertisement setting, or the object that it clashes with. poolsync keeps trying.",
  });
}

/** The API server fills these in. Without them, a stored advertisement would never compare equal. */
export const DEFAULT_LENGTHS: Record<string, number> = { aggregationLength: 32, aggregationLengthV6: 128 };

export function isSame(a: Advertisement, b: Advertisement): boolean {
  const filledIn = ({ spec }: Advertisement): object => extended(DEFAULT_LENGTHS, spec);
  return a.protocol === b.protocol && isDeepStrictEqual(filledIn(a), filledIn(b));
}
