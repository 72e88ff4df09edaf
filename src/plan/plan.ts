// One pass of decisions, from the whole state. Pure: no I/O, clock or logger.
import { FAMILIES, type Family } from '../addresses/address.ts';
import type { Change, Demand, Notice, Observation } from '../targets/contract.ts';
import type { Action } from '../core/action.ts';
import { scheduleListings } from './calls.ts';
import { claimFixedAddresses } from './claims.ts';
import { adoptBlocks, recoverBlocks } from './discovery.ts';
import { Draft, type Memory, type PlanInput, type PoolDraft } from './draft.ts';
import { explainArrivals, explainWants, leftoverNotices, renumberingNotices, type Waiting } from './explanations.ts';
import type { ProviderCall, ProviderState } from '../providers/state.ts';
import { followBlocks, reportLostBlocks } from './following.ts';
import { Holdings } from './holdings.ts';
import { settleIntents } from './intents.ts';
import type { PoolRecord, Ledger } from '../ledger/types.ts';
import { undecidedReservation } from './limits.ts';
import { orderShortfalls } from './ordering.ts';
import { isLeftover, isManaged, type Policies, resolvePolicies } from './policies.ts';
import { publish } from './publishing.ts';
import { followQueue } from './queue.ts';
import { putBackUsedBlocks, releaseWithdrawn, withdrawSurplus } from './retirement.ts';
import { matchSupply, type Supply } from './supply.ts';
import { type Usage, usageOf } from './usage.ts';

export interface Plan {
  /** Written first. Nothing below happens unless that succeeds. */
  readonly ledger: Ledger;
  /** What the new ledger says has been decided. */
  readonly actions: readonly Action[];
  readonly calls: readonly ProviderCall[];
  readonly changes: readonly Change[];

  readonly policies: Policies;
  readonly waiting: readonly Waiting[];
  readonly conditions: readonly Notice[];
  usage(): Usage[];

  /** A withdrawal or release is due, and is left out until the plan is made on a fresh list. */
  readonly needsRelist: boolean;
  readonly isUnderWay: boolean;
  /** When to plan again if nothing changes. */
  readonly requeueAt: number;
  readonly memory: Memory;
}

export function plan(input: PlanInput): Plan {
  const { config, observation } = input;
  const policies = resolvePolicies(config, observation);
  const families = familiesOf(observation, input.cluster.families);
  const draft = new Draft(input, observation.model(policies.managed, families));

  // 1. What we hold.
  const pools = policies.managed.map((policy) =>
    draft.open(policy, input.providers.find(({ name }) => name === policy.provider) as ProviderState),
  );
  const lookedFor = new Set(pools.flatMap((pool) => settleIntents(draft, pool)));
  for (const step of [followBlocks, recoverBlocks, adoptBlocks]) for (const pool of pools) step(draft, pool);
  const holdings = pools.map((pool) => new Holdings(draft, pool));
  for (const each of holdings) putBackUsedBlocks(draft, each);

  // 2. What is missing: particular addresses first, then any.
  const live = draft.model.demand(new Map());
  const queue = followQueue(draft, live);
  const { demand, unclaimed } = claimFixedAddresses(draft, holdings, live, queue, policies);
  const supply = matchSupply(draft, holdings, demand, families[0] ?? 4, queue.stalls);
  const paces = orderShortfalls(draft, supply);

  // 3. What can go.
  retire(draft, supply, demand);

  // 4. What the pools should hold.
  const published = holdings.map((each) => publish(draft, each, demand, supply));
  const publications = published.map(({ publication }) => publication);
  const entryActions = published.flatMap(({ actions }) => actions);
  const changes = draft.model.changes(publications).map((change) => withEntryActions(change, entryActions));
  scheduleListings(draft, policies.managed, lookedFor);

  // 5. Why anybody waits.
  const waiting: Waiting[] = [
    ...demand.stuck.map((stuck) => ({ ...stuck, isPassing: false })),
    ...unclaimed,
    ...explainArrivals(draft, demand.readyFixed, supply),
    ...explainWants(draft, demand.anyAddress, supply, queue, policies),
  ];
  for (const pool of pools) closePool(draft, pool);
  for (const book of draft.books) noteStanding(book, policies);
  const notices = [
    ...draft.notices,
    ...draft.model.conditions(publications),
    ...[...policies.disabled].map(([name, cause]) => ({ scope: observation.pool(name).ref, ...cause })),
    ...leftoverNotices(draft, policies),
    ...renumberingNotices(draft),
  ];

  const ledger = draft.books.filter(
    (book) => book.blocks.length + book.intents.length + book.entries.length > 0 || book.trouble,
  );
  const reported = [
    ...policies.managed.map(({ name }) => name),
    ...policies.disabled.keys(),
    ...ledger.map(({ name }) => name),
  ];
  return {
    ledger,
    actions: draft.actions,
    calls: draft.calls,
    changes: [...changes, ...queue.nudges],
    policies,
    waiting,
    conditions: [...new Map(notices.map((notice) => [`${notice.scope.uid ?? ''} ${notice.message}`, notice])).values()],
    usage: () => usageOf(draft, [...new Set(reported)], live),
    needsRelist: draft.needsFreshView,
    isUnderWay: draft.isUnderWay,
    requeueAt: draft.wakeAt,
    memory: { queue: queue.queue, paces },
  };
}

/** The `kubernetes` Service is of the primary family. */
function familiesOf({ services }: Observation, known: readonly Family[]): Family[] {
  const primary = services.find(({ namespace, name }) => namespace === 'default' && name === 'kubernetes');
  const seen = FAMILIES.filter((family) => services.some(({ families }) => families.includes(family)));
  return [...new Set([...(primary?.families ?? []), ...known, ...seen])];
}

function closePool(draft: Draft, pool: PoolDraft): void {
  const { book, facts, object, policy } = pool;
  reportLostBlocks(draft, pool);
  for (const cause of [
    policy.lockedBy,
    undecidedReservation(pool),
    facts.outage,
    draft.input.unwritable.get(pool.name),
  ]) {
    if (cause) draft.notices.push({ scope: object.ref, reason: cause.reason, message: cause.message });
  }
  if (pool.trouble) book.trouble = pool.trouble;
  else if (!pool.inDoubt) delete book.trouble;
}

function noteStanding(book: PoolRecord, policies: Policies): void {
  if (!isManaged(policies, book.name)) delete book.trouble;
  if (isLeftover(policies, book.name)) book.leftover = true;
  else delete book.leftover;
}

function retire(draft: Draft, { stocks, placed }: Supply, demand: Demand): void {
  const awaited = new Set([...placed.keys()].flatMap(({ tiers }) => tiers.flat()));
  for (const [name, families] of stocks) {
    for (const family of FAMILIES) withdrawSurplus(draft, families[family], demand, awaited.has(name));
    releaseWithdrawn(draft, families[4].holdings);
  }
}

/** A change writes its pools' entries in its first step. */
function withEntryActions(change: Change, actions: readonly Action[]): Change {
  const own = actions.filter(({ pool }) => change.pools.includes(pool));
  const steps = change.steps.map((step, index) => (index > 0 ? step : { ...step, actions: [...own, ...step.actions] }));
  return { ...change, steps };
}
