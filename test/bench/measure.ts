// What the benchmarks share: paired rounds, medians with their spread, and making Services in bulk.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Cluster, startCluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { startProcess } from '../support/processes.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { sleep } from '../support/wait.ts';

export const PROVIDER_LATENCY_MS = 300;
const REQUESTS_AT_ONCE = 20;

export interface BenchOptions {
  runs: number;
  minutes: number;
}

export type Sample = Record<string, number>;

/** Another build, which is measured in the same run, since a machine's speed drifts between runs. */
export const OTHER_BUILD = process.env.BENCH_AGAINST;
/** A pattern for the contenders to measure. The baseline always is. */
const ONLY = new RegExp(process.env.BENCH_ONLY ?? '');

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(values.length - 1) >> 1]! + sorted[values.length >> 1]!) / 2;
}

function spreadOf(values: number[], show: (value: number) => string) {
  const middle = show(median(values));
  return values.length > 1 ? `${middle} (${show(Math.min(...values))} to ${show(Math.max(...values))})` : middle;
}

/**
 * Each round measures every contender once, and begins with the next. A figure that the first contender has too is also
 * given as a multiple of that one's in the same round, which cancels most of the machine's drift.
 */
export async function compare(title: string, runs: number, contenders: Record<string, () => Promise<Sample>>) {
  const arms = Object.entries(contenders)
    .filter(([name], index) => index === 0 || ONLY.test(name))
    .map(([name, measure]) => ({ name, measure, samples: [] as Sample[] }));
  for (let round = 0; round < runs; round++) {
    for (const turn of arms.keys()) {
      const { name, measure, samples } = arms[(round + turn) % arms.length]!;
      samples.push(await measure());
      if (process.env.BENCH_LOGS) console.log(name, JSON.stringify(samples.at(-1)));
    }
  }
  console.log(`\n${title}; ${runs} ${runs === 1 ? 'round' : 'rounds'}`);
  const show = (value: number) => (value < 100 ? String(Math.round(value * 10) / 10) : value.toFixed(0));
  const baseline = arms[0]!.samples;
  for (const { name, samples } of arms) {
    const figures = Object.keys(samples[0]!).map((key) => {
      const values = samples.map((sample) => sample[key]!);
      const ratios = values.map((value, round) => value / baseline[round]![key]!);
      const isPaired = samples !== baseline && ratios.every(Number.isFinite);
      return `${key} ${spreadOf(values, show)}${isPaired ? ` = ${spreadOf(ratios, (ratio) => ratio.toFixed(2))} times` : ''}`;
    });
    console.log(`  ${name}: ${figures.join(', ')}`);
  }
}

/** This build as the contender `name`, and the other one if there is any. */
export function ofEachBuild(name: string, contender: (build?: string) => () => Promise<Sample>) {
  return { [name]: contender(), ...(OTHER_BUILD && { [`${name}, other build`]: contender(OTHER_BUILD) }) };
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
  const waiting = new Set(services);
  let onServed = () => {};
  const watch = await cluster.api.watch('/api/v1/services', (service) => {
    if (service && cluster.addressesIn(service).length > 0 && waiting.delete(service.metadata.name)) onServed();
  });
  let deadline: NodeJS.Timeout | undefined;
  const served = new Promise<number>((resolve, reject) => {
    onServed = () => {
      deadline?.refresh();
      if (process.env.BENCH_LOGS && waiting.size % 500 === 0) console.log(`${waiting.size} Services wait`);
      if (waiting.size === 0) resolve(performance.now());
    };
    deadline = setTimeout(() => reject(new Error(`${waiting.size} Services got no address`)), 300_000);
  });
  const startedAt = performance.now();
  try {
    const [servedAt] = await Promise.all([served, inBulk(services, (name) => cluster.createService(name, options))]);
    return servedAt - startedAt;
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

/** The same on a static range. */
export function startStatic(cluster: Cluster, pool: object = {}, build?: string) {
  const name = cluster.target !== 'kube-vip' ? 'main' : 'global';
  const providers = { lan: { type: 'static', ranges: ['198.18.0.0/16'] } };
  return cluster.poolsync({ providers, pools: [{ name, provider: 'lan', maxAddresses: 20_000, ...pool }] }, { build });
}

export async function startFloor(cluster: Cluster, ...args: string[]) {
  const floor = startProcess(process.execPath, [
    join(import.meta.dirname, 'floor.js'),
    cluster.poolsyncKubeconfig,
    ...args,
  ]);
  await floor.until('watch', () => assert.match(floor.output(), /HTTP 200/));
  return floor;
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

export async function cpuMsDuring(pid: number, work: () => Promise<unknown>) {
  const before = cpuMsOf(pid);
  await work();
  return cpuMsOf(pid) - before;
}

/** The first series of that name, less its prefix. */
export async function metricOf(poolsync: Poolsync, name: string) {
  const { body } = await poolsync.get('/metrics');
  return Number(new RegExp(`^poolsync_${name}\\S* (\\S+)`, 'm').exec(body)![1]);
}

/** Its planning passes since it started, or since `before`. */
export async function passesOf(poolsync: Poolsync, before = { count: 0, ms: 0 }) {
  const count = (await metricOf(poolsync, 'pass_duration_seconds_count')) - before.count;
  const ms = 1000 * (await metricOf(poolsync, 'pass_duration_seconds_sum')) - before.ms;
  return { count, ms, meanMs: ms / count };
}
