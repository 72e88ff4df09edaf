// Clusters in memory on which one planning pass is timed, each at a small size and at ten times that.
import { formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { formatRange, formatSpan, type Range } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import { carvedRecord } from '../../src/ledger/records.ts';
import { emptyRecord } from '../../src/ledger/types.ts';
import type { Plan } from '../../src/plan/plan.ts';
import { initialState } from '../../src/providers/state.ts';
import type { Json } from '../support/api.ts';
import { planInMemory } from '../plan/in-memory.ts';

interface Scene {
  target?: 'kube-vip';
  ranges?: string[];
  /** Settings, with the blocks that the pool has carved already. */
  pools: ({ name: string; blocks?: Range[] } & Json)[];
  services: Json[];
}

export interface PlanningCase {
  title: string;
  size: number;
  /** A third size, which tells work that grows too fast from a small case that merely fits the processor's cache. */
  largest?: number;
  scene(size: number): Scene;
  /** What the pass came to, and what that must be, so that no figure is of a pass that skipped its work. */
  outcome(plan: Plan, size: number): [actual: number, expected: number];
}

const FIRST = parseAddress('10.0.0.0')!;
/** Only the middle half of each /24. Were .0 or .255 in a pool, the pass would be the one that takes them out. */
const addressAt = (offset: number) => FIRST + BigInt(256 * (offset >> 7) + 64 + (offset % 128));
const ip = (offset: number) => formatAddress(addressAt(offset));
const blockAt = (offset: number, size: number) => ({ first: addressAt(offset), last: addressAt(offset + size - 1) });
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, n) => make(n));
const waitingFor = ({ waiting }: Plan, reason: string) => waiting.filter((each) => each.reason === reason).length;
const blocksIn = ({ ledger }: Plan) => ledger.flatMap(({ blocks }) => blocks).length;

function service(index: number, { namespace = 'default', annotations, labels, port = 80, held, spec }: Json = {}) {
  return {
    metadata: { namespace, name: `web-${index}`, uid: `uid-${index}`, annotations, labels: labels ?? { app: 'web' } },
    spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ports: [{ port, protocol: 'TCP' }], ...spec },
    status: { loadBalancer: { ingress: held ? [{ ip: held }] : [] } },
  };
}

/** Each pool has its four addresses in use, and ten more Services wait. */
const cappedPools = (title: string, isReserved: boolean): PlanningCase => ({
  title,
  size: 20,
  largest: 1000,
  scene: (count) => ({
    pools: times(count, (n) => ({
      name: `team-${n}`,
      maxAddresses: 4,
      blocks: [blockAt(4 * n + 256, 4)],
      ...(isReserved && { serviceAllocation: { namespaces: [`team-${n}`] } }),
    })),
    services: times(14 * count, (n) =>
      service(n, {
        namespace: `team-${n % count}`,
        held: n < 4 * count && ip(256 + 4 * (n % count) + Math.floor(n / count)),
      }),
    ),
  }),
  outcome: (plan, count) => [waitingFor(plan, 'CapReached'), 10 * count],
});

export const PLANNING_CASES: Record<string, PlanningCase> = {
  services: {
    title: 'Services in one pool',
    size: 10_000,
    // A fifth share an address in fours, a tenth have a fixed one, and one in fifty of each kind waits.
    scene: (count) => ({
      pools: [{ name: 'main', blocks: times(Math.ceil(count / 64), (n) => blockAt(64 * n, 64)) }],
      services: times(count, (n) => {
        const isShared = n % 20 < 4;
        // Scattered, as names and addresses are unrelated.
        const address = ip(((isShared ? n - (n % 20) : n) * 7919) % count);
        const annotations = {
          ...(isShared && { 'metallb.io/allow-shared-ip': `key-${Math.floor(n / 20)}` }),
          ...(n % 10 === 9 && { 'metallb.io/loadBalancerIPs': address }),
        };
        const held = n < count * 0.98 && address;
        return service(n, { namespace: `team-${n % 50}`, annotations, port: 80 + (n % 4), held });
      }),
    }),
    outcome: ({ waiting }, count) => [waiting.length, count / 50],
  },
  namespaces: {
    title: 'kube-vip namespace pools of 48 Services',
    size: 20,
    largest: 1000,
    scene: (count) => ({
      target: 'kube-vip',
      pools: times(count, (n) => ({ name: `team-${n}`, blocks: [blockAt(64 * n, 64)] })),
      // By namespace, as the API server lists them and the cache keeps them.
      services: times(48 * count, (n) => {
        const team = Math.floor(n / 48);
        const held = ip(64 * team + 1 + (n % 48));
        const annotations = { 'kube-vip.io/loadbalancerIPs': held };
        return service(n, {
          namespace: `team-${team}`,
          annotations,
          labels: { implementation: 'kube-vip' },
          held,
          spec: { loadBalancerIP: held },
        });
      }),
    }),
    outcome: (plan, count) => [plan.usage().filter(({ used }) => used === 48).length - plan.changes.length, count],
  },
  capped: cappedPools('capped pools, each for one namespace, in which 10 Services wait', true),
  'capped-open': cappedPools('capped pools that any Service may use, and 10 waiting Services for each', false),
  sharing: {
    title: 'Services on one fixed address, half with the wrong key',
    size: 500,
    largest: 25_000,
    scene: (count) => ({
      pools: [{ name: 'main', blocks: [blockAt(4, 4)] }],
      services: times(count, (n) => {
        const annotations = { 'metallb.io/loadBalancerIPs': ip(5), 'metallb.io/allow-shared-ip': n % 2 ? 'a' : 'b' };
        return service(n, { annotations, port: 1000 + n, held: n % 4 === 1 && ip(5) });
      }),
    }),
    outcome: (plan, count) => [waitingFor(plan, 'AddressTaken'), count / 2],
  },
  fragments: {
    title: 'fragments of a static range, all to be carved',
    size: 100,
    scene: (count) => ({
      ranges: times(count, (n) => ip(2 * n + 1)),
      pools: [{ name: 'main' }],
      services: times(count, (n) => service(n)),
    }),
    outcome: (plan, count) => [blocksIn(plan), count],
  },
  fixed: {
    title: 'new fixed IPv6 addresses',
    size: 250,
    scene: (count) => ({
      ranges: ['2001:db8::/64'],
      pools: [{ name: 'main' }],
      services: times(count, (n) => {
        const annotations = { 'metallb.io/loadBalancerIPs': `2001:db8::${((n * 7919) % 65_521).toString(16)}:1` };
        return service(n, { annotations, spec: { clusterIPs: ['fd00::9'] } });
      }),
    }),
    outcome: (plan, count) => [blocksIn(plan) + waitingFor(plan, 'TooManyClaims'), count],
  },
};

/** Returns a function that makes one pass. */
export function preparePass({ target, ranges = ['10.0.0.0/8'], pools, services }: Scene) {
  const config = readConfig(
    {
      target: { type: target },
      providers: { lan: { ranges } },
      pools: pools.map(({ name, maxAddresses, serviceAllocation }) => ({
        name,
        provider: 'lan',
        maxAddresses,
        serviceAllocation,
      })),
    },
    '',
    {},
  );
  const lan = initialState('lan', config.providers.get('lan')!);
  const existing = pools.filter(({ blocks }) => blocks);
  const labels = { 'app.kubernetes.io/managed-by': 'poolsync' };
  const { namespace } = config.target;
  const objects = {
    services,
    ipaddresspools: (target ? [] : existing).map(({ name, blocks, serviceAllocation }) => ({
      metadata: { namespace, name, labels },
      spec: { addresses: blocks.map(formatRange), serviceAllocation },
    })),
    configmaps: target && [
      {
        metadata: { namespace, name: 'kubevip', uid: 'kubevip', labels },
        data: Object.fromEntries(existing.map(({ name, blocks }) => [`range-${name}`, blocks.map(formatSpan).join()])),
      },
    ],
  };
  const records = new Map(
    config.target.resources.map((each) => [
      each,
      (objects[each.plural] ?? []).map((object) => each.read(object, undefined, 0)),
    ]),
  );
  const ledger = existing.map(({ name, blocks }) => ({
    ...emptyRecord(name),
    entries: blocks,
    blocks: blocks.map((cidr) => carvedRecord(cidr, lan, 0)),
  }));
  return () => planInMemory(config, (resource) => records.get(resource) ?? [], { isFresh: false, ledger, now: 60_000 });
}
