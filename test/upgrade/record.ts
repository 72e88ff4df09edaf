// npx tsx test/upgrade/record.ts CHECKOUT NAME
// Runs the release that is built in CHECKOUT, and saves what it wrote in fixtures/NAME.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { startEquinixMetal, type EquinixMetalSimulator } from '../support/providers/equinix-metal.ts';
import { eventually } from '../support/wait.ts';
import { clusterIdOf, FIXTURES, ledgerOf, serve, type Snapshot } from './snapshot.ts';

const [checkout, name] = process.argv.slice(2);
assert(checkout && name, 'Usage: npx tsx test/upgrade/record.ts CHECKOUT NAME');
process.env.POOLSYNC_BIN = join(checkout, 'dist/poolsync.js');

/** Leaves a block of every kind, in use, one that drains and one that is idle. Returns the config. */
async function play(cluster: Cluster, metal: EquinixMetalSimulator) {
  const isMetalLb = cluster.target === 'metallb';
  const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/block-size': '2' };
  if (isMetalLb) await cluster.createPool('global', ['203.0.113.7/32'], { annotations });
  else await cluster.setConfigMap({ 'range-global': '203.0.113.7-203.0.113.7' }, { annotations });
  metal.seed({ size: 4, tags: ['k8s-lb'] });

  const bgp = isMetalLb && { advertise: 'bgp', advertisement: { communities: ['65000:1'] } };
  const config = {
    providers: { lan: { type: 'static', ranges: ['192.0.2.16/28'] }, metal: metal.settings },
    pools: [
      { name: 'blog', provider: 'lan', minFree: 1, addresses: ['203.0.113.32/32'] },
      { name: 'shop', provider: 'metal', minFree: 1, blockSize: 2, ...bgp },
      { name: 'partner', provider: 'metal', adoptTags: ['k8s-lb'], maxAddresses: 0 },
      { name: 'moved', provider: 'lan', minFree: 1 },
    ],
  };
  const poolsync = await cluster.poolsync(config, { env: metal.env, as: 'admin' });
  await eventually(async () => {
    const keys = Object.keys((await cluster.configMap())?.data ?? {});
    assert.equal((isMetalLb ? await cluster.pools() : keys).length, 5);
  });
  for (const service of ['global/dns', 'global/mail', 'blog/web', 'partner/api', 'moved/web', 'shop/web', 'shop/sale'])
    await serve(cluster, ...(service.split('/') as [string, string]));

  // minFree orders a second block for the shop, which is idle once the sale is over.
  const blocksOf = async (name: string) =>
    (await ledgerOf(cluster)).pools.find((pool: Json) => pool.name === name).blocks;
  await eventually(async () => assert.equal((await blocksOf('shop')).length, 2));
  Object.assign(config.pools.at(-1)!, { provider: 'metal', minFree: 0 });
  poolsync.setConfig(config);
  await eventually(async () => assert.equal((await blocksOf('moved'))[0].state, 'draining'));
  await cluster.deleteService('shop/sale');
  await eventually(async () => assert((await blocksOf('shop')).some(({ timer }: Json) => timer)));
  assert.equal((await poolsync.stop()).code, 0);
  return config;
}

/** Without what the API server fills in. */
function portable(apiVersion: string, kind: string, { metadata, spec, data, status }: Json) {
  const { name, namespace, labels, annotations, finalizers } = metadata;
  const object = { apiVersion, kind, metadata: { name, namespace, labels, annotations, finalizers }, spec, data };
  if (kind !== 'Service') return object;
  const { type, ports, allocateLoadBalancerNodePorts, loadBalancerIP } = spec;
  return { ...object, spec: { type, ports, allocateLoadBalancerNodePorts, loadBalancerIP }, status };
}

async function objectsOf({ api, target }: Cluster) {
  const metalLbKinds = {
    IPAddressPool: 'ipaddresspools',
    L2Advertisement: 'l2advertisements',
    BGPAdvertisement: 'bgpadvertisements',
  };
  const collections = [
    ['v1', 'ConfigMap', '/api/v1/configmaps'],
    ...Object.entries(target === 'metallb' ? metalLbKinds : {}).map(([kind, plural]) => [
      'metallb.io/v1beta1',
      kind,
      `/apis/metallb.io/v1beta1/${plural}`,
    ]),
    ['coordination.k8s.io/v1', 'Lease', '/apis/coordination.k8s.io/v1/leases'],
    ['v1', 'Service', '/api/v1/services'],
  ] as [string, string, string][];
  const objects: Json[] = [];
  for (const [apiVersion, kind, path] of collections)
    objects.push(...(await api.list(path)).map((object) => portable(apiVersion, kind, object)));
  return objects.filter(({ metadata }) => !/^kubernetes$|apiserver-/.test(metadata.name));
}

mkdirSync(join(FIXTURES, name), { recursive: true });
copyFileSync(join(checkout, 'manifests/helm/poolsync/values.yaml'), join(FIXTURES, name, 'helm-values.yaml'));
for (const target of ['metallb', 'kube-vip'] as const) {
  const cluster = await startCluster({ target });
  const metal = await startEquinixMetal();
  try {
    const config = await play(cluster, metal);
    const snapshot: Snapshot = {
      recorded: { at: new Date().toISOString(), clusterId: await clusterIdOf(cluster), providerUrl: metal.url },
      config,
      reservations: metal.blocks().map(({ id, size, cidr, tags, details }) => ({ id, size, cidr, tags, details })),
      objects: await objectsOf(cluster),
    };
    // No folding, so that the ledger's text can be searched as it was written.
    writeFileSync(join(FIXTURES, name, `${target}.yaml`), stringify(snapshot, { lineWidth: 0 }));
  } finally {
    await Promise.all([cluster.stop(), metal.stop()]);
  }
}
