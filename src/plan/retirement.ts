// Hands idle blocks back. MetalLB silently renumbers a Service whose address leaves the pool, hence the order:
// idle for releaseAfter, a fresh list, withdrawn, out of the pool for releaseGrace, another fresh list, released.
import { RangeSet } from '../addresses/range-set.ts';
import { formatDuration } from '../core/durations.ts';
import type { Block } from '../providers/contract.ts';
import type { Demand } from '../targets/contract.ts';
import { callAbout, mayCall } from './calls.ts';
import { act, type Draft, type PoolDraft } from './draft.ts';
import { providerOf } from '../providers/state.ts';
import type { Holdings } from './holdings.ts';
import { type BlockRecord, enter } from '../ledger/types.ts';
import type { Stock } from './stock.ts';

/** Runs before demand is counted, so that a block which somebody needs is capacity again. */
export function putBackUsedBlocks(draft: Draft, holdings: Holdings): void {
  const { pool } = holdings;
  for (const block of pool.book.blocks) {
    if (block.state !== 'withdrawn' && block.state !== 'releasing') continue;
    const isInUse = holdings.isInUse(block);
    const isKeptForGood = block.state === 'withdrawn' && pool.policy.releaseAfter === Infinity;
    const survivor = block.state === 'releasing' ? survivorOf(draft, block, isInUse) : undefined;
    if ((isInUse || isKeptForGood) && (block.state === 'withdrawn' || survivor)) {
      enter(block, survivor?.state === 'unattached' ? 'unattached' : 'active', draft.now);
      act(draft, 'reuse', pool, block, isInUse ? 'an address of it is in use or asked for' : 'releaseAfter is never');
    } else if (survivor?.state === 'ready') {
      // Free to be reused, until the next try.
      enter(block, 'withdrawn', draft.now);
      block.timer = draft.now - draft.input.config.releaseGrace;
    }
  }
}

/** A block whose release was tried, once it is certain that the try failed: a delete may be slow, or another process's. */
function survivorOf(draft: Draft, block: BlockRecord, isNeeded: boolean): Block | undefined {
  const facts = providerOf(block, draft.input.providers);
  if (!facts || facts.busy.has(block.id)) return undefined;
  const isRefused = facts.backoffs.get(block.id)?.reason === 'ProviderRefused';
  const certainAt = block.since + (isRefused ? 0 : draft.input.config.orderWindow);
  const sighting = facts.observed.get(block.id);
  if (sighting?.direct && sighting.at >= certainAt) return sighting.block;
  if (isNeeded && draft.hasReached(certainAt)) callAbout(draft, facts, block.id, { type: 'read' });
  return undefined;
}

/** A block's timer runs only while it is both idle and surplus, so that headroom does not flap. */
export function withdrawSurplus(draft: Draft, stock: Stock, demand: Demand, isAwaited: boolean): void {
  const { holdings, family } = stock;
  const { pool } = holdings;
  const { releaseAfter, paused } = pool.policy;
  const active = pool.book.blocks.filter(({ state }) => state === 'active');
  const own = active.filter((block) => block.family === family && block.kind !== 'adopted');
  const idle = releaseAfter === Infinity ? [] : own.filter((block) => !holdings.isInUse(block));

  const needed = stock.taken + stock.headroom;
  const staying = active.filter((block) => block.family === family || block.timer === undefined);
  const mostSurplus = holdings.mayBeEmptied() ? Infinity : staying.length - 1;
  const surplus = new Set<BlockRecord>();
  let free = stock.free;
  for (const block of idle
    .toReversed()
    .sort((a, b) => (a.timer ?? draft.now) - (b.timer ?? draft.now) || b.size - a.size)) {
    const capacity = draft.model.capacity(pool.name, new RangeSet(holdings.offeredBy(block)));
    if (Math.max(0, free - capacity) < needed || surplus.size >= mostSurplus) continue;
    free -= capacity;
    surplus.add(block);
  }
  for (const block of own) {
    if (surplus.has(block)) block.timer ??= draft.now;
    else delete block.timer;
  }

  // The allocator could put a waiting Service into the very block that is leaving.
  if (paused || isAwaited || pool.inDoubt || draft.model.frozenBy) return;
  const due = [...surplus].filter(
    (block) => draft.hasReached((block.timer ?? draft.now) + releaseAfter) && isReachable(draft, block),
  );
  // Capacities need not add up: kube-vip trims CIDRs after merging them.
  const freeWithout = (): number => demand.free(pool.name, family, new RangeSet(due.flatMap(({ usable }) => usable)));
  while (due.length > 0 && freeWithout() < needed) due.pop();
  if (due.length === 0 || !draft.isConfirmed()) return;
  for (const block of due) {
    enter(block, 'withdrawn', draft.now);
    act(draft, 'withdraw', pool, block, `idle for ${formatDuration(releaseAfter)}`);
  }
}

/** Whether its provider is answering, and shows it. */
function isReachable(draft: Draft, block: BlockRecord): boolean {
  if (block.kind === 'carved') return true;
  const facts = providerOf(block, draft.input.providers);
  return facts?.listing !== undefined && !facts.outage && facts.observed.get(block.id)?.block !== undefined;
}

export function releaseWithdrawn(draft: Draft, holdings: Holdings): void {
  const { pool } = holdings;
  pool.book.blocks = pool.book.blocks.filter((block) => {
    const isInPool = block.usable.some((range) => holdings.live.overlaps(range));
    if (block.state === 'gone') return isInPool;
    const isListed = isInPool || draft.model.frozenBy !== undefined;
    if (block.state === 'withdrawn') {
      // The grace runs from when the entry is seen to be out of the pool.
      if (isListed) delete block.timer;
      else block.timer ??= draft.now;
      if (block.timer === undefined || !draft.hasReached(block.timer + draft.input.config.releaseGrace)) return true;
    } else if (block.state !== 'releasing') {
      return true;
    }
    if (pool.policy.paused || isListed || holdings.isInUse(block) || !isReachable(draft, block)) return true;
    return release(draft, pool, block);
  });
}

/** Returns whether the record stays, as it does until the provider confirms. */
function release(draft: Draft, pool: PoolDraft, block: BlockRecord): boolean {
  const facts = block.kind === 'carved' ? undefined : providerOf(block, draft.input.providers);
  if ((facts && !mayCall(draft, facts, block.id)) || !draft.isConfirmed()) return true;
  const reason = `unused for ${formatDuration(draft.input.config.releaseGrace)} after leaving the pool`;
  if (!facts) {
    act(draft, 'released', pool, block, reason);
    return false;
  }
  if (block.state === 'withdrawn') act(draft, 'release', pool, block, reason);
  // Renewed on every try, so that each is preceded by a conditional write of the ledger.
  enter(block, 'releasing', draft.now);
  const owner = { cluster: draft.input.cluster.id, pool: pool.name };
  draft.calls.push({ type: 'release', provider: facts.name, subject: block.id, owner });
  return true;
}
