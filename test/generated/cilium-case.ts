// A cluster for Cilium, drawn from a seed: its pools, and the Services that come in waves.
import { seededRandom } from '../support/allocators/random.ts';
import type { Json } from '../support/api.ts';
import type { ServiceOptions } from '../support/cluster.ts';

export const NAMESPACES = ['red', 'blue'];
const WAVES = 4;

export interface PoolCase {
  name: string;
  kind: 'declared' | 'annotated' | 'unmanaged';
  /** Undefined for the pool that buys from the provider's API, which sells only IPv4. */
  ranges: string[] | undefined;
  handWritten: Json[];
  spec: Json;
  blockSize: number;
  maxAddresses: number;
}

export type Case = ReturnType<typeof generateCase>;

export function generateCase(seed: number) {
  const random = seededRandom(seed);
  const pick = <T>(...items: T[]) => items[random(items.length)]!;

  const pools = Array.from({ length: 1 + random(3) }, (_, index): PoolCase => {
    const kind = index === 0 ? pick('declared', 'declared', 'annotated') : pick('declared', 'annotated', 'unmanaged');
    const [ipv4, ipv6] = [`10.${index}.0.0/24`, `fd00:${index + 1}::/64`];
    const serviceSelector = pick<Json>(
      undefined,
      undefined,
      { matchLabels: { tier: 'public' } },
      { matchExpressions: [{ key: 'tier', operator: 'NotIn', values: ['public'] }] },
      { matchLabels: { 'io.kubernetes.service.namespace': 'red' } },
    );
    const blocks = pick<Json[]>(
      [],
      [{ cidr: `10.${index}.1.0/30` }],
      [{ start: `10.${index}.1.0`, stop: `10.${index}.1.2` }],
    );
    return {
      name: `pool-${index}`,
      kind: kind as PoolCase['kind'],
      ranges: index === 0 && random(3) === 0 ? undefined : pick([ipv4], [ipv4, ipv6], [ipv4, ipv6]),
      handWritten: kind === 'declared' ? [] : blocks,
      spec: { serviceSelector, ...(kind !== 'declared' && { allowFirstLastIPs: pick('Yes', 'No') }) },
      blockSize: pick(1, 2, 4),
      maxAddresses: pick(4, 64, 64, 64),
    };
  });

  let count = 0;
  function service(): ServiceOptions & { name: string } {
    const annotations: Record<string, string> = {};
    const fixed = () => `10.${random(pools.length)}.0.${pick(1, 2, 200, 201, 202)}`;
    if (random(5) === 0)
      annotations[pick('lbipam.cilium.io/ips', 'io.cilium/lb-ipam-ips')] = pick(
        fixed(),
        fixed(),
        `${fixed()},${fixed()}`,
      );
    if (random(3) === 0) {
      annotations['lbipam.cilium.io/sharing-key'] = pick('one', 'one', 'two');
      if (random(2)) annotations['lbipam.cilium.io/sharing-cross-namespace'] = pick('*', ...NAMESPACES);
    }
    const policy = pick<ServiceOptions['policy']>(
      'SingleStack',
      'SingleStack',
      'SingleStack',
      'PreferDualStack',
      'RequireDualStack',
    );
    return {
      name: `service-${++count}`,
      namespace: pick(...NAMESPACES),
      labels: { tier: pick('public', 'internal') },
      annotations,
      ports: pick([80], [443], [53], ['53/UDP'], [80, 443]),
      policy,
      families: policy === 'SingleStack' && random(6) === 0 ? ['IPv6'] : undefined,
      spec: {
        ...(random(8) === 0 && { externalTrafficPolicy: 'Local', selector: { app: pick('a', 'b') } }),
        ...(random(8) === 0 && { loadBalancerClass: pick('io.cilium/l2-announcer', 'example.com/other') }),
      },
    };
  }
  const waves = Array.from({ length: WAVES }, () => Array.from({ length: 1 + random(7) }, service));
  const leaving = waves.slice(0, -1).flatMap((wave) => wave.filter(() => random(2)));
  return { pools, waves, leaving };
}

export function configFor({ pools }: Case, metal: Json) {
  const providerOf = ({ name, ranges }: PoolCase) => [name, ranges ? { type: 'static', ranges } : metal];
  return {
    providers: Object.fromEntries(pools.map(providerOf)),
    pools: pools
      .filter(({ kind }) => kind === 'declared')
      .map(({ name, spec, blockSize, maxAddresses }) => ({ name, provider: name, blockSize, maxAddresses, ...spec })),
    releaseGrace: '100ms',
    leaderElection: false,
  };
}

export const annotationsFor = ({ kind, name, blockSize, maxAddresses }: PoolCase) =>
  kind === 'annotated'
    ? {
        'poolsync.io/provider': name,
        'poolsync.io/block-size': String(blockSize),
        'poolsync.io/max-addresses': String(maxAddresses),
      }
    : undefined;

export const isManaged = ({ pools }: Case, pool: string) =>
  pools.find(({ name }) => name === pool)!.kind !== 'unmanaged';
export const RELEASE_AT_ONCE = { 'poolsync.io/release-after': '0s' };
