// What it costs to watch the Nodes of a large cluster.
import { type Cluster, startCluster } from '../support/cluster.ts';
import { poolConfig } from '../support/supply.ts';
import { sleep } from '../support/wait.ts';
import { type BenchOptions, compare, inBulk, memoryOf, metricOf, names } from './measure.ts';

export const NODES = 5000;
const UPDATES = 500;
const REST_MS = 10_000;
const CONFIG = poolConfig({ type: 'static', ranges: ['10.0.0.0/16'] }, { minFree: 4 });

/** About 5 kB, most of it the list of images, as a kubelet reports. */
function statusOf(index: number) {
  const images = names(30, 'registry.example.com/team/image').map((name) => ({
    names: [`${name}@sha256:${'0'.repeat(64)}`],
    sizeBytes: 1e8,
  }));
  // Every second address, so that no two of them merge into one range.
  const address = `10.0.${index >> 7}.${2 * (index % 128)}`;
  const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() }];
  return {
    images,
    conditions,
    addresses: [
      { type: 'InternalIP', address },
      { type: 'Hostname', address: `node-${index}` },
    ],
  };
}

const indices = (count: number) => [...Array(count).keys()];

export const createNodes = ({ api }: Cluster) =>
  inBulk(indices(NODES), (index) =>
    api.create('/api/v1/nodes', { metadata: { name: `node-${index}` }, status: statusOf(index) }),
  );

export async function nodes({ runs }: BenchOptions) {
  const cluster = await startCluster();
  async function measure(updates: number) {
    const poolsync = await cluster.poolsync(CONFIG);
    await sleep(REST_MS);
    const [memory, before] = [memoryOf(poolsync.pid), await metricOf(poolsync, 'pass_duration_seconds_count')];
    await inBulk(indices(updates), (index) =>
      cluster.api.patch(`/api/v1/nodes/node-${index}/status`, { status: { conditions: statusOf(index).conditions } }),
    );
    await sleep(1000);
    const passes = (await metricOf(poolsync, 'pass_duration_seconds_count')) - before;
    await poolsync.stop();
    return { ...memory, [`passes in ${updates} status updates`]: passes };
  }
  try {
    await compare(`${REST_MS / 1000} s after starting with no Node`, runs, { poolsync: () => measure(0) });
    await createNodes(cluster);
    await compare(`With ${NODES} Nodes`, runs, { poolsync: () => measure(UPDATES) });
  } finally {
    await cluster.stop();
  }
}
