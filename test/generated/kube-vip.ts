// Plays generated cases with the built program, on the stand-in or on the binary that KUBE_VIP_CLOUD_PROVIDER names.
import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { keyOf, type Json } from '../support/api.ts';
import { startCluster, type Cluster, type ServiceOptions } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { eventually, sleep } from '../support/wait.ts';
import { drawCase, type Case } from './kube-vip-cases.ts';
import {
  annotationOf,
  isWaiting,
  needlessOrders,
  spills,
  unfinished,
  violations,
  type Snapshot,
} from './kube-vip-oracle.ts';

/** How long nothing must change for the cluster to count as at rest. */
const REST_MS = 150;

function configOf({ pools }: Case, overrides = {}) {
  return {
    providers: {
      unused: { type: 'static', ranges: ['203.0.113.0/24'] },
      ...Object.fromEntries(pools.map(({ name, ranges }) => [name, { type: 'static', ranges }])),
    },
    pools: pools.map(({ name, blockSize, minFree, maxAddresses }) => ({
      ...{ name, provider: name, blockSize, minFree, maxAddresses, releaseAfter: 'never' },
      ...overrides,
    })),
    releaseGrace: '0s',
    leaderElection: false,
  };
}

async function mirror({ api, namespace }: Cluster) {
  const moves: string[] = [];
  const services = await api.watch('/api/v1/services', (current, previous) => {
    const [from, to] = [previous, current].map((service) => service && annotationOf(service));
    if (current && from && from !== to) moves.push(`${keyOf(current)} moved from ${from} to "${to}"`);
  });
  const configMaps = await api.watch(`/api/v1/namespaces/${namespace}/configmaps`);
  const dataOf = (name: string) => configMaps.objects.get(`${namespace}/${name}`)?.data ?? {};
  function snapshot(): Snapshot {
    const { pools = [] } = JSON.parse(dataOf('poolsync-ledger')['ledger.json'] ?? '{}');
    return {
      services: [...services.objects.values()].filter((each) => keyOf(each) !== 'default/kubernetes'),
      data: dataOf('kubevip'),
      blocks: Object.fromEntries(pools.map(({ name, blocks }: Json) => [name, blocks.map(({ cidr }: Json) => cidr)])),
    };
  }
  return { snapshot, moves, stop: () => [services, configMaps].forEach((watch) => watch.stop()) };
}

async function play(cluster: Cluster, scenario: Case, totals: Totals) {
  if (scenario.data) await cluster.setConfigMap(scenario.data);
  const { snapshot, moves, stop } = await mirror(cluster);
  const living = new Set<string>();
  let poolsync: Poolsync | undefined;
  let before = snapshot();

  const rest = (check: (state: Snapshot) => void) =>
    eventually(
      async () => {
        const state = snapshot();
        assert.deepEqual(state.services.map(keyOf).sort(), [...living].sort());
        check(state);
        await sleep(REST_MS);
        assert.deepEqual(snapshot(), state);
        return state;
      },
      { timeoutMs: 30_000 },
    );
  const none = (faults: string[]) => assert(faults.length === 0, faults.join('; '));

  /** `wasAway`: poolsync started only after the wave, so the allocator may have served it from any key. */
  async function settle(wasAway = false) {
    const after = await rest((state) => none(unfinished(scenario, state)));
    none([...violations(scenario, after), ...needlessOrders(scenario, before, after)]);
    if (!wasAway) none(spills(scenario, before, after));
    before = after;
  }
  async function create(services: [string, ServiceOptions][]) {
    await Promise.all(services.map(([name, service]) => cluster.createService(name, service)));
    for (const [name] of services) living.add(name);
    totals.services += services.length;
  }
  const remove = (names: string[]) =>
    Promise.all(names.filter((name) => living.delete(name)).map(cluster.deleteService));
  function isAskedFor({ spec, annotations = {} }: ServiceOptions) {
    const [address] = (spec?.loadBalancerIP ?? Object.values(annotations)[0]).split(',');
    return before.services.some((each) => annotationOf(each)?.split(',').includes(address));
  }

  try {
    for (const wave of scenario.waves) {
      if (!poolsync && !scenario.startsLate) poolsync = await cluster.poolsync(configOf(scenario));
      await remove(wave.remove);
      if (poolsync) await settle();
      const fixed = Object.entries(wave.fixed).filter(([, service]) => !isAskedFor(service));
      await create(fixed);
      if (poolsync && fixed.length > 0) await settle();
      await create(Object.entries(wave.any));
      const wasAway = !poolsync;
      poolsync ??= await cluster.poolsync(configOf(scenario));
      await settle(wasAway);
    }
    totals.blocks += Object.values(before.blocks).flat().length;
    totals.unservable += before.services.filter(isWaiting).length;
    totals.nudges += poolsync!.logs.filter(({ action }) => action === 'nudge').length;
    none(moves);

    poolsync!.setConfig(configOf(scenario, { minFree: 0, releaseAfter: '0s' }));
    await remove([...living]);
    const users = (data: Snapshot['data']) =>
      Object.fromEntries(Object.entries(data).filter(([key, value]) => value !== '' || key in (scenario.data ?? {})));
    await rest(({ data, blocks }) => assert.deepEqual([users(data), blocks], [scenario.data ?? {}, {}]));
  } catch (error) {
    const { services, ...rest } = snapshot();
    const addresses = Object.fromEntries(services.map((each) => [keyOf(each), annotationOf(each) ?? null]));
    const log = poolsync?.logs.map(({ msg }) => msg);
    throw new Error(`${(error as Error).message}\n${stringify({ case: scenario, ...rest, addresses, log })}`);
  } finally {
    stop();
  }
}

type Totals = Record<'services' | 'blocks' | 'nudges' | 'unservable', number>;

/** Case `i` is drawn from `seed + i`, so that any can be run alone. Rejects if one fails. */
export async function runCases({ cases, seed }: { cases: number; seed: number }) {
  const cluster = await startCluster({ target: 'kube-vip', seed });
  const totals: Totals = { services: 0, blocks: 0, nudges: 0, unservable: 0 };
  const failed: number[] = [];
  try {
    for (let each = seed; each < seed + cases; each++) {
      // This restarts the allocator, which forgets its back-offs and refills its rate limit.
      if (each > seed) await cluster.reset();
      await play(cluster, drawCase(each), totals).catch((error) => {
        failed.push(each);
        console.error(`Failed: --target kube-vip --seed ${each} --cases 1\n${error.message}`);
      });
      if ((each - seed + 1) % 10 === 0) console.log(`${each - seed + 1} of ${cases} cases, ${failed.length} failed`);
    }
  } finally {
    await cluster.stop();
  }
  if (failed.length > 0) throw new Error(`${failed.length} of ${cases} cases failed, with seeds ${failed.join(', ')}`);
  console.log(`${cases} cases from seed ${seed} passed on ${cluster.allocator.name}`);
  return { cases, ...totals };
}
