// How soon poolsync asks Hetzner Cloud's simulator to move an address, once another node announces it.
import { announce, withdrawAnnouncements } from '../support/announcers.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { type HetznerCloud, isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { eventually, sleep } from '../support/wait.ts';
import { type BenchOptions, compare, inBulk, median, names, PROVIDER_LATENCY_MS, type Sample } from './measure.ts';

const SERVICES = names(50);
const SINGLES_PER_RUN = 10;
/** They make each planning pass long. `FAILOVER_BYSTANDERS=10000` is the size of the `large` benchmark. */
const BYSTANDERS = Number(process.env.FAILOVER_BYSTANDERS ?? 1000);
const RESYNCS = 5;
const RESYNC_SECONDS = 2;

export const failover = (target: 'metallb' | 'kube-vip') => async (options: BenchOptions) => {
  const cluster = await startCluster({ target });
  const cloud = await startHetznerCloud({ latencyMs: PROVIDER_LATENCY_MS, actionMs: 1000, servers: names(50, 'node') });
  try {
    await measure(cluster, cloud, options);
  } finally {
    await cluster.stop();
    await cloud.stop();
  }
};

async function measure(cluster: Cluster, cloud: HetznerCloud, { runs }: BenchOptions) {
  const config = {
    providers: { hetzner: cloud.settings },
    pools: [{ name: 'global', provider: 'hetzner' }],
  };
  let leader = await cluster.poolsync(config, { env: cloud.env });
  await inBulk(SERVICES, (name) => cluster.createService(name));
  const addresses = new Map<string, string>();
  for (const name of SERVICES) addresses.set(name, (await cluster.waitForAddresses(name, { timeoutMs: 300_000 }))[0]!);

  let turn = 0;
  /** Milliseconds from sending the first write that names a new node until the last call has arrived. */
  async function move(services: string[]) {
    const [node, before] = [cloud.controls.servers[turn++ % cloud.controls.servers.length]!, cloud.requests.length];
    const due = services.filter((name) => cloud.serverOf(addresses.get(name)!) !== node);
    const sentAt: number[] = [];
    await inBulk(due, async (name) => sentAt.push(await announce(cluster, name, node)));
    await eventually(
      () => {
        if (due.some((name) => cloud.serverOf(addresses.get(name)!) !== node))
          throw new Error('an address has not moved');
      },
      { timeoutMs: 60_000 },
    );
    const calls = cloud.requests.slice(before).filter(isAssign);
    if (calls.length !== due.length) throw new Error(`${calls.length} calls moved ${due.length} addresses`);
    return calls.at(-1)!.at - Math.min(...sentAt);
  }

  let next = 0;
  async function singles(): Promise<Sample> {
    const times: number[] = [];
    for (let count = 0; count < SINGLES_PER_RUN; count++) times.push(await move([SERVICES[next++ % SERVICES.length]!]));
    return { 'median ms': median(times), 'slowest ms': Math.max(...times) };
  }

  async function deadNode(): Promise<Sample> {
    await withdrawAnnouncements(cluster);
    await move(SERVICES);
    await sleep(3000);
    const ms = await move(SERVICES);
    await sleep(3000);
    return { ms };
  }

  await move(SERVICES);
  await sleep(3000);
  const title = `Failover on ${cluster.target}; the provider takes ${PROVIDER_LATENCY_MS} ms`;
  await compare(title, runs, { 'one address': singles });
  await compare('The same for a dead node', runs, { [`${SERVICES.length} addresses`]: deadNode });

  const resyncing = { ...config, resync: `*/${RESYNC_SECONDS} * * * * *` };
  await compare("The same when poolsync's leader dies with the node", runs, {
    'one address': async () => {
      const standby = cluster.spawn(['run'], { config: resyncing, env: cloud.env });
      await standby.waitForLog('standing by');
      await leader.kill();
      leader = standby;
      return { ms: await move([SERVICES[next++ % SERVICES.length]!]) };
    },
  });

  await sleep(3000);
  const before = cloud.requests.length;
  await sleep(RESYNCS * RESYNC_SECONDS * 1000);
  console.log(`\nSettled: ${cloud.requests.length - before} calls in ${RESYNCS} resyncs`);

  const bystander = { spec: { type: 'ClusterIP', clusterIP: 'None' } };
  await inBulk(names(BYSTANDERS, 'bystander'), (name) => cluster.createService(name, bystander));
  cloud.holdNextCreate();
  await cluster.createService('waiting');
  let isChurning = true;
  const churn = (async () => {
    for (; isChurning; await sleep(50))
      await cluster.createService('churn', bystander).then(() => cluster.deleteService('churn'));
  })();
  await compare(`The same while an order hangs, and one of ${BYSTANDERS} more Services keeps changing`, runs, {
    'one address': singles,
  });
  isChurning = false;
  await churn;
}
