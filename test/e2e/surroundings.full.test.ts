// With the shipped rights, `static` keeps clear of the cluster's own addresses and of another install's pools.
import { afterEach, describe, expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { installMetalLbCrds } from '../support/metallb-crds.ts';
import { entriesOf, poolConfig, waitForEntries } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

const LAN = { type: 'static', ranges: ['172.17.0.192/26'] };

let cluster: Cluster;
afterEach(() => cluster.stop());

async function serve(names: string) {
  for (const name of names) await cluster.createService(name);
  const addresses = await Promise.all([...names].map((name) => cluster.waitForAddresses(name, { timeoutMs: 45_000 })));
  return addresses.map(([address]) => Number(address!.split('.')[3]));
}

describe.for(['metallb', 'kube-vip'] as const)('on %s', { timeout: 120_000 }, (target) => {
  test("no Service gets a Node's, the API server's or the control plane's address, and doctor warns of each", async () => {
    cluster = await startCluster({ target });
    const { api } = cluster;
    const status = { addresses: [{ type: 'InternalIP', address: '172.17.0.193' }] };
    await api.create('/api/v1/nodes', { metadata: { name: 'a' }, status });
    await api.create('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
      metadata: { name: 'kubernetes' },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['172.17.0.198'] }],
    });
    const env = Object.entries({ cp_enable: 'true', address: '172.17.0.200' }).map(([name, value]) => ({
      name,
      value,
    }));
    const pod = {
      metadata: { name: 'kube-vip-a' },
      spec: { containers: [{ name: 'kube-vip', image: 'kube-vip', env }] },
    };
    await api.create('/api/v1/namespaces/kube-system/pods', pod);

    const config = poolConfig(LAN);
    await cluster.poolsync(config);
    expect((await serve('abcdefghij')).filter((host) => [193, 198, 200].includes(host))).toEqual([]);
    const { checks } = JSON.parse((await cluster.cli(['doctor', '-o', 'json'], { config, as: 'admin' })).stdout);
    const found = checks.filter(
      ({ check, message }: Json) => check === 'cluster-addresses' && !message.includes('subnet'),
    );
    expect(found.map(({ status, message }: Json) => `${status} ${message.split(' ')[0]}`).sort()).toEqual(
      [193, 198, 200].map((host) => `warning 172.17.0.${host}`),
    );
  });

  test('a second install with the same range carves clear of the first, and the first of the second', async () => {
    cluster = await startCluster({ target });
    await installMetalLbCrds(cluster.api);
    const config = poolConfig(LAN, { minFree: 4, releaseAfter: '1h' });
    await cluster.poolsync(config);
    await waitForEntries(cluster, [target === 'metallb' ? '172.17.0.192/30' : '172.17.0.192-172.17.0.195']);

    await cluster.createNamespace('metallb-edge');
    const second = {
      ...config,
      target: { type: 'metallb', namespace: 'metallb-edge', loadBalancerClass: 'example.com/edge' },
    };
    // The real MetalLB's webhook would refuse a pool of another namespace.
    await cluster.allocator.stop();
    await cluster.poolsync(second, { as: 'admin' });
    const path = '/apis/metallb.io/v1beta1/namespaces/metallb-edge/ipaddresspools/global';
    const theirs = async () => (await cluster.api.get(path)).spec.addresses;
    await eventually(async () => expect(await theirs()).toEqual(['172.17.0.196/30']));

    await cluster.allocator.start();
    expect((await serve('abcdef')).filter((host) => host >= 196 && host < 200)).toEqual([]);
    expect([await theirs(), (await entriesOf(cluster)).join()]).toEqual([
      ['172.17.0.196/30'],
      expect.not.stringContaining('.196'),
    ]);
  });
});
