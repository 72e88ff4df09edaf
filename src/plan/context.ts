// What every phase of a pass may read, and where it puts what it decides.
import { type Address, FAMILIES, type Family } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import { indexOverlaps } from '../addresses/range-index.ts';
import { RangeSet } from '../addresses/range-set.ts';
import type { Config } from '../config/config.ts';
import { cached, gather } from '../core/collections.ts';
import type { Cause, Condition } from '../core/condition.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import type { ClusterIdentity } from '../kube/identity.ts';
import type { Ledger } from '../ledger/types.ts';
import type { ProviderState } from '../providers/state.ts';
import type { Model, Observation } from '../targets/contract.ts';
import { heldBy, mentionedBy, occupiedBy, type Service } from '../targets/service.ts';
import { Calls } from './calls.ts';
import { Collector } from './decisions.ts';
import type { Memory } from './memory.ts';
import { type Policies, resolvePolicies } from './policies.ts';

export interface PlanInput {
  readonly config: Config;
  /** Why a later edit of the config is not in force. Nothing is withdrawn or released meanwhile. */
  readonly configFault?: Cause;
  readonly cluster: ClusterIdentity;
  readonly observation: Observation;
  /** Whether the observation was listed just now. Nothing leaves a pool or goes back to a provider otherwise. */
  readonly isFresh: boolean;
  /** As it is stored. Undefined when there is none. */
  readonly ledger: Ledger | undefined;
  /** What this process had recorded when, just now, somebody else replaced the ledger. */
  readonly displaced?: Ledger;
  readonly ledgerRef: ObjectRef;
  readonly providers: readonly ProviderState[];
  /** The pools whose last write failed, and why, unless it was a mere conflict. */
  readonly unwritable: ReadonlyMap<string, Cause | undefined>;
  /** By the key of a change: why the API server refuses it. */
  readonly refusals?: ReadonlyMap<string, Cause>;
  /** Why the last write of the ledger failed. Nothing is ordered or published until one succeeds. */
  readonly ledgerFailure?: Cause;
  /** Problems that were found outside the planner, such as a refused write. They are reported with the plan's own. */
  readonly standing?: readonly Condition[];
  /** Undefined in a process's first pass. */
  readonly memory: Memory | undefined;
  readonly now: number;
  readonly newOrderId: () => string;
}

export interface PlanContext extends PlanInput {
  readonly decide: Collector;
  readonly calls: Calls;
  readonly policies: Policies;
  /** The cluster's families, the primary one first. */
  readonly families: readonly Family[];
  readonly model: Model;
  /** Every address that any Service holds, shows or asks for. */
  readonly mentioned: RangeSet;
  /** Those of them that are no room for others. */
  readonly occupied: RangeSet;
  /** Every address that the load balancer has given to a Service. */
  readonly held: RangeSet;
  /** What Services list under externalIPs. */
  readonly external: RangeSet;
  /** The entries of any pool that overlap a range. */
  listingsNear(range: Range): Observation['listings'];
  /** What stands in a pool, whether or not it is managed. */
  listedIn(pool: string): RangeSet;
}

export function contextOf(input: PlanInput): PlanContext {
  const { config, observation, cluster } = input;
  const policies = resolvePolicies(config, observation, input.ledger, input.providers);
  const families = familiesOf(observation, cluster.families);
  const decide = new Collector(input);
  return Object.assign(addressesOf(observation.services), input, {
    decide,
    calls: new Calls(input, decide),
    policies,
    families,
    model: observation.model(policies.managed, families, input.refusals, input.now),
    listingsNear: indexOverlaps(observation.listings, ({ range }) => range),
    listedIn: cached((pool: string) => new RangeSet(observation.pool(pool).entries)),
  });
}

function addressesOf(services: readonly Service[]): Pick<PlanContext, 'held' | 'mentioned' | 'occupied' | 'external'> {
  const held = heldBy(services);
  // Most Services mention only what they hold, and sorting every address again would be much of a pass.
  const others = services.filter((each) => each.mentioned !== each.held || each.external);
  const addressesAmong = (of: (service: Service) => readonly Address[]): RangeSet => RangeSet.of(gather(others, of));
  return {
    held,
    mentioned: held.with(mentionedBy(others).ranges),
    occupied: held.with(addressesAmong(occupiedBy).ranges),
    external: addressesAmong(({ external }) => external ?? []),
  };
}

/** The `kubernetes` Service is of the primary family. */
function familiesOf({ services }: Observation, known: readonly Family[]): Family[] {
  const primary = services.find(({ namespace, name }) => namespace === 'default' && name === 'kubernetes');
  const seen = FAMILIES.filter((family) => services.some(({ families }) => families.includes(family)));
  return [...new Set([...(primary?.families ?? []), ...known, ...seen])];
}
