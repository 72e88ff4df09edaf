// Many Services at once: an elastic pool against one bought in advance, on the same allocator.
import type { Cluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  buyInAdvance,
  compare,
  cpuMsOf,
  metricOf,
  names,
  ofEachBuild,
  onCluster,
  passesOf,
  PROVIDER_LATENCY_MS,
  type Sample,
  startElastic,
  startFloor,
  startStatic,
  timeUntilServed,
} from './measure.ts';

/** kube-vip-cloud-provider serves about 1.25 Services a second. */
const BURST = { metallb: 1000, 'kube-vip': 30, cilium: 1000 };

/** As poolsync lists addresses for Cilium, whose cost for each Service grows with the pool's entries. */
const CUT_UP = [
  ...Array.from({ length: 64 }, (_, n) => `198.18.0.${n}`),
  ...Array.from({ length: 15 }, (_, n) => `198.18.${n + 1}.0-198.18.${n + 1}.63`),
];

/** They are most of the time that a burst takes, and the machine's speed does not change their number. */
async function serverCounts({ api }: Cluster) {
  const metrics = String(await api.get('/metrics'));
  const total = (series: string) =>
    [...metrics.matchAll(new RegExp(`^${series} (\\S+)$`, 'gm'))].reduce((sum, [, count]) => sum + Number(count), 0);
  const statusWritesOf = (resource: string) =>
    total(`apiserver_request_total.*resource="${resource}".*subresource="status".*`);
  return {
    'status writes': statusWritesOf('services'),
    'pool status writes': statusWritesOf('\\w+pools'),
    "API server's CPU ms": total('process_cpu_seconds_total') * 1000,
  };
}

/** A process that only parses the watch runs beside every contender, so that it costs them all the same. */
async function measure(cluster: Cluster, poolsync?: Poolsync): Promise<Sample> {
  const parser = await startFloor(cluster);
  const cpuMs = () => ({ own: poolsync ? cpuMsOf(poolsync.pid) : 0, parsing: cpuMsOf(parser.child.pid!) });

  const [countsBefore, before] = [await serverCounts(cluster), cpuMs()];
  const ms = await timeUntilServed(cluster, names(BURST[cluster.target]));
  const after = cpuMs();
  const sample: Sample = { ms };
  for (const [name, count] of Object.entries(await serverCounts(cluster))) sample[name] = count - countsBefore[name];
  if (cluster.target === 'cilium') sample.entries = (await cluster.pool('main')).spec.blocks.length;
  await parser.stop();
  if (!poolsync) return sample;

  await sleep(1000);
  if (process.env.BENCH_LOGS) console.log(poolsync.output());
  const isPoolEdit = ({ resource, name }) => resource.endsWith('pools') || name === 'kubevip';
  return {
    ...sample,
    'pool edits': (await cluster.writes()).filter(isPoolEdit).length,
    'CPU ms': after.own - before.own,
    'CPU against parsing': (after.own - before.own) / (after.parsing - before.parsing),
    passes: (await passesOf(poolsync)).count,
    spare: await metricOf(poolsync, 'addresses\\S*"free"'),
  };
}

/**
 * A floor for the time: no poolsync runs, and each edit is made the moment that a provider could answer. `growth` has, by
 * the number of Services at each edit, how many addresses the pool gets in all.
 */
async function editsAlone(cluster: Cluster, growth: Record<number, number>, providerMs = 0) {
  const addressAt = (index: number) => `198.18.${index >> 8}.${index % 256}`;
  const entries: string[] = [];
  let [created, size, edits] = [0, 0, Promise.resolve()];
  async function createService(name: string) {
    await cluster.createService(name);
    const grown = growth[++created];
    if (!grown) return;
    entries.push(`${addressAt(size)}-${addressAt(grown - 1)}`);
    size = grown;
    const addresses = [...entries];
    edits = Promise.all([edits, sleep(providerMs)]).then(() => cluster.createPool('main', addresses));
  }
  return measure({ ...cluster, createService }).finally(() => edits.then(cluster.reset));
}

/** The floor for poolsync's CPU: a standby keeps the same cache as the leader, and plans nothing. */
async function withStandby(cluster: Cluster) {
  const { metal, config } = await startElastic(cluster);
  const standby = cluster.spawn(['run'], { config, env: metal.env });
  await standby.waitForLog('standing by');
  const parser = await startFloor(cluster);
  const cpuMs = () => [standby.pid, parser.child.pid!].map(cpuMsOf);
  const before = cpuMs();
  await timeUntilServed(cluster, names(BURST.metallb));
  const [own, parsing] = cpuMs().map((ms, index) => ms - before[index]!);
  await Promise.all([parser.stop(), cluster.reset(), metal.stop()]);
  return { 'CPU ms': own!, 'CPU against parsing': own! / parsing! };
}

export const burst =
  (target: Cluster['target']) =>
  ({ runs }: BenchOptions) =>
    onCluster(target, (cluster) => {
      const alone = (poolsync?: Poolsync) => measure(cluster, poolsync).finally(cluster.reset);
      const billed = (pool: object) => (build?: string) => async () => {
        const { metal, poolsync } = await startElastic(cluster, pool, {}, build);
        const sample = await alone(poolsync).finally(metal.stop);
        return { ...sample, orders: metal.requests.filter(({ isCreate }) => isCreate).length };
      };
      return compare(`${BURST[target]} Services at once, on ${cluster.allocator.name}`, runs, {
        'bought in advance': () => buyInAdvance(cluster).then(() => alone()),
        ...(target === 'cilium' && {
          'in advance, cut up alike': () => cluster.createPool('main', CUT_UP).then(() => alone()),
        }),
        ...ofEachBuild('billed', billed({})),
        ...ofEachBuild('static', (build) => () => startStatic(cluster, {}, build).then(alone)),
        ...(target === 'metallb' && {
          ...ofEachBuild('with minFree 100%', billed({ minFree: '100%' })),
          // poolsync edits likewise, without knowing which Service is the last.
          'floor: the edits of a billed pool': () => editsAlone(cluster, { 1: 1, 1000: 1000 }, PROVIDER_LATENCY_MS),
          'floor: the edits of a static pool': () => editsAlone(cluster, { 1: 4, 68: 2048 }),
          'floor: a standby': () => withStandby(cluster),
        }),
      });
    });
