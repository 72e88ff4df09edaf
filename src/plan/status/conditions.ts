// What needs a person, other than waiting Services. The earlier phases add the conditions that they meet on their way.
import { formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { describeRef } from '../../core/object-ref.ts';
import { type Ledger, nameOf, recordedRanges } from '../../ledger/types.ts';
import { providerOf, taggedPools } from '../../providers/state.ts';
import type { Publication } from '../../targets/contract.ts';
import { refTo } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { problemOf, unreadableBlock } from '../inventory/problems.ts';
import { isLeftover } from '../policies.ts';
import { type Inventory, inStoredOrder, type Pool, poolCondition, recordsIn } from '../pool.ts';
import { retriedRefusal } from './delays.ts';
import { rivalConditions } from './other-load-balancers.ts';

/** Nothing ends this condition, so it lasts as long as its Event. */
const RENUMBERED_FOR_MS = 3_600_000;

export function findConditions(
  context: PlanContext,
  inventory: Inventory,
  publications: readonly Publication[],
): Condition[] {
  const { model, policies, observation } = context;
  const ledger = inStoredOrder(context, recordsIn(inventory));
  const rivals = rivalConditions(context, ledger);
  const rivalled = new Set(rivals.map(({ scope }) => scope.uid));
  return [
    ...[...inventory.pools.values()].flatMap((pool) =>
      causesOf(context, pool).map((cause) => poolCondition(pool, cause)),
    ),
    ...[...inventory.pools.values()].flatMap((pool) => underRetry(context, pool)),
    ...model.conditions(publications),
    ...[...policies.disabled].map(([name, cause]) => conditionOn(observation.pool(name).ref, cause)),
    ...leftoverBlocks(context, ledger),
    ...renumberedServices(context, ledger).filter(({ scope }) => !rivalled.has(scope.uid)),
    ...rivals,
    ...oversizedServices(context),
  ];
}

function causesOf(context: PlanContext, pool: Pool): Cause[] {
  const { unwritable, providers } = context;
  const unused = pool.record.blocks.flatMap((block) => problemOf(context, pool.name, block) ?? []);
  const others = [
    pool.policy.heldBack,
    pool.policy.lockedBy,
    unreadableBlock(context, pool),
    pool.provider.outage,
    unwritable.get(pool.name),
  ];
  const releases = pool.record.blocks
    .filter(({ state }) => state === 'releasing')
    .flatMap((block) => {
      const cause = providerOf(block, providers)?.backoffs.get(block.id);
      return cause ? { ...cause, message: `${nameOf(block)} is not released yet. ${cause.message}` } : [];
    });
  return [...unused, ...releases, ...others.filter((cause) => cause !== undefined)];
}

/** A failed order's conditions stay while it is tried again, or they would end and begin with every try. */
function underRetry({ memory }: PlanContext, pool: Pool): Condition[] {
  const refusal = retriedRefusal(pool);
  if (!refusal || !memory) return [];
  const object = describeRef(pool.object.ref);
  return memory.conditions.filter(({ reason, scope }) => reason === refusal.reason && describeRef(scope) === object);
}

/** Blocks of pools that have been removed or renamed, or have lost their annotation. */
function leftoverBlocks(context: PlanContext, ledger: Ledger): Condition[] {
  const { providers, cluster, observation, ledgerRef, policies } = context;
  const recorded = ledger.filter(({ blocks, intents }) => blocks.length + intents.length > 0).map(({ name }) => name);
  return [...new Set([...recorded, ...taggedPools(providers, cluster.id)])]
    .filter((name) => isLeftover(policies, name))
    .map((name) => {
      const { exists, ref } = observation.pool(name);
      const isDraining = policies.managed.some((each) => each.name === name);
      return conditionOn(exists ? ref : ledgerRef, {
        reason: 'LeftoverBlocks',
        message: `Pool ${name} is no longer configured or annotated, and its blocks ${isDraining ? 'drain under the settings that it had' : 'are kept as they are'}.`,
        fix: 'Put the pool back, or hand back those that stay with: poolsync blocks release --leftover',
      });
    });
}

function renumberedServices({ observation, now }: PlanContext, ledger: Ledger): Condition[] {
  const ours = once(() => new RangeSet(recordedRanges(ledger)));
  return observation.services
    .filter(({ moved }) => moved)
    .flatMap((service) => {
      const { held, moved } = service;
      if (!moved || held.length === 0 || now - moved.at > RENUMBERED_FOR_MS) return [];
      if (!moved.from.some((address) => ours().has(address) && !held.includes(address))) return [];
      return [
        conditionOn(refTo(service), {
          reason: 'Renumbered',
          message: `Its address changed from ${moved.from.map(formatAddress).join(',')} to ${held.map(formatAddress).join(',')}. The load balancer can do that just after it first serves a Service.`,
          fix: 'If it came later and nobody asked for it, look for a tool that overwrites the pool.',
        }),
      ];
    });
}

function oversizedServices({ observation }: PlanContext): Condition[] {
  return observation.services
    .filter(({ excess }) => excess)
    .map((service) =>
      conditionOn(refTo(service), {
        reason: 'ServiceTooLarge',
        message: `It has ${String(service.excess?.what)}. The rest is not read: it keeps no block, and nothing is ordered for it.`,
        fix: 'Remove what it does not need, or split it into several Services.',
      }),
    );
}
