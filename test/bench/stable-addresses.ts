// How fast and how surely Services get their addresses back, and what many reservations cost.
import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseAddress } from '../../src/addresses/address.ts';
import { parseRange } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { kubectl } from '../demo/kubectl.ts';
import { seededRandom, shuffled } from '../support/allocators/random.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { allowGivingBack } from '../support/stable-addresses.ts';
import { eventually, sleep } from '../support/wait.ts';
import { type BenchOptions, compare, inBulk, median, memoryOf, names, timeUntilServed } from './measure.ts';

const SINGLES_PER_RUN = 5;
/** Lets poolsync and the allocator come to rest. */
const PAUSE_MS = 3000;
const GIVE_UP_MS = 180_000;

const configWith = (pool: object) => ({
  providers: { lan: { type: 'static', ranges: ['198.18.0.0/17'] } },
  pools: [{ name: 'global', provider: 'lan', ...pool }],
});

/** Follows every Service's address by a watch, and notes who changed from one to another. */
async function follow(cluster: Cluster) {
  const [addresses, moved] = [new Map<string, { uid: string; address: string; at: number }>(), new Set<string>()];
  const watch = await cluster.api.watch('/api/v1/services', (service) => {
    if (!service) return;
    const { name, uid } = service.metadata;
    const [address, last] = [cluster.addressesIn(service).join(), addresses.get(name)];
    if (last?.uid === uid && last.address === address) return;
    if (last?.uid === uid && last.address !== '') moved.add(name);
    addresses.set(name, { uid, address, at: performance.now() });
  });
  const snapshot = (services: string[]) => new Map(services.map((name) => [name, addresses.get(name)!]));
  /** When each of those that have their old address again got it. */
  const backAt = (before: ReturnType<typeof snapshot>) =>
    [...before].flatMap(([name, old]) => {
      const now = addresses.get(name)!;
      return now.uid !== old.uid && now.address === old.address ? now.at : [];
    });
  async function waitForAll(before: ReturnType<typeof snapshot>, longestMs: number) {
    for (const end = Date.now() + longestMs; backAt(before).length < before.size && Date.now() < end;) await sleep(20);
    return backAt(before);
  }
  return { moved, snapshot, waitForAll, stop: watch.stop };
}

/** Resolves to how long after the last had gone their addresses were out of the pool, which is the pause that they need. */
async function remove(cluster: Cluster, services: string[]) {
  const addresses = (await Promise.all(services.map((name) => cluster.addressesOf(name)))).flat().map(parseAddress);
  await inBulk(services, cluster.deleteService);
  // Without a message, assert parses the source file to make one, which under tsx may never end.
  for (const name of services)
    await eventually(async () => assert(!(await cluster.service(name)), `${name} is still there`), {
      timeoutMs: GIVE_UP_MS,
    });
  const goneAt = performance.now();
  await eventually(
    async () => {
      const [{ entries, remembered }] = JSON.parse(
        (await cluster.configMap('poolsync-ledger')).data['ledger.json'],
      ).pools;
      const listed = new RangeSet(entries.map(parseRange));
      assert(remembered && !addresses.some((each) => listed.has(each!)), 'an address is still in the pool');
    },
    { timeoutMs: GIVE_UP_MS },
  );
  const pauseMs = performance.now() - goneAt;
  await sleep(PAUSE_MS);
  return pauseMs;
}

export const returning =
  (target: Cluster['target']) =>
  async ({ runs }: BenchOptions) => {
    const cluster = await startCluster({ target });
    await allowGivingBack(cluster);
    const random = seededRandom(1);
    /** Each run begins with these Services served, and ends with an empty cluster. */
    const withServices =
      (services: string[], work: (seen: Awaited<ReturnType<typeof follow>>) => Promise<Record<string, number>>) =>
      async () => {
        const seen = await follow(cluster);
        await (await cluster.poolsync(configWith({ remember: '1h' }))).ready();
        await timeUntilServed(cluster, services);
        await sleep(PAUSE_MS);
        return work(seen).finally(() => (seen.stop(), cluster.reset()));
      };
    try {
      // The API server delays writes of a custom resource for the first seconds after its CRD is installed.
      await sleep(5000);
      await compare(`From creating a Service to its old address, on ${cluster.allocator.name}`, runs, {
        poolsync: withServices(['other', 'web'], async (seen) => {
          const times: number[] = [];
          for (let round = 0; round <= SINGLES_PER_RUN; round++) {
            const before = seen.snapshot(['web']);
            await remove(cluster, ['web']);
            const startedAt = performance.now();
            await cluster.createService('web');
            times.push(((await seen.waitForAll(before, 30_000))[0] ?? Infinity) - startedAt);
            await sleep(1000);
          }
          return { ms: median(times.slice(1)) };
        }),
      });

      const [old, bystanders, fresh] = [names(100, 'old'), names(10, 'bystander'), names(50, 'new')];
      const othersMoved = ({ moved }: { moved: Set<string> }) =>
        [...moved].filter((name) => !old.includes(name)).length;
      await compare(`100 Services are deleted and created again, on ${cluster.allocator.name}`, runs, {
        'in random order, among 50 new ones': withServices([...bystanders, ...old], async (seen) => {
          const before = seen.snapshot(old);
          const pauseMs = await remove(cluster, old);
          const startedAt = performance.now();
          await inBulk(shuffled([...old, ...fresh], random), (name) => cluster.createService(name));
          const times = await seen.waitForAll(before, GIVE_UP_MS);
          for (const name of fresh) await cluster.waitForAddresses(name, { timeoutMs: GIVE_UP_MS });
          return {
            back: times.length,
            'ms to the last': Math.max(...times) - startedAt,
            'others moved': othersMoved(seen),
            'ms until held back': pauseMs,
          };
        }),
        'kubectl replace --force': withServices([...bystanders, ...old], async (seen) => {
          const before = seen.snapshot(old);
          const items = shuffled(old, random).map((name) => ({
            apiVersion: 'v1',
            kind: 'Service',
            metadata: { name, namespace: 'default' },
            spec: { type: 'LoadBalancer', allocateLoadBalancerNodePorts: false, ports: [{ port: 80 }] },
          }));
          const file = join(cluster.dir, 'services.json');
          await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
          const startedAt = performance.now();
          await kubectl(cluster, ['replace', '--force', '-f', file]);
          const times = await seen.waitForAll(before, 60_000);
          return {
            back: times.length,
            'ms to the last': Math.max(...times) - startedAt,
            'others moved': othersMoved(seen),
          };
        }),
      });
    } finally {
      await cluster.stop();
    }
  };

/** Half of the reservations name an address. `remember` is on too, so every Service is noted. */
export async function manyReservations({ runs }: BenchOptions) {
  const services = names(10_000);
  const reservations = services.slice(0, 2000).map((name, n) => ({
    service: `default/${name}`,
    address: n < 1000 ? `198.18.${100 + Math.floor(n / 250)}.${1 + (n % 250)}` : undefined,
  }));
  const config = configWith({ remember: '24h', blockSize: 64, reservations });
  const cluster = await startCluster();
  await allowGivingBack(cluster);
  try {
    let poolsync = await cluster.poolsync(config);
    const seen = await follow(cluster);
    await timeUntilServed(cluster, services);
    const atHome = () => {
      const now = seen.snapshot(services);
      return reservations.filter(({ address }, n) => address && now.get(services[n]!)!.address === address).length;
    };
    await eventually(() => assert.equal(atHome(), 1000), { timeoutMs: GIVE_UP_MS, intervalMs: 1000 }).finally(
      seen.stop,
    );
    await sleep(10_000);
    const figures = async () => {
      const text = (await cluster.configMap('poolsync-ledger')).data['ledger.json'];
      const [{ blocks, remembered }] = JSON.parse(text).pools;
      const reserved = remembered.filter(({ by }: { by: string }) => by === 'reservation').length;
      return { ...memoryOf(poolsync.pid), 'ledger kB': text.length / 1000, blocks: blocks.length, reserved };
    };
    await compare('While 10,000 Services were created and served, 2,000 of them with a reservation', 1, {
      poolsync: figures,
    });
    await compare('10 s after starting with those', runs, {
      poolsync: async () => {
        await poolsync.stop();
        poolsync = cluster.spawn(['run'], { config });
        await poolsync.ready(GIVE_UP_MS);
        await sleep(10_000);
        return figures();
      },
    });
  } finally {
    await cluster.stop();
  }
}
