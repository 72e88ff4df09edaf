// The pools and blocks that `poolsync status` shows. Pure.
import { type Address, formatAddress, parseAddress } from '../../addresses/address.ts';
import { contains, formatRange, parseRange, type Range } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, sum } from '../../core/collections.ts';
import { type BlockRecord, emptyRecord, type PoolRecord } from '../../ledger/types.ts';
import type { PoolOutline } from '../../report/outline.ts';
import type { Observation } from '../../targets/contract.ts';
import { idOf } from '../../targets/service.ts';
import type { Assessment } from '../assessment/assessment.ts';
import { monthlyCost, priceOf, roundToCents } from '../costs.ts';
import { drainingIn } from '../draining.ts';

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
  readonly state: 'managed' | 'paused' | 'disabled' | 'leftover' | 'unmanaged';
  readonly maxAddresses: number | null;
  readonly monthlyCost: number | null;
  readonly usage: { family: string; capacity: number; used: number; free: number; ordered: number }[];
  readonly blocks: BlockStatus[];
}

export function poolStatuses(assessment: Assessment): PoolStatus[] {
  const { outline, ledger, observation, knowsPools } = assessment;
  const listed = observation.listings.map(({ pool }) => pool).filter((name) => observation.pool(name).exists);
  const names = [...new Set([...[...outline.pools, ...ledger].map(({ name }) => name), ...listed.sort()])];
  const usage = assessment.plan?.usage(names) ?? [];
  return names.map((name): PoolStatus => {
    const pool = outline.pools.find((each) => each.name === name);
    const record = ledger.find((each) => each.name === name);
    const blocks = blocksOf(assessment, record ?? emptyRecord(name), pool);
    const costs = blocks.flatMap((block) => block.monthlyCost ?? []);
    return {
      name,
      provider: pool?.provider ?? null,
      state: pool?.state ?? (!record ? 'unmanaged' : knowsPools || record.leftover ? 'leftover' : 'managed'),
      maxAddresses: pool?.maxAddresses ?? null,
      monthlyCost: costs.length > 0 ? roundToCents(sum(costs)) : null,
      usage: usage
        .filter((each) => each.pool === name)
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
}

function blocksOf(
  { outline, observation, plan }: Assessment,
  record: PoolRecord,
  pool: PoolOutline | undefined,
): BlockStatus[] {
  const written = new RangeSet(record.entries);
  const live = observation.pool(record.name).entries;
  const handWritten = live.filter((entry) => !written.covers(entry));
  const holdersIn = holderIndex(observation, [...handWritten, ...record.blocks.flatMap(({ cidr }) => cidr ?? [])]);
  const nothing = { id: null, cidr: null, provider: null, holders: [], releaseAt: null, monthlyCost: null };
  const published = new RangeSet(live);
  const offered = new RangeSet(pool?.offered?.flatMap((text) => parseRange(text) ?? []));
  const draining = new RangeSet(pool?.state === 'managed' && pool.offered ? record.addresses : []).without(offered);
  const leaving = plan ? drainingIn(plan, record.name) : new RangeSet();
  return [
    ...handWritten.flatMap((entry): BlockStatus[] => {
      const whole: BlockStatus = {
        ...nothing,
        cidr: formatRange(entry),
        origin: 'hand-written',
        state: draining.covers(entry) ? 'draining' : 'published',
        holders: holdersIn(entry),
      };
      return draining.covers(entry) ? [whole] : withDrainingParts(whole, leaving.inside(entry));
    }),
    ...record.blocks.flatMap((block): BlockStatus[] => {
      const releaseAt = pool?.state === 'managed' ? releaseTime(block, pool, outline.releaseGrace) : Infinity;
      const whole = {
        id: block.id,
        cidr: block.cidr ? formatRange(block.cidr) : null,
        provider: block.provider,
        origin: block.kind,
        state: displayState(block, published),
        holders: block.cidr ? holdersIn(block.cidr) : [],
        releaseAt: releaseAt < Infinity ? new Date(releaseAt).toISOString() : null,
        monthlyCost: monthlyCost(priceOf(outline, block), block.size),
      };
      return block.state === 'active' && block.cidr ? withDrainingParts(whole, leaving.inside(block.cidr)) : [whole];
    }),
    ...record.intents.map(({ at, provider }): BlockStatus => {
      return { ...nothing, cidr: at ? formatRange(at) : null, provider, origin: 'ordered', state: 'ordering' };
    }),
  ];
}

/** A part that is cut off or excluded gets a row of its own for as long as Services are on it. */
function withDrainingParts(whole: BlockStatus, parts: readonly Range[]): BlockStatus[] {
  const rows = parts
    .map((part) => {
      const holders = whole.holders.filter(({ address }) => contains(part, parseAddress(address) as Address));
      return { ...whole, cidr: formatRange(part), state: 'draining', holders, releaseAt: null, monthlyCost: null };
    })
    .filter(({ holders }) => holders.length > 0);
  const moved = new Set(rows.flatMap(({ holders }) => holders));
  return [{ ...whole, holders: whole.holders.filter((holder) => !moved.has(holder)) }, ...rows];
}

/** What every command calls a block: the ledger's state, with `active` told apart into idle, published and unpublished. */
export function displayState({ state, timer, usable }: BlockRecord, published: RangeSet): string {
  if (state !== 'active') return state;
  if (timer !== undefined) return 'idle';
  return usable.some((range) => published.overlaps(range)) ? 'published' : 'unpublished';
}

/** Returns a lookup of the Services that hold or ask for an address in one of `ranges`. */
function holderIndex({ services }: Observation, ranges: readonly Range[]): (range: Range) => BlockStatus['holders'] {
  const rangeAt = indexRanges(ranges, (range) => range);
  const holders = new Map<Range | undefined, BlockStatus['holders']>();
  for (const service of services) {
    for (const address of service.mentioned) {
      const range = rangeAt(address);
      if (range) append(holders, range, { service: idOf(service), address: formatAddress(address) });
    }
  }
  return (range) => holders.get(range) ?? [];
}

function releaseTime(block: BlockRecord, { releaseAfter }: PoolOutline, graceMs: number): number {
  const { state, timer, since, takenOver } = block;
  if (takenOver) return Infinity;
  if (state === 'releasing') return since;
  if (state === 'withdrawn') return (timer ?? since) + graceMs;
  return (state === 'active' || state === 'draining') && timer !== undefined
    ? timer + (releaseAfter ?? Infinity) + graceMs
    : Infinity;
}
