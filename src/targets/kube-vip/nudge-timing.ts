// When a waiting Service is nudged. kube-vip's allocator retries a Service that found no room only after a growing
// back-off, so a Service is owed a nudge once there is room and its last try may have come before that.
import { RangeSet } from '../../addresses/range-set.ts';
import type { Change, Nudge, Nudges, QueueStep } from '../contract.ts';
import type { Service } from '../service.ts';

/** How long the allocator's try at a Service may take when it is rested, and when its rate limit holds it up. */
const QUICK_TRY_MS = 250;
const SLOW_TRY_MS = 1000;
/** The allocator's rate limit has refilled after this long. */
const RESTED_AFTER_MS = 2000;
const LONGEST_HOLD_MS = 1500;

/** Stands for the mark of a stuck Service, which is read once the Service is free to go. */
const ANY_MARK = '*';

interface PendingNudge {
  /** The Service is owed a nudge for as long as its nudge has this mark. */
  readonly owedMark?: string;
  /** When the Service last became due for an urgent nudge. */
  readonly urgedAt?: number;
}

interface Activity {
  /** What stood in pools, and what Services held or asked for. */
  readonly listed: RangeSet;
  readonly mentioned: RangeSet;
  /** When a Service last got an address, even one that was never seen to wait. */
  readonly servedAt: number;
  /** When a pool last grew, an address was freed, or a Service stopped blocking the others. */
  readonly gainedAt: number;
}

interface NudgeMemory extends Activity {
  /** By UID, for every waiting Service. */
  readonly pendingNudges: ReadonlyMap<string, PendingNudge>;
}

/** `mentioned` is of the Services that the allocator serves or counts. Changes to the others keep it no busier. */
export function scheduleNudges(step: QueueStep, mentioned: RangeSet, remembered: unknown, patienceMs: number): Nudges {
  const { now, demand, queue, previous, observation } = step;
  const before = remembered as NudgeMemory | undefined;
  const hadNoRoom = new Set([...(previous?.readySince ?? [])].flatMap(([uid, at]) => (at === undefined ? [uid] : [])));
  const activity = activityOf(step, mentioned, before, hadNoRoom);
  // A Service that had no room has been served, so the try at another may have failed for want of that address.
  const isOvertaken =
    hadNoRoom.size > 0 &&
    observation.services.some(({ uid, held }) => hadNoRoom.has(uid) && !queue.readySince.has(uid) && held.length > 0);
  const isAlone = [...queue.readySince.values()].filter((at) => at !== undefined).length <= 1;

  const pendingNudges = new Map<string, PendingNudge>(
    demand.stuck.map(({ service }) => [service.uid, { owedMark: ANY_MARK }]),
  );
  const changes: Change[] = [];
  let [requeueAt, isUnderWay] = [Infinity, false];
  for (const { service, nudge } of demand.anyAddress) {
    const readySince = queue.readySince.get(service.uid);
    if (!nudge || readySince === undefined) {
      pendingNudges.set(service.uid, { owedMark: nudge?.mark });
      continue;
    }
    const earlier = before?.pendingNudges.get(service.uid);
    // The first try at a newcomer may have come just before the room did.
    const mayHaveMissed = before ? !earlier && now < activity.gainedAt + QUICK_TRY_MS : !nudge.current;
    // Urgent nudges are paced, since an allocator that finds no room where poolsync does brings the urgency straight back.
    const urgeAt = nudge.urgent ? (earlier?.urgedAt ?? -Infinity) + patienceMs : Infinity;
    const pending =
      urgeAt <= now
        ? { owedMark: nudge.mark, urgedAt: now }
        : pendingNudgeOf(nudge, earlier, mayHaveMissed || isOvertaken);
    pendingNudges.set(service.uid, pending);
    if (urgeAt > now) requeueAt = Math.min(requeueAt, urgeAt);
    if (pending.owedMark !== nudge.mark) continue;

    const dueAt = isAlone ? loneNudgeTime(service, readySince, activity) : service.seenAt + QUICK_TRY_MS;
    if (nudge.urgent || dueAt <= now) changes.push(nudge.change(now));
    else [requeueAt, isUnderWay] = [Math.min(requeueAt, dueAt), true];
  }
  const memory: NudgeMemory = { ...activity, pendingNudges };
  return { changes, memory, requeueAt, isUnderWay };
}

function activityOf(
  step: QueueStep,
  mentioned: RangeSet,
  before: Activity | undefined,
  hadNoRoom: ReadonlySet<string>,
): Activity {
  const { now, observation, queue } = step;
  const listed = new RangeSet(observation.listings.map(({ range }) => range));
  if (!before) return { listed, mentioned, servedAt: -Infinity, gainedAt: -Infinity };
  const exceeds = (a: RangeSet, b: RangeSet): boolean => a.ranges.some((range) => !b.covers(range));
  const hasOpened = [...hadNoRoom].some((uid) => queue.readySince.get(uid) !== undefined);
  const hasGained = hasOpened || exceeds(listed, before.listed) || exceeds(before.mentioned, mentioned);
  return {
    listed,
    mentioned,
    servedAt: queue.hasProgress || exceeds(mentioned, before.mentioned) ? now : before.servedAt,
    gainedAt: hasGained ? now : before.gainedAt,
  };
}

function pendingNudgeOf(nudge: Nudge, { owedMark, urgedAt }: PendingNudge = {}, isOwed = false): PendingNudge {
  return { owedMark: isOwed || owedMark === ANY_MARK ? nudge.mark : owedMark, urgedAt };
}

/**
 * A nudge in the middle of a try that succeeds makes the allocator try again at once, on a stale copy of the Service:
 * it has just given 192.0.2.1, does not see that, and gives 192.0.2.2 instead. With other Services in its queue the
 * copy is fresh by then, but a lone Service must be left to finish.
 */
function loneNudgeTime({ seenAt }: Service, readySince: number, { servedAt }: Activity): number {
  if (servedAt < seenAt - RESTED_AFTER_MS) return seenAt + QUICK_TRY_MS;
  return Math.min(Math.max(seenAt, servedAt) + SLOW_TRY_MS, readySince + LONGEST_HOLD_MS);
}
