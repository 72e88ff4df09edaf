// What one Service's coming and going costs the controller, in a small cluster and in one of ten times the size.
import assert from 'node:assert/strict';
import { eventually, sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  compare,
  cpuMsDuring,
  inBulk,
  names,
  onCluster,
  OTHER_BUILD,
  passesOf,
  timeUntilServed,
} from './measure.ts';

const SERVICES_PER_POOL = 25;
const POOL_SIZE = 32;
const WARM_UP = 4;
const SAMPLES = 8;
/** Long enough for the passes that a change causes, so that they are not shared with the next. */
const REST_MS = 700;

const options = (pool: string) => ({ annotations: { 'metallb.io/address-pool': pool } });

/** The sizes cannot take turns, since growing the cluster is most of the work. So this goes by CPU time alone. */
export const scale = ({ runs }: BenchOptions) =>
  onCluster('metallb', async (cluster) => {
    const start = (pools: string[], build?: string) =>
      cluster.poolsync(
        {
          providers: { lan: { ranges: '198.18.0.0/16' } },
          pools: pools.map((name) => ({ name, provider: 'lan', blockSize: POOL_SIZE, minFree: 1 })),
          leaderElection: false,
        },
        { build },
      );

    async function comeAndGo(count: number) {
      for (const name of names(count, 'visitor')) {
        await cluster.createService(name, options('team-0'));
        await cluster.waitForAddresses(name);
        await sleep(REST_MS);
        await cluster.deleteService(name);
        await sleep(REST_MS);
      }
    }

    const contender = (pools: string[], build?: string) => async () => {
      // Another build may not read this one's ledger. Carved blocks are found again by the pools' notes.
      if (OTHER_BUILD) await cluster.api.delete(`/api/v1/namespaces/${cluster.namespace}/configmaps`);
      const poolsync = await start(pools, build);
      await comeAndGo(WARM_UP);
      const before = await passesOf(poolsync);
      const cpuMs = await cpuMsDuring(poolsync.pid, () => comeAndGo(SAMPLES));
      const { count, meanMs } = await passesOf(poolsync, before);
      const sample = { 'CPU ms': cpuMs / SAMPLES, passes: count / SAMPLES, 'pass ms': meanMs };
      await poolsync.stop();
      return sample;
    };

    let filled = 0;
    for (const count of [20, 200]) {
      const pools = names(count, 'team');
      const filler = await start(pools);
      await eventually(async () => assert.equal((await cluster.pools()).length, count), { timeoutMs: 120_000 });
      await filler.stop();
      await inBulk(pools.slice(filled), (pool) =>
        timeUntilServed(cluster, names(SERVICES_PER_POOL, pool), options(pool)),
      );
      filled = count;
      await compare(`One Service's create and delete, among ${count * SERVICES_PER_POOL} in ${count} pools`, runs, {
        poolsync: contender(pools),
        ...(OTHER_BUILD && { 'other build': contender(pools, OTHER_BUILD) }),
      });
    }
  });
