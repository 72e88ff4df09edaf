// Cases that generated clusters meet only once in thousands. Each is played through the controller in memory, with the
// stand-in for MetalLB, and is also judged by the oracle of the generated clusters.
import { describe, expect, test } from 'vitest';
import type { Case, PoolCase } from '../generated/metallb-case.ts';
import { runCase, runWithHeadStart } from '../generated/metallb-in-memory.ts';
import { shownBy, type State } from '../generated/metallb-oracle.ts';
import type { ServiceOptions } from '../support/cluster.ts';

type Entries = Record<string, string[]>;

interface RareCase {
  name: string;
  pools: PoolCase[];
  /** All of them are waiting when poolsync starts. */
  services: Record<string, ServiceOptions>;
  /** By pool, what poolsync adds before MetalLB has served anybody. */
  addedAtOnce: Entries;
  /** By pool, all that it has added in the end, where it holds something back at first. */
  addedInTheEnd?: Entries;
  /** The addresses of the Services that ask for fixed ones. */
  holders?: Record<string, string[]>;
}

/** The provider `lan` carves from 10.1.0.252 and fd00:1:: upwards. `metal` sells IPv4 blocks, the first at 198.18.1.16. */
const policyOf = (policy: Partial<PoolCase['policy']>) => ({ provider: 'lan', minFree: 0, blockSize: 1, ...policy });
const declared = (name: string, policy = {}, spec = {}): PoolCase => ({
  name,
  kind: 'declared',
  handWritten: [],
  spec,
  policy: policyOf(policy),
});
const annotated = (name: string, handWritten: string[], policy = {}): PoolCase => ({
  ...declared(name, policy),
  kind: 'annotated',
  handWritten,
});
const unmanaged = (name: string, handWritten: string[]): PoolCase => ({
  name,
  kind: 'unmanaged',
  handWritten,
  spec: {},
});

const IPV4: ServiceOptions = { policy: 'SingleStack', families: ['IPv4'] };
const IPV6: ServiceOptions = { policy: 'SingleStack', families: ['IPv6'] };
const PREFERS_BOTH: ServiceOptions = { policy: 'PreferDualStack', families: ['IPv4'] };
const REQUIRES_BOTH: ServiceOptions = { policy: 'RequireDualStack', families: ['IPv4'] };
const fixed = (service: ServiceOptions, addresses: string) => ({
  ...service,
  annotations: { 'metallb.io/loadBalancerIPs': addresses },
});
const inPool = (service: ServiceOptions, pool: string) => ({
  ...service,
  annotations: { 'metallb.io/address-pool': pool },
});

const CASES: RareCase[] = [
  {
    // `small` is asked first and has a cap of two. The third Service makes `large` order four, which is enough for all.
    name: "one pool's rounding spares another its order",
    pools: [
      declared('small', { provider: 'metal', maxAddresses: 2 }),
      declared('large', { provider: 'metal', blockSize: 4 }),
    ],
    services: { a: IPV4, b: IPV4, c: IPV4 },
    addedAtOnce: { large: ['198.18.1.16/30'] },
  },
  {
    name: "one pool's rounding spares another a part of its order",
    pools: [declared('small', { maxAddresses: 2 }), declared('large', { provider: 'metal', blockSize: 4 })],
    services: { a: IPV4, b: IPV4, c: IPV4, d: IPV4, e: IPV4 },
    addedAtOnce: { small: ['10.1.0.252/32'], large: ['198.18.1.16/30'] },
  },
  {
    // Counting the Service against `main` would order a block to restore minFree, though MetalLB may well choose `other`.
    name: 'room beyond minFree is used before headroom',
    pools: [annotated('main', ['10.9.0.0/32'], { minFree: 1 }), unmanaged('other', ['10.9.1.0/32'])],
    services: { web: IPV4 },
    addedAtOnce: {},
  },
  {
    name: 'a Service that names its pool is placed before one that may use any',
    pools: [annotated('first', ['10.9.0.0/32']), annotated('second', ['10.9.1.0/32'])],
    services: { any: IPV4, choosy: inPool(IPV4, 'first') },
    addedAtOnce: {},
  },
  {
    name: 'a Service that needs both families is placed before one that needs one',
    pools: [annotated('both', ['10.9.0.0/32', 'fd00:9::/128']), annotated('ipv4', ['10.9.1.0/32'])],
    services: { any: IPV4, choosy: REQUIRES_BOTH },
    addedAtOnce: {},
  },
  {
    // Five are needed. 10.1.0.252/30 and 10.1.1.0/31 give only four, without .255 and .0. The next /31 gives two.
    name: 'a block that holds a skipped address is left out if the next will do alone',
    pools: [declared('main', { minFree: 3, blockSize: 2 }, { avoidBuggyIPs: true })],
    services: { a: IPV4, b: IPV4 },
    addedAtOnce: { main: ['10.1.0.252/30', '10.1.1.2/31'] },
  },
  {
    name: 'of two Services that claim one address, the loser gets no second one',
    pools: [declared('main')],
    services: { a: fixed(PREFERS_BOTH, 'fd00:1::28,10.1.1.40'), b: fixed(PREFERS_BOTH, 'fd00:1::28,10.1.1.41') },
    addedAtOnce: { main: ['fd00:1::28/128', '10.1.1.40/32'] },
    holders: { a: ['10.1.1.40', 'fd00:1::28'], b: [] },
  },
  {
    // fd00:1::1 is the pool's only IPv6 address, so MetalLB gives it to `rival`, and 10.1.1.40 would be of no use.
    name: 'a second fixed address is not claimed while the first is about to go to another Service',
    pools: [annotated('main', ['fd00:1::1/128'])],
    services: { rival: IPV6, owner: fixed(REQUIRES_BOTH, 'fd00:1::1,10.1.1.40') },
    addedAtOnce: {},
    holders: { owner: [] },
  },
  {
    // `rival` takes 10.9.0.0 and then comes back for IPv6. It would take fd00:1::28 if that were the only one there.
    name: 'a fixed address waits for a PreferDualStack rival that takes its other family first',
    pools: [annotated('main', ['10.9.0.0/32'])],
    services: { rival: PREFERS_BOTH, owner: fixed(IPV6, 'fd00:1::28') },
    addedAtOnce: {},
    addedInTheEnd: { main: ['fd00:1::/128', 'fd00:1::28/128'] },
    holders: { owner: ['fd00:1::28'] },
  },
  {
    // fd00:1::28 waits, as above. Alone in the pool, 10.1.1.40 would lie open to the next Service that comes.
    name: 'the two fixed addresses of a Service are published together',
    pools: [annotated('main', ['10.9.0.0/32'])],
    services: { rival: PREFERS_BOTH, owner: fixed(REQUIRES_BOTH, 'fd00:1::28,10.1.1.40') },
    addedAtOnce: {},
    addedInTheEnd: { main: ['fd00:1::/128', '10.1.1.40/32', 'fd00:1::28/128'] },
    holders: { owner: ['10.1.1.40', 'fd00:1::28'] },
  },
];

/** Each draws other pauses between the Services and between MetalLB's writes, and another order of serving them. */
const TIMINGS = [1, 2, 3, 4, 5, 6];

/** MetalLB heeds the order of entries only within a family. */
const byFamily = (entries: Entries) =>
  Object.entries(entries).map(([pool, list]) => [pool, list.toSorted((a, b) => +a.includes(':') - +b.includes(':'))]);

describe.for(CASES)('$name', ({ pools, services, addedAtOnce, addedInTheEnd, holders = {} }) => {
  const waiting = Object.entries(services).map(([name, service]) => ({ name, namespace: 'shop', ...service }));
  const withTiming = (seed: number): Case => ({ seed, pools, waves: [{ afterSettling: false, services: waiting }] });

  function addedIn(state: State): Entries {
    const added = pools.map(({ name, handWritten }): [string, string[]] => {
      const entries = state.pools.find(({ metadata }) => metadata.name === name)?.spec.addresses ?? [];
      return [name, entries.slice(handWritten.length)];
    });
    return Object.fromEntries(added.filter(([, entries]) => entries.length > 0));
  }

  test('when MetalLB starts after poolsync', async () => {
    for (const timing of TIMINGS) {
      const { counts, report, beforeMetalLb, atEnd } = await runWithHeadStart(withTiming(timing));
      expect(addedIn(beforeMetalLb), report).toEqual(addedAtOnce);
      if (addedInTheEnd) expect(byFamily(addedIn(atEnd)), report).toEqual(byFamily(addedInTheEnd));
      const held = atEnd.services.map((service) => [service.metadata.name, shownBy(service).sort()]);
      expect(Object.fromEntries(held), report).toMatchObject(holders);
      expect(counts.failed, report).toBe(0);
    }
  });

  test('when the two race', async () => {
    for (const timing of TIMINGS) {
      const { counts, report } = await runCase(withTiming(timing));
      expect(counts.failed, report).toBe(0);
    }
  });
});
