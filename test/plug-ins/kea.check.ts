// examples/kea on a real Kea, with the built program and a real API server.
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { parseRange } from '../../src/addresses/range.ts';
import { webhook } from '../../src/providers/webhook/index.ts';
import { exampleConfig, exampleText } from '../demo/examples.ts';
import { createProvider, failureOf, orderOf, signal } from '../providers/contract.ts';
import { startCluster } from '../support/cluster.ts';
import { runPoolsync } from '../support/poolsync.ts';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { LOGIN, PRINTER, RANGE, startKea } from './kea.ts';
import { startScript } from './python.ts';

const PATIENCE = { timeoutMs: 45_000, intervalMs: 200 };
const env = { WEBHOOK_TOKEN: 'plug-in-secret' };
const mac = (last: number) => `00:00:5e:00:53:0${last}`;

let kea: Awaited<ReturnType<typeof startKea>>;
beforeEach(async () => void (kea = await startKea()));
afterEach(() => kea?.stop());

const startPlugIn = (more = {}) =>
  startScript(exampleText('kea/plugin.py'), {
    ...env,
    KEA_URL: kea.url,
    KEA_SUBNET_ID: '7',
    KEA_RANGE: RANGE,
    KEA_LOGIN: LOGIN,
    ...more,
  });
const connect = async (more = {}) =>
  createProvider(webhook, { type: 'webhook', url: (await startPlugIn(more)).url }, env).api;
const leased = async () => (await kea.leases()).map((lease) => lease['ip-address']).sort();

test('it keeps every rule of the check', async () => {
  const { url } = await startPlugIn();
  const { stdout } = await runPoolsync(['provider', 'check', url, '--yes', '-o', 'json'], { env });
  expect(JSON.parse(stdout).rules.filter(({ result }) => result !== 'ok')).toEqual([]);
  expect(await leased()).toEqual([]);
});

test("a Service's address is Kea's to nobody else, through restarts, until it is idle", async () => {
  const [cluster, plugIn] = await Promise.all([startCluster(), startPlugIn()]);
  onTestFinished(() => cluster.stop());
  const config = { ...exampleConfig('kea'), releaseGrace: '200ms', resync: '* * * * * *' };
  config.providers.dhcp.url = plugIn.url;
  config.pools[0].releaseAfter = '0';
  const poolsync = await cluster.poolsync(config, { env });
  await cluster.createService('web');
  const [address] = await cluster.waitForAddresses('web');
  expect(address).toBe('192.0.2.101');
  const [lease] = await kea.leases();
  expect(lease).toMatchObject({ 'ip-address': address, 'valid-lft': 2 ** 32 - 1 });
  expect(await kea.dhcp(mac(1), address)).toBe('192.0.2.102');

  await eventually(() => expect(kea.compactedLeases()).toContain(address));
  await kea.killServer();
  expect((await waitForEvent(cluster, 'ProviderFailing')).message).toContain('Kea');
  await Promise.all([plugIn.kill(), poolsync.kill()]);
  await kea.startServer();
  await cluster.poolsync({ ...config, leaderElection: false }, { env });
  await plugIn.start();
  expect(await kea.dhcp(mac(2), address)).toMatch(/^192\.0\.2\.10[2-7]$/);

  // The clients' leases are younger, and Kea's reclaiming has removed them.
  await eventually(async () => expect(await kea.leases()).toEqual([lease]), PATIENCE);
  expect(await cluster.addressesOf('web')).toEqual([address]);
  expect((await cluster.events()).map(({ reason }) => reason)).not.toContain('BlockLost');

  await cluster.deleteService('web');
  await eventually(async () => expect(await leased()).toEqual([]), PATIENCE);
  expect(await kea.dhcp(mac(3), address)).toBe(address);
}, 180_000);

test("it takes no client's or host's address, and two copies never take the same", async () => {
  await kea.command('lease4-add', { 'ip-address': '192.0.2.103', 'hw-address': '02:00:00:00:00:01', 'valid-lft': 600 });
  const copies = [await connect(), await connect()];
  for (const at of [PRINTER, '192.0.2.103', '192.0.2.99'].map(parseRange)) {
    expect((await failureOf(copies[0].order({ ...orderOf(1), at }, signal))).fault).toBe('exhausted');
  }
  await copies[0].release({ id: '02:00:00:00:00:01' }, signal);
  const blocks = await Promise.all([...copies, ...copies, ...copies].map((api) => api.order(orderOf(1), signal)));
  expect(new Set(blocks.map(({ cidr }) => cidr.first)).size).toBe(6);
  expect(await leased()).toEqual([1, 2, 3, 4, 5, 6, 7].map((last) => `192.0.2.10${last}`));
  expect((await failureOf(copies[0].order(orderOf(1), signal))).fault).toBe('exhausted');
  expect(await kea.dhcp(mac(1), '192.0.2.101')).toBe('');
});

test('a wrong login or subnet, or a server that is down, is named, and makes no block look gone', async () => {
  const api = await connect();
  const { id } = await api.order(orderOf(1), signal);
  expect((await failureOf((await connect({ KEA_LOGIN: 'a:b' })).get(id, signal))).fault).toBe('credentials');
  expect((await failureOf((await connect({ KEA_SUBNET_ID: '8' })).order(orderOf(1), signal))).message).toContain(
    'id 8',
  );
  await kea.killServer();
  expect((await failureOf(api.get(id, signal))).fault).toBe('unavailable');
  expect((await failureOf(api.order(orderOf(1), signal))).fault).toBe('unavailable');
});
