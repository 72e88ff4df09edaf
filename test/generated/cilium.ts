// Runs generated clusters through the built poolsync and Cilium's LB-IPAM, or its stand-in. docs/cilium.md gives the method.
import { parseCidr, formatAddress, type Span } from '../support/allocators/addresses.ts';
import type { Json } from '../support/api.ts';
import { CILIUM_POOLS } from '../support/cilium-crds.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually, sleep } from '../support/wait.ts';
import { annotationsFor, type Case, configFor, generateCase, NAMESPACES } from './cilium-case.ts';
import * as oracle from './cilium-oracle.ts';

/** Longer than poolsync holds a fixed address back from its rivals. */
const SETTLE_MS = 30_000;
const QUIET_MS = 300;
/** A Service that got its address this recently may have landed in the instant of a withdrawal. */
const INSTANT_MS = 1000;

/** Mirrors the cluster, and notes whatever must never happen. */
async function startRecorder({ api, namespace }: Cluster, note: (what: string) => void) {
  const faults: string[] = [];
  const explained = new Set<string>();
  const changedAt = { any: 0, byService: new Map<string, number>() };
  /** By UID: why Cilium may move it, as of the allocator's last stop. */
  const excuses = new Map<string, string | undefined>();
  let ownMoves = 0;
  const watch = (path: string, onChange: (current: Json, previous: Json) => unknown) =>
    api.watch(path, (current, previous) => {
      changedAt.any = Date.now();
      if (current) onChange(current, previous);
    });

  function noteMoves(service: Json, before: Json = service) {
    const { name, uid } = service.metadata;
    const lost = oracle.heldBy(before).filter((address) => !oracle.heldBy(service).includes(address));
    if (lost.length > 0) {
      const excuse = excuses.get(uid) ?? oracle.whyUnsettled(before, state(), false);
      const isNew = Date.now() - (changedAt.byService.get(uid) ?? 0) < INSTANT_MS;
      if (excuse) note(`moved by Cilium: ${excuse}`);
      else faults.push(`${isNew ? 'the new' : 'the settled'} ${name} lost ${lost.map(formatAddress)}`);
      ownMoves++;
    }
    if (oracle.heldBy(service).length > oracle.heldBy(before).length) changedAt.byService.set(uid, Date.now());
  }
  const watches = await Promise.all([
    watch('/api/v1/services?fieldSelector=metadata.namespace!=default', noteMoves),
    watch(CILIUM_POOLS, (pool, before) => faults.push(...oracle.badEdit(pool, before))),
    watch(`/api/v1/namespaces/${namespace}/configmaps?fieldSelector=metadata.name=poolsync-ledger`, () => {}),
    watch('/api/v1/events?fieldSelector=source=poolsync,type=Warning', (event) =>
      explained.add(event.involvedObject.uid),
    ),
  ]);
  function state(): oracle.State {
    const [services, pools, ledgers] = watches.map(({ objects }) => [...objects.values()]) as [Json[], Json[], Json[]];
    const records: Json[] = ledgers.flatMap(({ data }) => JSON.parse(data['ledger.json']).pools);
    const cidrsOf = (blocks: Json[] = []): Span[] => blocks.flatMap(({ cidr = '' }) => parseCidr(cidr) ?? []);
    return { services, pools, blocks: new Map(records.map(({ name, blocks }) => [name, cidrsOf(blocks)])) };
  }
  return {
    faults,
    explained,
    excuses,
    state,
    hasMoves: () => ownMoves > 0,
    quietMs: () => Date.now() - changedAt.any,
    stop: () => watches.forEach((each) => each.stop()),
  };
}

/** Resolves to what went wrong. */
async function play(generated: Case, cluster: Cluster, note: (what: string) => void) {
  const [recorder, metal] = await Promise.all([startRecorder(cluster, note), startEquinixMetal()]);
  const { faults, state } = recorder;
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
  /** A Service that Cilium moves leaves an address behind, which is no fault of the order. */
  function checkSpare() {
    note(recorder.hasMoves() ? 'counts of spare addresses skipped after such a move' : 'counts of spare addresses');
    if (!recorder.hasMoves()) faults.push(...oracle.overbought(generated, state()));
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
    // can be given the very same state.
    await cluster.allocator.stop();
    await arrive(2);
    await settle(() => []);
    process.kill(poolsync.pid, 'SIGSTOP');
    await sleep(100);
    await settle(() => []);
    const stopped = state();
    for (const each of stopped.services)
      recorder.excuses.set(each.metadata.uid, oracle.whyUnsettled(each, stopped, true));
    const outcomes = oracle.standInOutcomes(stopped);
    await cluster.allocator.start();
    await settle(() => {
      const outcome = oracle.summaryOf(state().services);
      return outcomes.has(outcome)
        ? []
        : [`the allocator came to ${outcome}, and the stand-in to ${[...outcomes].join(' or ')}`];
    });
    process.kill(poolsync.pid, 'SIGCONT');
    await settle();
    recorder.excuses.clear();
    checkSpare();

    for (const { namespace, name } of leaving) await cluster.deleteService(`${namespace}/${name}`);
    expected -= leaving.length;
    await settle();
    for (const { metadata } of state().pools) {
      if (pools.find(({ name }) => name === metadata.name)!.kind === 'unmanaged') continue;
      await cluster.patchPool(metadata.name, { metadata: { annotations: { 'poolsync.io/release-after': '0s' } } });
    }
    await settle(() =>
      oracle.idleBlocks({
        ...state(),
        blocks: new Map(
          [...state().blocks].filter(([name]) => state().pools.some(({ metadata }) => metadata.name === name)),
        ),
      }),
    );
    await arrive(3);
    await settle();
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
