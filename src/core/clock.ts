// The time by which poolsync waits. It reads like the wall clock at start, and is monotonic from then on, so that
// setting the wall clock neither stalls a retry nor cuts a grace short.

export function monotonicNow(): number {
  return Math.round(performance.timeOrigin + performance.now());
}

/**
 * How far the wall clock has been set ahead since the start, or back if negative. Other processes read what is stored,
 * so a time gets this added on its way out and taken off on its way in. Whole seconds keep that round trip exact.
 */
export function wallClockLead(): number {
  return Math.round((Date.now() - monotonicNow()) / 1000) * 1000;
}

/** A timer cannot be set for longer: about 24 days. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
