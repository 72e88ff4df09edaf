// What `status` and `usage` need to know of the config. It holds no secret, so the controller can publish it.
import * as z from 'zod';
import { formatRange } from '../addresses/range.ts';
import type { Config } from '../config/config.ts';
import { NO_PROVIDER } from '../core/pool-settings.ts';
import { offeredAddresses } from '../plan/own-addresses.ts';
import type { Policies } from '../plan/policies.ts';

const POOL_OUTLINE = z.object({
  name: z.string(),
  provider: z.string().nullable(),
  state: z.enum(['managed', 'paused', 'disabled', 'leftover']),
  maxAddresses: z.number().nullable(),
  /** In milliseconds; null if nothing is released. */
  releaseAfter: z.number().nullable(),
  /** In milliseconds. */
  remember: z.number().optional(),
  /** Those of its `addresses` that do not drain. */
  offered: z.array(z.string()).optional(),
});

export const OUTLINE = z.object({
  pools: z.array(POOL_OUTLINE),
  /** Each provider's pricePerAddress. */
  prices: z.array(z.object({ provider: z.string(), price: z.number() })),
  releaseGrace: z.number(),
});

export type Outline = z.infer<typeof OUTLINE>;
export type PoolOutline = z.infer<typeof POOL_OUTLINE>;

export function outlineOf({ providers, releaseGrace }: Config, { managed, disabled }: Policies): Outline {
  const finite = (limit: number): number | null => (limit < Infinity ? limit : null);
  return {
    pools: [
      ...managed.map((policy): PoolOutline => {
        const { name, provider, paused, maxAddresses, releaseAfter } = policy;
        const state = policy.isRemoved ? 'leftover' : paused ? 'paused' : 'managed';
        const limits = { maxAddresses: finite(maxAddresses), releaseAfter: paused ? null : finite(releaseAfter) };
        return {
          name,
          provider: provider === NO_PROVIDER ? null : provider,
          state,
          ...limits,
          remember: policy.remember,
          offered: offeredAddresses(policy).ranges.map(formatRange),
        };
      }),
      ...[...disabled.keys()].map((name): PoolOutline => {
        return { name, provider: null, state: 'disabled', maxAddresses: null, releaseAfter: null };
      }),
    ],
    prices: [...providers].flatMap(([provider, { pricePerAddress: price }]) =>
      price === undefined ? [] : { provider, price },
    ),
    releaseGrace,
  };
}
