// Idle blocks go back, and nothing else does.
import { describe, expect, onTestFinished, test } from 'vitest';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { eventually, sleep } from '../support/wait.ts';
import {
  aMoment,
  cluster,
  createAll,
  entries,
  expectEntries,
  lanConfig,
  numbered,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster();

const SOON = { releaseAfter: '200ms' };
const SHORT_GRACE = { releaseGrace: '200ms' };
const EVERY_SECOND = { resync: '* * * * * *' };
const LEDGER = 'poolsync-ledger';

const deleteAll = (names: string[]) => Promise.all(names.map((name) => cluster.deleteService(name)));
const ledgerBlocks = async () =>
  JSON.parse((await cluster.configMap(LEDGER)).data['ledger.json']).pools[0]?.blocks ?? [];
const expectStates = (...states: string[]) =>
  eventually(async () => expect((await ledgerBlocks()).map(({ state }) => state)).toEqual(states));
const poolGoes = () => eventually(async () => expect(await cluster.pool('main')).toBeUndefined());
const deletes = (metal) => metal.requests.filter(({ method }) => method === 'DELETE');

describe('release', () => {
  test('an idle block leaves the pool, waits out the grace, and goes back with its pool and advertisement', async () => {
    const metal = await useMetal(SOON);
    await metal.start({ releaseGrace: '1500ms' });
    await serve('web');
    await cluster.deleteService('web');
    await eventually(() => expect(metal.blocks()).toEqual([]));
    expect([await cluster.pools(), await cluster.advertisements('l2')]).toEqual([[], []]);
    await expectStates();

    const requests = await cluster.requests();
    const withdrawnAt = requests.find(({ verb, resource }) => verb === 'delete' && resource === 'ipaddresspools')!.time;
    const listedAt = requests.findLast(({ verb, resource }) => verb === 'list' && resource === 'services')!.time;
    expect(listedAt - withdrawnAt).toBeGreaterThanOrEqual(1500);
    expect(deletes(metal)[0].at).toBeGreaterThanOrEqual(listedAt);
  });

  test('block B has one Service left and block A has room', async () => {
    const metal = await useMetal({ ...SOON, blockSize: 2 });
    await metal.start(SHORT_GRACE);
    for (const name of ['a1', 'a2']) await serve(name);
    const address = await serve('b1');
    await cluster.deleteService('a1');
    await sleep(1000);
    expect([metal.sizes(), await served('b1')]).toEqual([[2, 2], address]);
    await cluster.deleteService('b1');
    await eventually(() => expect(metal.sizes()).toEqual([2]));
    expect(await entries()).toEqual([metal.blocks()[0]!.cidr]);
  });

  test.for([
    ['of another class asks for', (ip) => ({ spec: { loadBalancerClass: 'example.com/other', loadBalancerIP: ip } })],
    ['that is no LoadBalancer has as external IP', (ip) => ({ spec: { type: 'ClusterIP', externalIPs: [ip] } })],
    ['mistypes its request for', (ip) => ({ annotations: { 'metallb.universe.tf/loadBalancerIPs': `${ip},` } })],
  ])('a block stays while a Service %s one of its addresses', async ([, options]) => {
    await cluster.poolsync({ ...lanConfig([SOON]), ...SHORT_GRACE });
    const [address] = await serve('web');
    await cluster.createService('other', options(address));
    await cluster.deleteService('web');
    await sleep(800);
    expect(await ledgerBlocks()).toMatchObject([{ cidr: '192.0.2.64/30', state: 'active' }]);
    // An external IP is also withheld from the pool.
    await expectEntries('externalIPs' in (options(address).spec ?? {}) ? ['192.0.2.65-192.0.2.67'] : ['192.0.2.64/30']);
    await cluster.deleteService('other');
    await poolGoes();
  });

  test('headroom is kept, and only the rest goes', async () => {
    await cluster.poolsync({ ...lanConfig([{ ...SOON, minFree: 1, maxBlockSize: 4 }]), ...SHORT_GRACE });
    await createAll(numbered(6));
    await served(...numbered(6));
    await deleteAll(numbered(6));
    await expectStates('active');
    await cluster.clearRequests();
    await sleep(1000);
    expect((await cluster.writes()).filter(({ resource }) => resource !== 'events')).toEqual([]);
    expect(await entries()).toHaveLength(1);
  });

  test("the user's own pool is never emptied", async () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/release-after': '200ms' };
    await cluster.createPool('mine', ['10.0.0.1/32'], { annotations });
    await cluster.poolsync({ ...lanConfig([]), ...SHORT_GRACE });
    for (const name of ['first', 'second']) await serve(name);
    await cluster.deleteService('first');
    await cluster.patchPool('mine', { spec: { addresses: ['192.0.2.64/30'] } });
    await cluster.deleteService('second');
    await sleep(800);
    expect(await entries('mine')).toEqual(['192.0.2.64/30']);
    await expectStates('active');
  });

  test('the last Service of a block goes, and a new one comes during the grace', async () => {
    const metal = await useMetal(SOON);
    await metal.start();
    const address = await serve('old');
    await cluster.deleteService('old');
    await poolGoes();
    expect(await serve('new')).toEqual(address);
    expect([metal.orders().length, deletes(metal)]).toEqual([1, []]);
  });

  test('a Service that the watch has not shown lands in a block while it is being withdrawn', async () => {
    const proxy = await startFaultProxy(cluster);
    onTestFinished(proxy.stop);
    const metal = await useMetal(SOON);
    await cluster.poolsync(
      { ...metal.config, releaseGrace: '3s' },
      { env: { ...metal.env, KUBECONFIG: proxy.kubeconfig } },
    );
    const [address] = await serve('old');
    await cluster.deleteService('old');
    await poolGoes();
    await aMoment();
    proxy.seizeWatches();
    await cluster.createService('late', { spec: { loadBalancerIP: address } });
    expect(await served('late')).toEqual([address]);
    expect([metal.orders().length, deletes(metal)]).toEqual([1, []]);
  });

  test('timers survive a restart', async () => {
    const config = lanConfig([{ releaseAfter: '1h' }]);
    const first = await cluster.poolsync(config);
    await serve('web');
    await eventually(async () => expect((await ledgerBlocks())[0].timer).toBeUndefined());
    await cluster.deleteService('web');
    const timer = await eventually(async () => (await ledgerBlocks())[0].timer.toString());
    await first.stop();
    const longAgo = new Date(Date.now() - 3_600_000).toISOString();
    const ledger = (await cluster.configMap(LEDGER)).data['ledger.json'].replace(
      `"timer":"${timer}"`,
      `"timer":"${longAgo}"`,
    );
    await cluster.setConfigMap({ 'ledger.json': ledger }, { name: LEDGER });
    await cluster.poolsync(config);
    await poolGoes();
  });

  test('two clusters and a hand-bought block in one project', async () => {
    const metal = await useMetal(SOON);
    const theirs = ['usage=poolsync', 'cluster=another', 'pool=main', 'order=1'];
    const others = [metal.seed({ size: 4, tags: theirs }), metal.seed({ size: 8, tags: [] })];
    const before = structuredClone(others);
    await metal.start(SHORT_GRACE);
    await serve('web');
    expect(await entries()).toEqual([metal.blocks()[2]!.cidr]);
    await cluster.deleteService('web');
    await eventually(() => expect(metal.blocks()).toEqual(before));
  });
});

describe('changes to a running system', () => {
  test('a pool that is renamed is reported, drains, and is handed back after its last holder', async () => {
    const metal = await useMetal(SOON);
    const config = { ...metal.config, ...SHORT_GRACE };
    const poolsync = await metal.start(SHORT_GRACE);
    const [address] = await serve('web');
    poolsync.setConfig({ ...config, pools: [{ ...config.pools[0], name: 'renamed' }] });
    expect(await warning('main', 'LeftoverBlocks')).toContain('poolsync blocks release');
    await expectEntries([`${address}/32`]);
    await cluster.deleteService('web');
    await eventually(async () => expect([metal.blocks(), await cluster.pools()]).toEqual([[], []]), {
      timeoutMs: 45_000,
    });
    expect(metal.orders()).toHaveLength(1);
  });

  test("removing a pool's annotation takes only our entries out", async () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/min-free': '2' };
    await cluster.createPool('mine', ['10.0.0.1/32'], { annotations });
    await cluster.poolsync(lanConfig([]));
    await eventually(async () => expect(await entries('mine')).toHaveLength(2));
    await cluster.patchPool('mine', { metadata: { annotations: null } });
    await warning('mine', 'LeftoverBlocks');
    await expectEntries(['10.0.0.1/32'], 'mine');
  });

  test('changing settings, to bad values and back, moves no Service and orders nothing', async () => {
    const metal = await useMetal(SOON);
    const config = { ...metal.config, ...SHORT_GRACE };
    const poolsync = await metal.start(SHORT_GRACE);
    const address = await serve('web');
    const renamed = { providers: { renamed: { ...metal.settings, metro: 'sv' } } };
    const changed = {
      name: 'main',
      provider: 'renamed',
      blockSize: 16,
      maxAddresses: 0,
      releaseAfter: '0s',
      autoAssign: false,
    };
    const count = (pattern: RegExp) => poolsync.logs.filter(({ msg }) => pattern.test(msg)).length;
    for (const next of [{ ...renamed, pools: [changed] }, { pools: [{ ...changed, blockSize: 5 }] }, config]) {
      const before = count(/^controller started|^not acting/);
      poolsync.setConfig(next);
      await eventually(() => expect(count(/^controller started|^not acting/)).toBeGreaterThan(before));
      await aMoment();
      expect(await cluster.addressesOf('web')).toEqual(address);
    }
    expect(poolsync.output()).toContain('pools[0].blockSize: must be a power of two');
    expect([metal.orders().length, deletes(metal)]).toEqual([1, []]);
  });

  test("after a pool's provider changes, old blocks stay until they are idle", async () => {
    const metal = await useMetal({ blockSize: 1 });
    const first = await metal.start();
    const old = await serve('old');
    await first.stop();
    const { providers, pools } = lanConfig([{ ...SOON, blockSize: 1 }]);
    await metal.start({ providers: { ...providers, ...metal.config.providers }, pools, ...SHORT_GRACE });
    expect([await serve('new'), await served('old')]).toEqual([['192.0.2.64'], old]);
    await cluster.deleteService('old');
    await eventually(() => expect(metal.blocks()).toEqual([]));
    expect(await entries()).toEqual(['192.0.2.64/32']);
  });

  test('a block that is gone at the provider is reported, and only its free addresses leave', async () => {
    const metal = await useMetal();
    await metal.start(EVERY_SECOND);
    const [address] = await serve('web');
    metal.vanish(metal.blocks()[0]!.id);
    await warning('main', 'BlockLost');
    await expectEntries([`${address}/32`]);
    expect([await served('web'), metal.orders().length]).toEqual([[address], 1]);
  });

  test('a block that is merely missing from the list stays', async () => {
    const metal = await useMetal();
    await metal.start(EVERY_SECOND);
    await serve('web');
    const [block] = metal.blocks();
    block!.listedFrom = Infinity;
    await eventually(() => expect(metal.requests.at(-1)!.path).toContain(block!.id));
    await aMoment();
    expect(await entries()).toEqual([block!.cidr]);
  });

  test('someone resets the pool, or deletes it, again and again', async () => {
    const metal = await useMetal({ blockSize: 1 });
    await metal.start();
    for (const name of numbered(3)) await serve(name);
    const before = await entries();
    await cluster.patchPool('main', { spec: { addresses: [before[1]] } });
    await expectEntries(before);
    for (let round = 0; round < 2; round++) {
      await cluster.deletePool('main');
      await expectEntries(before);
    }
    await served(...numbered(3));
    await warning('main', 'PoolOverwritten');
    expect([metal.orders().length, deletes(metal)]).toEqual([3, []]);
  });

  test('a Service that a reset has renumbered is told so', async () => {
    await cluster.createPool('mine', ['10.0.0.1/32'], { annotations: { 'poolsync.io/provider': 'lan' } });
    await cluster.poolsync(lanConfig([]));
    for (const name of ['first', 'moved']) await serve(name);
    await cluster.deleteService('first');
    // With a mistake in the annotations nothing is restored, so the allocator is sure to act first.
    await cluster.patchPool('mine', {
      metadata: { annotations: { 'poolsync.io/typo': '' } },
      spec: { addresses: ['10.0.0.1/32'] },
    });
    expect(await warning('moved', 'Renumbered')).toContain('from 192.0.2.64 to 10.0.0.1');
  });
});

describe('the ledger', () => {
  const deleteLedger = () => cluster.api.delete(`/api/v1/namespaces/${cluster.namespace}/configmaps/${LEDGER}`);

  test('is rebuilt from the tags and the labelled pool, while running and after a restart', async () => {
    const metal = await useMetal({ autoAssign: false, minFree: 1 });
    const lan = lanConfig([{ name: 'lan', minFree: 1 }]);
    const more = {
      providers: { ...metal.config.providers, ...lan.providers },
      pools: [...metal.config.pools, ...lan.pools],
    };
    const summary = async () =>
      JSON.parse((await cluster.configMap(LEDGER)).data['ledger.json'])
        .pools.map(({ entries, blocks }) => `${entries} ${blocks.map(({ id }) => id)}`)
        .sort();
    const first = await metal.start(more);
    await eventually(async () => expect(await cluster.pools()).toHaveLength(2));
    const before = await summary();
    await deleteLedger();
    await eventually(async () => expect(await summary()).toEqual(before));
    await first.stop();
    await deleteLedger();
    await metal.start(more);
    await eventually(async () => expect(await summary()).toEqual(before));
    expect([metal.orders().length, await entries('lan')]).toEqual([1, ['192.0.2.64/30']]);
  });

  test.for([
    ['is corrupt', '{"version":1,'],
    ['from a newer poolsync', '{"version":4}'],
  ])('one that %s stops all changes and is never overwritten', async ([fault, text]) => {
    await cluster.setConfigMap({ 'ledger.json': text }, { name: LEDGER });
    await cluster.createService('web');
    await cluster.poolsync(lanConfig());
    expect(await warning(LEDGER, 'LedgerUnreadable')).toContain(fault);
    expect(await cluster.changes()).toEqual([]);
    await deleteLedger();
    await served('web');
  });
});
