// Runs generated clusters through the built poolsync and Cilium's LB-IPAM, or its stand-in.
import type { Json } from '../support/api.ts';
import { CILIUM_POOLS } from '../support/cilium-crds.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually, sleep } from '../support/wait.ts';
import {
  annotationsFor,
  type Case,
  configFor,
  generateCase,
  isManaged,
  NAMESPACES,
  RELEASE_AT_ONCE,
} from './cilium-case.ts';
import * as oracle from './cilium-oracle.ts';

/** Longer than poolsync holds a fixed address back from its rivals. */
const SETTLE_MS = 30_000;
const QUIET_MS = 300;

/** Mirrors the cluster, and notes whatever must never happen. */
async function startRecorder({ api, namespace }: Cluster) {
  const faults: string[] = [];
  const explained = new Set<string>();
  const moves = new oracle.Moves(Date.now);
  let changedAt = 0;
  const watch = (path: string, onChange: (current: Json, previous: Json) => unknown) =>
    api.watch(path, (current, previous) => {
      changedAt = Date.now();
      if (current) onChange(current, previous);
    });

  const watches = await Promise.all([
    watch('/api/v1/services?fieldSelector=metadata.namespace!=default', (service, before) =>
      moves.note(service, before, state()),
    ),
    watch(CILIUM_POOLS, (pool, before) => moves.notePool(pool, before)),
    watch(`/api/v1/namespaces/${namespace}/configmaps?fieldSelector=metadata.name=poolsync-ledger`, () => {}),
    watch('/api/v1/events?fieldSelector=source=poolsync,type=Warning', (event) =>
      explained.add(event.involvedObject.uid),
    ),
  ]);
  function state(): oracle.State {
    const [services, pools, ledgers] = watches.map(({ objects }) => [...objects.values()]) as [Json[], Json[], Json[]];
    const records: Json[] = ledgers.flatMap(({ data }) => JSON.parse(data['ledger.json']).pools);
    return { services, pools, blocks: oracle.blocksIn(records) };
  }
  return {
    faults,
    explained,
    moves,
    state,
    quietMs: () => Date.now() - changedAt,
    stop: () => watches.forEach((each) => each.stop()),
  };
}

/** Resolves to what went wrong. */
async function play(generated: Case, cluster: Cluster, note: (what: string) => void) {
  const [recorder, metal] = await Promise.all([startRecorder(cluster), startEquinixMetal()]);
  const { faults, moves, state } = recorder;
  const { pools, waves, leaving } = generated;
  let expected = 0;
  async function arrive(wave: number) {
    for (const service of waves[wave]!) await cluster.createService(service.name, service);
    expected += waves[wave]!.length;
  }
  async function settle(todo = () => oracle.outstanding(generated, state(), recorder.explained)) {
    const deadline = Date.now() + SETTLE_MS;
    const left = () => (state().services.length === expected && recorder.quietMs() > QUIET_MS ? todo() : ['no rest']);
    while (left().length > 0 && Date.now() < deadline) await sleep(40);
    if (Date.now() >= deadline) faults.push(...left());
  }
  function checkSpare() {
    const isExact = oracle.overbought(generated, state(), []).length === 0;
    note(
      isExact
        ? 'counts with less than a block to spare'
        : 'counts with more, by addresses that Cilium moved a Service from',
    );
    faults.push(...oracle.overbought(generated, state(), moves.leftOver));
  }

  for (const pool of pools.filter(({ kind }) => kind !== 'declared')) {
    await cluster.createPool(pool.name, [], {
      spec: { ...pool.spec, blocks: pool.handWritten },
      annotations: annotationsFor(pool),
    });
  }
  await arrive(0);
  const poolsync = await cluster.poolsync(configFor(generated, metal.settings), { env: metal.env });
  try {
    await settle();
    await arrive(1);
    await settle();
    checkSpare();

    // poolsync supplies a wave while the allocator is down, and is held still while that starts, so that the stand-in
    // can be given the very same state, and so that whatever moves then is moved by the allocator alone.
    await cluster.allocator.stop();
    await arrive(2);
    await settle(() => []);
    process.kill(poolsync.pid, 'SIGSTOP');
    await sleep(100);
    await settle(() => []);
    const stopped = state();
    moves.beginRestart(stopped);
    await cluster.allocator.start();
    await sleep(QUIET_MS);
    const reachable = new Map<string, boolean>();
    await settle(() => {
      const outcome = oracle.summaryOf(state().services);
      if (!reachable.has(outcome)) reachable.set(outcome, oracle.standInCanReach(stopped, outcome));
      return reachable.get(outcome) ? [] : [`the stand-in never comes to ${outcome}`];
    });
    moves.endRestart();
    process.kill(poolsync.pid, 'SIGCONT');
    await settle();
    checkSpare();

    for (const { namespace, name } of leaving) await cluster.deleteService(`${namespace}/${name}`);
    expected -= leaving.length;
    await settle();
    for (const { metadata } of state().pools.filter(({ metadata }) => isManaged(generated, metadata.name)))
      await cluster.patchPool(metadata.name, { metadata: { annotations: RELEASE_AT_ONCE } });
    await settle(() => oracle.idleBlocks(state()));
    await arrive(3);
    await settle();
    faults.push(...moves.faults);
    for (const why of moves.excused) note(why);
    return faults.length > 0 ? [...faults, ...poolsync.logs.map(({ msg }) => `  ${msg}`)] : [];
  } finally {
    await Promise.all([poolsync.kill(), metal.stop()]);
    recorder.stop();
  }
}

async function clear({ api, namespace }: Cluster) {
  for (const name of NAMESPACES) await api.delete(`/api/v1/namespaces/${name}/services`);
  await api.delete(`/api/v1/namespaces/${namespace}/configmaps?labelSelector=app.kubernetes.io/managed-by=poolsync`);
  await eventually(() => api.delete(CILIUM_POOLS));
  for (const name of [...NAMESPACES, 'default']) await api.delete(`/api/v1/namespaces/${name}/events`);
}

export async function runCases({ cases, seed }: { cases: number; seed: number }) {
  const cluster = await startCluster({ target: 'cilium' });
  const counts: Record<string, number> = { cases, Services: 0 };
  const failed: number[] = [];
  try {
    for (const name of NAMESPACES) await cluster.createNamespace(name);
    for (let each = seed; each < seed + cases; each++) {
      const generated = generateCase(each);
      counts.Services! += generated.waves.flat().length;
      const faults = await play(generated, cluster, (what) => (counts[what] = (counts[what] ?? 0) + 1));
      if (faults.length > 0) {
        failed.push(each);
        console.error(`seed ${each}: ${faults.join('\n')}`);
      }
      if ((each - seed + 1) % 10 === 0)
        console.error(`${each - seed + 1} done, ${failed.length} failed: ${JSON.stringify(counts)}`);
      await clear(cluster);
    }
  } finally {
    await cluster.stop();
  }
  const totals = { allocator: cluster.allocator.name, ...counts };
  if (failed.length === 0) return totals;
  const repeat = `npm run test:generated -- --target cilium --cases 1 --seed ${failed[0]}`;
  throw new Error(`The seeds ${failed.join(', ')} failed, of ${JSON.stringify(totals)}. Repeat one with: ${repeat}`);
}
