// A pool that leaves the config, or loses its annotation, drains as a retired one does. The ledger keeps its settings for that.
import { isDeepStrictEqual } from 'node:util';
import { NOTHING_ON_OFFER } from '../config/config.ts';
import { withDefaults } from '../config/pool.ts';
import { extended } from '../core/collections.ts';
import type { LastSettings, PoolRecord } from '../ledger/types.ts';
import type { ProviderState } from '../providers/state.ts';
import type { Observation, PoolPolicy } from '../targets/contract.ts';
import { poolKeysOf, TARGET_TYPES } from '../targets/registry.ts';

/** All pools share the ledger's 1 MiB, and `annotations` alone may be far longer than this. */
const MOST_CHARACTERS = 4096;

const TARGET_KEYS = TARGET_TYPES.flatMap(poolKeysOf);

/** What to store of a pool's settings. Undefined if they are too long. */
export function settingsOf(policy: PoolPolicy, stored: LastSettings | undefined): LastSettings | undefined {
  if (policy.isRemoved) return stored;
  const { provider, releaseAfter, keep, adoptTags, paused, declared } = policy;
  const given = TARGET_KEYS.map((key) => [key, policy[key as keyof PoolPolicy]] as const).filter(
    ([, value]) => value !== undefined,
  );
  const settings = { provider, releaseAfter, keep, adoptTags, paused, declared, target: Object.fromEntries(given) };
  if (isDeepStrictEqual(settings, stored)) return stored;
  const length = JSON.stringify([settings.target, adoptTags, keep.map(String)]).length;
  return length > MOST_CHARACTERS ? undefined : settings;
}

/** Undefined for a pool that is to stay as it is. */
export function removedPolicy(
  { name, settings }: PoolRecord,
  observation: Observation,
  states: readonly ProviderState[],
): PoolPolicy | undefined {
  // Somebody has made our object their own, with the entries that it has.
  if (!settings || (settings.declared && observation.pool(name).needsInvitation)) return undefined;
  const { target, declared, keep, adoptTags, ...rest } = settings;
  const { offer } = states.find((state) => state.name === settings.provider)?.provider ?? NOTHING_ON_OFFER;
  const input = { ...target, ...rest, name, keep: [...keep], adoptTags: [...adoptTags], retire: true };
  return extended(withDefaults(input, offer), { declared, isRemoved: true, isTakingOver: false, lockedBy: undefined });
}
