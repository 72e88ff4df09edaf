// This cluster's blocks as the planner would see them, for every pool: managed, disabled or left over.
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { withDefaults } from '../../config/pool.ts';
import { adoptBlocks, recoverBlocks } from '../../plan/discovery.ts';
import { Draft, type PlanInput, type PoolDraft } from '../../plan/draft.ts';
import { initialState, taggedPools } from '../../providers/state.ts';
import { settleIntents } from '../../plan/intents.ts';
import { type Policies, resolvePolicies } from '../../plan/policies.ts';
import type { Offer } from '../../providers/contract.ts';
import type { PoolPolicy } from '../../targets/contract.ts';

export interface Books {
  /** Its `calls` are the reads that would complete the picture. */
  readonly draft: Draft;
  readonly policies: Policies;
  readonly pools: readonly PoolDraft[];
}

const NO_OFFER: Offer = {
  families: [],
  smallestBlock: 1,
  largestBlock: 1,
  reservedPerBlock: 0,
  billed: false,
  space: new RangeSet(),
};

/** The ledger, plus what carries this cluster's tags and is missing from it. */
export function openBooks(input: PlanInput): Books {
  const { config, observation, providers, cluster } = input;
  const policies = resolvePolicies(config, observation);
  const draft = new Draft(input, observation.model(policies.managed, cluster.families));
  const tagged = taggedPools(providers, cluster.id);
  const names = new Set([...[...policies.managed, ...draft.books].map(({ name }) => name), ...tagged]);

  const pools = [...names].map((name): PoolDraft => {
    const policy = policies.managed.find((each) => each.name === name) ?? barePolicy(name, false);
    const facts = providers.find((each) => each.name === policy.provider);
    return draft.open(policy, facts ?? initialState('', { source: '', offer: NO_OFFER }));
  });
  for (const step of [settleIntents, recoverBlocks, adoptBlocks]) for (const pool of pools) step(draft, pool);
  return { draft, policies, pools };
}

/** For a pool whose settings are unknown, or must not be applied. */
export function barePolicy(name: string, declared: boolean): PoolPolicy {
  return { ...withDefaults({ name, provider: '' }, NO_OFFER), declared, lockedBy: undefined };
}

/** The pools in which any of these addresses stand. */
export function poolsListing({ draft }: Books, cidr: Range | undefined): string[] {
  const addresses = new RangeSet(cidr && [cidr]);
  return draft.input.observation.listings.filter(({ range }) => addresses.overlaps(range)).map(({ pool }) => pool);
}
