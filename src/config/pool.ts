import type * as z from 'zod';
import type { Address } from '../addresses/address.ts';
import type { Offer, Provider } from '../providers/contract.ts';
import { advertisement, labels, serviceAllocation } from '../targets/metallb/pool-settings.ts';
import {
  address,
  choice,
  flag,
  listOf,
  parsed,
  readDuration,
  section,
  text,
  unknownName,
  wholeNumber,
} from '../schema/values.ts';

const DEFAULT_BLOCK_SIZE = 4;
const DEFAULT_BILLED_CAP = 64;
const DEFAULT_RELEASE_AFTER_MS = 3_600_000;

const powerOfTwo = wholeNumber(1, 65_536).refine(
  (size) => (size & (size - 1)) === 0,
  'must be a power of two, such as 4 or 16: it counts addresses and is no prefix length',
);

/** The settings that an annotation can give too. Defaults come later, so that the two can be merged. */
export const ANNOTATABLE = {
  provider: text.describe('The name of a provider'),
  minFree: wholeNumber(0, 65_536).optional().describe('Spare addresses kept ready; default 0'),
  blockSize: powerOfTwo.optional().describe('Orders are rounded up to a multiple of this; default 4'),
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
  advertise: choice('l2', 'bgp', 'none').optional().describe('The advertisement to keep for the pool (MetalLB)'),
  advertisement: advertisement.optional().describe('Passed to that advertisement'),
  keep: listOf(address).optional().describe('Addresses claimed at start and never released'),
  paused: flag.optional().describe('No orders, withdrawals or releases'),
  adoptTags: listOf(text).optional().describe('Blocks that others reserved with all these tags are used first'),
};

const poolName = text.refine(
  (name) => name.length <= 100 && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(name),
  'must be a Kubernetes name of at most 100 lower-case letters, digits, "-" and "."',
);

export const poolSection = section({
  name: poolName.describe('The name of the IPAddressPool; for kube-vip, "global" or a namespace'),
  ...ANNOTATABLE,
  labels: labels.optional().describe('Passed to the IPAddressPool'),
  autoAssign: flag.optional().describe('Passed to the IPAddressPool'),
  avoidBuggyIPs: flag.optional().describe('Passed to the IPAddressPool'),
  serviceAllocation: serviceAllocation.optional().describe('Passed to the IPAddressPool'),
});

export type PoolInput = z.output<typeof poolSection>;

export interface PoolSettings extends PoolInput {
  readonly offer: Offer;
  readonly minFree: number;
  readonly blockSize: number;
  readonly maxBlockSize: number;
  readonly maxAddresses: number;
  readonly releaseAfter: number;
  readonly keep: Address[];
  readonly paused: boolean;
  readonly adoptTags: string[];
}

export interface ValidationError {
  readonly key: keyof PoolInput;
  readonly message: string;
}

/** What is wrong with settings that are each valid on their own. */
export function poolMistakes(pool: PoolInput, providers: ReadonlyMap<string, Provider>): ValidationError[] {
  const provider = providers.get(pool.provider);
  if (!provider) return [{ key: 'provider', message: unknownName('provider', pool.provider, [...providers.keys()]) }];
  const { smallestBlock, largestBlock } = provider.offer;
  const largest = Math.min(pool.maxBlockSize ?? Infinity, largestBlock);
  const mistakes: ValidationError[] = [];
  if (!poolName.safeParse(pool.name).success) {
    mistakes.push({ key: 'name', message: 'a pool name of more than 100 characters does not fit in a tag' });
  }
  if (largest < smallestBlock) {
    mistakes.push({ key: 'maxBlockSize', message: `must be at least ${smallestBlock}, the provider's smallest block` });
  } else if (pool.blockSize !== undefined && pool.blockSize > largest) {
    const limit = largest === largestBlock ? "the provider's largest block" : 'which is maxBlockSize';
    mistakes.push({ key: 'blockSize', message: `must be at most ${largest}, ${limit}` });
  }
  if (pool.adoptTags?.length && !provider.api) {
    mistakes.push({ key: 'adoptTags', message: `provider ${pool.provider} has no tags: remove this setting` });
  }
  return mistakes;
}

export function withDefaults(pool: PoolInput, offer: Offer): PoolSettings {
  return {
    ...pool,
    offer,
    minFree: pool.minFree ?? 0,
    blockSize: pool.blockSize ?? DEFAULT_BLOCK_SIZE,
    maxBlockSize: Math.min(pool.maxBlockSize ?? Infinity, offer.largestBlock),
    maxAddresses: pool.maxAddresses ?? (offer.billed ? DEFAULT_BILLED_CAP : Infinity),
    releaseAfter: pool.releaseAfter ?? DEFAULT_RELEASE_AFTER_MS,
    keep: pool.keep ?? [],
    paused: pool.paused ?? false,
    adoptTags: pool.adoptTags ?? [],
  };
}
