// Memory, start-up, and what poolsync does when there is nothing to do.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startCluster } from '../support/cluster.ts';
import { programPath } from '../support/poolsync.ts';
import { startProcess } from '../support/processes.ts';
import { sleep } from '../support/wait.ts';
import {
  type BenchOptions,
  compare,
  cpuMsOf,
  inBulk,
  median,
  memoryOf,
  metricOf,
  names,
  passesOf,
  startElastic,
  timeUntilServed,
} from './measure.ts';
import { createNodes, NODES } from './nodes.ts';

const SERVICES = 10_000;
const REST_MS = 10_000;

export function startUp({ runs }: BenchOptions) {
  const timed = (args: string[]) => async () => {
    const startedAt = performance.now();
    await promisify(execFile)(process.execPath, args);
    return { ms: performance.now() - startedAt };
  };
  return compare('Start-up', runs * 5, {
    'node -e 0': timed(['-e', '0']),
    'poolsync --help': timed([programPath(), '--help']),
  });
}

export async function idle({ runs }: BenchOptions) {
  const cluster = await startCluster();
  try {
    await compare(`Idle, ${REST_MS / 1000} s after serving five Services`, runs, {
      'bare Node': async () => {
        const node = startProcess(process.execPath, ['-e', 'setInterval(() => {}, 1000)']);
        await sleep(1000);
        return Promise.resolve(memoryOf(node.child.pid!)).finally(node.kill);
      },
      poolsync: async () => {
        const { metal, poolsync } = await startElastic(cluster);
        await timeUntilServed(cluster, names(5));
        await sleep(REST_MS);
        const [memory, cpuBefore] = [memoryOf(poolsync.pid), cpuMsOf(poolsync.pid)];
        await sleep(REST_MS);
        const millicores = (1000 * (cpuMsOf(poolsync.pid) - cpuBefore)) / REST_MS;
        return Promise.resolve({ ...memory, millicores }).finally(() => cluster.reset().then(metal.stop));
      },
    });
    await compare('Settled with 100 Services, a resync every 2 s, and 20 s of updates that change no demand', runs, {
      poolsync: async () => {
        const { metal, poolsync } = await startElastic(cluster, {}, { resync: '*/2 * * * * *' });
        await timeUntilServed(cluster, names(100));
        await sleep(2000);
        await cluster.clearRequests();
        const before = metal.requests.length;
        const cpuBefore = cpuMsOf(poolsync.pid);
        let updates = 0;
        for (const end = Date.now() + 20_000; Date.now() < end; await sleep(20)) {
          await cluster.patchService(`web-${updates % 100}`, { metadata: { labels: { revision: String(++updates) } } });
        }
        const sample = {
          updates,
          millicores: (cpuMsOf(poolsync.pid) - cpuBefore) / 20,
          'writes but the Lease': (await cluster.writes()).length,
          'provider calls': metal.requests.length - before,
        };
        return cluster
          .reset()
          .then(metal.stop)
          .then(() => sample);
      },
    });
  } finally {
    await cluster.stop();
  }
}

export async function large({ runs, minutes }: BenchOptions) {
  const cluster = await startCluster();
  try {
    await createNodes(cluster);
    const {
      metal,
      poolsync: first,
      config,
    } = await startElastic(cluster, { releaseAfter: '10s' }, { releaseGrace: '5s' });
    await timeUntilServed(cluster, names(SERVICES));
    await compare(`While ${SERVICES} Services were created and served, beside ${NODES} Nodes`, 1, {
      poolsync: async () => memoryOf(first.pid),
    });
    let poolsync = first;
    await compare(`${REST_MS / 1000} s after starting with ${SERVICES} Services`, runs, {
      poolsync: async () => {
        await poolsync.stop();
        poolsync = await cluster.poolsync(config, { env: metal.env });
        await sleep(REST_MS);
        return memoryOf(poolsync.pid);
      },
    });

    if (minutes === 0) return await metal.stop();

    // Each round outlasts the timers, so blocks are ordered, withdrawn and released, with a fresh list for each.
    const samples: { at: number; MB: number }[] = [];
    const startedAt = Date.now();
    const sampler = setInterval(() => samples.push({ at: Date.now() - startedAt, ...memoryOf(poolsync.pid) }), 1000);
    for (let round = 0; Date.now() < startedAt + minutes * 60_000; round++) {
      const services = names(40, `churn-${round}`);
      await inBulk(services, (name) => cluster.createService(name));
      for (const name of services) await cluster.waitForAddresses(name, { timeoutMs: 120_000 });
      await inBulk(services, cluster.deleteService);
      await sleep(25_000);
    }
    clearInterval(sampler);
    const byMinute = Array.from({ length: minutes }, (_, minute) =>
      median(samples.filter(({ at }) => Math.floor(at / 60_000) === minute).map(({ MB }) => MB)).toFixed(0),
    );
    const metric = (name: string) => metricOf(poolsync, name);
    console.log(`\n${minutes} minutes of churn on top of those\n  median MB by minute: ${byMinute.join(' ')}`);
    console.log(
      `  peak MB ${memoryOf(poolsync.pid)['peak MB'].toFixed(0)}, orders ${await metric('orders_total')}, releases ${await metric('releases_total')}`,
    );
    console.log(`  mean pass ${(await passesOf(poolsync)).meanMs.toFixed(1)} ms`);
    await poolsync.stop();
    await metal.stop();
  } finally {
    await cluster.stop();
  }
}
