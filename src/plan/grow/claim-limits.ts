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
/** Places in the ledger that no Service's fixed address may take. */
const LEDGER_RESERVE = 100;

export class ClaimLimits {
  /** Those whose blocks are still in the ledger, and those of this pass. */
  readonly claims: Claim[] = [];
  /** By namespace: the blocks that were got for it, and that no Service uses. */
  readonly #abandoned = new Map<string, number>();

  constructor({ memory, mentioned }: PlanContext, inventory: Inventory) {
    if (!memory?.claims.length) return;
    const recorded = new RangeSet(recordedRanges(recordsIn(inventory)));
    this.claims = memory.claims.filter(({ cidr }) => recorded.overlaps(cidr));
    for (const { cidr, namespace } of this.claims) {
      if (!mentioned.overlaps(cidr)) this.#abandoned.set(namespace, (this.#abandoned.get(namespace) ?? 0) + 1);
    }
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
