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
    passes: await metricOf(poolsync, 'pass_duration_seconds_count'),
    spare: await metricOf(poolsync, 'addresses\\S*"free"'),
  };
}

/** How many Services exist at each order. poolsync orders likewise, without knowing which Service is the last. */
const BATCHES = [1, BURST.metallb];

/** The floor for a billed pool: no poolsync runs, and each batch is published the moment that a provider could answer. */
async function editsAlone(cluster: Cluster) {
  const addressAt = (index: number) => `198.18.${index >> 8}.${index % 256}`;
  const entries = BATCHES.map((count, n) => `${addressAt(BATCHES[n - 1] ?? 0)}-${addressAt(count - 1)}`);
  let [created, edits] = [0, Promise.resolve()];
  async function createService(name: string) {
    await cluster.createService(name);
    const batches = BATCHES.indexOf(++created) + 1;
    if (batches === 0) return;
    edits = Promise.all([edits, sleep(PROVIDER_LATENCY_MS)]).then(() =>
      cluster.createPool('main', entries.slice(0, batches)),
    );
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
      const billed = (build?: string) => async () => {
        const { metal, poolsync } = await startElastic(cluster, {}, {}, build);
        const sample = await alone(poolsync).finally(metal.stop);
        return { ...sample, orders: metal.requests.filter(({ isCreate }) => isCreate).length };
      };
      return compare(`${BURST[target]} Services at once, on ${cluster.allocator.name}`, runs, {
        'bought in advance': () => buyInAdvance(cluster).then(() => alone()),
        ...(target === 'cilium' && {
          'in advance, cut up alike': () => cluster.createPool('main', CUT_UP).then(() => alone()),
        }),
        ...ofEachBuild('billed', billed),
        ...ofEachBuild('static', (build) => () => startStatic(cluster, {}, build).then(alone)),
        ...(target === 'metallb' && {
          'floor: two edits alone': () => editsAlone(cluster),
          'floor: a standby': () => withStandby(cluster),
        }),
      });
    });
