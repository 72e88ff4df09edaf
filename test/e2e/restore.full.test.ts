// What happens to a living install from outside: a bad edit, a restore, a second install.
import { expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const fixture = useCommands();
const PUBLIC = { name: 'public', provider: 'metal', blockSize: 1, releaseAfter: '0' };
const deletes = () => fixture.providerWrites().filter(({ method }) => method === 'DELETE');

test('after a bad edit the last good config stays in force, and nothing is released', async () => {
  const { cluster } = fixture;
  const good = fixture.config([PUBLIC]);
  const poolsync = await fixture.start(good);
  poolsync.setConfig(fixture.config([{ ...PUBLIC, minfree: 1 }]));
  expect((await waitForEvent(cluster, 'BadConfig')).message).toMatch(/write it as "minFree" \(line \d+\)/);
  expect((await poolsync.get('/readyz')).status).toBe(200);
  expect((await poolsync.get('/metrics')).body).toMatch(/"BadConfig".* 1$/m);

  await cluster.createService('web');
  await cluster.waitForAddresses('web');
  await cluster.deleteService('web');
  poolsync.setConfig({ ...good, target: { namespace: 'metalb-system' } });
  await eventually(() => expect(poolsync.output()).toMatch(/not in force: target: .*metalb-system/));
  expect(deletes()).toEqual([]);
  expect(await cluster.pool('public')).toBeDefined();

  poolsync.setConfig(good);
  await eventually(() => expect(deletes()).toHaveLength(1));
  expect((await poolsync.get('/metrics')).body).not.toMatch(/"BadConfig".* 1$/m);
  expect(poolsync.logs.filter(({ msg }) => msg === 'controller started')).toHaveLength(1);
});

test('an old ledger publishes no released block, and loses or doubles none', async () => {
  const { cluster, metal } = fixture;
  const lan = { name: 'lan', provider: 'lan', blockSize: 1, releaseAfter: '0' };
  const config = fixture.config([{ ...PUBLIC, maxAddresses: 2 }, lan]);
  const add = async (name: string) => {
    for (const pool of ['public', 'lan']) {
      await cluster.createService(`${name}-${pool}`, { annotations: { 'metallb.io/address-pool': pool } });
      await cluster.waitForAddresses(`${name}-${pool}`);
    }
  };
  const blocks = async () => (await fixture.ledger()).map(({ blocks }: Json) => blocks.map(({ cidr }: Json) => cidr));
  const entries = async () => (await cluster.pools()).map(({ spec }) => spec.addresses).reverse();

  const poolsync = await fixture.start(config);
  await add('early');
  const backup = (await cluster.configMap('poolsync-ledger')).data;
  await add('late');
  await Promise.all(['early-public', 'early-lan'].map(cluster.deleteService));
  const expected = [['198.18.0.1/32'], ['192.0.2.17/32']];
  await eventually(async () => expect(await blocks()).toEqual(expected));
  await poolsync.stop();

  await cluster.setConfigMap(backup, { name: 'poolsync-ledger' });
  const writes = fixture.providerWrites().length;
  const { stdout } = await fixture.settle(config);
  expect(stdout).not.toMatch(/"action":"(restore|publish|order)"/);
  expect([await blocks(), await entries()]).toEqual([expected, expected]);
  expect([fixture.providerWrites().length, metal.blocks().length]).toEqual([writes, 1]);
});

test('two installs with one provider and pool name keep to their own blocks', async () => {
  const { cluster, metal } = fixture;
  await cluster.createNamespace('second');
  const first = fixture.config([{ ...PUBLIC, minFree: 1 }]);
  const second = {
    ...first,
    target: { type: 'kube-vip', namespace: 'second', loadBalancerClass: 'example.com/second' },
  };
  const settle = async (config: Json) =>
    expect((await fixture.cli(['run', '--once'], config, {}, 'admin')).code).toBe(0);

  for (const config of [first, second]) await settle(config);
  await cluster.api.delete('/api/v1/namespaces/metallb-system/configmaps/poolsync-ledger');
  await settle(first);
  expect((await cluster.pool('public')).spec.addresses).toEqual(['198.18.0.0/32']);
  const { data } = await cluster.api.get('/api/v1/namespaces/second/configmaps/kubevip');
  expect(data).toEqual({ 'range-public': '198.18.0.1-198.18.0.1' });

  const { blocks } = await fixture.json(
    ['blocks', 'release', '--leftover', '--yes'],
    { ...second, pools: [] },
    {},
    'admin',
  );
  expect(blocks).toMatchObject([{ cidr: '198.18.0.1/32', result: 'released' }]);
  expect(metal.blocks().map(({ cidr }) => cidr)).toEqual(['198.18.0.0/32']);

  const sameNamespace = { ...first, target: { type: 'kube-vip', namespace: 'metallb-system' } };
  const refused = await fixture.cli(['run'], sameNamespace, {}, 'admin');
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('a target.namespace of its own') });
});

test('addresses that Services show are claimed while MetalLB is down', async () => {
  const { cluster } = fixture;
  await cluster.allocator.stop();
  const shown = { a: '192.0.2.24', b: '192.0.2.25', elsewhere: '203.0.113.9' };
  for (const [name, ip] of Object.entries(shown)) {
    await cluster.createService(name);
    const status = { loadBalancer: { ingress: [{ ip }] } };
    await cluster.api.patch(`/api/v1/namespaces/default/services/${name}/status`, { status });
  }
  await fixture.settle(fixture.config([{ name: 'lan', provider: 'lan', blockSize: 1 }]));
  await cluster.allocator.start();
  await eventually(async () => expect(await cluster.addressesOf('elsewhere')).toEqual(['192.0.2.16']));
  expect([await cluster.addressesOf('a'), await cluster.addressesOf('b')]).toEqual([[shown.a], [shown.b]]);
});
