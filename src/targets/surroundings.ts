// What every target sees of the cluster beside its own objects: the addresses that others use, and the guard.
import type { Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { extended, gather } from '../core/collections.ts';
import type { KubeObject, Resource } from '../kube/cluster.ts';
import { CLUSTER_ADDRESS_RESOURCES, clusterAddresses } from './cluster-addresses.ts';
import type { OwnObservation, Target, TargetType } from './contract.ts';
import { readNotes } from './entry-notes.ts';
import { GUARD_RESOURCES, isGuarded } from './guard.ts';

/** An object that holds another install's pools, of any load balancer. */
interface OtherPool {
  readonly namespace: string;
  readonly entries: readonly Range[];
  /** Those that another poolsync carved. */
  readonly carved: RangeSet;
}

export function withSurroundings(target: Target<OwnObservation>, types: readonly TargetType[]): Target {
  const others = types.flatMap((type) => otherPoolsOf(type, target) ?? []);
  return {
    ...target,
    resources: [...new Set([...target.resources, ...CLUSTER_ADDRESS_RESOURCES, ...GUARD_RESOURCES, ...others])],
    observe: (cluster) => {
      const observation = target.observe(cluster);
      const otherPools = gather(others, (resource) => cluster.records(resource));
      return extended(observation, {
        isGuarded: isGuarded(cluster, target.type),
        usedByCluster: clusterAddresses(cluster),
        inOtherPools: yielded(otherPools, target.namespace, observation),
      });
    },
  };
}

function otherPoolsOf(
  { type, poolObjects }: TargetType,
  target: Target<OwnObservation>,
): Resource<OtherPool> | undefined {
  const ownNamespace = type === target.type ? target.namespace : undefined;
  const where = poolObjects.ofOtherInstalls(ownNamespace);
  return (
    where && {
      ...poolObjects.kind,
      ...where,
      optionalFor: 'keep clear of the pools of another install',
      isSlowToChange: true,
      read: (object: KubeObject) => {
        const { namespace = ownNamespace ?? '', annotations } = object.metadata ?? {};
        // The answer to one of our own writes is stored here too.
        if (namespace === ownNamespace) return { namespace, entries: [], carved: new RangeSet() };
        const carved = new RangeSet(gather([...readNotes(annotations).values()], (note) => note.carved.ranges));
        return { namespace, entries: poolObjects.entries(object), carved };
      },
    }
  );
}

/**
 * Two installs may carve one block in the same instant. If both gave way, both would then put it back, over and over. So
 * the one whose namespace sorts first keeps what it has.
 */
function yielded(others: readonly OtherPool[], namespace: string, { listings }: OwnObservation): RangeSet {
  if (others.every(({ entries }) => entries.length === 0)) return new RangeSet();
  const listed = new RangeSet(listings.map(({ range }) => range));
  return new RangeSet(
    gather(others, (other) => {
      const kept = namespace < other.namespace ? other.carved.intersection(listed) : undefined;
      return gather(other.entries, (entry) => kept?.outside(entry) ?? [entry]);
    }),
  );
}
