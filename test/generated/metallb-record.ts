// Keeps every version of every Service and of the ledger, so that the oracle can look back, and gives the verdict.
import { parseAddress, type Span } from '../support/allocators/addresses.ts';
import type { Json } from '../support/api.ts';
import { type Case, drawCase } from './metallb-case.ts';
import * as oracle from './metallb-oracle.ts';

const revisionOf = ({ metadata }: Json) => Number(metadata.resourceVersion);
const textOf = (ledger: Json): string => ledger.data['ledger.json'];

/** For this long after its first address, the real MetalLB may move a Service by itself: see docs/metallb.md. */
const UNSETTLED_MS = 1000;

export class Recording {
  /** The UIDs of the Services that have a warning. */
  readonly explained = new Set<string>();
  #versions: Json[] = [];
  #ledgers: Json[] = [];
  #losses: { address: string; text: string; isUnsettled: boolean }[] = [];
  #firstServedAt = new Map<string, number>();
  #everListed: Span[] = [];
  #hasShrunk = false;
  readonly #isRealMetalLb: boolean;

  constructor({ isRealMetalLb }: { isRealMetalLb: boolean }) {
    this.#isRealMetalLb = isRealMetalLb;
  }

  service(current: Json, previous: Json) {
    this.#versions.push(current);
    const [before, after] = [previous ? oracle.shownBy(previous) : [], oracle.shownBy(current)];
    const { uid } = current.metadata;
    if (after.length > 0 && !this.#firstServedAt.has(uid)) this.#firstServedAt.set(uid, Date.now());
    const heldMs = Date.now() - (this.#firstServedAt.get(uid) ?? 0);
    const isUnsettled = this.#isRealMetalLb && heldMs < UNSETTLED_MS;
    const text = `${current.metadata.name} went from ${before} to ${after.join() || 'nothing'}`;
    for (const address of before) if (!after.includes(address)) this.#losses.push({ address, text, isUnsettled });
  }

  pool({ spec }: Json, previous: Json) {
    this.#hasShrunk ||= previous?.spec.addresses.some((entry: string) => !spec.addresses.includes(entry)) ?? false;
    this.#everListed.push(...spec.addresses.map(oracle.spanOf));
  }

  ledger(configMap: Json) {
    this.#ledgers.push(configMap);
  }

  blocks(): oracle.Block[] {
    const books = this.#ledgers.length > 0 ? JSON.parse(textOf(this.#ledgers.at(-1))).pools : [];
    return books.flatMap((book: Json) =>
      book.blocks.map(({ cidr, order }: Json) => ({
        pool: book.name,
        span: oracle.spanOf(cidr),
        orderedAt: revisionOf(this.#ledgers.find((ledger) => textOf(ledger).includes(`"${order ?? cidr}"`))),
      })),
    );
  }

  losses() {
    // MetalLB may briefly hand out an address of the last case's pools, which is no loss of this case's.
    const all = this.#losses.filter(({ address }) => oracle.within(this.#everListed, parseAddress(address)!));
    const renumbered = all.filter(({ isUnsettled }) => !isUnsettled || this.#hasShrunk).map(({ text }) => text);
    return { renumbered, beforeSettling: all.length - renumbered.length };
  }

  history: oracle.History = (revision) => {
    const latest = new Map<string, Json>();
    const earlier = this.#versions.filter((service) => revisionOf(service) < revision);
    return earlier.map((service) => [...latest.set(service.metadata.uid, service).values()]).reverse();
  };
}

export interface Ending {
  state: oracle.State;
  /** What was still outstanding at the deadline. */
  todo: string[];
  /** The blocks that the paid provider has granted. */
  bought: Span[];
  log: string[];
}

export function verdictOn(generated: Case, recording: Recording, { state, todo, bought, log }: Ending) {
  const spare = oracle.spareBlocks(generated, state, recording.history);
  const lost = oracle.lostClaims(generated, state, recording.history);
  const spills = oracle.spills(generated, state);
  const spillsBy = (kind?: string) => spills.filter(({ excuse }) => excuse === kind).length;
  const booked = state.blocks.map(({ span }) => oracle.textOf(span));
  const { renumbered, beforeSettling } = recording.losses();
  const faults = [
    ...todo,
    ...renumbered,
    ...oracle.breaches(generated, state),
    ...spare.flatMap(({ pool, span, wasCalledFor }) =>
      wasCalledFor ? [] : `nothing called for ${oracle.textOf(span)} in ${pool}`,
    ),
    ...lost.flatMap(({ address, wasAvoidable }) => (wasAvoidable ? `${address} went to the wrong Service` : [])),
    ...spills.flatMap(({ text, excuse }) => (excuse ? [] : text)),
    ...bought.map(oracle.textOf).flatMap((text) => (booked.includes(text) ? [] : `${text} is off the books`)),
  ];
  const handled = state.services.filter(oracle.isHandled);
  const served = handled.filter((service) => oracle.shownBy(service).length > 0);
  const counts = {
    cases: 1,
    failed: Number(faults.length > 0),
    pools: generated.pools.length,
    services: state.services.length,
    served: served.length,
    explained: handled.filter((each) => !served.includes(each) && recording.explained.has(each.metadata.uid)).length,
    ofAnotherClass: state.services.length - handled.length,
    renumbered: renumbered.length,
    movedByMetalLbBeforeSettling: beforeSettling,
    blocks: state.blocks.length,
    spareBlocksOnceCalledFor: spare.filter(({ wasCalledFor }) => wasCalledFor).length,
    spareBlocksNeverCalledFor: spare.filter(({ wasCalledFor }) => !wasCalledFor).length,
    claimsLostToAnotherService: lost.length,
    claimsKeptFromAStarvedRival: oracle.contestedIn(generated, state).length,
    spilled: spillsBy(undefined),
    spilledToHandWritten: spillsBy('handWritten'),
    spilledToPoolBeforeHandWritten: spillsBy('beforeHandWritten'),
    spilledBySharing: spillsBy('sharing'),
    spilledInTheSameInstant: spillsBy('sameInstant'),
  };
  const report = [
    ...faults.map((fault) => `FAULT ${fault}`),
    ...generated.pools.map((pool) => JSON.stringify(pool)),
    ...generated.waves.flatMap(({ afterSettling, services }, index) => [
      `wave ${index}${index > 0 && afterSettling ? ', after settling' : ''}`,
      ...services.map((service) => JSON.stringify(service)),
    ]),
    ...state.pools.map(({ metadata, spec }) => `${metadata.name} holds ${spec.addresses}`),
    ...state.services.map((service) => `${service.metadata.name} has ${oracle.shownBy(service).join() || 'nothing'}`),
    ...log,
  ].join('\n  ');
  return { counts, report };
}

/** Case number N has the seed `seed` + N. Rejects, once all have run, if any failed. */
export async function tally(
  { cases, seed }: { cases: number; seed: number },
  flags: string,
  runCase: (generated: Case) => Promise<ReturnType<typeof verdictOn>>,
) {
  const totals: Record<string, number> = {};
  const failed: number[] = [];
  for (let next = seed; next < seed + cases; next++) {
    const { counts, report } = await runCase(drawCase(next));
    for (const [key, count] of Object.entries(counts)) totals[key] = (totals[key] ?? 0) + count;
    if (counts.failed) {
      failed.push(next);
      console.error(
        `Seed ${next} failed. To repeat it: npm run test:generated -- ${flags} --cases 1 --seed ${next}\n  ${report}`,
      );
    }
    if (totals.cases! % Math.max(25, Math.floor(cases / 10)) === 0) console.log(JSON.stringify(totals));
  }
  if (failed.length > 0) throw new Error(`Seeds ${failed.join(', ')} failed: ${JSON.stringify(totals, null, 2)}`);
  return totals;
}
