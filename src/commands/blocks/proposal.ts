// What `blocks release` and `blocks take-over` offer to do, for the command line to show and ask about.
import { formatRange } from '../../addresses/range.ts';
import type { ListedBlock } from './listed-blocks.ts';

export interface BlockRow {
  readonly id: string;
  readonly cidr: string | null;
  readonly provider: string;
  readonly cluster: string | null;
  readonly pool: string;
}

export function rowOf({ id, cidr, provider, cluster, pool }: ListedBlock): BlockRow {
  return { id, cidr: cidr ? formatRange(cidr) : null, provider, cluster: cluster ?? null, pool };
}

export interface Verdict extends BlockRow {
  readonly result: 'planned' | 'released' | 'taken over' | 'refused' | 'kept' | 'failed';
  readonly reason: string;
}

export interface Proposal {
  readonly verdicts: readonly Verdict[];
  /** False if blocks may be missing from it, because a provider could not be listed. */
  readonly isComplete: boolean;
  /** Returns the verdicts, with none `planned` any more. */
  carryOut(): Promise<Verdict[]>;
}
