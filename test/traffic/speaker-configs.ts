// Generates sets of pools, advertisements, peers and communities, each from a seed.
import { seededRandom } from '../support/allocators/random.ts';
import type { Json } from '../support/api.ts';

export interface SpeakerConfig {
  objects: Json[];
  /** Some BGPAdvertisement has nodeSelectors, and poolsync does not read Nodes. */
  dependsOnNodes: boolean;
}

const ZONES = [
  { matchLabels: { zone: 'a' } },
  { matchExpressions: [{ key: 'zone', operator: 'NotIn', values: ['a'] }] },
];
const NODES = ['node-a', 'node-z'].map((name) => ({ matchLabels: { 'kubernetes.io/hostname': name } }));
const SOUND_COMMUNITIES = ['65000:1', '0:65535', '65535:65281'];
const ODD_COMMUNITIES = [
  'no-export',
  'backup',
  'large:4200000001:0:1',
  '4200000001:100',
  '65536:1',
  'large:1:2',
  'big:1:2:3',
  '1:-2',
];

/** BFD is left out for native speakers, which reject it whatever poolsync does. */
export function speakerConfig(seed: number, mode: 'native' | 'frr'): SpeakerConfig {
  const random = seededRandom(seed);
  const pick = <T>(items: readonly T[]) => items[random(items.length)]!;
  const maybe = <T>(percent: number, make: () => T) => (random(100) < percent ? make() : undefined);
  const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, n) => make(n));
  /** One or two of the items, and now and then one of them twice. */
  const some = <T>(items: readonly T[]) => {
    const chosen = [...new Set(times(1 + random(2), () => pick(items)))];
    return random(100) < 2 ? [...chosen, chosen[0]!] : chosen;
  };
  const object = (kind: string, name: string, spec: Json, labels?: Json) => ({
    apiVersion: `metallb.io/${kind === 'BGPPeer' ? 'v1beta2' : 'v1beta1'}`,
    kind,
    metadata: { namespace: 'metallb-system', name, labels },
    spec,
  });

  const entry = (n: number) =>
    random(100) < 25
      ? pick([`fd00:${n}::/120`, `fd00:${n}::/126`, `fd00:${n}::1-fd00:${n}::9`])
      : pick([
          `10.${n}.0.0/24`,
          `10.${n}.0.0/28`,
          `10.${n}.0.0/30`,
          `10.${n}.0.7/32`,
          `10.${n}.0.2-10.${n}.0.6`,
          `10.${n}.0.3-10.${n}.0.40`,
        ]);
  const pools = times(1 + random(3), (p) =>
    object(
      'IPAddressPool',
      `pool-${p}`,
      { addresses: times(1 + random(2), (e) => entry(1 + p * 2 + e)) },
      { zone: pick(['a', 'b']) },
    ),
  );
  const selection = () => ({
    ipAddressPools: maybe(55, () => some(['pool-0', 'pool-1', 'pool-2', 'missing'])),
    ipAddressPoolSelectors: maybe(25, () => some(ZONES)),
    serviceSelectors: maybe(12, () => some([{ matchLabels: { app: 'web' } }, { matchLabels: { app: 'dns' } }])),
  });
  const routed = times(random(4), (n) =>
    object('BGPAdvertisement', `bgp-${n}`, {
      ...selection(),
      nodeSelectors: maybe(8, () => some(NODES)),
      peers: maybe(35, () => some(['peer-0', 'peer-1', 'missing'])),
      localPref: maybe(40, () => pick([100, 200])),
      aggregationLength: maybe(20, () => pick([32, 31, 30, 28])),
      aggregationLengthV6: maybe(20, () => pick([128, 126, 124])),
      communities: maybe(35, () =>
        some(random(100) < 50 ? SOUND_COMMUNITIES : ['no-export', 'backup', pick(ODD_COMMUNITIES)]),
      ),
    }),
  );
  const onLink = times(random(2), (n) => object('L2Advertisement', `l2-${n}`, selection()));
  const aliases = times(random(3), (n) =>
    object('Community', `aliases-${n}`, {
      communities: [
        {
          name: random(100) < 90 ? ['no-export', 'backup'][n] : 'no-export',
          value: pick(random(100) < 90 ? SOUND_COMMUNITIES : ODD_COMMUNITIES),
        },
      ],
    }),
  );
  const profiles =
    mode === 'frr' ? [true, false].map((echoMode) => object('BFDProfile', `echo-${echoMode}`, { echoMode })) : [];
  const peers = times(random(3), (n) =>
    object('BGPPeer', `peer-${n}`, {
      myASN: 64501,
      peerASN: 64500,
      // The node refuses these at once. A native speaker would wait for an unanswered dial before it reloads.
      peerAddress: `127.0.0.${100 + n}`,
      bfdProfile: mode === 'frr' ? maybe(60, () => pick(profiles).metadata.name) : undefined,
    }),
  );
  return {
    // Without what is undefined, as the API server stores it.
    objects: JSON.parse(JSON.stringify([...profiles, ...peers, ...aliases, ...pools, ...onLink, ...routed])),
    dependsOnNodes: routed.some(({ spec }) => spec.nodeSelectors),
  };
}
