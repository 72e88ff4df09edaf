// The blocks that 0.1.0 ordered do not say which install in the cluster is their owner.
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import type { Block } from '../../providers/contract.ts';
import { isMarked } from '../../providers/order-id.ts';
import { isOwnedBy } from '../../providers/state.ts';
import type { PlanContext } from '../context.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';

/**
 * Tells which blocks with the pool's tags not to take in. If a Service of another class holds an address of one that is in
 * neither our ledger nor our pools, there is another install with a pool of this name, and all such blocks may be its own.
 */
export function mayBeAnotherInstalls(context: PlanContext, pool: TrackedPool): (block: Block) => boolean {
  const isUnplaced = ({ id, cidr, owner }: Block): boolean =>
    !isMarked(owner?.order) &&
    !pool.record.blocks.some((each) => each.id === id) &&
    !(cidr && context.listingsNear(cidr).length > 0);
  const isShared = once(() => {
    const ours = context.config.target.settings.loadBalancerClass ?? '';
    const others = context.observation.services.filter(({ loadBalancerClass = ours }) => loadBalancerClass !== ours);
    const held = RangeSet.of(others.flatMap((service) => service.held));
    return context.providers
      .flatMap(({ observed }) => [...observed.values()])
      .some(
        ({ block }) =>
          block?.cidr && isOwnedBy(block, ownerOf(context, pool)) && held.overlaps(block.cidr) && isUnplaced(block),
      );
  });
  return (block) => isUnplaced(block) && isShared();
}
