// Runs generated clusters through the built poolsync and MetalLB, or its stand-in. docs/metallb.md gives the method.
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { startEquinixMetal, type EquinixMetalSimulator } from '../support/providers/equinix-metal.ts';
import { eventually, sleep } from '../support/wait.ts';
import { annotationsFor, configFor, NAMESPACES, type Case } from './metallb-case.ts';
import * as oracle from './metallb-oracle.ts';
import { Recording, tally, verdictOn } from './metallb-record.ts';

/** Longer than poolsync holds a fixed address back from its rivals. */
const SETTLE_MS = 20_000;
/** A case ends when nothing is outstanding and nothing has changed for this long. */
const QUIET_MS = 300;

const metalLbPath = ({ namespace }: Cluster) => `/apis/metallb.io/v1beta1/namespaces/${namespace}`;
const configMapsPath = ({ namespace }: Cluster) => `/api/v1/namespaces/${namespace}/configmaps`;

async function startRecorder(cluster: Cluster) {
  const startRecording = () => new Recording({ isRealMetalLb: cluster.allocator.real });
  let recording = startRecording();
  let changedAt = 0;
  const watch = (path: string, note: (current: Json, previous: Json) => unknown) =>
    cluster.api.watch(path, (current, previous) => {
      changedAt = Date.now();
      if (current) note(current, previous);
    });

  const [services, pools, ...others] = await Promise.all([
    watch('/api/v1/services?fieldSelector=metadata.namespace!=default', (now, before) =>
      recording.service(now, before),
    ),
    watch(`${metalLbPath(cluster)}/ipaddresspools`, (now, before) => recording.pool(now, before)),
    watch(
      configMapsPath(cluster),
      (configMap) => configMap.metadata.name === 'poolsync-ledger' && recording.ledger(configMap),
    ),
    watch('/api/v1/events?fieldSelector=source=poolsync,type=Warning', (event) =>
      recording.explained.add(event.involvedObject.uid),
    ),
  ]);

  return {
    recording: () => recording,
    quietMs: () => Date.now() - changedAt,
    state: (): oracle.State => ({
      services: [...services.objects.values()],
      pools: [...pools.objects.values()],
      blocks: recording.blocks(),
    }),
    /** Empties the cluster. Events stay, since they are told apart by UID. */
    async clear() {
      await Promise.all([
        ...Object.keys(NAMESPACES).map((name) => cluster.api.delete(`/api/v1/namespaces/${name}/services`)),
        cluster.api.delete(`${metalLbPath(cluster)}/l2advertisements`),
        cluster.api.delete(configMapsPath(cluster)),
      ]);
      await cluster.api.delete(`${metalLbPath(cluster)}/ipaddresspools`);
      await eventually(() => {
        if ([services, pools, others[0]].some(({ objects }) => objects.size > 0)) throw new Error('objects remain');
      });
      recording = startRecording();
    },
    stop: () => [services, pools, ...others].forEach((each) => each.stop()),
  };
}
type Recorder = Awaited<ReturnType<typeof startRecorder>>;

/** Returns what was still outstanding at the deadline, and poolsync's log. */
async function play(generated: Case, cluster: Cluster, recorder: Recorder, metal: EquinixMetalSimulator) {
  let created = 0;
  async function arrive({ services }: Case['waves'][number]) {
    for (const service of services) await cluster.createService(service.name, service);
    created += services.length;
  }
  async function settle(quietMs: number) {
    for (const deadline = Date.now() + SETTLE_MS; ; await sleep(40)) {
      const isLate = Date.now() > deadline;
      const state = recorder.state();
      if (!isLate && (state.services.length < created || recorder.quietMs() < quietMs)) continue;
      const todo = oracle.outstanding(generated, state, recorder.recording().explained);
      if (todo.length === 0 && isLate) return ['it never came to rest'];
      if (todo.length === 0 || isLate) return todo;
    }
  }

  for (const pool of generated.pools.filter(({ kind }) => kind !== 'declared')) {
    const object = { spec: pool.spec, annotations: annotationsFor(pool) };
    // The webhook's cache may still hold the last case's pools.
    await eventually(() => cluster.createPool(pool.name, pool.handWritten, object));
  }
  const [first, ...later] = generated.waves;
  await arrive(first!);
  const poolsync = await cluster.poolsync(configFor(generated, metal.settings), { env: metal.env });
  let todo: string[] = [];
  for (const wave of later) {
    if (wave.afterSettling) todo = await settle(0);
    if (todo.length > 0) break;
    await arrive(wave);
  }
  if (todo.length === 0) todo = await settle(QUIET_MS);
  await poolsync.kill();
  return { todo, log: poolsync.logs.map(({ msg }) => msg) };
}

async function runCase(generated: Case, cluster: Cluster, recorder: Recorder) {
  const metal = await startEquinixMetal();
  const played = await play(generated, cluster, recorder, metal).finally(metal.stop);
  const bought = metal.blocks().map(({ cidr }) => oracle.spanOf(cidr!));
  const verdict = verdictOn(generated, recorder.recording(), { ...played, state: recorder.state(), bought });
  await recorder.clear();
  return verdict;
}

export async function runCases(which: { cases: number; seed: number }) {
  const cluster = await startCluster();
  const recorder = await startRecorder(cluster);
  try {
    for (const [name, labels] of Object.entries(NAMESPACES)) await cluster.createNamespace(name, labels);
    const totals = await tally(which, '--target metallb', (generated) => runCase(generated, cluster, recorder));
    return { allocator: cluster.allocator.name, ...totals };
  } finally {
    recorder.stop();
    await cluster.stop();
  }
}
