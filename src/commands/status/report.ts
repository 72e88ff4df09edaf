// Builds the report of `poolsync status` from the ledger, the cluster's objects and a plan. Pure.
import { formatAddress } from '../../addresses/address.ts';
import { formatRange, type Range } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, sum } from '../../core/collections.ts';
import type { Config } from '../../config/config.ts';
import { type BlockRecord, emptyRecord, isBilled, type Ledger, type PoolRecord } from '../../ledger/types.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Observation, PoolPolicy } from '../../targets/contract.ts';
import { idOf } from '../../targets/service.ts';
import { causeKey, type Problem, problemOf, type ProblemReport, problemReport } from '../problems.ts';

export interface BlockStatus {
  readonly id: string | null;
  readonly cidr: string | null;
  readonly provider: string | null;
  readonly origin: BlockRecord['kind'] | 'hand-written';
  readonly state: string;
  readonly holders: { service: string; address: string }[];
  /** The earliest time at which the block goes back to its provider. */
  readonly releaseAt: string | null;
  readonly monthlyCost: number | null;
}

export interface PoolStatus {
  readonly name: string;
  readonly provider: string | null;
  readonly state: 'managed' | 'paused' | 'disabled' | 'leftover';
  readonly maxAddresses: number | null;
  readonly monthlyCost: number | null;
  readonly usage: { family: string; capacity: number; used: number; free: number; ordered: number }[];
  readonly blocks: BlockStatus[];
}

export interface StatusReport extends ProblemReport {
  readonly cluster: string;
  readonly pools: PoolStatus[];
}

export interface StatusInput {
  readonly cluster: string;
  readonly config: Config;
  readonly observation: Observation;
  readonly ledger: Ledger;
  readonly plan: Plan;
}

export function statusReport(input: StatusInput): StatusReport {
  const { plan, ledger, cluster } = input;
  const { managed, disabled } = plan.policies;
  const usage = plan.usage();
  const names = new Set([...managed.map(({ name }) => name), ...disabled.keys(), ...ledger.map(({ name }) => name)]);
  const pools = [...names].map((name): PoolStatus => {
    const policy = managed.find((each) => each.name === name);
    const record = ledger.find((each) => each.name === name) ?? emptyRecord(name);
    const blocks = blocksOf(input, record, policy);
    const costs = blocks.flatMap(({ monthlyCost }) => monthlyCost ?? []);
    return {
      name,
      provider: policy?.provider ?? null,
      state: policy ? (policy.paused ? 'paused' : 'managed') : disabled.has(name) ? 'disabled' : 'leftover',
      maxAddresses: policy && policy.maxAddresses < Infinity ? policy.maxAddresses : null,
      monthlyCost: costs.length > 0 ? toCents(sum(costs)) : null,
      usage: usage
        .filter(({ pool }) => pool === name)
        .map(({ family, capacity, used, free, ordered }) => ({
          family: `IPv${family}`,
          capacity,
          used,
          free,
          ordered,
        })),
      blocks,
    };
  });
  const { waiting, problems } = problemReport(plan);
  // Without the controller's environment, `status` may not know a provider's account, and the planner then takes the
  // provider for missing. So ProviderMissing is reported only when the config really lacks a provider.
  const isProviderMissing = namesRemovedProvider(ledger, input.config);
  const planned = problems.filter(({ cause }) => isProviderMissing || cause !== 'ProviderMissing');
  return { cluster, pools, waiting, problems: [...planned, ...recordedProblems(input)] };
}

function namesRemovedProvider(ledger: Ledger, { providers }: Config): boolean {
  return ledger
    .flatMap(({ blocks, intents }) => [...blocks.filter(({ kind }) => kind !== 'carved'), ...intents])
    .some(({ provider }) => !providers.has(provider));
}

/**
 * Why the controller could not grow a pool, unless a waiting Service already gives that cause. A pool that only falls
 * short of minFree has no such Service.
 */
function recordedProblems({ ledger, plan, observation }: StatusInput): Problem[] {
  return ledger.flatMap(({ name, lastFailure: cause }) =>
    cause && !plan.waiting.some((each) => causeKey(each) === causeKey(cause))
      ? problemOf(observation.pool(name).ref, cause)
      : [],
  );
}

function blocksOf(
  { config, observation }: StatusInput,
  record: PoolRecord,
  policy: PoolPolicy | undefined,
): BlockStatus[] {
  const written = new RangeSet(record.entries);
  const live = observation.pool(record.name).entries;
  const handWritten = live.filter((entry) => !written.covers(entry));
  const holdersIn = holderIndex(observation, [...handWritten, ...record.blocks.flatMap(({ cidr }) => cidr ?? [])]);
  const nothing = { id: null, cidr: null, provider: null, holders: [], releaseAt: null, monthlyCost: null };
  const published = new RangeSet(live);
  return [
    ...handWritten.map((entry): BlockStatus => {
      return {
        ...nothing,
        cidr: formatRange(entry),
        origin: 'hand-written',
        state: 'published',
        holders: holdersIn(entry),
      };
    }),
    ...record.blocks.map((block): BlockStatus => {
      const releaseAt = policy && !policy.paused ? releaseTime(block, policy, config.releaseGrace) : Infinity;
      return {
        id: block.id,
        cidr: block.cidr ? formatRange(block.cidr) : null,
        provider: block.provider,
        origin: block.kind,
        state: displayState(block, published),
        holders: block.cidr ? holdersIn(block.cidr) : [],
        releaseAt: releaseAt < Infinity ? new Date(releaseAt).toISOString() : null,
        monthlyCost: isBilled(block) ? monthlyCost(config, block.provider, block.size) : null,
      };
    }),
    ...record.intents.map(({ at, provider }): BlockStatus => {
      return { ...nothing, cidr: at ? formatRange(at) : null, provider, origin: 'ordered', state: 'ordering' };
    }),
  ];
}

/** The ledger's state of a block, but with `active` told apart into idle, published and unpublished. */
function displayState({ state, timer, usable }: BlockRecord, published: RangeSet): string {
  if (state !== 'active') return state;
  if (timer !== undefined) return 'idle';
  return usable.some((range) => published.overlaps(range)) ? 'published' : 'unpublished';
}

/** Returns a lookup of the Services that hold or ask for an address in one of `ranges`. */
function holderIndex({ services }: Observation, ranges: readonly Range[]): (range: Range) => BlockStatus['holders'] {
  const rangeAt = indexRanges(ranges.map((range) => [range, range] as const));
  const holders = new Map<Range | undefined, BlockStatus['holders']>();
  for (const service of services) {
    for (const address of service.mentioned) {
      const range = rangeAt(address);
      if (range) append(holders, range, { service: idOf(service), address: formatAddress(address) });
    }
  }
  return (range) => holders.get(range) ?? [];
}

function releaseTime({ state, timer, since }: BlockRecord, policy: PoolPolicy, graceMs: number): number {
  if (state === 'releasing') return since;
  if (state === 'withdrawn') return (timer ?? since) + graceMs;
  return (state === 'active' || state === 'draining') && timer !== undefined
    ? timer + policy.releaseAfter + graceMs
    : Infinity;
}

export function monthlyCost({ providers }: Config, provider: string, addresses: number): number | null {
  const price = providers.get(provider)?.pricePerAddress;
  return price === undefined ? null : toCents(price * addresses);
}

function toCents(amount: number): number {
  return Math.round(amount * 100) / 100;
}
