// Withdraws the blocks that have been idle for releaseAfter: surplus ones, drained ones, and those never attached.
import type { Family } from '../../addresses/address.ts';
import type { Range } from '../../addresses/range.ts';
import { EVERYTHING, RangeSet } from '../../addresses/range-set.ts';
import { formatDuration } from '../../core/durations.ts';
import { enter, isIn, remove } from '../../ledger/lifecycle.ts';
import { type BlockRecord, nameOf } from '../../ledger/types.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { isRetired, misfitOf } from '../fit.ts';
import type { Balance } from '../grow/capacity.ts';
import { whyNotAttached } from '../inventory/attachment.ts';
import { blockAction, mapBlocks, type Pool, poolCondition } from '../pool.ts';
import { capacityOf, closedIn } from '../offer/offer.ts';
import { isInUse, mayBeEmptied, standsInPool } from '../pool-entries.ts';
import { isReachable } from './release.ts';
import { hasRunFor, withTimer } from './timer.ts';

/** How long before its withdrawal a block goes to the end of its pool's list. */
const LAST_PLACE_MS = 10_000;

/** `isAwaited`: a waiting Service may use this pool, so the allocator could put it into the very block that is leaving. */
export function withdrawSurplus(
  context: PlanContext,
  pool: Pool,
  balance: Balance,
  demand: Demand,
  isAwaited: boolean,
): Pool {
  const { releaseAfter, paused } = pool.policy;
  const surplus = surplusBlocks(context, pool, balance);
  const candidates = paused || isAwaited || !pool.synced || context.model.frozenBy?.(pool.name) ? [] : [...surplus];
  const isIdleFor = (block: BlockRecord, ms: number): boolean =>
    hasRunFor(context, withTimer(context, block, true), ms) && isReachable(context, block);
  const lead = context.model.followsListOrder ? Math.min(LAST_PLACE_MS, releaseAfter / 2) : 0;
  const soon = candidates.filter((block) => isIdleFor(block, releaseAfter - lead));
  const misplaced = context.model.followsListOrder ? aheadOfRoom(pool, soon, balance, demand) : [];
  const due = soon.filter(
    (block) => isIdleFor(block, releaseAfter) && !awaitsServices(context, pool, block) && !misplaced.includes(block),
  );
  // The blocks' capacities need not add up, since an allocator may merge entries before it trims their ends.
  const freeWithout = (): number =>
    demand.free(pool.name, balance.family, closedIn(pool).with(due.flatMap(({ usable }) => usable)));
  while (due.length > 0 && freeWithout() < balance.taken + balance.headroomToKeep) due.pop();

  const leaving = new Set(due.length > 0 && context.decide.requireFreshList() ? due : []);
  for (const block of leaving)
    context.decide.action(blockAction('withdraw', pool, block, `idle for ${formatDuration(releaseAfter)}`));
  const goingLast = [...(pool.goingLast ?? []), ...misplaced.flatMap(({ usable }) => usable)];
  return mapBlocks(misplaced.length > 0 ? { ...pool, goingLast } : pool, (block) => {
    if (!isIn(block, 'active') || !isReleasable(block, balance)) return block;
    // The timer runs only while the block is both idle and surplus, so that headroom does not flap.
    return leaving.has(block) ? enter(block, 'withdrawn', context.now) : withTimer(context, block, surplus.has(block));
  });
}

/** For a block that would go now. One that was taken over may be idle only because its Services are not restored yet. */
function awaitsServices({ decide }: PlanContext, pool: Pool, block: BlockRecord): boolean {
  if (!block.takenOver) return false;
  decide.condition(
    poolCondition(pool, {
      reason: 'TakenOverUnused',
      message: `${nameOf(block)} of pool ${pool.name} was taken over, and is kept until a Service has used it.`,
      fix: `Restore its Services, or stop poolsync and run: poolsync blocks release ${block.id}`,
    }),
  );
  return true;
}

/**
 * The blocks that have free addresses behind them in the pool's list. An allocator that takes the first free address would
 * put a newcomer into such a block just as it leaves. At the end of the list, that takes a pool which is otherwise full.
 */
function aheadOfRoom(
  { name, object }: Pool,
  blocks: readonly BlockRecord[],
  { family }: Balance,
  demand: Demand,
): BlockRecord[] {
  if (blocks.length === 0) return [];
  const idle = new RangeSet(blocks.flatMap(({ usable }) => usable));
  const hasRoom = (entry: Range): boolean =>
    !idle.covers(entry) && demand.free(name, family, EVERYTHING.without(new RangeSet([entry]))) > 0;
  const ahead = new RangeSet(object.entries.slice(0, Math.max(0, object.entries.findLastIndex(hasRoom))));
  return blocks.filter(({ usable }) => usable.some((range) => ahead.overlaps(range)));
}

function isReleasable(block: BlockRecord, { family }: Balance): boolean {
  return block.family === family && block.kind !== 'adopted';
}

/** The idle blocks without which the pool still has enough: the longest surplus first, then the largest, then the newest. */
function surplusBlocks(context: PlanContext, pool: Pool, balance: Balance): Set<BlockRecord> {
  const surplus = new Set<BlockRecord>();
  if (pool.policy.releaseAfter === Infinity) return surplus;
  const active = pool.record.blocks.filter(({ state }) => state === 'active');
  const idle = active
    .filter((block) => isReleasable(block, balance) && !isInUse(context, pool, block))
    .reverse()
    .sort((a, b) => (a.timer ?? context.now) - (b.timer ?? context.now) || b.size - a.size);

  const staying = active.filter((block) => block.family === balance.family || block.timer === undefined);
  const most = mayBeEmptied(pool) ? Infinity : staying.length - 1;
  let { free } = balance;
  for (const block of idle) {
    const capacity = capacityOf(context, pool, block);
    if (Math.max(0, free - capacity) < balance.taken + balance.headroomToKeep || surplus.size >= most) continue;
    free -= capacity;
    surplus.add(block);
  }
  return surplus;
}

type Balances = Readonly<Record<Family, Balance>>;

/** By the time that a draining block is idle, none of its addresses is in the pool. */
export function withdrawDrained(context: PlanContext, pool: Pool, balances: Balances): Pool {
  const { releaseAfter, paused } = pool.policy;
  return mapBlocks(pool, (block) => {
    if (!isIn(block, 'draining')) return block;
    const isIdle = !isInUse(context, pool, block) && !standsInPool(pool, block);
    const timed = withTimer(context, block, isIdle);
    const mayGo = !paused && !context.model.frozenBy?.(pool.name) && isReachable(context, block);
    if (!mayGo || !hasRunFor(context, timed, releaseAfter) || awaitsServices(context, pool, block)) return timed;
    if (!isRetired(pool.policy, block) && !isReplaced(pool, balances[block.family])) return timed;
    if (!context.decide.requireFreshList()) return timed;

    const isAdopted = block.kind === 'adopted';
    const reason = `drained, and idle for ${formatDuration(releaseAfter)}${isAdopted ? '; it is no longer adopted' : ''}`;
    context.decide.action(blockAction('withdraw', pool, block, reason));
    if (isAdopted) return remove(block);
    return enter(block, 'withdrawn', context.now);
  });
}

/** A block that drains by itself is the pool's last resort until the room that replaces it has come. */
function isReplaced(
  { synced, stalled }: Pool,
  { family, free, incoming, taken, headroom, shortfall }: Balance,
): boolean {
  const isOnItsWay = free < taken + headroom && (incoming > 0 || shortfall > 0);
  return synced && !isOnItsWay && !stalled?.includes(family);
}

/** Gives up a block that is billed and was never attached, once nobody has waited for it for releaseAfter. */
export function withdrawUnattached(context: PlanContext, pool: Pool, balances: Balances, demand: Demand): Pool {
  const { releaseAfter, paused } = pool.policy;
  // minFree waits too. Releasing the block would only have the pool buy the next.
  const isAwaited = (block: BlockRecord): boolean =>
    balances[block.family].free < balances[block.family].headroom ||
    isInUse(context, pool, block) ||
    demand.anyAddress.some(({ growable, families }) => families.includes(block.family) && growable.includes(pool.name));

  return mapBlocks(pool, (block) => {
    if (!isIn(block, 'unattached') || block.kind === 'adopted' || releaseAfter === Infinity) return block;
    const timed = withTimer(context, block, !isAwaited(block));
    if (paused || !hasRunFor(context, timed, releaseAfter)) return timed;
    // While the provider is only slow, the block may yet become an ordinary idle one.
    if (!whyNotAttached(context, block) || !isReachable(context, block) || awaitsServices(context, pool, block))
      return timed;
    const reason = `it was never attached, and nobody has waited for it for ${formatDuration(releaseAfter)}`;
    context.decide.action(blockAction('withdraw', pool, block, reason));
    return enter(block, 'withdrawn', context.now);
  });
}

/** An order that still awaits approval where the pool no longer orders is handed back. It has been in no pool, so it needs no grace. */
export function cancelUndecided(context: PlanContext, pool: Pool): Pool {
  const { paused, retire, releaseAfter } = pool.policy;
  return mapBlocks(pool, (block) => {
    if (!isIn(block, 'pending') || paused || releaseAfter === Infinity || !isReachable(context, block)) return block;
    const reason = retire === true ? 'the pool is retired' : misfitOf(pool, block);
    if (reason === undefined || block.takenOver || isInUse(context, pool, block)) return block;
    context.decide.action(blockAction('release', pool, block, `it was not granted yet, and ${reason}`));
    return enter(block, 'releasing', context.now);
  });
}
