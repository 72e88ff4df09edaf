// What one team's worst Services cost another team, and what many pools cost.
import { formatAddress } from '../../src/addresses/address.ts';
import { parseRange } from '../../src/addresses/range.ts';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { scattered } from '../support/hoarding.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { eventually, sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  compare,
  inBulk,
  memoryOf,
  names,
  onCluster,
  passesOf,
  timeUntilServed,
} from './measure.ts';

const NEW_SERVICES = 4;
const SERVICES_PER_POOL = 48;

/** Makes its Services, and returns the step that it repeats from then on. */
type Nuisance = (cluster: Cluster) => Promise<(round: number) => Promise<unknown>>;

const hoarders =
  (count: number): Nuisance =>
  async (cluster) => {
    const listing = (seed: number) => ({ [KUBE_VIP_ADDRESSES]: scattered(13_000, seed).join() });
    const spec = { loadBalancerClass: 'example.com/other' };
    const all = names(count, 'noisy/hoarder');
    for (const [n, name] of all.entries()) await cluster.createService(name, { annotations: listing(n), spec });
    return async (round) => {
      await cluster.patchService(all[round % count]!, { metadata: { annotations: listing(count + round) } });
      await sleep(200);
    };
  };

const restless: Nuisance = async (cluster) => {
  const all = names(125, 'noisy/restless');
  const asking = (round: number) => ({ 'metallb.io/loadBalancerIPs': `10.0.${1 + (round >> 7)}.${2 * (round % 128)}` });
  const annotations = { 'metallb.io/address-pool': 'noisy' };
  await inBulk([...all.entries()], ([n, name]) =>
    cluster.createService(name, { annotations: { ...annotations, ...asking(n) } }),
  );
  return async (round) => {
    await cluster.patchService(all[round % 125]!, { metadata: { annotations: asking(125 + round) } });
    // Some 50 changes a second, which would fill the ledger within a minute.
    await sleep(10);
  };
};

async function slowestHealthCheck(poolsync: Poolsync, stop: AbortSignal) {
  let slowest = 0;
  while (!stop.aborted) {
    const startedAt = performance.now();
    await poolsync.get('/healthz');
    slowest = Math.max(slowest, performance.now() - startedAt);
    await sleep(50);
  }
  return slowest;
}

async function slowestNewService(
  cluster: Cluster,
  nuisance?: Nuisance,
  onServed?: (createdAt: number) => Promise<void>,
) {
  const step = await nuisance?.(cluster);
  const stop = new AbortController();
  const noise = (async () => {
    for (let round = 0; step && !stop.signal.aborted; round++) await step(round);
  })();
  const times: number[] = [];
  for (const name of names(NEW_SERVICES)) {
    // Far enough apart for kube-vip's rate limit.
    await sleep(2500);
    const createdAt = Date.now();
    times.push(await timeUntilServed(cluster, [name]));
    await onServed?.(createdAt);
  }
  stop.abort();
  await noise;
  return Math.max(...times);
}

/** What those Services cost in MetalLB alone. */
async function besideRestlessWithoutPoolsync(cluster: Cluster) {
  await cluster.createPool('global', ['10.1.0.0/24']);
  await cluster.createPool('noisy', ['10.0.0.0/16'], { spec: { autoAssign: false } });
  const slowest = await slowestNewService(cluster, restless);
  await cluster.reset();
  return { 'slowest new Service ms': slowest };
}

export async function neighbours({ runs }: BenchOptions) {
  for (const target of ['metallb', 'kube-vip'] as const) {
    await onCluster(target, (cluster) => {
      const pools = [
        { name: 'global', provider: 'lan', blockSize: 1 },
        ...(target === 'metallb' ? [{ name: 'noisy', provider: 'lan', autoAssign: false }] : []),
      ];
      const beside = (nuisance?: Nuisance) => async () => {
        const poolsync = await cluster.poolsync({
          providers: { lan: { ranges: ['10.0.0.0/16', '2001:db8::/64'] } },
          pools,
        });
        const stop = new AbortController();
        const health = slowestHealthCheck(poolsync, stop.signal);
        // Otherwise its failure would hide the one that ended the run.
        health.catch(() => {});
        const growth: number[] = [];
        const publications = () =>
          poolsync.logs.filter(({ action, pool }) => action === 'publish' && pool === 'global');
        const slowest = await slowestNewService(cluster, nuisance, async (createdAt) => {
          // The Service can have its address before the log line has come.
          growth.push(await eventually(() => new Date(publications()[growth.length].time).getTime() - createdAt));
        });
        stop.abort();
        const sample = {
          'slowest new Service ms': slowest,
          // The rest of that time is the allocator's.
          'slowest growth of its pool ms': Math.max(...growth),
          'slowest /healthz ms': await health,
          'peak MB': memoryOf(poolsync.pid)['peak MB'],
        };
        await cluster.reset();
        return sample;
      };
      return compare(`Beside another team's Services, on ${cluster.allocator.name}`, runs, {
        usual: beside(),
        'one that lists 13,000 addresses': beside(hoarders(1)),
        '18 of those': beside(hoarders(18)),
        ...(target === 'metallb' && {
          '125 that keep changing their fixed address': beside(restless),
          'the same on pools bought in advance, without poolsync': () => besideRestlessWithoutPoolsync(cluster),
        }),
      });
    });
  }
}

/** The Services are made as kube-vip leaves them, since it would take two hours to serve them. */
export async function manyPools({ runs }: BenchOptions) {
  const cluster = await startCluster({ target: 'kube-vip', allocator: false });
  let filled = 0;
  const withPools = (count: number) => async () => {
    const teams = names(count, 'team');
    const pools = teams.map((name) => ({ name, provider: 'lan', blockSize: 64, minFree: 1 }));
    const poolsync = await cluster.poolsync({ providers: { lan: { ranges: '10.0.0.0/16' } }, pools });
    const { data } = await eventually(async () => {
      const configMap = await cluster.configMap();
      if (!configMap?.data[`range-${teams.at(-1)}`]) throw new Error('The pools have not been written');
      return configMap;
    });
    const slots = teams
      .slice(filled)
      .flatMap((team) => names(SERVICES_PER_POOL, `${team}/web`).map((name, n) => ({ team, name, n })));
    filled = count;
    await inBulk(slots, ({ team, name, n }) => {
      const address = formatAddress(parseRange(data[`range-${team}`])!.first + BigInt(n + 1));
      const annotations = { [KUBE_VIP_ADDRESSES]: address };
      const served = { annotations, labels: { implementation: 'kube-vip' }, spec: { loadBalancerIP: address } };
      // Written by anybody else, the address would count as a request of the Service's owner.
      return cluster.createService(name, served, '?fieldManager=kube-vip-cloud-provider');
    });

    const before = await passesOf(poolsync);
    for (let port = 1; port <= 10; port++) {
      await cluster.patchService('team-0/web-0', { spec: { ports: [{ port }] } });
      await sleep(1000);
    }
    const sample = { 'pass ms': (await passesOf(poolsync, before)).meanMs, ...memoryOf(poolsync.pid) };
    await poolsync.stop();
    return sample;
  };
  try {
    for (const count of [20, 200]) {
      await compare(`kube-vip with ${count} pools of ${SERVICES_PER_POOL} Services`, runs, {
        poolsync: withPools(count),
      });
    }
  } finally {
    await cluster.stop();
  }
}
