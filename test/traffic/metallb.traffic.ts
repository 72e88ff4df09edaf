// Traffic through MetalLB's real controller and speaker, kube-proxy and BIRD.
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { asking } from '../e2e/metallb-fixture.ts';
import { startPlugIn } from '../support/providers/plug-in.ts';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { ON_LINK, request, ROUTED, type Site, startSite } from './site.ts';

let site: Site;
beforeAll(async () => void (site = await startSite()));
beforeEach(async () => void (await site.peerWithRouter()));
afterEach(() => site.reset());
afterAll(() => site?.stop());

const POOLS = ['l2', 'bgp'];
const configOf = (settings = {}) => ({
  providers: { onLink: ON_LINK, routed: ROUTED },
  pools: [
    { name: 'l2', provider: 'onLink', advertise: 'l2', ...settings },
    { name: 'bgp', provider: 'routed', advertise: 'bgp', ...settings },
  ],
});
const entriesOf = async (pool: string) => (await site.cluster.pool(pool))?.spec.addresses ?? [];

test.for([
  { pool: 'l2', fixed: '192.0.2.201' },
  { pool: 'bgp', fixed: '198.51.100.201' },
])('$pool: from no pool, a Service, two that share and a fixed address are reached', async ({ pool, fixed }) => {
  expect(await site.cluster.pools()).toEqual([]);
  await site.cluster.poolsync(configOf());
  const plain = await site.serve('plain', asking({ pool }));
  const web = await site.serve('web', asking({ pool, key: 'both' }));
  const admin = await site.serve('admin', { ...asking({ pool, key: 'both' }), port: 81 });
  const pinned = await site.serve('pinned', asking({ pool, ip: fixed }));
  expect([admin.address, pinned.address]).toEqual([web.address, fixed]);
  expect(plain.address).not.toBe(web.address);
});

test('a Service is not reached without its advertisement, so the other tests do show announcing', async () => {
  const poolsync = await site.cluster.poolsync(configOf());
  const endpoints = await Promise.all(POOLS.map((pool) => site.serve(pool, asking({ pool }))));
  await poolsync.kill();
  for (const type of ['l2', 'bgp'])
    await site.cluster.api.delete(`/apis/metallb.io/v1beta1/namespaces/metallb-system/${type}advertisements`);
  for (const endpoint of endpoints) {
    await eventually(async () => {
      site.network.forgetNeighbours(endpoint.address);
      await expect(request(endpoint)).rejects.toThrow();
    });
  }
});

test('no request is lost while pools grow and shrink, and poolsync is killed and restarted', async () => {
  const config = {
    ...configOf({ blockSize: 2, maxBlockSize: 2, releaseAfter: '1s' }),
    releaseGrace: '1s',
    leaderElection: false,
  };
  let poolsync = await site.cluster.poolsync(config);
  const restart = async () => void (poolsync = await poolsync.kill().then(() => site.cluster.poolsync(config)));
  const steady = await Promise.all(POOLS.map((pool) => site.serve(`steady-${pool}`, asking({ pool }))));
  const before = await Promise.all(POOLS.map(entriesOf));
  const traffic = site.keepRequesting(...steady);

  for (const round of [1, 2, 3]) {
    const names = POOLS.flatMap((pool) => [1, 2, 3, 4].map((n) => ({ pool, name: `${pool}-${round}-${n}` })));
    const services = await Promise.all(names.map(({ pool, name }) => site.deploy(name, asking({ pool }))));
    await restart();
    for (const service of services) await site.reach(service);
    for (const pool of POOLS) expect((await entriesOf(pool)).length).toBeGreaterThan(2);
    await Promise.all(names.map(({ name }) => site.remove(name)));
    await restart();
    await eventually(async () => expect(await Promise.all(POOLS.map(entriesOf))).toEqual(before), {
      timeoutMs: 60_000,
    });
  }
  await traffic.expectNoLoss();
});

test('no request is lost while a pool moves to another provider', async () => {
  const plugIn = await startPlugIn();
  onTestFinished(plugIn.stop);
  const configOn = (provider: string) => ({
    providers: { old: plugIn.settings, routed: ROUTED },
    pools: [{ name: 'bgp', provider, advertise: 'bgp', minFree: 1, releaseAfter: '1s' }],
    releaseGrace: '1s',
  });
  const poolsync = await site.cluster.poolsync(configOn('old'), { env: plugIn.env });
  const [first, second] = [await site.serve('first'), await site.serve('second')];
  const toFirst = site.keepRequesting(first);
  const toSecond = site.keepRequesting(second);

  poolsync.setConfig(configOn('routed'));
  await waitForEvent(site.cluster, 'Draining');
  await eventually(async () => expect(await entriesOf('bgp')).toEqual(['198.18.0.0/31', '198.51.100.64/30']));
  const newcomer = await site.serve('newcomer');
  expect(newcomer.address).toBe('198.51.100.64');
  const toNewcomer = site.keepRequesting(newcomer);

  // The entry is narrowed around the last holder.
  await toFirst.expectNoLoss();
  await site.remove('first');
  await eventually(async () => expect(await entriesOf('bgp')).toEqual([`${second.address}/32`, '198.51.100.64/30']));
  await site.serve('next');
  await toSecond.expectNoLoss();
  await site.remove('second');
  await eventually(() => expect(plugIn.blocks.size).toBe(0), { timeoutMs: 60_000 });
  await toNewcomer.expectNoLoss();
});
