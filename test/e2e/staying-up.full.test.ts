// An edit, a restart or one refusal stops nothing else.
import { expect, test } from 'vitest';
import { eventually, sleep } from '../support/wait.ts';
import { cluster, lanConfig, serve, served, useCluster, useMetal, warning } from './metallb-fixture.ts';

useCluster();

const starts = (poolsync) => poolsync.logs.filter(({ msg }) => msg === 'controller started').length;
const restarted = (poolsync) => eventually(() => expect(starts(poolsync)).toBe(2));
const isDelete = ({ method }) => method === 'DELETE';

test('a restart during a bad edit goes on with the last good config, and releases nothing', async () => {
  const metal = await useMetal({ blockSize: 1, releaseAfter: '0' });
  const good = { ...metal.config, releaseGrace: '0s', listen: '127.0.0.1:0' };
  const secret = 'apiVersion: v1\nkind: Secret\nstringData: {key: s3cret}\n---\n';
  const first = await cluster.poolsync(secret + JSON.stringify(good), { env: metal.env });
  await serve('a');
  await first.kill();
  expect(JSON.stringify(await cluster.configMap('poolsync-last-good-config'))).not.toContain('s3cret');

  const bad = { ...good, leaderElection: false, pools: [{ ...good.pools[0], minfree: 1 }] };
  expect((await cluster.cli(['run', '--once'], { config: bad, env: metal.env })).code).toBe(2);
  await cluster.api.delete('/apis/coordination.k8s.io/v1/namespaces/metallb-system/leases/poolsync');
  const second = await cluster.poolsync(bad, { env: metal.env });
  await serve('b');
  await cluster.deleteService('a');
  expect(await warning('poolsync-ledger', 'BadConfig')).toContain('minfree');
  await sleep(1500);
  expect(metal.sizes()).toEqual([1, 1]);
  second.setConfig(good);
  await eventually(() => expect(metal.sizes()).toEqual([1]));
});

test('an order that is under way during an edit is answered to the next controller', async () => {
  // The block is never listed, so only the reply can bring it.
  const metal = await useMetal({}, { listLagMs: 3_600_000 });
  const poolsync = await metal.start();
  const held = metal.holdNextCreate('on release');
  await cluster.createService('web');
  await held.arrived;
  poolsync.setConfig({ ...metal.config, releaseGrace: '3m' });
  await restarted(poolsync);
  held.release();
  await served('web');
  expect([metal.orders().length, metal.sizes()]).toEqual([1, [4]]);
});

test('an edit while the API server is down takes effect when it is back', { timeout: 120_000 }, async () => {
  const poolsync = await cluster.poolsync(lanConfig());
  await cluster.stopApiServer();
  poolsync.setConfig(lanConfig([{}], { ranges: '198.51.100.16/28' }));
  await sleep(4500);
  await cluster.startApiServer();
  await eventually(() => expect(starts(poolsync)).toBe(2), { timeoutMs: 60_000 });
  expect(await serve('web')).toEqual(['198.51.100.16']);
});

test.for([403, 500])('a release that gets %i holds back no order', async (status) => {
  const metal = await useMetal({ blockSize: 1, releaseAfter: '0' });
  await metal.start({ releaseGrace: '0s' });
  metal.fail({ status, only: isDelete, retryAfter: 600 });
  await serve('a');
  await cluster.deleteService('a');
  await eventually(() => expect(metal.requests.filter(isDelete)).toHaveLength(1));
  await warning('main', status === 403 ? 'ProviderRefused' : 'ProviderFailing');
  await Promise.all([serve('b'), serve('c')]);
  expect(metal.requests.filter(isDelete)).toHaveLength(1);
});
