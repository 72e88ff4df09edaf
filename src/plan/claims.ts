// Gets particular addresses: those under `keep`, and those that Services ask for.
import { type Address, familyOf, formatAddress } from '../addresses/address.ts';
import { blockAround, contains, formatRange, type Range, single, sizeOf } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { FixedRequest, Demand, Layout } from '../targets/contract.ts';
import type { Cause } from '../core/condition.ts';
import { idOf } from '../targets/service.ts';
import { type Draft, notify } from './draft.ts';
import { delayOf, UNDER_WAY, type Waiting } from './explanations.ts';
import type { Holdings } from './holdings.ts';
import { orderRefusal, sizeLimits, sizeRefusal } from './limits.ts';
import { acquire } from './ordering.ts';
import { COURTESY_MS } from './pinning.ts';
import type { Policies } from './policies.ts';
import type { QueueOutcome } from './queue.ts';

/** Not yet, and nothing is wrong. */
const LATER = 'later';

/** Returns the demand with the pools as they will be, claimed addresses included. */
export function claimFixedAddresses(
  draft: Draft,
  holdings: readonly Holdings[],
  live: Demand,
  { ready }: QueueOutcome,
  { disabled }: Policies,
): { demand: Demand; unclaimed: Waiting[] } {
  const assigning = new Set<string | undefined>(ready.values());
  // One address is of no use if the other is about to go to a Service that would take any.
  const mayLoseHalf = ({ halfIn, service }: FixedRequest): boolean =>
    assigning.has(halfIn) && draft.waitsUntil(service.seenAt + COURTESY_MS);
  new Claims(draft, holdings).claimKept();
  for (;;) {
    const layout: Layout = new Map(holdings.map((each) => [each.pool.name, each.layout()]));
    const demand = holdings.every((each) => each.isLaidOutAs(layout.get(each.pool.name) ?? []))
      ? live
      : draft.model.demand(layout);
    const claims = new Claims(draft, holdings);
    // The address may yet turn up in a block that a provider has not been asked about.
    const isUnsure = holdings.some(({ pool }) => pool.inDoubt && !pool.facts.outage);
    const unclaimed = demand.fixed.map((claim): Waiting => {
      const outcome = mayLoseHalf(claim) ? LATER : claims.claimFor(claim, disabled);
      return {
        service: claim.service,
        ...(outcome === LATER ? UNDER_WAY : outcome),
        isPassing: outcome === LATER || isUnsure,
      };
    });
    if (!claims.hasGranted) return { demand, unclaimed };
  }
}

class Claims {
  readonly #draft: Draft;
  readonly #pools: ReadonlyMap<string, Holdings>;
  #spokenFor: RangeSet | undefined;
  #justGranted = new RangeSet();

  constructor(draft: Draft, pools: readonly Holdings[]) {
    this.#draft = draft;
    this.#pools = new Map(pools.map((holdings) => [holdings.pool.name, holdings]));
  }

  /** Whether it has acquired any block, which outdates the demand that it was given. */
  get hasGranted(): boolean {
    return this.#justGranted.ranges.length > 0;
  }

  claimKept(): void {
    for (const holdings of this.#pools.values()) {
      const { pool } = holdings;
      const own = [...pool.object.entries, ...pool.book.blocks.flatMap(({ cidr }) => cidr ?? [])];
      for (const address of pool.policy.keep) {
        if (pool.inDoubt || own.some((range) => contains(range, address))) continue;
        // Publishing a held address is left to its holder's own claim, which it may not be entitled to.
        if (this.#draft.held.has(address) && !this.#draft.model.leaveOut(pool.name).has(address)) continue;
        const outcome = this.#claimIn(holdings, [address], 'it is listed under keep');
        if (outcome !== LATER) notify(this.#draft, pool, { ...outcome, message: `keep: ${outcome.message}` });
      }
    }
  }

  /** From the first pool that can get all of its addresses. */
  claimFor({ service, addresses, pools }: FixedRequest, disabled: ReadonlyMap<string, Cause>): Cause | typeof LATER {
    const causes: Cause[] = [];
    for (const name of pools) {
      const holdings = this.#pools.get(name);
      const outcome = holdings
        ? this.#claimIn(holdings, addresses, `${idOf(service)} asks for it`)
        : disabled.get(name);
      if (outcome === LATER) return (holdings && delayOf(this.#draft, holdings.pool)) ?? LATER;
      if (outcome && outcome.reason !== UNOBTAINABLE) causes.push(outcome);
    }
    return (
      causes[0] ?? unobtainable(addresses, 'no pool that this Service may use holds it or can get it from its provider')
    );
  }

  #claimIn(holdings: Holdings, addresses: readonly Address[], reason: string): Cause | typeof LATER {
    const { pool } = holdings;
    // Until demand is counted again it is not known whether it can share with the Service that has just claimed one.
    if (addresses.some((address) => this.#justGranted.has(address))) return LATER;
    const blocks: Range[] = [];
    for (const address of addresses) {
      const outcome = this.#blockFor(holdings, address);
      if (outcome !== LATER && 'reason' in outcome) return outcome;
      if (outcome !== LATER) blocks.push(outcome);
    }
    for (const block of blocks) {
      if (pool.inDoubt || !acquire(this.#draft, pool, block, reason)) break;
      this.#spokenFor = this.#spokenFor?.with([block]);
      this.#justGranted = this.#justGranted.with([block]);
    }
    return LATER;
  }

  #blockFor(holdings: Holdings, address: Address): Range | Cause | typeof LATER {
    const draft = this.#draft;
    const { pool } = holdings;
    const family = familyOf(address);
    this.#spokenFor ??= draft.spokenFor();
    if (this.#spokenFor.has(address)) return this.#alreadyHere(holdings, address);
    if (!pool.policy.offer.space.has(address)) {
      return unobtainable([address], `it is outside the blocks of pool ${pool.name} and what its provider can grant`);
    }

    const limits = sizeLimits(draft, pool, family);
    const block = blockAround(address, BigInt(Math.min(limits.smallest, pool.policy.maxBlockSize)));
    const refusal = orderRefusal(draft, holdings, family, formatRange(block));
    if (refusal) return refusal;
    if (limits.smallest > Math.min(limits.room, pool.policy.maxBlockSize) || limits.mostBlocks < 1) {
      return sizeRefusal(pool, family, limits, limits.mostBlocks < 1);
    }
    const neighbours = new RangeSet([single(address)]).outside(block);
    if (
      !pool.policy.offer.space.covers(block) ||
      neighbours.some((each) => this.#spokenFor?.overlaps(each) === true || draft.held.overlaps(each))
    ) {
      return {
        reason: 'AggregationLength',
        message: `The aggregationLength of a BGPAdvertisement of pool ${pool.name} calls for all ${Number(sizeOf(block))} addresses of ${formatRange(block)}, which are not all to be had. Choose another address, or raise that length.`,
      };
    }
    return block;
  }

  #alreadyHere(holdings: Holdings, address: Address): Cause | typeof LATER {
    const { pool } = holdings;
    const block = pool.book.blocks.find(({ cidr }) => cidr && contains(cidr, address));
    if (!block) {
      const isOnItsWay = pool.book.intents.some(({ at }) => at && contains(at, address));
      return isOnItsWay ? LATER : unobtainable([address], `it belongs to another pool than ${pool.name}`);
    }
    if (block.state === 'gone' || !block.usable.some((range) => contains(range, address))) {
      return unobtainable([address], 'its provider has taken it back or keeps it for itself');
    }
    return holdings.wanted().objections[0] ?? LATER;
  }
}

export const UNOBTAINABLE = 'AddressUnobtainable';

function unobtainable(addresses: readonly Address[], why: string): Cause {
  return {
    reason: UNOBTAINABLE,
    message: `The fixed address ${addresses.map(formatAddress).join(',')} cannot be had: ${why}. Choose another address, or add this one to the provider's ranges.`,
  };
}
