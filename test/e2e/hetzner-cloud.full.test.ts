// Hetzner Cloud through the built program, on each target. The tests write what speakers would.
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { announce, withdrawAnnouncements } from '../support/announcers.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { type HetznerCloud, isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { entriesOf, poolConfig, rangeOn, waitForEvent } from '../support/supply.ts';
import { eventually, sleep } from '../support/wait.ts';

const FIRST = '198.18.64.1';
const EVERY_SECOND = { resync: '* * * * * *' };

let cluster: Cluster;
let cloud: HetznerCloud;

/** poolsync, with the Service `web` on the first floating IP. */
async function start({ settings = {}, pool = {}, top = {}, service = {} } = {}) {
  cloud = await startHetznerCloud();
  onTestFinished(cloud.stop);
  const config = poolConfig({ ...cloud.settings, ...settings }, pool, top);
  await cluster.createService('web', service);
  const poolsync = await cluster.poolsync(config, { env: cloud.env });
  expect(await cluster.waitForAddresses('web')).toEqual([FIRST]);
  return { poolsync, config };
}

const waitForServer = (server: string, ip = FIRST) => eventually(() => expect(cloud.serverOf(ip)).toBe(server));
const moves = () => cloud.requests.filter((request) => isAssign(request) && request.status === 201).length;

async function failOverTo(node: string, service = 'web') {
  await announce(cluster, service, node);
  await waitForServer(node);
}

describe.each(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeAll(async () => void (cluster = await startCluster({ target })));
  afterEach(() => cluster.reset().then(() => withdrawAnnouncements(cluster)));
  afterAll(() => cluster?.stop());

  test('an address is bought, follows its announcer, is put right after a hand, and goes back', async () => {
    const { poolsync } = await start({ settings: { servers: { worker: 'node-c' } }, top: EVERY_SECOND });
    expect(await entriesOf(cluster)).toEqual([rangeOn(cluster, `${FIRST}/32`)]);
    expect(cloud.blocks()).toMatchObject([{ labels: { usage: 'poolsync', pool: 'global' }, server: undefined }]);
    cloud.spoilNext(isAssign);
    await failOverTo('node-a');
    await announce(cluster, 'web', 'worker');
    await waitForServer('node-c');
    cloud.assign(cloud.blocks()[0]!, 'node-b');
    await waitForServer('node-c');
    expect(cloud.requests.filter(isAssign)[0]!.status, 'the lost reply').toBeUndefined();
    expect((await waitForEvent(cluster, 'Moved')).message).toContain(`moved ${FIRST} to server 10`);
    expect((await poolsync.get('/metrics')).body).toMatch(/^poolsync_moves_total\{pool="global"\} [1-3]$/m);

    await cluster.deleteService('web');
    await eventually(() => expect(cloud.blocks()).toEqual([]));
    expect(cloud.requests.filter(({ status = 0 }) => status >= 400 && status !== 423 && status !== 404)).toEqual([]);
    expect(poolsync.output()).not.toContain(cloud.env.HCLOUD_TOKEN);
  });

  test('a standby follows while the leader is dead and orders nothing, and so does a process with no ledger', async () => {
    const { poolsync, config } = await start({ top: { leaderElection: true } });
    await failOverTo('node-a');
    const standby = cluster.spawn(['run'], { config, env: cloud.env });
    await standby.waitForLog('standing by');
    await poolsync.kill();
    await cluster.createService('second');
    await announce(cluster, 'web', 'node-b', { byLabel: true });
    await waitForServer('node-b');
    await eventually(() => expect(standby.output()).toContain(`moved ${FIRST}`));
    expect([moves(), cloud.blocks().length]).toEqual([2, 1]);
    expect(standby.output()).not.toContain('controller started');

    await standby.stop();
    const ledger = `/api/v1/namespaces/${cluster.namespace}/configmaps/poolsync-ledger`;
    await cluster.api.patch(ledger, { data: { 'ledger.json': '{' } });
    await cluster.poolsync({ ...config, leaderElection: false }, { env: cloud.env });
    await announce(cluster, 'web', 'node-c', { byLabel: true });
    await waitForServer('node-c');
    expect((await cluster.api.get(ledger)).data['ledger.json']).toBe('{');
  });

  if (target === 'kube-vip') {
    test("a Service of another namespace cannot draw somebody's address to its node", async () => {
      await start();
      await failOverTo('node-a');
      await sleep(1000);
      await cluster.createService('other/claim', {
        ports: [81],
        annotations: { 'kube-vip.io/loadbalancerIPs': FIRST },
      });
      await announce(cluster, 'other/claim', 'node-c');
      await sleep(300);
      await failOverTo('node-b');
      expect(moves()).toBe(2);
    });
    return;
  }

  test('a shared address moves once, past a lock and a hung order; a restart and silence move nothing', async () => {
    const service = { annotations: { 'metallb.io/allow-shared-ip': 'key' } };
    const { poolsync, config } = await start({ service });
    await cluster.createService('mail', { ...service, ports: [25] });
    expect(await cluster.waitForAddresses('mail')).toEqual([FIRST]);
    for (const name of ['web', 'mail']) await failOverTo('node-a', name);

    const order = cloud.holdNextCreate();
    await cluster.createService('third');
    await order.arrived;
    cloud.blocks()[0]!.lockedUntil = Date.now() + 500;
    for (const name of ['web', 'mail']) await failOverTo('node-b', name);
    expect(cloud.requests.some((request) => isAssign(request) && request.status === 423)).toBe(true);
    order.release();
    await cluster.waitForAddresses('third');
    await poolsync.stop();
    expect(poolsync.logs.filter(({ level }) => level === 'error')).toEqual([]);

    expect(await cluster.cli(['run', '--once'], { config, env: cloud.env })).toMatchObject({ code: 0 });
    await withdrawAnnouncements(cluster);
    expect(await cluster.cli(['run', '--once'], { config, env: cloud.env })).toMatchObject({ code: 0 });
    expect([moves(), cloud.serverOf(FIRST)]).toEqual([2, 'node-b']);

    await announce(cluster, 'web', 'node-c');
    const planned = await cluster.cli(['plan', '-o', 'json'], { config, env: cloud.env });
    expect(JSON.parse(planned.stdout).actions).toMatchObject([{ action: 'move', subject: `${FIRST} to server 103` }]);
    const dry = await cluster.cli(['run', '--once', '--dry-run'], { config, env: cloud.env });
    expect(dry.stdout).toContain(`would move ${FIRST}`);
    expect(moves()).toBe(2);
    expect(await cluster.cli(['run', '--once'], { config, env: cloud.env })).toMatchObject({ code: 0 });
    expect(cloud.serverOf(FIRST)).toBe('node-c');
  });

  test('a node with no server is a problem until there is one, and a replaced server is found again', async () => {
    const { poolsync, config } = await start({ top: EVERY_SECOND });
    const problems = async () => (await poolsync.get('/metrics')).body;
    await announce(cluster, 'web', 'node-d');
    expect(await waitForEvent(cluster, 'NoServer')).toMatchObject({ involvedObject: { name: 'web' } });
    expect(await problems()).toContain('{service_namespace="default",service_name="web",reason="NoServer"} 1');
    await eventually(async () =>
      expect(await cluster.cli(['doctor'], { config, env: cloud.env })).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(/NoServer: default\/web/),
      }),
    );
    cloud.controls.servers.push('node-d');
    await eventually(() => expect(cloud.serverOf(FIRST)).toBe('node-d'), { timeoutMs: 60_000 });
    await eventually(async () => expect(await problems()).not.toContain('poolsync_problems{reason="NoServer"} 1'));

    cloud.replaceServer('node-d');
    await waitForServer('node-d');
  });

  test('a change of location within a network zone drains nothing, and one beyond it does', async () => {
    const { poolsync, config } = await start({ pool: { minFree: 1 } });
    await eventually(() => expect(cloud.blocks()).toHaveLength(2));
    await poolsync.stop();
    const actionsAt = async (location: string) => {
      const moved = poolConfig({ ...cloud.settings, location }, config.pools[0]);
      const { stdout } = await cluster.cli(['plan', '-o', 'json'], { config: moved, env: cloud.env });
      return JSON.parse(stdout).actions.map(({ action }) => action);
    };
    expect(await actionsAt('nbg1')).not.toContain('drain');
    expect(await actionsAt('ash')).toContain('drain');
  });

  test("another project's token loses nothing, and an address that is really gone is noticed", async () => {
    const { poolsync, config } = await start();
    await poolsync.stop();
    const ledger = async () => JSON.parse((await cluster.configMap('poolsync-ledger')).data['ledger.json']);
    const once = (HCLOUD_TOKEN: string) => cluster.cli(['run', '--once'], { config, env: { HCLOUD_TOKEN } });
    expect(await once(cloud.tokens.otherProject)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("another project's"),
    });
    expect((await ledger()).pools[0].blocks).toMatchObject([{ state: 'active' }]);

    expect(await once(cloud.tokens.rotated)).toMatchObject({ code: 0 });
    cloud.remove(cloud.blocks()[0]!);
    await once(cloud.tokens.rotated);
    expect((await ledger()).pools[0].blocks).toMatchObject([{ state: 'gone' }]);
  });

  test('follow: false assigns nothing, annotations reach the pool, and IPv6 is refused with the reason', async () => {
    const annotations = { 'closure.ch/pool-type': 'FloatingIp' };
    const { poolsync, config } = await start({ settings: { follow: false }, pool: { annotations } });
    await announce(cluster, 'web', 'node-a');
    await cluster.createService('six', { families: ['IPv6'] });
    expect((await waitForEvent(cluster, 'FamilyUnavailable')).message).toContain('/64 that moves as a whole');
    expect((await cluster.pool('global')).metadata.annotations).toMatchObject(annotations);

    await cluster.patchPool('global', { metadata: { annotations: { theirs: 'stays' } } });
    poolsync.setConfig({ ...config, pools: [{ ...config.pools[0], annotations: { other: 'value' } }] });
    await eventually(async () =>
      expect((await cluster.pool('global')).metadata.annotations).toEqual({
        other: 'value',
        theirs: 'stays',
        'applied.poolsync.io/entries': expect.any(String),
        'applied.poolsync.io/annotations': 'other',
      }),
    );
    expect(cloud.requests.filter((request) => isAssign(request) || request.path.endsWith('/servers'))).toEqual([]);
  });
});
