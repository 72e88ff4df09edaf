// A pool's settings: their schema, their defaults, and whether they fit its provider and its target.
import * as z from 'zod';
import { areApart } from '../addresses/range-set.ts';
import { extended } from '../core/collections.ts';
import type { MinFree } from '../core/headroom.ts';
import { NO_PROVIDER, type PoolInput, type PoolSettings, type ValidationError } from '../core/pool-settings.ts';
import type { Offer, Provider } from '../providers/contract.ts';
import type { Target, TargetPoolKeys } from '../targets/contract.ts';
import { poolKeysOf, TARGET_TYPES } from '../targets/registry.ts';
import {
  address,
  duration,
  flag,
  listOf,
  parsed,
  range,
  readDuration,
  section,
  text,
  unknownName,
  wholeNumber,
} from '../schema/values.ts';
import { reservations, unobtainableReservations } from './reservations.ts';

const DEFAULT_BLOCK_SIZE = 4;
const DEFAULT_BILLED_CAP = 64;
const DEFAULT_RELEASE_AFTER_MS = 3_600_000;

const powerOfTwo = wholeNumber(1, 65_536).refine(
  (size) => (size & (size - 1)) === 0,
  'must be a power of two, such as 4 or 16: it counts addresses and is no prefix length',
);

const share = parsed((typed): MinFree | undefined => {
  const percent = Number(/^\+?(\d+(?:\.\d{1,2})?)\s*%$/.exec(typed)?.[1]);
  return percent === 0 ? 0 : percent <= 1000 ? `${percent}%` : undefined;
}, 'a share');

const minFree = z.union(
  [wholeNumber(0, 65_536), share],
  'must be a whole number from 0 to 65536, or a share of the addresses in use from 0% to 1000%, such as 25%',
);

/** The schema holds the keys of all targets, so that a key of the wrong target gets a better message than "unknown". */
function targetKeys(kind: keyof TargetPoolKeys): object {
  return Object.fromEntries(TARGET_TYPES.flatMap(({ poolKeys }) => Object.entries(poolKeys?.[kind] ?? {})));
}

/** The settings that an annotation can give too. Defaults come later, so that the two can be merged. */
export const ANNOTATABLE = {
  provider: text.describe('The name of a provider'),
  minFree: minFree
    .optional()
    .describe('Spare addresses kept ready: a number, or a share of those in use such as 25%; default 0'),
  blockSize: powerOfTwo.optional().describe('Orders are rounded up to a multiple of this power of two; default 4'),
  maxBlockSize: powerOfTwo.optional().describe("The largest block; default the provider's largest"),
  maxAddresses: wholeNumber(0, 2 ** 32)
    .optional()
    .describe('Cap on what is ordered, per family; default 64 where addresses cost money'),
  releaseAfter: parsed(
    (typed) => (typed.toLowerCase() === 'never' ? Infinity : readDuration(typed)),
    '"never" or a duration with a unit, such as 30m or 1h30m',
  )
    .optional()
    .describe('How long a block must be idle, or never; default 1h'),
  ...targetKeys('annotatable'),
  keep: listOf(address)
    .optional()
    .describe('Addresses claimed at start, never released, and given only to a Service that asks'),
  remember: duration.optional().describe("How long a deleted Service's addresses wait for one of its name; default 0"),
  reservations: reservations.optional().describe('Addresses held for Services by name, whether or not they exist'),
  paused: flag.optional().describe('No orders, withdrawals or releases'),
  adoptTags: listOf(text).optional().describe('Blocks that others reserved with all these tags are used first'),
  retire: z
    .union([flag, listOf(range)], 'must be true, or a list of blocks such as 192.0.2.64/30')
    .optional()
    .describe('The blocks to drain; or true, for the whole pool'),
};

const poolName = text.refine(
  (name) => name.length <= 100 && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(name),
  'must be a Kubernetes name of at most 100 lower-case letters, digits, "-" and "."',
);

export const poolSection: z.ZodType<PoolInput> = section({
  name: poolName.describe('The name of the pool object; for kube-vip, "global" or a namespace'),
  ...ANNOTATABLE,
  provider: text
    .optional()
    .describe('The name of a provider. A pool with `addresses` can do without, and then never grows'),
  addresses: listOf(range)
    .refine(areApart, 'must not overlap each other')
    .optional()
    .describe('Entries of your own: used first, and never released'),
  takeOver: flag.optional().describe("An existing pool of this name becomes poolsync's, in place"),
  ...targetKeys('configOnly'),
})
  .refine(({ provider, addresses = [] }) => provider !== undefined || addresses.length > 0, {
    path: ['provider'],
    error: "is missing: add it, or list the pool's own `addresses`",
  })
  .transform((pool) => ({ ...pool, provider: pool.provider ?? NO_PROVIDER }))
  .meta({ if: { required: ['addresses'] }, else: { required: ['provider'] } });

/** A provider or target is undefined if its own section has a mistake. */
export interface PoolSurroundings {
  readonly providers: ReadonlyMap<string, Provider | undefined>;
  readonly target: Target | undefined;
}

/** What is wrong with settings that are each valid on their own. */
export function validatePool(pool: PoolInput, { providers, target }: PoolSurroundings): ValidationError[] {
  return [
    ...validateAgainstProvider(pool, providers),
    ...(target ? [...keysOfOtherTargets(pool, target), ...target.validatePool(pool)] : []),
  ];
}

/** The value `none`, as in `advertise: none`, asks for nothing, so every target accepts it. */
function keysOfOtherTargets(pool: PoolInput, target: Target): ValidationError[] {
  const values = new Map<string, unknown>(Object.entries(pool));
  const insteadOf = TARGET_TYPES.find(({ type }) => type === target.type)?.insteadOf;
  return TARGET_TYPES.filter(({ type }) => type !== target.type).flatMap((other) =>
    poolKeysOf(other)
      .filter((key) => (values.get(key) ?? 'none') !== 'none')
      .map((key) => ({ key, message: `only ${other.title} has this setting: ${insteadOf?.[key] ?? 'remove it'}` })),
  );
}

function validateAgainstProvider(pool: PoolInput, providers: PoolSurroundings['providers']): ValidationError[] {
  if (pool.provider === NO_PROVIDER) {
    const unmet = [...(pool.minFree ? ['minFree'] : []), ...(pool.adoptTags?.length ? ['adoptTags'] : [])];
    const message = 'needs a provider: give the pool one, or remove this setting';
    return [...unmet.map((key) => ({ key, message })), ...unobtainableReservations(pool, undefined)];
  }
  const provider = providers.get(pool.provider);
  if (!provider && providers.has(pool.provider)) return [];
  if (!provider) return [{ key: 'provider', message: unknownName('provider', pool.provider, [...providers.keys()]) }];
  const { smallestBlock, largestBlock } = provider.offer;
  const largest = Math.min(pool.maxBlockSize ?? Infinity, largestBlock);
  const errors = unobtainableReservations(pool, provider);
  if (!poolName.safeParse(pool.name).success) {
    errors.push({ key: 'name', message: 'a pool name of more than 100 characters does not fit in a tag' });
  }
  if (largest < smallestBlock) {
    errors.push({ key: 'maxBlockSize', message: `must be at least ${smallestBlock}, the provider's smallest block` });
  } else if (pool.blockSize !== undefined && pool.blockSize > largest) {
    const limit = largest === largestBlock ? "the provider's largest block" : 'which is maxBlockSize';
    errors.push({ key: 'blockSize', message: `must be at most ${largest}, ${limit}` });
  }
  if (pool.adoptTags?.length && !provider.api) {
    errors.push({ key: 'adoptTags', message: `provider ${pool.provider} has no tags: remove this setting` });
  }
  const { attractedBy } = provider.offer;
  const { advertise = 'none' } = pool as { advertise?: string };
  if (attractedBy && advertise !== 'none' && advertise !== attractedBy.protocol) {
    const message = `no packet would arrive, because ${attractedBy.because}: write ${attractedBy.protocol}`;
    errors.push({ key: 'advertise', message });
  }
  return errors;
}

export function withDefaults(pool: PoolInput, offer: Offer): PoolSettings {
  return extended(pool, {
    offer,
    minFree: pool.minFree ?? 0,
    blockSize: pool.blockSize ?? DEFAULT_BLOCK_SIZE,
    maxBlockSize: Math.min(pool.maxBlockSize ?? Infinity, offer.largestBlock),
    maxAddresses: pool.maxAddresses ?? (offer.billed ? DEFAULT_BILLED_CAP : Infinity),
    releaseAfter: pool.releaseAfter ?? DEFAULT_RELEASE_AFTER_MS,
    keep: pool.keep ?? [],
    remember: pool.remember ?? 0,
    reservations: pool.reservations ?? [],
    paused: pool.paused ?? false,
    adoptTags: pool.adoptTags ?? [],
    retire: pool.retire ?? false,
    addresses: pool.addresses ?? [],
    takeOver: pool.takeOver ?? false,
  });
}
