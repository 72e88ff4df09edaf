export interface BackoffLimits {
  readonly firstMs: number;
  readonly longestMs: number;
}

/** The wait after `failures` failures in a row: doubling, less up to a quarter so that callers drift apart. */
export function backoffMs(failures: number, limits: BackoffLimits, random: () => number = Math.random): number {
  return Math.min(limits.longestMs, limits.firstMs * 2 ** (failures - 1)) * (1 - random() / 4);
}
