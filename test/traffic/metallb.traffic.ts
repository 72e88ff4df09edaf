// Traffic through MetalLB's real controller and speaker, kube-proxy and BIRD.
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { asking } from '../e2e/metallb-fixture.ts';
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
      site.network.forgetNeighbours();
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
  onTestFinished(async () => void (await traffic.stop()));

  for (const round of [1, 2, 3]) {
    const names = POOLS.flatMap((pool) => [1, 2, 3, 4].map((n) => ({ pool, name: `${pool}-${round}-${n}` })));
    const services = await Promise.all(names.map(({ pool, name }) => site.deploy(name, asking({ pool }))));
    await restart();
    // Only the requests under watch may flush the neighbour cache: a flush drops the packets that wait for an answer.
    for (const service of services) {
      const [address] = await site.cluster.waitForAddresses(service.name, { timeoutMs: 60_000 });
      await eventually(() => request({ ...service, address: address! }), { timeoutMs: 60_000 });
    }
    for (const pool of POOLS) expect((await entriesOf(pool)).length).toBeGreaterThan(2);
    await Promise.all(names.map(({ name }) => site.remove(name)));
    await restart();
    await eventually(async () => expect(await Promise.all(POOLS.map(entriesOf))).toEqual(before), {
      timeoutMs: 60_000,
    });
  }
  const { sent, lost } = await traffic.stop();
  console.log(`${lost.length} of ${sent} requests were lost`);
  expect(lost).toEqual([]);
  expect(sent).toBeGreaterThan(0);
});
