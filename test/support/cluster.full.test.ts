import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createApi } from './api.ts';
import { POOLSYNC_USER } from './audit.ts';
import { startCluster, type Cluster } from './cluster.ts';

let cluster: Cluster;
beforeAll(async () => void (cluster = await startCluster()));
beforeEach(() => cluster.reset());
afterAll(() => cluster?.stop());

function clientOf(kubeconfig: string) {
  const { token } = parse(readFileSync(kubeconfig, 'utf8')).users[0].user;
  return createApi({ url: cluster.url, ca: readFileSync(cluster.caFile, 'utf8'), token });
}

test("the request log holds poolsync's requests and not the test's", async () => {
  const api = clientOf(cluster.poolsyncKubeconfig);
  await cluster.createService('a');
  await api.list('/api/v1/services');
  await api.create('/api/v1/namespaces/metallb-system/configmaps', { metadata: { name: 'ledger' } });
  await api.create('/apis/coordination.k8s.io/v1/namespaces/metallb-system/leases', { metadata: { name: 'lease' } });
  expect((await cluster.requests()).map(({ resource }) => resource)).toEqual(['services', 'configmaps', 'leases']);
  expect(await cluster.writes()).toMatchObject([{ verb: 'create', resource: 'configmaps', name: 'ledger', code: 201 }]);
  await cluster.reset();
  expect(await cluster.requests()).toEqual([]);
  expect(await cluster.service('a')).toBeUndefined();
  expect(await cluster.configMap('ledger')).toBeUndefined();
});

test('commands run as the shipped ServiceAccount, unless a test asks for an administrator', async () => {
  const users = async () => new Set((await cluster.requests()).map(({ user }) => user));
  expect(await cluster.cli(['status'])).toMatchObject({ code: 0 });
  expect(await users()).toEqual(new Set(['system:serviceaccount:metallb-system:poolsync']));
  await cluster.clearRequests();
  expect(await cluster.cli(['status'], { as: 'admin' })).toMatchObject({ code: 0 });
  expect(await users()).toEqual(new Set([POOLSYNC_USER]));
});

test('a ServiceAccount has only the rights bound to it', async () => {
  await cluster.api.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'unbound' } });
  const api = clientOf(await cluster.kubeconfigFor('default', 'unbound'));
  await expect(api.list('/api/v1/services')).rejects.toMatchObject({ status: 403 });
  expect(await cluster.requests()).toMatchObject([{ user: 'system:serviceaccount:default:unbound', code: 403 }]);
});

test('pools get their defaults, and outlast a restart of the API server, as does the allocator', async () => {
  expect((await cluster.createPool('p', ['10.0.0.4/30'])).spec.autoAssign).toBe(true);
  await cluster.stopApiServer();
  await expect(cluster.pools()).rejects.toThrow();
  await cluster.startApiServer();
  await cluster.createService('a');
  expect(await cluster.waitForAddresses('a', { timeoutMs: 45_000 })).toEqual(['10.0.0.4']);
});
