// Follows docs/moving-from-cpem.md, taking its commands and files from the page itself.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { realMetalLb } from '../support/allocators/real.ts';
import { keyOf } from '../support/api.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { cloudConfig, CPEM_LABELS, CPEM_USAGE_TAG, createMetalNode, imitateCpem, startCpem } from '../support/cpem.ts';
import { type EquinixMetalSimulator, startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually } from '../support/wait.ts';

const { CPEM, METALLB_CONTROLLER, POOLSYNC_BIN = 'dist/poolsync.js' } = process.env;
const PAGE = readFileSync(new URL('../../docs/moving-from-cpem.md', import.meta.url), 'utf8');
const SERVICES = ['default/web', 'default/api', 'shop/web'];

let cluster: Cluster;
let metal: EquinixMetalSimulator;

beforeAll(async () => void (cluster = await startCluster()));
beforeEach(async () => void (metal = await startEquinixMetal()));
afterEach(() => cluster.reset().then(metal.stop));
afterAll(() => cluster?.stop());

const codeWith = (words: string) =>
  [...PAGE.matchAll(/^```\w+\n([^]*?)^```/gm)].map(([, code]) => code).find((code) => code.includes(words));

async function runCommandsWith(words: string) {
  const env = {
    PATH: `${dirname(cluster.kubectl)}:${dirname(process.execPath)}:${process.env.PATH}`,
    HOME: cluster.dir,
    KUBECONFIG: cluster.kubeconfig,
  };
  const script = `poolsync() { (cd "${process.cwd()}"; node "${POOLSYNC_BIN}" "$1" "$2" "$HOME/$3"); }\n${codeWith(words)}`;
  await promisify(execFile)('sh', ['-ec', script], { env, cwd: cluster.dir });
}

async function runCpem(loadBalancer?: string) {
  const cpem = await startCpem(cluster, metal, { loadBalancer });
  onTestFinished(cpem.stop);
  return cpem;
}

async function makeWithRealCpem() {
  const cpem = await runCpem();
  for (const [index, service] of SERVICES.entries()) {
    await cluster.createService(service);
    await eventually(async () =>
      expect((await cluster.advertisements('bgp'))[0].spec.ipAddressPools).toHaveLength(index + 1),
    );
    await cluster.waitForAddresses(service);
  }
  await cpem.stop();
}

/** The stand-in has no webhook, so stopping it is the same. */
async function whileWebhookOnly(work: () => Promise<unknown>) {
  await cluster.allocator.stop();
  let webhook;
  if (METALLB_CONTROLLER) {
    const wrapper = join(cluster.dir, 'webhook-only');
    writeFileSync(wrapper, `#!/bin/sh\nexec "${METALLB_CONTROLLER}" "$@" --webhook-mode=onlywebhook\n`, {
      mode: 0o700,
    });
    webhook = realMetalLb(wrapper, { controlPlane: cluster, namespace: cluster.namespace });
    await webhook.start();
  }
  await work().finally(() => webhook?.stop());
  await cluster.allocator.start();
}

/** Returns a reader of every address that each Service has shown from now on, with "" for none. */
async function watchAddresses(services: string[]) {
  for (const service of services) await cluster.waitForAddresses(service);
  const history = Object.fromEntries(services.map((service) => [service, []]));
  const watch = await cluster.api.watch('/api/v1/services', (service) => {
    const shown = service && history[keyOf(service)];
    if (shown && shown.at(-1) !== cluster.addressesIn(service).join()) shown.push(cluster.addressesIn(service).join());
  });
  onTestFinished(watch.stop);
  return () => structuredClone(history);
}

async function startPoolsync() {
  const { uid } = (await cluster.api.get('/api/v1/namespaces/kube-system')).metadata;
  const config = parse(codeWith('adoptTags').replace('CLUSTER_UID', uid));
  config.providers.metal.cloudConfigFile = join(cluster.dir, 'cloud-sa.json');
  writeFileSync(config.providers.metal.cloudConfigFile, cloudConfig(metal, { 'base-url': metal.url }));
  writeFileSync(join(cluster.dir, 'poolsync.yaml'), JSON.stringify(config));
  const poolsync = await cluster.poolsync(config);
  await eventually(async () =>
    expect((await cluster.events()).filter(({ reason }) => reason === 'Adopted')).toHaveLength(SERVICES.length),
  );
  return poolsync;
}

const poolNames = async () => (await cluster.pools()).map(({ metadata }) => metadata.name);
const waitForPoolOf = (service: string, pool: string) =>
  eventually(async () =>
    expect((await cluster.service(service)).metadata.annotations['metallb.io/ip-allocated-from-pool']).toBe(pool),
  );

test('no Service loses its address on the documented move', { timeout: 240_000 }, async () => {
  if (CPEM) await createMetalNode(cluster, 'node-a').then(makeWithRealCpem);
  else await imitateCpem(cluster, metal, SERVICES);
  const cidrs = metal.blocks().map(({ cidr }) => cidr);
  metal.seed({ size: 1, tags: [CPEM_USAGE_TAG, 'cluster=another'] });
  // For an address that its owner chose, CPEM makes a pool and no reservation.
  await cluster.createPool('default.chosen', ['203.0.113.7/32'], { labels: CPEM_LABELS, spec: { autoAssign: false } });
  await cluster.createService('chosen', { spec: { loadBalancerIP: '203.0.113.7' } });
  const history = await watchAddresses([...SERVICES, 'default/chosen']);
  const [before, reservations] = [history(), structuredClone(metal.blocks())];

  const nodesOnly = CPEM ? await runCpem('') : undefined;
  await runCommandsWith('finalizers');
  for (const service of SERVICES) expect((await cluster.service(service)).metadata.finalizers).toBeUndefined();

  await cluster.api.apply(parse(codeWith('kind: BGPAdvertisement')));
  await runCommandsWith('delete bgpadvertisement');

  const poolsync = await startPoolsync();
  expect(await poolNames()).toEqual(['default.api', 'default.chosen', 'default.web', 'shop.web']);

  await whileWebhookOnly(async () => {
    await runCommandsWith('adopted.txt');
    await eventually(async () => expect((await cluster.pool('public'))?.spec.addresses.sort()).toEqual(cidrs));
  });
  for (const service of SERVICES) await waitForPoolOf(service, 'public');
  expect(await poolNames()).toEqual(['default.chosen', 'public']);
  expect(history()).toEqual(before);
  expect(metal.blocks()).toEqual(reservations);
  expect(await cluster.advertisements('l2')).toEqual([]);

  if (CPEM) {
    await Promise.all([poolsync.stop(), nodesOnly.stop()]);
    await whileWebhookOnly(async () => {
      await cluster.deletePool('public');
      // CPEM retries for ever on a Service that has no reservation.
      await cluster.deleteService('chosen');
      await runCpem();
      await eventually(async () => expect(await poolNames()).toHaveLength(SERVICES.length + 1));
    });
    for (const service of SERVICES) await waitForPoolOf(service, service.replace('/', '.'));
    expect(history()).toEqual(before);
    expect(metal.blocks()).toEqual(reservations);
  }
});

test("a deleted Service's address joins our pool once CPEM's pool is gone, and others can be renumbered", async () => {
  await imitateCpem(cluster, metal, SERVICES);
  const [address] = await cluster.waitForAddresses('web');
  await runCommandsWith('finalizers');
  // Had poolsync seen it hold the address by request, that would wait releaseAfter for its return.
  await cluster.deleteService('web');
  await startPoolsync();
  await cluster.deletePool('default.web');
  await eventually(async () => expect((await cluster.pool('public'))?.spec.addresses).toEqual([`${address}/32`]));
  await cluster.createService('new');
  expect(await cluster.waitForAddresses('new')).toEqual([address]);
  expect(metal.blocks()).toHaveLength(SERVICES.length);

  await cluster.createPool('elsewhere', ['192.0.2.8/30']);
  const annotations = { 'metallb.io/address-pool': 'elsewhere' };
  await cluster.patchService('api', { metadata: { annotations }, spec: { loadBalancerIP: null } });
  await eventually(async () => expect(await cluster.addressesOf('api')).toEqual(['192.0.2.8']));
});

test("deleting CPEM's pool while MetalLB allocates clears the address, as the page warns", async () => {
  await imitateCpem(cluster, metal, SERVICES);
  const history = await watchAddresses(['default/web']);
  await cluster.deletePool('default.web');
  await eventually(() => expect(history()['default/web']).toEqual(['198.18.0.0', '']));
});

test.runIf(CPEM)('the imitation equals what the real CPEM makes (needs CPEM)', { timeout: 120_000 }, async () => {
  async function leftBehind() {
    for (const service of SERVICES) await cluster.waitForAddresses(service);
    const objects = [...(await cluster.pools()), ...(await cluster.advertisements('bgp'))];
    const services = await Promise.all(SERVICES.map(cluster.service));
    return {
      objects: objects.map(({ metadata: { name, labels }, spec }) => ({ name, labels, spec })),
      services: services.map(({ metadata, spec }) => [metadata.finalizers, spec.loadBalancerIP]),
      reservations: metal.blocks().map(({ cidr, tags, type, metro }) => ({ cidr, tags, type, metro })),
    };
  }
  await makeWithRealCpem();
  const real = await leftBehind();
  await cluster.reset().then(metal.stop);
  metal = await startEquinixMetal();
  await imitateCpem(cluster, metal, SERVICES);
  expect(await leftBehind()).toEqual(real);
});
