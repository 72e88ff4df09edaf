// Each provider, through the built program, on each target.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { cloudConfig } from '../support/cpem.ts';
import { isWrite, loseReply, startFaultProxy } from '../support/fault-proxy.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { entriesOf, poolConfig, rangeOn, waitForEntries, waitForEvent } from '../support/supply.ts';
import { eventually, sleep } from '../support/wait.ts';

let cluster: Cluster;

async function started<Simulator extends { stop(): Promise<void> }>(starting: Promise<Simulator>) {
  const simulator = await starting;
  onTestFinished(() => simulator.stop());
  return simulator;
}

/** Such as `POST /projects/ID/ips`. Tokens and tag names are left out. */
const writesTo = ({ requests }) =>
  requests
    .filter(({ method, path }) => method !== 'GET' && !/token|tag-manager/.test(path))
    .map(({ method, path }) => `${method} ${path.replace(/^\/\w+\/v1/, '').replace(/[0-9a-f-]{24,}/g, 'ID')}`);

async function releaseAll(simulator, ...services: string[]) {
  for (const service of services) await cluster.deleteService(service);
  await eventually(() => expect(simulator.blocks()).toEqual([]), { timeoutMs: 30_000 });
  expect(await entriesOf(cluster)).toEqual([]);
}

describe.each(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeAll(async () => void (cluster = await startCluster({ target })));
  afterEach(() => cluster.reset());
  afterAll(() => cluster?.stop());

  test.each([
    ['public', {}, { type: 'public_ipv4', metro: 'da' }],
    ['global', { addressType: 'global' }, { type: 'global_ipv4', metro: undefined }],
  ])('Equinix Metal: a %s block is ordered with our tags, and released', async (_, settings, reservation) => {
    const metal = await started(startEquinixMetal());
    await cluster.createService('web');
    await cluster.poolsync(poolConfig({ ...metal.settings, ...settings }), { env: metal.env });
    expect(await cluster.waitForAddresses('web')).toEqual([target === 'metallb' ? '198.18.0.0' : '198.18.0.1']);
    const { uid } = (await cluster.api.get('/api/v1/namespaces/kube-system')).metadata;
    const tags = ['usage=poolsync', `cluster=${uid}`, 'pool=global', expect.stringMatching(/^order=/)];
    expect(metal.blocks()).toMatchObject([{ ...reservation, size: 4, tags }]);
    await releaseAll(metal, 'web');
    expect(writesTo(metal)).toEqual(['POST /projects/ID/ips', 'DELETE /ips/ID']);
  });

  test('Equinix Metal: with a VLAN, a gateway comes before the addresses and goes before the block', async () => {
    const metal = await started(startEquinixMetal());
    const isGateway = ({ method, path }) => method === 'POST' && path.endsWith('/metal-gateways');
    metal.fail({ status: 503, only: isGateway });
    await cluster.createService('web');
    await cluster.poolsync(poolConfig({ ...metal.settings, vlan: 1001 }), { env: metal.env });
    await eventually(() => expect(metal.requests.find(isGateway)?.status).toBe(503));
    expect(await entriesOf(cluster)).toEqual([]);

    metal.recover();
    expect(await cluster.waitForAddresses('web', { timeoutMs: 30_000 })).toEqual(['198.18.0.2']);
    expect(await entriesOf(cluster)).toEqual(['198.18.0.2-198.18.0.6']);
    expect(metal.blocks()).toMatchObject([{ size: 8, gateway: { vlan: 1001 } }]);
    await releaseAll(metal, 'web');
    expect(writesTo(metal).filter((write) => write !== 'POST /projects/ID/metal-gateways')).toEqual([
      'POST /projects/ID/ips',
      'DELETE /metal-gateways/ID',
      'DELETE /ips/ID',
    ]);
  });

  test('phoenixNAP: a block is published only once assigned, and detached before it is deleted', async () => {
    const pnap = await started(startPhoenixNap({ readsToSettle: 0 }));
    const isAssignment = ({ method, path }) => method === 'POST' && path.includes('/public-networks/');
    pnap.controls.onRequest = (request) => void (isAssignment(request) && (pnap.controls.readsToSettle = Infinity));
    await cluster.createService('web');
    await cluster.poolsync(poolConfig(pnap.settings), { env: pnap.env });
    await eventually(() => expect(pnap.blocks()[0]).toSatisfy((block) => block?.reads >= 2));
    expect(pnap.blocks()).toMatchObject([{ size: 8, status: 'assigning' }]);
    expect(await entriesOf(cluster)).toEqual([]);

    pnap.controls.readsToSettle = 0;
    expect(await cluster.waitForAddresses('web')).toEqual(['198.19.0.2']);
    expect(await entriesOf(cluster)).toEqual(['198.19.0.2-198.19.0.6']);
    await releaseAll(pnap, 'web');
    expect(writesTo(pnap)).toEqual([
      'POST /ip-blocks',
      'POST /public-networks/ID/ip-blocks',
      'DELETE /public-networks/ID/ip-blocks/ID',
      'DELETE /ip-blocks/ID',
    ]);
  });

  test('phoenixNAP: the tenth block of a network is bought, and the eleventh is not', async () => {
    const pnap = await started(startPhoenixNap({ readsToSettle: 0 }));
    for (let count = 0; count < 9; count++) pnap.seed();
    for (const name of 'abcdef') await cluster.createService(name);
    await cluster.poolsync(poolConfig(pnap.settings, { maxBlockSize: 8 }), { env: pnap.env });
    await waitForEntries(cluster, ['198.19.0.74-198.19.0.78']);
    expect((await waitForEvent(cluster, 'ProviderExhausted')).message).toMatch(/\b(10|ten)\b/);
    expect(pnap.requests.filter(({ isCreate }) => isCreate)).toHaveLength(1);
  });

  test('static: a block is carved, listed as ours, and released once', async () => {
    const config = poolConfig({ type: 'static', ranges: ['10.0.0.16/28'] });
    await cluster.createService('web');
    const poolsync = await cluster.poolsync(config);
    expect(await cluster.waitForAddresses('web')).toEqual(['10.0.0.16']);
    expect(await entriesOf(cluster)).toEqual([rangeOn(cluster, '10.0.0.16/30')]);
    const blocks = async () =>
      JSON.parse((await cluster.cli(['status', '-o', 'json'], { config })).stdout).pools[0].blocks;
    expect(await blocks()).toMatchObject([{ cidr: '10.0.0.16/30', origin: 'carved' }]);

    await cluster.deleteService('web');
    await waitForEvent(cluster, 'Released');
    await poolsync.stop();
    await cluster.clearRequests();
    expect(await cluster.cli(['run', '--once'], { config })).toMatchObject({ code: 0 });
    expect(await cluster.writes()).toEqual([]);
    expect(await entriesOf(cluster)).toEqual([]);
  });

  if (target !== 'metallb') return;

  test("Equinix Metal: CPEM's cloud-sa.json is all that it needs", async () => {
    const metal = await started(startEquinixMetal());
    const cloudConfigFile = join(cluster.dir, 'cloud-sa.json');
    const more = { metro: 'SV', loadbalancer: 'metallb:///', eipTag: 'api', 'base-url': metal.url };
    writeFileSync(cloudConfigFile, cloudConfig(metal, more));
    await cluster.createService('web');
    const poolsync = await cluster.poolsync(poolConfig({ type: 'equinix-metal', cloudConfigFile }));
    await cluster.waitForAddresses('web');
    expect(metal.blocks()).toMatchObject([{ metro: 'sv' }]);
    expect(poolsync.output()).not.toContain(metal.env.METAL_API_KEY);
  });

  test('static: when the reply to the write that records a block is lost, there is still one block', async () => {
    const proxy = await startFaultProxy(cluster);
    onTestFinished(proxy.stop);
    await cluster.poolsync(poolConfig({ type: 'static', ranges: ['10.0.0.16/28'] }), {
      env: { KUBECONFIG: proxy.kubeconfig },
    });
    const isLedgerWrite = (request) => isWrite(request) && request.url.pathname.includes('/configmaps');
    const earlier = proxy.seen.length;
    proxy.inject(isLedgerWrite, loseReply);
    await cluster.createService('web');
    expect(await cluster.waitForAddresses('web')).toEqual(['10.0.0.16']);
    expect(proxy.seen.slice(earlier).some(isLedgerWrite)).toBe(true);
    expect(await entriesOf(cluster)).toEqual(['10.0.0.16/30']);
  });

  test("static: others' and excluded addresses are refused, and full ranges are reported without a loop", async () => {
    await cluster.createPool('theirs', ['10.0.0.16/31'], { spec: { autoAssign: false } });
    await cluster.createService('pinned', { spec: { loadBalancerIP: '10.0.0.19' } });
    await cluster.createService('a');
    await cluster.poolsync(poolConfig({ type: 'static', ranges: ['10.0.0.16/30'], exclude: ['10.0.0.19'] }));
    expect(await cluster.waitForAddresses('a')).toEqual(['10.0.0.18']);
    await cluster.createService('b');
    await eventually(async () => {
      expect((await cluster.events('pinned')).at(-1)?.message).toContain('10.0.0.19 cannot be had');
      expect((await cluster.events('b')).at(-1)?.reason).toBe('Exhausted');
      expect(JSON.stringify((await cluster.configMap('poolsync-status')).data)).toContain('Exhausted');
    });
    await cluster.clearRequests();
    await sleep(1000);
    expect((await cluster.writes()).filter(({ resource }) => resource !== 'events')).toEqual([]);
    expect(await entriesOf(cluster)).toEqual(['10.0.0.18/32']);
  });
});
