// Draws a small cluster from a seed: pools, and Services in waves.
import { seededRandom } from '../support/allocators/random.ts';
import type { Json } from '../support/api.ts';
import type { ServiceOptions } from '../support/cluster.ts';

export const NAMESPACES = { shop: { team: 'red' }, blog: { team: 'red' }, mail: { team: 'blue' } };

/** `lan` straddles .255 and .0, and `tiny` runs out. `metal` is the Equinix Metal simulator, which grants no address by name. */
export const RANGES: Record<string, string[]> = {
  lan: ['10.1.0.252-10.1.1.63', 'fd00:1::-fd00:1::3f'],
  tiny: ['10.2.0.0-10.2.0.5'],
  metal: [],
};

export interface PoolCase {
  name: string;
  kind: 'declared' | 'annotated' | 'unmanaged';
  handWritten: string[];
  spec: { autoAssign?: boolean; avoidBuggyIPs?: boolean; serviceAllocation?: Json };
  /** Missing for an unmanaged pool. */
  policy?: { provider: string; minFree: number; blockSize: number; maxAddresses?: number; paused?: boolean };
}

export interface Case {
  seed: number;
  pools: PoolCase[];
  /** The first is there before poolsync starts. */
  waves: { afterSettling: boolean; services: (ServiceOptions & { name: string })[] }[];
}

function dice(seed: number) {
  const below = seededRandom(seed);
  return {
    between: (least: number, most: number) => least + below(most - least + 1),
    percent: (chance: number) => below(100) < chance,
    pick: <const T>(...items: T[]) => items[below(items.length)]!,
  };
}
type Dice = ReturnType<typeof dice>;

function drawAllocation({ pick }: Dice) {
  const audience = pick<Json>(
    {},
    { namespaces: ['shop'] },
    { namespaces: ['blog', 'mail'] },
    { namespaceSelectors: [{ matchLabels: { team: pick('red', 'red', 'blue', 'nobody') } }] },
    { serviceSelectors: [{ matchLabels: { tier: 'web' } }] },
    { namespaces: ['shop'], serviceSelectors: [{ matchExpressions: [{ key: 'tier', operator: 'Exists' }] }] },
  );
  return { priority: pick(undefined, 1, 2, 2, 10), ...audience };
}

function drawPool(roll: Dice, index: number): PoolCase {
  const { pick, percent } = roll;
  const kind = index === 0 ? pick('declared', 'declared', 'annotated') : pick('declared', 'annotated', 'unmanaged');
  // The second lies inside the ranges of `lan`, which must carve around it.
  const ipv4 = pick(`10.9.${index}.0/${pick(30, 31, 32)}`, `10.1.1.${4 * index + 1}-10.1.1.${4 * index + 2}`);
  const ipv6 = `fd00:9:${index + 1}::/${pick(127, 128, 64)}`;
  const policy = {
    provider: pick('lan', 'lan', 'lan', 'lan', 'tiny', 'metal', 'metal'),
    minFree: pick(0, 0, 0, 1, 3),
    blockSize: pick(1, 2, 4, 4),
    maxAddresses: pick(undefined, undefined, undefined, 2, 3, 4, 6),
    paused: percent(4) || undefined,
  };
  return {
    name: `pool-${index}`,
    kind,
    handWritten: kind === 'declared' ? [] : pick([ipv4], [ipv4], [ipv4, ipv6], [ipv6]),
    spec: {
      autoAssign: percent(index === 0 ? 8 : 20) ? false : undefined,
      avoidBuggyIPs: percent(25) || undefined,
      serviceAllocation: percent(index === 0 ? 15 : 45) ? drawAllocation(roll) : undefined,
    },
    policy: kind === 'unmanaged' ? undefined : policy,
  };
}

function drawService(roll: Dice, name: string, pools: PoolCase[]) {
  const { pick, percent } = roll;
  const annotations: Record<string, string> = {};
  const spec: Json = { selector: { app: pick('one', 'two') } };
  function annotate(key: string, value: string) {
    const form = pick('current', 'current', 'current', 'legacy', 'legacy', 'both', 'hidden');
    if (form !== 'legacy') annotations[`metallb.io/${key}`] = form === 'hidden' ? '' : value;
    if (form !== 'current') annotations[`metallb.universe.tf/${key}`] = form === 'both' ? 'outdated' : value;
  }

  const policy = percent(70) ? 'SingleStack' : pick('PreferDualStack', 'RequireDualStack');
  const favoured = percent(82) ? 'IPv4' : 'IPv6';
  if (percent(45)) annotate('allow-shared-ip', pick('key-a', 'key-a', 'key-b'));
  if (percent(25)) annotate('address-pool', percent(90) ? pick(...pools).name : 'no-such-pool');
  if (percent(15)) spec.externalTrafficPolicy = 'Local';
  if (percent(4)) spec.loadBalancerClass = 'example.com/other';
  if (percent(20)) {
    const ipv4 = pick('10.1.1.40', '10.1.1.40', '10.1.1.41', '10.1.1.1', '10.1.0.253', '10.1.1.0', '10.2.0.5');
    const ipv6 = pick('fd00:1::28', 'FD00:1:0::0028', 'fd00:1::1');
    const fitting = policy === 'SingleStack' ? (favoured === 'IPv4' ? ipv4 : ipv6) : `${ipv6}, ${ipv4}`;
    const text = percent(78) ? fitting : pick(ipv6, '10.9.1.0', '198.18.0.1', '192.0.2.1', `${ipv4}/32`, `${ipv4},`);
    const place = text === ipv4 ? pick('annotation', 'annotation', 'field', 'field', 'field', 'both') : 'annotation';
    if (place !== 'field') annotate('loadBalancerIPs', text);
    if (place !== 'annotation') spec.loadBalancerIP = text;
  }
  return {
    name,
    namespace: pick(...Object.keys(NAMESPACES)),
    labels: pick<Json>({}, { tier: 'web' }, { tier: 'db' }),
    ports: pick<(number | string)[]>([80], [80], [443], [53], ['53/UDP'], [80, 443], [8080], [53, 8080]),
    policy,
    families: [favoured],
    annotations,
    spec,
  } satisfies ServiceOptions & { name: string };
}

export function drawCase(seed: number): Case {
  const roll = dice(seed);
  const pools = Array.from({ length: roll.between(1, 4) }, (_, index) => drawPool(roll, index));
  const waves = Array.from({ length: roll.between(2, 3) }, (_, wave) => ({
    afterSettling: roll.percent(60),
    services: Array.from({ length: roll.between(1, 6) }, (_, index) =>
      drawService(roll, `case${seed}-${wave}-${index}`, pools),
    ),
  }));
  return { seed, pools, waves };
}

export function annotationsFor({ policy }: PoolCase) {
  const given = Object.entries(policy ?? {}).filter(([, value]) => value !== undefined);
  const kebab = (key: string) => key.replace(/[A-Z]/g, '-$&').toLowerCase();
  return Object.fromEntries(given.map(([key, value]) => [`poolsync.io/${kebab(key)}`, String(value)]));
}

/** `metal` holds the settings of that provider. */
export function configFor({ pools }: Case, metal: Json) {
  return {
    leaderElection: false,
    providers: {
      lan: { type: 'static', ranges: RANGES.lan },
      tiny: { type: 'static', ranges: RANGES.tiny },
      metal,
    },
    pools: pools
      .filter(({ kind }) => kind === 'declared')
      .map(({ name, policy, spec }) => ({ name, ...policy, ...spec })),
  };
}
