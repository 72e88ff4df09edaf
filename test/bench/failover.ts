// How soon poolsync asks Hetzner Cloud's simulator to move an address, once another node announces it.
import assert from 'node:assert/strict';
import { announce, withdrawAnnouncements } from '../support/announcers.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { type HetznerCloud, isActionRead, isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { eventually, sleep } from '../support/wait.ts';
import { type BenchOptions, compare, inBulk, median, names, PROVIDER_LATENCY_MS, type Sample } from './measure.ts';

const SERVICES = names(50);
const QUIET = names(6, 'quiet/web');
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
  for (const each of [SERVICES, QUIET]) await inBulk(each, (name) => cluster.createService(name));
  const addresses = new Map<string, string>();
  for (const name of [...SERVICES, ...QUIET])
    addresses.set(name, (await cluster.waitForAddresses(name, { timeoutMs: 300_000 }))[0]!);

  let turn = 0;
  const nextNode = () => cloud.controls.servers[turn++ % cloud.controls.servers.length]!;
  /** Milliseconds from sending the first write that names a new node until the last address's assign has arrived. */
  async function move(services: string[]) {
    const [node, before] = [nextNode(), cloud.requests.length];
    const due = cloud
      .blocks()
      .filter(({ ip, server }) => server !== node && services.some((name) => addresses.get(name) === ip));
    const sentAt: number[] = [];
    await inBulk(services, async (name) => sentAt.push(await announce(cluster, name, node)));
    await eventually(
      () =>
        assert(
          due.every(({ server }) => server === node),
          'an address has not moved',
        ),
      { timeoutMs: 60_000 },
    );
    const accepted = cloud.requests.slice(before).filter((each) => isAssign(each) && each.status === 201);
    const arrivals = due.map(({ id }) => accepted.find(({ path }) => path.includes(`/${id}/`))!.at);
    return Math.max(...arrivals) - Math.min(...sentAt);
  }

  /** Also counts the calls of the seconds that follow. */
  async function counted(services: string[]): Promise<Sample> {
    const before = cloud.requests.length;
    const ms = await move(services);
    await sleep(5000);
    const calls = cloud.requests.slice(before);
    const [assigns, actionReads] = [calls.filter(isAssign).length, calls.filter(isActionRead).length];
    return { ms, assigns, 'reads of actions': actionReads, 'other reads': calls.length - assigns - actionReads };
  }

  /** A new process has no looks left over from earlier moves, and holds no namespace's past against it. */
  async function restart(more = {}) {
    await leader.stop();
    cloud.controls.allowance = 3600;
    leader = await cluster.poolsync({ ...config, ...more }, { env: cloud.env });
    await sleep(3000);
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

  await move([...SERVICES, ...QUIET]);
  await sleep(3000);
  const title = `Failover on ${cluster.target}; the provider takes ${PROVIDER_LATENCY_MS} ms`;
  await compare(title, runs, { 'one address': singles });
  await compare('The same for a dead node', runs, { [`${SERVICES.length} addresses`]: deadNode });

  const oneAddress = () => counted([SERVICES[next++ % SERVICES.length]!]);
  async function startStandby() {
    const standby = cluster.spawn(['run'], { config, env: cloud.env });
    await standby.waitForLog('standing by');
    await sleep(2000);
    return standby;
  }
  await compare('With two replicas', runs, {
    'both alive': () => startStandby().then((standby) => oneAddress().finally(standby.stop)),
    'the leader killed at that moment': async () => {
      const standby = await startStandby();
      await leader.kill();
      leader = standby;
      const sample = await oneAddress();
      await eventually(() => assert.match(leader.output(), /controller started/), { timeoutMs: 30_000 });
      return sample;
    },
  });

  await compare('With actions of 2 s', runs, {
    '20 addresses': async () => {
      await restart();
      cloud.controls.actionMs = 2000;
      return counted(SERVICES.slice(0, 20)).finally(() => (cloud.controls.actionMs = 1000));
    },
  });

  await compare('With 360 calls left, after another namespace has flapped 48 addresses nine times', runs, {
    [`${QUIET.length} addresses`]: async () => {
      await restart();
      cloud.controls.allowance = 360;
      for (let count = 0; count < 9; count++) {
        const node = nextNode();
        await Promise.all([sleep(1000), inBulk(SERVICES.slice(0, 48), (name) => announce(cluster, name, node))]);
      }
      return { ms: await move(QUIET), 'calls left': cloud.controls.allowance };
    },
  });

  // The first puts the flapped addresses right.
  await restart();
  await sleep(3000);
  await restart({ resync: `*/${RESYNC_SECONDS} * * * * *` });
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
