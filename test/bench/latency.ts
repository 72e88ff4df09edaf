// One Service: an elastic pool against one bought in advance, on the same allocator.
import { sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  buyInAdvance,
  compare,
  median,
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

const SINGLES_PER_RUN = 5;

export const single =
  (target: 'metallb' | 'kube-vip') =>
  ({ runs }: BenchOptions) =>
    onCluster(target, (cluster) => {
      /** Far enough apart for kube-vip's rate limit, and for each to find things at rest. */
      async function oneByOne(providerMs = 0): Promise<Sample> {
        const times: number[] = [];
        for (const name of names(SINGLES_PER_RUN + 1)) {
          await sleep(target === 'metallb' ? 500 : 2500);
          times.push(await timeUntilServed(cluster, [name]));
        }
        await cluster.reset();
        return { 'ms less the provider': median(times.slice(1)) - providerMs };
      }
      const billed = (build?: string) => async () => {
        const { metal } = await startElastic(cluster, { blockSize: 1 }, {}, build);
        return oneByOne(PROVIDER_LATENCY_MS).finally(metal.stop);
      };
      const carved = (pool: object) => (build?: string) => () =>
        startStatic(cluster, pool, build).then(() => oneByOne());
      const onlyWrites = (providerMs: number) => async () => {
        await cluster.createPool('main', ['198.18.0.1/32']);
        await cluster.api.create(`/api/v1/namespaces/${cluster.namespace}/configmaps`, {
          metadata: { name: 'poolsync-ledger' },
        });
        const floor = await startFloor(cluster, cluster.namespace, String(providerMs));
        return oneByOne(providerMs).finally(floor.stop);
      };
      return compare(`One Service, on ${cluster.allocator.name}; the provider takes ${PROVIDER_LATENCY_MS} ms`, runs, {
        'bought in advance': () => buyInAdvance(cluster).then(() => oneByOne()),
        ...ofEachBuild('billed, full pool', billed),
        ...ofEachBuild('static, full pool', carved({ blockSize: 1 })),
        ...(target === 'metallb' && {
          'floor: three writes and the provider': onlyWrites(PROVIDER_LATENCY_MS),
          'floor: two writes': onlyWrites(0),
        }),
        'static, minFree 1': carved({ minFree: 1 })(),
      });
    });

/** A kept address enters its pool only once its owner asks, so the owner waits for poolsync. */
export const kept = ({ runs }: BenchOptions) =>
  onCluster('metallb', (cluster) => {
    const addresses = Array.from({ length: SINGLES_PER_RUN + 1 }, (_, index) => `192.0.2.${10 + index}`);
    async function oneByOne(): Promise<Sample> {
      const times: number[] = [];
      for (const [index, loadBalancerIP] of addresses.entries()) {
        await sleep(1000);
        times.push(await timeUntilServed(cluster, [`owner-${index}`], { spec: { loadBalancerIP } }));
      }
      await cluster.reset();
      return { ms: median(times.slice(1)) };
    }
    const pools = [{ name: 'main', provider: 'lan', keep: addresses, minFree: 1 }];
    return compare(`A Service that asks for its address, on ${cluster.allocator.name}`, runs, {
      'in a hand-written pool': () => cluster.createPool('main', ['192.0.2.0/24']).then(oneByOne),
      'kept by poolsync': () =>
        cluster.poolsync({ providers: { lan: { ranges: '192.0.2.8/29', type: 'static' } }, pools }).then(oneByOne),
    });
  });
