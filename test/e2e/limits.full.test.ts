// Limits that show only with a real API server, or in the running program.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { scattered } from '../support/hoarding.ts';
import { scratchDir } from '../support/processes.ts';
import { makeCertificate } from '../support/providers/tls.ts';
import { eventually, sleep } from '../support/wait.ts';
import {
  cluster,
  createAll,
  entries,
  lanConfig,
  numbered,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster();

test('Services too large for one page of a list are all read, and named', async () => {
  const hoarders = numbered(12, 'hoarder');
  const annotations = { 'lbipam.cilium.io/ips': scattered().join() };
  await createAll(hoarders, () => ({ annotations, spec: { type: 'ClusterIP', externalIPs: scattered(17) } }));
  await cluster.createService('web');
  await cluster.poolsync(lanConfig());
  expect(await served('web')).toEqual(['192.0.2.64']);
  for (const name of hoarders) {
    expect(await warning(name, 'ServiceTooLarge')).toContain('more than 16 addresses in spec.externalIPs');
  }
  const lists = (await cluster.requests()).filter(({ verb, resource }) => verb === 'list' && resource === 'services');
  expect(lists.length).toBeGreaterThan(2);
});

test("no annotation raises a provider's cap", async () => {
  const metal = await useMetal();
  const settings = { provider: 'metal', 'max-addresses': '4096', 'min-free': '1000' };
  const annotations = Object.fromEntries(Object.entries(settings).map(([key, value]) => [`poolsync.io/${key}`, value]));
  await cluster.createPool('team', ['192.0.2.64/32'], { annotations });
  await metal.start({ providers: { metal: { ...metal.settings, maxAddresses: 8 } }, pools: [] });
  expect(await warning('team', 'CapReached')).toContain('its provider metal is 8');
  await eventually(async () => expect(await entries('team')).toHaveLength(2));
  expect(metal.sizes()).toEqual([8]);
});

/** A mutating webhook that puts back the addresses that a pool had before. Resolves to the function that removes it. */
async function undoWritesToPools() {
  const { key, cert } = await makeCertificate('127.0.0.1');
  const server = createServer({ key, cert }, async (incoming, outgoing) => {
    const { request, ...review } = (await json(incoming)) as Json;
    const patch = [{ op: 'add', path: '/spec/addresses', value: request.oldObject.spec.addresses }];
    const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const path = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
  const webhook = {
    name: 'undo.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, caBundle: btoa(cert) },
    rules: [{ apiGroups: ['metallb.io'], apiVersions: ['*'], resources: ['ipaddresspools'], operations: ['UPDATE'] }],
  };
  await cluster.api.create(path, { metadata: { name: 'undo' }, webhooks: [webhook] });
  const remove = () => cluster.api.delete(`${path}/undo`);
  onTestFinished(async () => {
    if (await cluster.api.find(`${path}/undo`)) await remove();
    server.close().closeAllConnections();
  });
  const probe = `/apis/metallb.io/v1beta1/namespaces/${cluster.namespace}/ipaddresspools/main?dryRun=All`;
  await eventually(async () => {
    const { spec } = await cluster.api.patch(probe, { spec: { addresses: ['192.0.2.0/24'] } });
    expect(spec.addresses).toEqual(await entries());
  });
  return remove;
}

test('a write that a webhook undoes backs off, and is made once the webhook is gone', async () => {
  await cluster.poolsync(lanConfig([{ blockSize: 1 }]));
  await serve('first');
  const removeWebhook = await undoWritesToPools();
  await cluster.clearRequests();
  await cluster.createService('second');
  expect(await warning('main', 'WriteFailed')).toContain('do not last');
  await sleep(2000);
  const writes = (await cluster.writes()).filter(({ resource }) => resource === 'ipaddresspools');
  // Five at once, and then at gaps that double from 50 ms to 10 s.
  expect(writes.length).toBeLessThan(15);
  await removeWebhook();
  expect(await served('second')).toEqual(['192.0.2.65']);
});

test('with the clock set back an hour, a failing provider is tried again, and listed on schedule', async () => {
  const scratch = scratchDir('clock');
  onTestFinished(scratch.remove);
  const preload = join(scratch.path, 'clock.cjs');
  writeFileSync(preload, `const { now } = Date; process.on('SIGUSR2', () => (Date.now = () => now() - 3_600_000));`);
  const metal = await useMetal();
  const env = { ...metal.env, NODE_OPTIONS: `--require ${JSON.stringify(preload)}` };
  metal.fail({ status: 503 });
  const poolsync = await cluster.poolsync({ ...metal.config, resync: '* * * * * *' }, { env });
  await cluster.createService('web');
  await warning('main', 'ProviderFailing');
  process.kill(poolsync.pid, 'SIGUSR2');
  metal.recover();
  expect(await served('web')).toHaveLength(1);
  const before = metal.requests.length;
  await eventually(() => expect(metal.requests.length).toBeGreaterThan(before + 1));
});
