// What the speakers would make of each managed pool, and what they make of the config as it stands.
import { RangeSet } from '../../addresses/range-set.ts';
import { cached, gather, once } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import type { Change } from '../contract.ts';
import { describeRanges, rangesOf } from '../entry-list.ts';
import { nameSome } from '../service.ts';
import { AnnouncedPool, type ShapedPool, type Surroundings } from './announced-pool.ts';
import type { Advertisement, PoolRecord } from './objects.ts';
import type { MetalLbService } from './service.ts';
import { configFault, familiesIn, type Fault, reaches, selects } from './speaker-rules.ts';
import type { Speakers, Verdict } from './speakers.ts';
import { type MetalLbState, servicesByPool } from './state.ts';
import { namedEntries } from './undo.ts';
import { advertisementKey, advertisementTrial } from './writer.ts';

const CONSEQUENCE = 'Until that is mended, no later change to any pool is announced.';

export class Announcing {
  readonly #state: MetalLbState;
  readonly #pools: ReadonlyMap<string, AnnouncedPool>;
  readonly #holders = once(() => servicesByPool(this.#state));

  constructor(
    state: MetalLbState,
    managed: readonly ShapedPool[],
    unmanaged: readonly PoolRecord[],
    refusals: ReadonlyMap<string, Cause>,
  ) {
    const { speakers, advertisements, pools } = state;
    const isRoutingIpv6 = (pool: PoolRecord): boolean =>
      familiesIn(rangesOf(pool.entries)).includes(6) &&
      advertisements.some((each) => each.protocol === 'bgp' && selects(each, pool));
    const surroundings: Surroundings = {
      state,
      // With IPv6 routed already, the speakers either take it, or reject their config with or without a further entry.
      isIpv6InDoubt: !speakers.mode && !speakers.areAbsent && ![...pools.values()].some(isRoutingIpv6),
      othersObjects: [
        speakers.revision,
        advertisements.flatMap(({ ours, name, spec }) => (ours ? [] : [name, spec])),
        unmanaged.map(({ name, entries }) => [name, entries]),
      ],
      addresses: cached((by: 'held' | 'mentioned') => RangeSet.of(gather(state.services, (service) => service[by]))),
    };
    this.#state = state;
    this.#pools = new Map(
      managed.map((pool) => {
        const { name } = pool.policy;
        return [name, new AnnouncedPool(pool, surroundings, refusals.get(advertisementKey(name)))];
      }),
    );
  }

  pool(name: string): AnnouncedPool | undefined {
    return this.#pools.get(name);
  }

  trials(): Change[] {
    return [...this.#pools.values()].flatMap((pool) => advertisementTrial(pool, pool.refusal !== undefined));
  }

  conditions(): Condition[] {
    const ofPools = gather([...this.#pools.values()], (pool) => {
      const silence = unheard(pool, this.#state.speakers);
      const closed = pool.policy.offer.families.includes(6) ? pool.whyNotFamily(6) : undefined;
      const users = (silence ?? closed) && this.#usersOf(pool);
      const causes = [...pool.causes(), users && silence, users && closed && withoutIpv6(closed, users)];
      return gather(causes, (cause) => (cause ? [conditionOn(pool.ref, cause)] : []));
    });
    return [...ofPools, ...this.#invalidConfig()];
  }

  /** Undefined if the pool is not in use. */
  #usersOf({ live }: AnnouncedPool): readonly MetalLbService[] | undefined {
    return live && this.#holders().get(live);
  }

  /** The speakers have the last word. The prediction stands in for those that cannot be heard, and supplies the fix. */
  #invalidConfig(): Condition[] {
    const { namespace, pools, advertisements, speakers } = this.#state;
    if (speakers.rejections?.length === 0) return [];
    const fault = configFault([...pools.values()], advertisements, speakers);
    if (!speakers.rejections) {
      if (!fault) return [];
      const message = `MetalLB's speakers reject their whole config: ${fault.message}. ${CONSEQUENCE}`;
      const scope = { apiVersion: 'v1', kind: 'Namespace', namespace, name: namespace };
      return [conditionOn(scope, { reason: 'SpeakerConfigInvalid', message, fix: fault.fix })];
    }
    return speakers.rejections.map((verdict) => this.#rejection(verdict, fault));
  }

  #rejection({ ref, node, error }: Verdict, fault: Fault | undefined): Condition {
    const reason = 'SpeakerConfigInvalid';
    const message = `MetalLB's speaker on ${node} rejects its whole config: ${error}. ${CONSEQUENCE}`;
    const fix = fault?.fix ?? 'Correct what the speaker names.';
    for (const pool of this.#pools.values()) {
      const named = new RangeSet(namedEntries(error, pool.entries));
      const users = this.#usersOf(pool)?.filter(({ held }) => held.some((each) => named.has(each)));
      if (!users?.length) continue;
      return conditionOn(pool.ref, {
        reason,
        message: `${message} ${describeRanges(named.ranges)} cannot leave pool ${pool.ref.name} while it is held by ${nameSome(users)}.`,
        fix: `${fix} Or move those Services to another family or pool: an entry of poolsync's then leaves by itself.`,
      });
    }
    return conditionOn(ref, { reason, message, fix });
  }
}

export function notAdvertised(pool: string, declared: boolean | undefined): Cause {
  const byPoolsync = declared ? ', or set advertise to l2 or bgp' : ', or annotate it with poolsync.io/advertise: l2';
  return {
    reason: 'NotAdvertised',
    message: `Nothing advertises pool ${pool}, so MetalLB brings no traffic to its addresses.`,
    fix: `Create an L2Advertisement or BGPAdvertisement that selects it${declared === undefined ? '' : byPoolsync}.`,
  };
}

/** Why MetalLB brings no traffic to a pool that is in use. It only warns, since something else may announce the pool. */
function unheard(
  { policy, advertising, refusal, standing }: AnnouncedPool,
  { peers, areDown }: Speakers,
): Cause | undefined {
  const { name, declared } = policy;
  const advertisements = refusal ? standing : advertising.inForce;
  if (advertisements.length === 0) return notAdvertised(name, declared);
  if (areDown) {
    return {
      reason: 'NoSpeaker',
      message: `None of MetalLB's speakers is ready, so pool ${name} is not announced.`,
      fix: "Look at the Pods of the speakers' DaemonSet.",
    };
  }
  const isHeard = (each: Advertisement): boolean =>
    each.protocol === 'l2' || (peers?.some((peer) => reaches(each, peer.name)) ?? true);
  if (advertisements.some(isHeard)) return undefined;
  return {
    reason: 'NoPeer',
    message: `Pool ${name} is advertised by BGP alone, and to no BGPPeer that exists.`,
    fix: "Create a BGPPeer, or correct the advertisement's peers.",
  };
}

/** A PreferDualStack Service that has its IPv4 address does not wait, so nothing else tells why it has no other. */
function withoutIpv6(cause: Cause, users: readonly MetalLbService[]): Cause | undefined {
  const halved = users.filter(({ families, held }) => held.length < families.length);
  return halved.length > 0
    ? { ...cause, message: `${cause.message} Left with one family: ${nameSome(halved)}.` }
    : undefined;
}
