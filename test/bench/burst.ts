// Many Services at once: an elastic pool against one bought in advance, on the same allocator.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.ts';
import { startProcess } from '../support/processes.ts';
import {
  type BenchOptions,
  buyInAdvance,
  compare,
  cpuMsOf,
  median,
  metricOf,
  names,
  onCluster,
  type Sample,
  startElastic,
  timesUntilServed,
} from './measure.ts';

/** kube-vip-cloud-provider serves about 1.25 Services a second. */
const BURST = { metallb: 1000, 'kube-vip': 30, cilium: 1000 };
const SHARE = '100%';
/** Measured in the same run, since a machine's speed drifts between runs. */
const OTHER_BUILD = process.env.BENCH_AGAINST;

interface PoolEdit {
  afterMs: number;
  addresses: string[];
}

/** Notes each change of the pool's entries, and when it came. */
async function recordEdits({ api, namespace }: Cluster) {
  const edits: PoolEdit[] = [];
  const startedAt = performance.now();
  const watch = await api.watch(`/apis/metallb.io/v1beta1/namespaces/${namespace}/ipaddresspools`, (pool) => {
    if (!pool || String(pool.spec.addresses) === String(edits.at(-1)?.addresses)) return;
    edits.push({ afterMs: performance.now() - startedAt, addresses: pool.spec.addresses });
  });
  return { edits, stop: watch.stop };
}

async function replay(cluster: Cluster, edits: PoolEdit[]) {
  const startedAt = performance.now();
  for (const { afterMs, addresses } of edits) {
    await sleep(Math.max(0, startedAt + afterMs - performance.now()));
    await cluster.createPool('main', addresses);
  }
}

/** With the allocator's writes, which are most of the time that a burst takes. */
async function timedBurst(cluster: Cluster, services: string[], meanwhile?: () => Promise<unknown>): Promise<Sample> {
  const statusWrites = async () => {
    const counts = String(await cluster.api.get('/metrics')).matchAll(
      /^apiserver_request_total\{.*resource="services".*subresource="status".* (\d+)$/gm,
    );
    return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
  };
  const before = await statusWrites();
  const [times] = await Promise.all([timesUntilServed(cluster, services), meanwhile?.()]);
  return { ms: times.at(-1)!, 'half served ms': median(times), 'status writes': (await statusWrites()) - before };
}

async function withCpuOf(pid: number, measure: () => Promise<Sample>): Promise<Sample> {
  const before = cpuMsOf(pid);
  const sample = await measure();
  return { ...sample, 'CPU ms': cpuMsOf(pid) - before };
}

export const burst =
  (target: Cluster['target']) =>
  ({ runs }: BenchOptions) =>
    onCluster(target, (cluster) => {
      const services = names(BURST[target]);
      let lastEdits: PoolEdit[] = [];

      async function withoutPoolsync(meanwhile?: () => Promise<void>): Promise<Sample> {
        const sample = await timedBurst(cluster, services, meanwhile);
        await cluster.reset();
        return sample;
      }

      async function replayBesideWatcher(): Promise<Sample> {
        const script = join(import.meta.dirname, 'watch-only.js');
        const watcher = startProcess(process.execPath, [script, cluster.poolsyncKubeconfig]);
        await watcher.until('watch', () => assert.match(watcher.output(), /HTTP 200/));
        const sample = await withCpuOf(watcher.child.pid!, () =>
          timedBurst(cluster, services, () => replay(cluster, lastEdits)),
        );
        await watcher.stop();
        await cluster.reset();
        return sample;
      }

      const elastic = (pool: object, build?: string) => async (): Promise<Sample> => {
        const { metal, poolsync } = await startElastic(cluster, pool, {}, build);
        let recording: Awaited<ReturnType<typeof recordEdits>> | undefined;
        const record = async () => (recording = await recordEdits(cluster));
        const timed = await withCpuOf(poolsync.pid, () =>
          timedBurst(cluster, services, target === 'metallb' ? record : undefined),
        );
        recording?.stop();
        lastEdits = recording?.edits ?? [];
        await sleep(1000);
        const isPoolWrite = ({ resource, name }) => resource.endsWith('pools') || name === 'kubevip';
        const sample = {
          ...timed,
          passes: await metricOf(poolsync, 'pass_duration_seconds_count'),
          orders: metal.requests.filter(({ isCreate }) => isCreate).length,
          'pool writes': (await cluster.writes()).filter(isPoolWrite).length,
          spare: await metricOf(poolsync, 'addresses\\S*"free"'),
        };
        if (process.env.BENCH_LOGS) console.log(poolsync.logs.map(({ time, msg }) => `${time} ${msg}`).join('\n'));
        await cluster.reset();
        await metal.stop();
        return sample;
      };

      return compare(`${services.length} Services at once, on ${cluster.allocator.name}`, runs, {
        'bought in advance': () => buyInAdvance(cluster).then(() => withoutPoolsync()),
        poolsync: elastic({}),
        ...(target === 'metallb' && {
          'its pool edits replayed, without poolsync': () => withoutPoolsync(() => replay(cluster, lastEdits)),
          'the same, beside a process that only parses the watch': replayBesideWatcher,
          [`poolsync, minFree ${SHARE}`]: elastic({ minFree: SHARE }),
          'those edits replayed': () => withoutPoolsync(() => replay(cluster, lastEdits)),
        }),
        ...(OTHER_BUILD && { [OTHER_BUILD]: elastic({}, OTHER_BUILD) }),
      });
    });
