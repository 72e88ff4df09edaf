// Which pools Cilium lets a Service use, and why it would not.
import type { V1LabelSelector } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import type { Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { cached } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { matches } from '../../kube/selectors.ts';
import { labelSelector } from '../../schema/labels.ts';
import { wouldEvict } from '../causes.ts';
import type { PoolPolicy } from '../contract.ts';
import { type PoolRecord, usableIn } from './pools.ts';
import type { Served } from './service.ts';

export const POOL_KEYS = {
  annotatable: {},
  configOnly: { serviceSelector: labelSelector.optional().describe('Passed to the CiliumLoadBalancerIPPool') },
};

export interface CiliumPolicy extends PoolPolicy {
  readonly serviceSelector?: V1LabelSelector;
}

/** A pool with the selector that it has or is about to get. It need not exist yet. */
export interface PoolShape {
  readonly name: string;
  readonly serviceSelector: V1LabelSelector | undefined;
  readonly live: PoolRecord | undefined;
  /** Why the config's selector is not applied. */
  readonly heldBack?: Cause;
}

export interface LaidOutPool extends PoolShape {
  readonly ranges: readonly Range[];
}

export function selects({ serviceSelector = {} }: PoolShape, { request }: Served): boolean {
  return matches(serviceSelector, request.labels);
}

export function shapeOf(live: PoolRecord): PoolShape {
  return { name: live.name, serviceSelector: live.serviceSelector, live };
}

/** Cilium takes the address from a holder that a pool no longer selects, so such a selector is held back. */
export function declaredShape(
  policy: CiliumPolicy,
  live: PoolRecord | undefined,
  served: readonly Served[],
): PoolShape {
  const serviceSelector = isDeepStrictEqual(policy.serviceSelector, {}) ? undefined : policy.serviceSelector;
  const shape = { name: policy.name, serviceSelector, live };
  if (!live || isDeepStrictEqual(serviceSelector, live.serviceSelector)) return shape;
  const addresses = new RangeSet(usableIn(live.entries));
  const evicted = served.filter(
    (each) => each.held.some((a) => addresses.has(a)) && selects(shapeOf(live), each) && !selects(shape, each),
  );
  if (evicted.length === 0) return shape;
  return { ...shapeOf(live), heldBack: wouldEvict(policy.name, 'serviceSelector', evicted) };
}

/** Services with the same pools get the very same list, by which the planner sees that one answer does for them all. */
export function choicesAmong(pools: readonly PoolShape[]): (service: Served) => readonly string[] {
  const selective = pools.filter(({ serviceSelector }) => serviceSelector);
  const listFor = cached((selecting: string) => {
    const names = new Set(selecting.split(' '));
    return pools.filter(({ name, serviceSelector }) => !serviceSelector || names.has(name)).map(({ name }) => name);
  });
  return (service) => listFor(selective.flatMap((pool) => (selects(pool, service) ? pool.name : [])).join(' '));
}

/** Why Cilium gives out no address of the pool. */
export function whySwitchedOff({ name, live }: PoolShape): Cause | undefined {
  if (live?.disabled) {
    return {
      reason: 'InvalidPool',
      message: `Pool ${name} has disabled: true, so Cilium gives out none of it, and renumbers its holders at its next restart.`,
      fix: 'Remove that. To stop using a pool, set retire: true.',
    };
  }
  if (live?.conflict === undefined) return undefined;
  return {
    reason: 'InvalidPool',
    message: `Cilium has switched pool ${name} off, and renumbers its holders at its next restart: ${quote(live.conflict)}.`,
    fix: 'Remove the overlap.',
  };
}

/** Why Cilium ignores edits of the pool's entries, removals included. */
export function whyFrozen(live: PoolRecord | undefined): Cause | undefined {
  const entry = live?.entries.find(({ range }) => !range);
  if (!live || !entry) return undefined;
  return {
    reason: 'InvalidPool',
    message: `Cilium cannot read the entry ${quote(JSON.stringify(entry.block))} of pool ${live.name}, and ignores changes to that pool's blocks.`,
    fix: 'Correct or remove the entry.',
  };
}

/** Cilium gives up on a Service when it meets such a pool, before it comes to any entry that was added later. */
export function invalidSelector({ name, serviceSelector, live }: PoolShape): Cause | undefined {
  if (!serviceSelector || !live?.entries.length || live.disabled) return undefined;
  if (labelSelector.safeParse(serviceSelector).success) return undefined;
  return {
    reason: 'InvalidPool',
    message: `The serviceSelector of pool ${name} is invalid, which keeps Cilium from using the addresses of other pools too.`,
    fix: 'Correct it: In and NotIn need values, and Exists and DoesNotExist take none.',
  };
}
