// One pass of decisions, from the whole state. Pure: no I/O, clock or logger. Each phase takes what it reads, and returns
// its new state. What it decides on the way goes to the context's collector.
import { distinctBy, extended } from '../core/collections.ts';
import { type Condition, textOf } from '../core/condition.ts';
import { describeRef } from '../core/object-ref.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Change } from '../targets/contract.ts';
import type { Service } from '../targets/service.ts';
import { contextOf, type PlanInput } from './context.ts';
import type { Decisions } from './decisions.ts';
import { readDemand, withoutReturning } from './demand/queue.ts';
import { grow } from './grow/grow.ts';
import { takeInventory } from './inventory/inventory.ts';
import { scheduleListings } from './inventory/listings.ts';
import type { Memory } from './memory.ts';
import { closeAddresses } from './offer/closures.ts';
import { giveBack } from './offer/give-back.ts';
import type { Withheld } from './offer/offer.ts';
import { remember } from './offer/remembered.ts';
import { fittedToLedger } from './offer/remembered-bounds.ts';
import { heedingReservations } from './offer/reservations.ts';
import { closeAgainstSpilling } from './offer/spill.ts';
import type { Policies } from './policies.ts';
import type { Pool } from './pool.ts';
import { publish } from './publish/publish.ts';
import { drain } from './shrink/drain.ts';
import { putBackUsedBlocks } from './shrink/put-back.ts';
import { shrink } from './shrink/shrink.ts';
import { findConditions } from './status/conditions.ts';
import { nextLedger } from './status/ledger.ts';
import type { Waiting } from './status/problems.ts';
import { type Stock, stockOf } from './status/stock.ts';
import { type Usage, usageOf } from './status/usage.ts';
import { explainWaiting } from './status/waiting.ts';

export interface Plan extends Decisions {
  /** Written first. No order, release or change is made unless that succeeds. */
  readonly ledger: Ledger;
  readonly changes: readonly Change[];
  /** Dry runs that come before all else. If one is refused, the plan is dropped. */
  readonly trials: readonly Change[];
  readonly policies: Policies;
  readonly waiting: readonly Waiting[];
  /** By pool: the addresses of its blocks and `addresses` that are not on offer, and why. */
  readonly withheld: ReadonlyMap<string, readonly Withheld[]>;
  /** The managed pools, as this pass leaves them. */
  readonly pools: ReadonlyMap<string, Pool>;
  stock(): Stock[];
  /** Of these pools, or of all that poolsync has to do with. */
  usage(pools?: readonly string[]): Usage[];
  /** The pool that has room for a waiting Service as things stand. */
  roomFor(service: Service): string | undefined;
  readonly memory: Memory;
}

export function plan(input: PlanInput): Plan {
  const context = contextOf(input);

  // 1. What we hold, and for whom.
  const held = putBackUsedBlocks(context, remember(context, takeInventory(context)));

  // 2. Who waits.
  const live = readDemand(context, (layout) => heedingReservations(context, held, context.model.demand(layout)));

  // 3. What is not for just any Service, and who gets it back.
  const closed = drain(context, closeAddresses(context, held, live.demand), live);
  const given = giveBack(context, closed, live);

  // 4. What is missing.
  const { inventory: grown, growth } = grow(context, given.inventory, withoutReturning(live, given.returning));

  // 5. What can go.
  const shrunk = shrink(context, grown, growth);

  // 6. What the pools should hold.
  const published = publish(context, closeAgainstSpilling(context, shrunk, live, growth), live, growth);
  const { inventory, publications, changes, takenOut, withheld } = published;
  scheduleListings(context);

  // 7. What people should know.
  for (const condition of findConditions(context, inventory, publications)) context.decide.condition(condition);
  const waiting = explainWaiting(context, inventory, live, growth, published.contested);

  const { ledger, unstored } = fittedToLedger(context, nextLedger(context, inventory));
  const decisions = context.decide.finish(context.calls.made);
  const rest: Omit<Plan, keyof Decisions> & Pick<Plan, 'conditions'> = {
    ledger,
    changes: [...changes, ...given.changes, ...live.nudges.changes],
    trials: context.model.trials?.() ?? [],
    policies: context.policies,
    conditions: distinct([...decisions.conditions, ...(input.standing ?? [])]),
    waiting,
    withheld,
    pools: inventory.pools,
    stock: () => stockOf(context),
    usage: (pools) => usageOf(context, ledger, live.demand, published, pools),
    roomFor: (service) =>
      live.ready.get(service.uid) ?? live.demand.readyFixed.find((each) => each.service === service)?.pool,
    memory: {
      plannedAt: input.now,
      queue: live.queue,
      nudges: live.nudges.memory,
      batchWindows: growth.batchWindows,
      claims: growth.claims,
      conditions: decisions.conditions,
      takenOut,
      unstored,
      attempts: given.attempts,
    },
  };
  return extended(decisions, rest);
}

function distinct(conditions: readonly Condition[]): Condition[] {
  return distinctBy(conditions, (each) => `${describeRef(each.scope)} ${textOf(each)}`);
}
