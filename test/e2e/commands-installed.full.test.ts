// The commands as they are run from a laptop: with a kubeconfig, and no config file or provider key.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import type { Json } from '../support/api.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const it = useCommands();
const PUBLIC = { name: 'public', provider: 'metal', blockSize: 1, maxAddresses: 3 };

const fromLaptop = (...args: string[]) => it.cluster.cli(args, { config: undefined, as: 'admin' });
const json = async (...args: string[]) => JSON.parse((await fromLaptop(...args, '-o', 'json')).stdout);
const deleteStatus = () => it.cluster.api.delete('/api/v1/namespaces/metallb-system/configmaps/poolsync-status');

/** Of a person who may read everything, and write nothing. */
async function readersKubeconfig() {
  const { api, dir, kubeconfig } = it.cluster;
  const apiGroup = 'rbac.authorization.k8s.io';
  const named = { apiVersion: `${apiGroup}/v1`, metadata: { name: 'reader' } };
  const [roleRef, user] = ['ClusterRole', 'User'].map((kind) => ({ apiGroup, kind, name: 'reader' }));
  await api.apply(
    { ...named, kind: 'ClusterRole', rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch'] }] },
    { ...named, kind: 'ClusterRoleBinding', roleRef, subjects: [user] },
  );
  const document = parse(readFileSync(kubeconfig, 'utf8'));
  document.users[0].user.as = 'reader';
  writeFileSync(join(dir, 'reader'), stringify(document));
  return join(dir, 'reader');
}

async function install(namespace: string, name: string, config: Json, labels?: Json) {
  await it.cluster.createNamespace(namespace);
  const data = { 'config.yaml': stringify(config) };
  await it.cluster.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name, labels }, data });
}

test("status, usage and doctor go by the controller's word, though its config is a file", async () => {
  const { cluster } = it;
  const poolsync = await it.start(it.config([PUBLIC]));
  for (const name of ['mail/smtp', 'shop/web', 'shop/api']) {
    await cluster.createService(name);
    await cluster.waitForAddresses(name);
  }
  await cluster.createService('blog/web');
  expect((await waitForEvent(cluster, 'CapReached')).message).toContain('Namespace shop holds the most.');
  expect(await waitForEvent(cluster, 'Ordered')).toMatchObject({ count: 3 });

  const [status, usage, doctor] = await Promise.all([
    json('status'),
    fromLaptop('usage', '-n', 'shop', '-o', 'csv'),
    json('doctor'),
  ]);
  const expected = {
    pools: [{ name: 'public', state: 'managed', maxAddresses: 3, monthlyCost: 10.8, usage: [{ used: 3 }] }],
    waiting: [{ service: 'blog/web', cause: 'CapReached' }],
    problems: [],
  };
  expect(status).toMatchObject({ ...expected, controller: { state: 'reporting', changedAt: expect.any(String) } });
  expect(usage.stdout.split('\n')).toEqual([
    'namespace,service,address,pool,block,provider,addresses,monthlyCost,heldBack,until',
    'shop,api,198.18.0.2,public,198.18.0.2/32,metal,1,3.6,,',
    'shop,web,198.18.0.1,public,198.18.0.1/32,metal,1,3.6,,',
    '',
  ]);
  expect(new Set(status.pools[0].blocks.map(({ state }) => state))).toEqual(new Set(['published']));
  expect(doctor.summary.failed).toBe(0);
  const asReader = await cluster.cli(['doctor'], { config: undefined, env: { KUBECONFIG: await readersKubeconfig() } });
  expect(asReader).toMatchObject({ code: 0, stdout: expect.stringMatching(/warning .* User reader may not /) });

  await deleteStatus();
  await eventually(async () => expect(await cluster.configMap('poolsync-status')).toBeDefined());
  await poolsync.kill();
  const spec = { renewTime: new Date(Date.now() - 60_000).toISOString().replace('Z', '000Z') };
  await cluster.api.patch('/apis/coordination.k8s.io/v1/namespaces/metallb-system/leases/poolsync', { spec });
  expect(await json('status')).toMatchObject({ ...expected, controller: { state: 'stopped' } });

  // With neither config nor status, the ledger still tells which pools were managed.
  await deleteStatus();
  expect(await json('status')).toMatchObject({ pools: [{ name: 'public', state: 'managed' }], problems: [] });
});

test('a command finds the installed config, and asks for a choice between two', async () => {
  const pnap = await startPhoenixNap();
  onTestFinished(pnap.stop);
  const config = { providers: { pnap: pnap.settings }, pools: [{ name: 'public', provider: 'pnap', minFree: 1 }] };
  await install('metallb-system', 'poolsync', config);
  expect(await it.cluster.cli(['run', '--once'], { config: undefined, env: pnap.env })).toMatchObject({ code: 0 });
  expect(pnap.blocks()).toHaveLength(1);
  const { checks, summary } = await json('doctor');
  expect(checks[0].message).toBe('configmap:metallb-system/poolsync is valid.');
  expect(checks).toContainEqual(expect.objectContaining({ check: 'providers', status: 'skipped' }));
  expect(summary.failed).toBe(0);

  await install('kube-system', 'poolsync', config);
  const twice = await fromLaptop('plan');
  expect(twice).toMatchObject({ code: 2, stderr: expect.stringContaining('configmap:kube-system/poolsync') });
});

test("a config in another namespace gets the caller's credentials only if an administrator installed it", async () => {
  const labels = { 'app.kubernetes.io/part-of': 'poolsync' };
  await install('addresses', 'renamed', it.config([PUBLIC]), labels);
  expect((await json('status')).pools).toMatchObject([{ name: 'public' }]);
  expect(await fromLaptop('blocks', 'list')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--config configmap:addresses/renamed'),
  });
  expect(it.metal.requests).toEqual([]);

  const apiGroup = 'rbac.authorization.k8s.io';
  await it.cluster.api.apply({
    apiVersion: `${apiGroup}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'renamed', labels },
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'renamed' },
    subjects: [{ kind: 'ServiceAccount', namespace: 'addresses', name: 'renamed' }],
  });
  onTestFinished(async () => void (await it.cluster.api.delete(`/apis/${apiGroup}/v1/clusterrolebindings/renamed`)));
  expect((await json('doctor')).checks[0].message).toBe('configmap:addresses/renamed is valid.');
});

test('a refused order that is being tried again still shows the refusal', async () => {
  const { cluster, metal } = it;
  metal.fail({ status: 422, message: 'Account is suspended', times: 1, only: ({ isCreate }) => isCreate });
  const retry = metal.holdNextCreate();
  onTestFinished(retry.release);
  await cluster.createService('web');
  await it.start(it.config([{ ...PUBLIC, minFree: 1, blockSize: 2 }]));
  await retry.arrived;
  const refusal = { cause: 'ProviderRefused', message: expect.stringContaining('suspended') };
  expect(await json('status')).toMatchObject({ waiting: [refusal], problems: [refusal] });
});

test("doctor finds a Node's address, and says where its caller may not look", async () => {
  const { cluster } = it;
  const status = { addresses: [{ type: 'InternalIP', address: '192.0.2.20' }] };
  await cluster.api.create('/api/v1/nodes', { metadata: { name: 'a' }, status });
  onTestFinished(async () => void (await cluster.api.delete('/api/v1/nodes/a')));
  const found = async (as?: 'admin') =>
    (await it.json(['doctor'], it.config([PUBLIC]), {}, as)).checks
      .filter(({ check }: Json) => check === 'cluster-addresses')
      .map((each: Json) => `${each.status} ${each.message}`)
      .join('\n');
  const [admin, own] = await Promise.all([found('admin'), found()]);
  expect(admin).toMatch(/^warning 192.0.2.20 lies in the ranges of provider lan.*Node a, so poolsync skips it\.$/);
  expect(own).toMatch(/^warning 192.0.2.20 .*\nskipped .*cannot list daemonsets/);
});
