// What the benchmarks share: alternating runs, medians with their spread, and making Services in bulk.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { type Cluster, startCluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { sleep } from '../support/wait.ts';

export const PROVIDER_LATENCY_MS = 300;
const REQUESTS_AT_ONCE = 20;

export interface BenchOptions {
  runs: number;
  minutes: number;
}

export type Sample = Record<string, number>;

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/** Runs each contender in turn, `runs` times over, and prints each figure as its median (least to most). A later contender's first figure is also given as a multiple of the first contender's. */
export async function compare(title: string, runs: number, contenders: Record<string, () => Promise<Sample>>) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, [] as Sample[]]));
  for (let run = 0; run < runs; run++) {
    for (const [name, measure] of Object.entries(contenders)) samples[name]!.push(await measure());
  }
  console.log(`\n${title}; ${runs} ${runs === 1 ? 'run' : 'runs'}`);
  const show = (value: number) => (value < 100 ? String(Math.round(value * 10) / 10) : value.toFixed(0));
  const [baseline] = Object.values(samples);
  const [headline] = Object.keys(baseline![0]!);
  const headlineOf = (own: Sample[]) => median(own.map((sample) => sample[headline!]!));
  for (const [name, own] of Object.entries(samples)) {
    const figures = Object.keys(own[0]!).map((key) => {
      const values = own.map((sample) => sample[key]!);
      return `${key} ${show(median(values))} (${show(Math.min(...values))} to ${show(Math.max(...values))})`;
    });
    const ratio = own === baseline ? '' : `; ${headline} ${(headlineOf(own) / headlineOf(baseline!)).toFixed(2)} times`;
    console.log(`  ${name}: ${figures.join(', ')}${ratio}`);
  }
}

export const names = (count: number, prefix = 'web') => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);

export async function inBulk<T>(items: T[], work: (item: T) => Promise<unknown>) {
  const left = items.toReversed();
  const worker = async () => {
    while (left.length > 0) await work(left.pop()!);
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, worker));
}

/** Milliseconds from the first create until a watch has shown an address on every one of them. */
export async function timeUntilServed(cluster: Cluster, services: string[], options = {}) {
  return (await timesUntilServed(cluster, services, options)).at(-1)!;
}

/** The same for each of them, in the order in which they were served. */
export async function timesUntilServed(cluster: Cluster, services: string[], options = {}) {
  const waiting = new Set(services);
  const servedAt: number[] = [];
  let onServed = () => {};
  const watch = await cluster.api.watch('/api/v1/services', (service) => {
    if (service && cluster.addressesIn(service).length > 0 && waiting.delete(service.metadata.name)) onServed();
  });
  let deadline: NodeJS.Timeout | undefined;
  const served = new Promise<void>((resolve, reject) => {
    onServed = () => {
      servedAt.push(performance.now());
      if (waiting.size === 0) resolve();
    };
    deadline = setTimeout(() => reject(new Error(`${waiting.size} Services got no address`)), 900_000);
  });
  const startedAt = performance.now();
  try {
    await Promise.all([served, inBulk(services, (name) => cluster.createService(name, options))]);
    return servedAt.map((at) => at - startedAt);
  } finally {
    clearTimeout(deadline);
    watch.stop();
  }
}

/** poolsync on a simulator of its own, with the default settings but for the cap and `pool`. */
export async function startElastic(cluster: Cluster, pool: object = {}, more: object = {}, build?: string) {
  const metal = await startEquinixMetal({ latencyMs: PROVIDER_LATENCY_MS });
  const name = cluster.target !== 'kube-vip' ? 'main' : 'global';
  const config = {
    providers: { metal: metal.settings },
    pools: [{ name, provider: 'metal', maxAddresses: 20_000, ...pool }],
    ...more,
  };
  const poolsync = await cluster.poolsync(config, { env: metal.env, build });
  // Otherwise the benchmark would wait a quarter of an hour for addresses that never come.
  void poolsync.exited.then(({ code, stderr }) => assert(!code, `poolsync ended: ${stderr}`));
  while (!(await poolsync.get('/metrics')).body.includes('poolsync_provider_last_sync_timestamp_seconds{')) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return { metal, poolsync, config };
}

export async function buyInAdvance(cluster: Cluster) {
  if (cluster.target !== 'kube-vip') await cluster.createPool('main', ['198.18.0.0/21']);
  else await cluster.setConfigMap({ 'cidr-global': '198.18.0.0/21' });
}

export async function onCluster(target: Cluster['target'], work: (cluster: Cluster) => Promise<void>) {
  const cluster = await startCluster({ target });
  try {
    // The API server delays writes of a custom resource for the first seconds after its CRD is installed.
    await sleep(5000);
    await work(cluster);
  } finally {
    await cluster.stop();
  }
}

/** From /proc, so it needs Linux. */
export function memoryOf(pid: number) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const megabytes = (field: string) => (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)![1]) * 1024) / 1e6;
  return { MB: megabytes('VmRSS'), 'peak MB': megabytes('VmHWM') };
}

/** Of all its threads. /proc counts in hundredths of a second. */
export function cpuMsOf(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

/** The first series of that name, less its prefix. */
export async function metricOf(poolsync: Poolsync, name: string) {
  const { body } = await poolsync.get('/metrics');
  return Number(new RegExp(`^poolsync_${name}\\S* (\\S+)`, 'm').exec(body)![1]);
}
