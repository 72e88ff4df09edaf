// Follows waiting Services from pass to pass: who is owed a nudge, and whether the allocator takes what there is.
import { RangeSet } from '../addresses/range-set.ts';
import type { Change, Demand, Nudge, AnyAddressRequest } from '../targets/contract.ts';
import type { Cause } from '../core/condition.ts';
import type { Draft } from './draft.ts';
import { FixedRoom, place } from './placement.ts';

/** How long the allocator's try at a Service may take when it is rested, and when its rate limit holds it up. */
const QUICK_TRY_MS = 250;
const SLOW_TRY_MS = 1000;
/** Its rate limit has refilled after this long. */
const RESTED_AFTER_MS = 2000;
const LONGEST_HOLD_MS = 1500;

/** For a Service that was stuck, whose mark is read once it is free to go. */
const ANY_MARK = '*';

interface Standing {
  /** Since when there has been room for it. */
  readonly readySince?: number;
  /** While its nudge's mark stays so, it is owed a nudge. */
  readonly owedMark?: string;
  /** When it last came to be owed an urgent one. */
  readonly urgedAt?: number;
}

interface Activity {
  /** What stood in pools, and what Services held or asked for. */
  readonly listed: RangeSet;
  readonly mentioned: RangeSet;
  /** When a Service last stopped waiting. */
  readonly progressAt: number;
  /** When one last got an address, even if it was never seen to wait. */
  readonly servedAt: number;
  /** When a pool last grew, an address was freed or a blocker went. */
  readonly gainedAt: number;
}

export interface Queue extends Activity {
  /** By UID. */
  readonly standings: ReadonlyMap<string, Standing>;
}

export interface QueueOutcome {
  readonly queue: Queue;
  /** By UID: the pool that has room for the Service as things stand. */
  readonly ready: ReadonlyMap<string, string>;
  /** By pool. */
  readonly stalls: ReadonlyMap<string, Cause>;
  readonly nudges: readonly Change[];
}

/** `live` is the demand with the pools as they are now. */
export function followQueue(draft: Draft, live: Demand): QueueOutcome {
  const before = draft.input.memory?.queue;
  const unblocked = live.anyAddress.filter(({ blockedBy }) => !blockedBy);
  const { placed } = place(unblocked, live, new FixedRoom((pool, family) => ({ free: live.free(pool, family) })));
  const ready = new Map([...placed].map(([{ service }, pool]) => [service.uid, pool]));

  const waiting = new Set([...live.anyAddress, ...live.stuck].map(({ service }) => service.uid));
  const earlier = [...(before?.standings ?? [])];
  const hadNoRoom = new Set(earlier.filter(([, { readySince }]) => readySince === undefined).map(([uid]) => uid));
  const activity = activityOf(draft, {
    hasProgress: earlier.some(([uid]) => !waiting.has(uid)),
    hasOpened: [...hadNoRoom].some((uid) => ready.has(uid)),
  });
  // One that had no room has been served, so a try of another may have failed for want of that address.
  const isOvertaken =
    hadNoRoom.size > 0 &&
    draft.input.observation.services.some(
      ({ uid, held }) => hadNoRoom.has(uid) && !waiting.has(uid) && held.length > 0,
    );

  const standings = new Map<string, Standing>();
  const stalls = new Map<string, Cause>();
  const nudges: Change[] = [];
  for (const { service } of live.stuck) standings.set(service.uid, { owedMark: ANY_MARK });
  for (const want of live.anyAddress) {
    const { service, nudge } = want;
    const pool = placed.get(want);
    if (pool === undefined) {
      standings.set(service.uid, { owedMark: nudge?.mark });
      continue;
    }
    const previous = before?.standings.get(service.uid);
    const readySince = previous?.readySince ?? draft.now;
    // The first try at a newcomer may have come just before the room did.
    const mayHaveMissed = before ? !previous && draft.now < activity.gainedAt + QUICK_TRY_MS : !nudge?.current;
    const debt = nudge && debtOf(draft, nudge, previous, mayHaveMissed || isOvertaken);
    standings.set(service.uid, { readySince, ...debt });
    const dueAt = placed.size > 1 ? service.seenAt + QUICK_TRY_MS : loneNudgeTime(want, readySince, activity);
    if (nudge && debt?.owedMark === nudge.mark && (nudge.urgent || !draft.waitsUntil(dueAt))) {
      nudges.push(nudge.change(draft.now));
    }
    if (draft.hasReached(Math.max(readySince, activity.progressAt) + draft.model.patienceMs))
      stalls.set(pool, stall(pool));
  }
  return { queue: { standings, ...activity }, ready, stalls, nudges };
}

function activityOf(draft: Draft, { hasProgress, hasOpened }: { hasProgress: boolean; hasOpened: boolean }): Activity {
  const { now, mentioned, input } = draft;
  const before = input.memory?.queue;
  const listed = new RangeSet(input.observation.listings.map(({ range }) => range));
  if (!before) return { listed, mentioned, progressAt: now, servedAt: -Infinity, gainedAt: -Infinity };
  const exceeds = (a: RangeSet, b: RangeSet): boolean => a.ranges.some((range) => !b.covers(range));
  const hasGained = hasOpened || exceeds(listed, before.listed) || exceeds(before.mentioned, mentioned);
  return {
    listed,
    mentioned,
    progressAt: hasProgress ? now : before.progressAt,
    servedAt: hasProgress || exceeds(mentioned, before.mentioned) ? now : before.servedAt,
    gainedAt: hasGained ? now : before.gainedAt,
  };
}

function debtOf(draft: Draft, nudge: Nudge, previous: Standing | undefined, isOwed: boolean): Standing {
  const { owedMark, urgedAt } = previous ?? {};
  // Paced, since an allocator that finds no room where poolsync does brings the urgency straight back.
  if (nudge.urgent && (urgedAt === undefined || draft.hasReached(urgedAt + draft.model.patienceMs))) {
    return { owedMark: nudge.mark, urgedAt: draft.now };
  }
  return { owedMark: isOwed || owedMark === ANY_MARK ? nudge.mark : owedMark, urgedAt };
}

/**
 * A nudge in the middle of a try that succeeds makes the allocator try again at once, on a stale copy, and change the
 * address. With other Services in its queue the copy is fresh by then; a lone one must be left to finish.
 */
function loneNudgeTime({ service: { seenAt } }: AnyAddressRequest, readySince: number, { servedAt }: Activity): number {
  if (servedAt < seenAt - RESTED_AFTER_MS) return seenAt + QUICK_TRY_MS;
  return Math.min(Math.max(seenAt, servedAt) + SLOW_TRY_MS, readySince + LONGEST_HOLD_MS);
}

function stall(pool: string): Cause {
  return {
    reason: 'NoAllocator',
    message: `Free addresses in pool ${pool} go unclaimed, so no allocator seems to be running, and nothing more is ordered. Check that it runs, and that the target settings (namespace, configMap, loadBalancerClass) match how it was started.`,
  };
}
