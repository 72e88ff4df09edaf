// Each new fixed address costs a block, which outlives the request by releaseAfter. Services that keep changing theirs
// would fill the ledger, which all pools share, or run up the bill. docs/limits.md lists these numbers.
import { RangeSet } from '../../addresses/range-set.ts';
import type { Cause } from '../../core/condition.ts';
import { LEDGER_CAPACITY, recordedRanges } from '../../ledger/types.ts';
import type { PlanContext } from '../context.ts';
import type { Claim } from '../memory.ts';
import { type Inventory, type Pool, recordsIn } from '../pool.ts';

const MOST_ABANDONED = 256;
const MOST_ABANDONED_IF_BILLED = 16;
/** Every new block is an edit of a pool, which keeps MetalLB from everybody's Services for a moment. So these come in batches. */
const PACED_FROM_ABANDONED = 16;
const PACE_MS = 5000;
/** Places in the ledger that no Service's fixed address may take. */
const LEDGER_RESERVE = 100;

export class ClaimLimits {
  /** Those whose blocks are still in the ledger, and those of this pass. */
  readonly claims: Claim[] = [];
  /** By namespace: the blocks that were got for it, and that no Service uses. */
  readonly #abandoned = new Map<string, number>();
  /** By namespace: when an earlier pass last got a block for it. */
  readonly #lastClaimAt = new Map<string, number>();

  constructor({ memory, mentioned }: PlanContext, inventory: Inventory) {
    if (!memory?.claims.length) return;
    const recorded = new RangeSet(recordedRanges(recordsIn(inventory)));
    this.claims = memory.claims.filter(({ cidr }) => recorded.overlaps(cidr));
    for (const { cidr, namespace, at } of this.claims) {
      this.#lastClaimAt.set(namespace, at);
      if (!mentioned.overlaps(cidr)) this.#abandoned.set(namespace, (this.#abandoned.get(namespace) ?? 0) + 1);
    }
  }

  /** When the next blocks may be got for this namespace. */
  dueAt(namespace: string): number {
    const isPaced = (this.#abandoned.get(namespace) ?? 0) >= PACED_FROM_ABANDONED;
    return isPaced ? (this.#lastClaimAt.get(namespace) ?? -Infinity) + PACE_MS : -Infinity;
  }

  /** `ledgerRoom` is how many more blocks fit. */
  whyNot(namespace: string, { policy }: Pool, ledgerRoom: number): Cause | undefined {
    const most = policy.offer.billed ? MOST_ABANDONED_IF_BILLED : MOST_ABANDONED;
    if ((this.#abandoned.get(namespace) ?? 0) >= most) {
      return {
        reason: 'TooManyClaims',
        message: `Namespace ${namespace} has left ${most} or more fixed addresses unused that were got for it, so it gets no new one for now.`,
        fix: 'Ask for an address that is in the pool already, or wait until the unused ones are released.',
      };
    }
    if (ledgerRoom > LEDGER_RESERVE) return undefined;
    return {
      reason: 'TooManyClaims',
      message: `The last ${LEDGER_RESERVE} of the ledger's ${LEDGER_CAPACITY} places are kept for Services that take any address.`,
      fix: 'Ask for an address that is in a pool already, or put a range for fixed addresses into the pool by hand.',
    };
  }
}
