// One Service: an elastic pool against one bought in advance, on the same allocator.
import { sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  buyInAdvance,
  compare,
  median,
  names,
  onCluster,
  PROVIDER_LATENCY_MS,
  type Sample,
  startElastic,
  timeUntilServed,
} from './measure.ts';

const SINGLES_PER_RUN = 5;

export const single =
  (target: 'metallb' | 'kube-vip') =>
  ({ runs }: BenchOptions) =>
    onCluster(target, (cluster) => {
      /** Far enough apart for kube-vip's rate limit, and for each to find things at rest. */
      async function oneByOne(): Promise<Sample> {
        const times: number[] = [];
        for (const name of names(SINGLES_PER_RUN + 1)) {
          await sleep(target === 'metallb' ? 1000 : 2500);
          times.push(await timeUntilServed(cluster, [name]));
        }
        await cluster.reset();
        return { ms: median(times.slice(1)) };
      }
      const elastic = (pool: object) => async () => {
        const { metal } = await startElastic(cluster, pool);
        return oneByOne().finally(metal.stop);
      };
      return compare(`One Service, on ${cluster.allocator.name}; the provider takes ${PROVIDER_LATENCY_MS} ms`, runs, {
        'bought in advance': () => buyInAdvance(cluster).then(oneByOne),
        'poolsync, full pool': elastic({ blockSize: 1 }),
        ...(target === 'metallb' && { 'poolsync, minFree 1': elastic({ minFree: 1 }) }),
      });
    });
