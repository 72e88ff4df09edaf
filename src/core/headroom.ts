// minFree: how many addresses a pool keeps free.

/** A number of addresses, or a share of those in use, such as "25%". */
export type MinFree = number | `${number}%`;

export interface Headroom {
  /** With fewer free addresses, the pool grows. */
  readonly least: number;
  /** A block is released only if this many stay free. */
  readonly toKeep: number;
}

/**
 * A share moves with demand, so at its edge one Service that comes and goes would order and release a block each time.
 * So a pool shrinks only if it could then take a quarter of its headroom in new Services, and at least one, without an order.
 */
export function headroomFor(minFree: MinFree, inUse: () => number): Headroom {
  if (typeof minFree === 'number') return { least: minFree, toKeep: minFree };
  const used = inUse();
  const shareOf = (count: number): number => Math.ceil((count * Number.parseFloat(minFree)) / 100);
  const least = shareOf(used);
  const newcomers = Math.ceil(least / 4);
  return { least, toKeep: newcomers + shareOf(used + newcomers) };
}
