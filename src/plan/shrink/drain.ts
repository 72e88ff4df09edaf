// Decides which blocks drain: those that are retired, and those that the pool's settings would no longer yield. This runs
// before the pools grow, so that a draining block is not counted as room.
import { FAMILIES, type Family } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { enter, isIn } from '../../ledger/lifecycle.ts';
import { type BlockRecord, nameOf } from '../../ledger/types.ts';
import { providerOf } from '../../providers/state.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import type { PlanContext } from '../context.ts';
import type { LiveDemand } from '../demand/queue.ts';
import { isRetired, isUnadopted, mayDrainByItself, misfitOf, type OffLimits, offLimitsIn } from '../fit.ts';
import { whyNotOrder } from '../grow/limits.ts';
import { sizeLimits } from '../grow/sizing.ts';
import { closedOwnRanges } from '../own-addresses.ts';
import { standsInPool } from '../pool-entries.ts';
import { blockAction, type Inventory, mapBlocks, mapPools, type Pool, poolCondition } from '../pool.ts';
import { capacityOf, closedIn, withClosure } from '../offer/offer.ts';
import { failedStep, retriedRefusal } from '../status/delays.ts';

type ServingBlock = BlockRecord<'active' | 'draining'>;

/** Why a pool could get no room beside the blocks that are to drain. */
interface Scarcity {
  readonly cause: Cause;
  /** A Service is waiting for that room now. */
  readonly hasWaitingService: boolean;
}

const NOTHING: OffLimits = { excluded: [], cutOff: [] };

type ScarcityIn = (family: Family) => Scarcity | undefined;

export function drain(context: PlanContext, inventory: Inventory, live: LiveDemand): Inventory {
  return mapPools(inventory, (start) => {
    const scarcityIn = cached((family: Family) => scarcityOf(context, inventory, start, family, live));
    const pool = mapBlocks(start, (block) =>
      isIn(block, 'active', 'draining') ? nextState(context, start, block, scarcityIn) : block,
    );
    const serving = pool.record.blocks.filter((block) => isIn(block, 'active', 'draining'));
    const ofBlocks = serving.map((block) => leavingOf(context, pool, block, scarcityIn));
    const excluded = new RangeSet(ofBlocks.flatMap((each) => each.excluded));
    const draining = new RangeSet([...closedOwnRanges(pool), ...ofBlocks.flatMap((each) => each.cutOff)]);
    reportRetiredByHand(context, pool);
    if (excluded.ranges.length + draining.ranges.length === 0) return pool;
    // At its cap, a pool gets room by releasing a block.
    const stalled = FAMILIES.filter((family) => (scarcityIn(family)?.cause.reason ?? 'CapReached') !== 'CapReached');
    return withClosure(withClosure({ ...pool, stalled }, 'excluded', excluded), 'draining', draining);
  });
}

function nextState(context: PlanContext, pool: Pool, block: ServingBlock, scarcityIn: ScarcityIn): BlockRecord {
  const { now, decide } = context;
  const isDraining = block.state === 'draining';
  const begin = (reason: string): BlockRecord => {
    if (isDraining || pool.policy.paused) return block;
    decide.action(blockAction('drain', pool, block, reason));
    return enter(block, 'draining', now);
  };
  const end = (reason: string): BlockRecord => {
    if (!isDraining) return block;
    decide.action(blockAction('reuse', pool, block, reason));
    return enter(block, 'active', now);
  };

  if (isRetired(pool.policy, block)) return begin('it is retired');
  // Until its provider has been listed, the block may turn out to carry the new tags too.
  if (isUnadopted(pool.policy, block)) return pool.synced ? begin('adoptTags no longer names it') : block;
  const misfit = whyDrainByItself(pool, block);
  if (misfit === undefined) return end('it is not retired, and nothing else makes it drain');
  // A provider that has only been renamed may not be recognised until it has answered.
  const isUndecided = !pool.synced && !providerOf(block, context.providers);
  if (pool.policy.paused || isUndecided) return block;

  // Nobody loses room by the drain of a block that is not on offer yet.
  const isOnOffer = !isDraining && standsInPool(pool, block);
  const scarcity = scarcityIn(block.family);
  if (!scarcity) return isOnOffer && !pool.synced ? block : begin(misfit);
  const { cause, hasWaitingService } = scarcity;
  // A drain that is under way goes on at the cap, since it is what brings the pool below it.
  if (!isDraining || hasWaitingService || cause.reason !== 'CapReached')
    reportScarcity(context, pool, `${nameOf(block)} (${misfit})`, cause);
  return isOnOffer || hasWaitingService ? end('a Service waits, and the pool can get no other room') : begin(misfit);
}

/** The addresses of the block that are no longer offered. An exclusion never waits: something else may be using it. */
function leavingOf(context: PlanContext, pool: Pool, block: ServingBlock, scarcityIn: ScarcityIn): OffLimits {
  if (block.state === 'draining') return { excluded: [], cutOff: block.usable };
  const { excluded, cutOff } = offLimitsIn(pool, block);
  if (!mayDrainByItself(pool, block)) {
    // What is usable of an adopted block is its provider's word, and follows the exclusions already.
    if (excluded.length === 0 || block.kind === 'adopted') return NOTHING;
    const message = `${describeRanges(excluded)} is excluded, but stays in pool ${pool.name}, because releaseAfter is never.`;
    reportWaiting(context, pool, message, `List ${nameOf(block)} under retire.`);
    return NOTHING;
  }
  const scarcity = cutOff.length > 0 && !pool.policy.paused ? scarcityIn(block.family) : undefined;
  const isOnOffer = (): boolean => cutOff.every((range) => pool.entries.live.covers(range));
  if (!scarcity || !(scarcity.hasWaitingService || isOnOffer())) return { excluded, cutOff };
  const subject = `${describeRanges(cutOff)} (it is outside the ranges of ${pool.provider.name})`;
  reportScarcity(context, pool, subject, scarcity.cause);
  return { excluded, cutOff: [] };
}

function reportWaiting({ decide }: PlanContext, pool: Pool, message: string, fix: string): void {
  decide.condition(poolCondition(pool, { reason: 'DrainWaiting', message, fix }));
}

function reportScarcity(context: PlanContext, pool: Pool, subject: string, cause: Cause): void {
  const message = `The drain of ${subject} waits until the pool can get other room. ${cause.message}`;
  reportWaiting(context, pool, message, `${cause.fix} To drain its block regardless, list that under retire.`.trim());
}

function reportRetiredByHand(context: PlanContext, pool: Pool): void {
  const entries = pool.entries.handWritten.filter((cidr) => isRetired(pool.policy, { cidr }));
  if (entries.length === 0 || pool.policy.isRemoved) return;
  const message = `${describeRanges(entries)} of pool ${pool.name} is retired, but poolsync did not write it and leaves it alone.`;
  reportWaiting(context, pool, message, 'Take it out yourself, or list it under the addresses of a declared pool.');
}

function whyDrainByItself(pool: Pool, block: BlockRecord): string | undefined {
  if (!mayDrainByItself(pool, block)) return undefined;
  // After a restart, only the provider can tell in which metro or VRF a block is.
  const isUnknown = block.state === 'draining' && block.kind !== 'carved' && !pool.provider.observed.has(block.id);
  return misfitOf(pool, block) ?? (isUnknown ? `${pool.provider.name} has yet to show it` : undefined);
}

/** Static ranges that are full are no scarcity: they are all that the user allows. */
function scarcityOf(
  context: PlanContext,
  inventory: Inventory,
  pool: Pool,
  family: Family,
  { demand, ready }: LiveDemand,
): Scarcity | undefined {
  const { name, record } = pool;
  const isLeaving = (block: BlockRecord): boolean =>
    isRetired(pool.policy, block) || isUnadopted(pool.policy, block) || whyDrainByItself(pool, block) !== undefined;
  const others = record.blocks.filter((block) => block.family === family && !isLeaving(block));
  const isSpare = (block: BlockRecord): boolean =>
    isIn(block, 'active', 'withdrawn') && !standsInPool(pool, block) && capacityOf(context, pool, block) > 0;
  if (demand.free(name, family, closing(pool, isLeaving)) > 0 || others.some(isSpare)) return undefined;

  const isComing =
    record.intents.some((intent) => intent.family === family && !intent.at) ||
    others.some(({ state }) => state === 'unattached');
  const limits = isComing ? undefined : sizeLimits(context, inventory, pool, family);
  // The last try may lie long back, so the one that is under way is given its chance.
  const failure = failedStep(context, pool);
  const objection = failure === retriedRefusal(pool) ? undefined : failure;
  const cause = whyNotOrder(context, pool, { family, limits, objection });
  const hasWaitingService = demand.anyAddress.some(
    ({ service, growable, families }) =>
      growable.includes(name) && families.includes(family) && !ready.has(service.uid),
  );
  return cause && { cause, hasWaitingService };
}

/** What the pool would no longer offer, if no drain waited. */
function closing(pool: Pool, isLeaving: (block: BlockRecord) => boolean): RangeSet {
  const ofBlocks = pool.record.blocks.flatMap((block) => {
    if (isLeaving(block)) return block.usable;
    const { excluded, cutOff } = offLimitsIn(pool, block);
    return mayDrainByItself(pool, block) ? [...excluded, ...cutOff] : [];
  });
  return closedIn(pool).with([...closedOwnRanges(pool), ...ofBlocks]);
}
