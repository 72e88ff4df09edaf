// Many Services at once: an elastic pool against one bought in advance, on the same allocator.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.ts';
import {
  type BenchOptions,
  buyInAdvance,
  compare,
  cpuMsOf,
  names,
  onCluster,
  type Sample,
  startElastic,
  timeUntilServed,
} from './measure.ts';

/** kube-vip-cloud-provider serves about 1.25 Services a second. */
const BURST = { metallb: 1000, 'kube-vip': 30 };
/** As docs/configuration.md recommends for bursts. */
const SHARE = '100%';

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

export const burst =
  (target: 'metallb' | 'kube-vip') =>
  ({ runs }: BenchOptions) =>
    onCluster(target, (cluster) => {
      const services = names(BURST[target]);
      let lastEdits: PoolEdit[] = [];

      async function withoutPoolsync(meanwhile?: Promise<void>): Promise<Sample> {
        const [ms] = await Promise.all([timeUntilServed(cluster, services), meanwhile]);
        await cluster.reset();
        return { ms };
      }

      const elastic = (pool: object) => async (): Promise<Sample> => {
        const { metal, poolsync } = await startElastic(cluster, pool);
        const recording = target === 'metallb' ? await recordEdits(cluster) : undefined;
        const cpuBefore = cpuMsOf(poolsync.pid);
        const ms = await timeUntilServed(cluster, services);
        const cpu = cpuMsOf(poolsync.pid) - cpuBefore;
        recording?.stop();
        lastEdits = recording?.edits ?? [];
        await sleep(1000);
        const isPoolWrite = ({ resource, name }) => resource === 'ipaddresspools' || name === 'kubevip';
        const { body } = await poolsync.get('/metrics');
        const sample = {
          ms,
          'CPU ms': cpu,
          passes: Number(/^poolsync_pass_duration_seconds_count (\d+)/m.exec(body)![1]),
          orders: metal.requests.filter(({ isCreate }) => isCreate).length,
          'pool writes': (await cluster.writes()).filter(isPoolWrite).length,
          spare: Number(/^poolsync_addresses\{.*state="free"\} (\d+)/m.exec(body)![1]),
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
          'its pool edits replayed, without poolsync': () => withoutPoolsync(replay(cluster, lastEdits)),
          [`poolsync, minFree ${SHARE}`]: elastic({ minFree: SHARE }),
        }),
      });
    });
