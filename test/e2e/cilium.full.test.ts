// Cilium through the built program. main-jobs.test.ts has growth, release, drains and following.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { kubectl } from '../install/pod.ts';
import type { Json } from '../support/api.ts';
import { kustomize } from '../support/manifests.ts';
import { eventually } from '../support/wait.ts';
import { ciliumService, listed, SMALL_LAN, statuses, usePool } from './cilium-fixture.ts';
import {
  aMoment,
  cluster,
  createAll,
  lanConfig,
  numbered,
  serve,
  served,
  useCluster,
  warning,
} from './metallb-fixture.ts';

useCluster({ target: 'cilium' });

/** Resolves once it has served a new Service, and so has gone through all the others. */
async function restartAllocator() {
  await cluster.allocator.stop();
  await cluster.allocator.start();
  await serve('after-the-restart');
}

test('shared, fixed and dual-stack addresses cost no more than they must, and outlast a restart', async () => {
  const services = {
    plain: {},
    dual: { policy: 'RequireDualStack' as const },
    fixed: ciliumService({ ips: '192.0.2.100, fd00:17::100', policy: 'RequireDualStack' }),
    gateway: { annotations: { 'io.cilium/lb-ipam-ips': '192.0.2.101' } },
    tcp: ciliumService({ key: 'dns', ports: [53] }),
    udp: ciliumService({ key: 'dns', ports: ['53/UDP'] }),
  };
  const names = Object.keys(services);
  await createAll(names, (index) => Object.values(services)[index]!);
  await usePool();
  await served(...names);
  for (const name of ['dual', 'fixed']) await cluster.waitForAddresses(name, { count: 2 });
  const before = await statuses(names);
  expect((await listed()).sort()).toEqual([...new Set(before.flat())].sort());
  expect(await listed()).toHaveLength(7);
  await restartAllocator();
  expect(await statuses(names)).toEqual(before);
});

test('Services that come while Cilium is down take neither a fixed address nor that of a half-served holder', async () => {
  await cluster.poolsync(lanConfig([{ blockSize: 1 }], { ...SMALL_LAN, ranges: ['192.0.2.64/26'] }));
  await createAll(numbered(6), () => ({ policy: 'PreferDualStack' }));
  await served(...numbered(6));
  const before = await statuses(numbered(6));
  await cluster.allocator.stop();
  await cluster.createService('dns', ciliumService({ ips: '192.0.2.100' }));
  await eventually(async () => expect(await listed()).toContain('192.0.2.100'));
  await createAll(numbered(6, 'new'));
  await eventually(async () => expect(await listed()).toHaveLength(13));
  await cluster.allocator.start();
  await served(...numbered(6, 'new'));
  expect(await statuses([...numbered(6), 'dns'])).toEqual([...before, ['192.0.2.100']]);
});

test('a kept address goes to no Service but the one that asks for it', async () => {
  await usePool({ keep: '192.0.2.64', blockSize: 4 });
  await createAll(numbered(5));
  expect(await served(...numbered(5))).not.toContain('192.0.2.64');
  expect(await serve('dns', ciliumService({ ips: '192.0.2.64' }))).toEqual(['192.0.2.64']);
});

test('a key that its holder got later attracts nobody, so the newcomer is given an address of its own', async () => {
  await usePool();
  await serve('first');
  await cluster.patchService('first', { metadata: { annotations: { 'lbipam.cilium.io/sharing-key': 'k' } } });
  expect(await serve('second', ciliumService({ key: 'k', ports: [81] }))).toEqual(['192.0.2.65']);
});

test('a pool is taken over in place, grows beside its entry, and keeps that whole while it is held', async () => {
  const serviceSelector = { matchLabels: { 'io.kubernetes.service.namespace': 'default' } };
  await cluster.createPool('main', ['198.51.100.0/30'], { spec: { allowFirstLastIPs: 'No', serviceSelector } });
  const holders = [await serve('a'), await serve('b')];
  const settings = { takeOver: true, serviceSelector, addresses: '198.51.100.1-198.51.100.2' };
  const poolsync = await usePool(settings);
  await serve('c');
  expect(await listed()).toEqual(['198.51.100.0/30', '192.0.2.64']);

  await cluster.deleteService('b');
  poolsync.setConfig(lanConfig([{ ...settings, blockSize: 1, addresses: [] }], SMALL_LAN));
  await eventually(() => expect(poolsync.output()).toMatch(/config.*(changed|reloaded)/i));
  await restartAllocator();
  expect([(await listed())[0], await cluster.addressesOf('a')]).toEqual(['198.51.100.0/30', holders[0]]);
  for (const name of ['a', 'after-the-restart']) await cluster.deleteService(name);
  await eventually(async () => expect(await listed()).not.toContain('198.51.100.0/30'), { timeoutMs: 30_000 });
});

test('an applied pool grows only under the guard, which refuses to take our entries out', async () => {
  function apply(blocks: Json[]) {
    const metadata = { name: 'main', annotations: { 'poolsync.io/provider': 'lan' } };
    const file = join(cluster.dir, 'pool.json');
    writeFileSync(
      file,
      JSON.stringify({ apiVersion: 'cilium.io/v2', kind: 'CiliumLoadBalancerIPPool', metadata, spec: { blocks } }),
    );
    return kubectl(cluster, ['apply', '--validate=false', '-f', file]);
  }
  const own = { cidr: '198.51.100.1/32' };
  await apply([own]);
  await cluster.poolsync({ providers: { lan: SMALL_LAN } });
  await serve('a');
  await cluster.createService('b');
  expect(await warning('b', 'Unguarded')).toContain('poolsync guard --target cilium');

  const guard = kustomize(cluster.kubectl, 'cilium').filter(({ kind }) => kind.startsWith('Validating'));
  await cluster.api.apply(guard);
  try {
    await served('b');
    const blocks = (await cluster.pool('main')).spec.blocks;
    // The API server takes a second to load a policy.
    const probe = () => cluster.patchPool('main?dryRun=All', { spec: { blocks: [own] } });
    await eventually(() => expect(probe()).rejects.toMatchObject({ status: 403 }));
    await expect(apply([own])).rejects.toThrow(/Forbidden.*poolsync added.*192\.0\.2\.64/s);
    await expect(apply(blocks.slice(0, -1)), 'an older export').rejects.toThrow(/Forbidden.*192\.0\.2\.67/s);
    await apply([{ cidr: '198.51.100.1/32' }, { start: '198.51.100.9' }, ...blocks.slice(1)]);
    await apply([own, ...blocks.slice(1)]);
  } finally {
    for (const object of guard) await cluster.api.delete(await cluster.api.pathOf(object));
  }
});

test('remembered and reserved addresses come back, and the Services are left as their owners wrote them', async () => {
  const rules = [{ apiGroups: [''], resources: ['services'], verbs: ['patch'] }];
  const apiGroup = 'rbac.authorization.k8s.io';
  const at = { apiVersion: `${apiGroup}/v1`, metadata: { name: 'stable-addresses' } };
  await cluster.api.apply(
    { ...at, kind: 'ClusterRole', rules },
    {
      ...at,
      kind: 'ClusterRoleBinding',
      roleRef: { apiGroup, kind: 'ClusterRole', name: 'stable-addresses' },
      subjects: [{ kind: 'ServiceAccount', name: 'poolsync', namespace: cluster.namespace }],
    },
  );
  await usePool({ blockSize: 4, remember: '1h', reservations: [{ service: 'default/dns', address: '192.0.2.100' }] });
  await cluster.createService('web', { policy: 'RequireDualStack' });
  const before = (await cluster.waitForAddresses('web', { count: 2 })).sort();
  await eventually(async () =>
    expect(JSON.stringify(await cluster.configMap('poolsync-ledger'))).toContain('default/web'),
  );
  await cluster.deleteService('web');
  await eventually(async () => expect(await listed()).not.toContain(before[0]));
  expect(before).not.toContain((await serve('newcomer'))[0]);

  await cluster.createService('web', { policy: 'RequireDualStack' });
  await cluster.createService('dns');
  await eventually(
    async () => {
      expect((await statuses(['web', 'dns'])).map((each) => each.sort())).toEqual([before, ['192.0.2.100']]);
      for (const name of ['web', 'dns']) expect((await cluster.service(name)).metadata.annotations ?? {}).toEqual({});
    },
    { timeoutMs: 30_000 },
  );
  await restartAllocator();
  expect((await statuses(['web', 'dns'])).map((each) => each.sort())).toEqual([before, ['192.0.2.100']]);
});

test("init's config takes the pools over as they are spelt, and map shows who holds what", async () => {
  const serviceSelector = { matchLabels: { 'io.kubernetes.service.namespace': 'default' } };
  await cluster.createPool('main', ['198.51.100.0/29', '198.51.100.20-198.51.100.21'], {
    spec: { allowFirstLastIPs: 'No', serviceSelector },
  });
  const [address] = await serve('web');
  const { spec } = await cluster.pool('main');
  const { stdout, stderr } = await cluster.cli(['init'], { config: undefined, as: 'admin' });
  expect(stdout, stderr).toContain('type: cilium');
  const poolsync = await cluster.poolsync(`${stdout}\nlisten: 127.0.0.1:0\n`);
  await eventually(async () =>
    expect((await cluster.pool('main')).metadata.labels).toEqual({ 'app.kubernetes.io/managed-by': 'poolsync' }),
  );
  await aMoment();
  expect([(await cluster.pool('main')).spec, await cluster.addressesOf('web')]).toEqual([spec, [address]]);
  expect((await cluster.events()).filter(({ type }) => type === 'Warning')).toEqual([]);

  await poolsync.stop();
  const config = lanConfig([{ serviceSelector, addresses: address, minFree: 0 }], SMALL_LAN);
  await cluster.createService('fixed', ciliumService({ ips: '192.0.2.70' }));
  await cluster.poolsync(config);
  await served('fixed');
  const { runs } = JSON.parse((await cluster.cli(['map', '-o', 'json'], { config })).stdout);
  expect(runs).toContainEqual(
    expect.objectContaining({ first: '192.0.2.70', use: 'held', services: ['default/fixed'] }),
  );
});

test('a pool of 200 addresses is loaded whole, in single addresses and then chunks', async () => {
  await cluster.poolsync(lanConfig([{ addresses: '10.0.0.0-10.0.0.199' }], SMALL_LAN));
  expect(await serve('web')).toEqual(['10.0.0.0']);
  expect(await serve('last', ciliumService({ ips: '10.0.0.199' }))).toEqual(['10.0.0.199']);
  expect(await listed()).toHaveLength(67);
});

describe('doctor', () => {
  async function announced() {
    const config = lanConfig([{}], SMALL_LAN);
    const { checks } = JSON.parse((await cluster.cli(['doctor', '-o', 'json'], { config, as: 'admin' })).stdout);
    return checks
      .filter(({ check }: Json) => check === 'announced')
      .map(({ status, message }: Json) => `${status}: ${message}`);
  }

  test('names a holder that no policy selects, sharing over layer 2, and an aggregate beyond the pool', async () => {
    await usePool();
    await serve('dns', ciliumService({ key: 'k', labels: { by: 'l2' } }));
    await serve('web', { labels: { by: 'bgp' } });
    expect(await announced()).toEqual([expect.stringMatching(/^warning: No Cilium.* default\/dns, default\/web/)]);

    const advertisement = (service: Json) => ({
      apiVersion: 'cilium.io/v2',
      kind: 'CiliumBGPAdvertisement',
      metadata: { name: 'bgp' },
      spec: { advertisements: [{ advertisementType: 'Service', selector: { matchLabels: { by: 'bgp' } }, service }] },
    });
    await cluster.api.apply(advertisement({ addresses: ['LoadBalancerIP'] }), {
      apiVersion: 'cilium.io/v2alpha1',
      kind: 'CiliumL2AnnouncementPolicy',
      metadata: { name: 'l2' },
      spec: { loadBalancerIPs: true, serviceSelector: { matchLabels: { by: 'l2' } } },
    });
    expect(await announced()).toEqual([expect.stringMatching(/^ok/)]);

    await serve('ntp', ciliumService({ key: 'k', ports: [123], labels: { by: 'l2' } }));
    await cluster.api.apply(advertisement({ addresses: ['LoadBalancerIP'], aggregationLengthIPv4: 24 }));
    expect(await announced()).toEqual([
      expect.stringMatching(/^warning: With L2.* default\/dns, default\/ntp/),
      expect.stringMatching(/^warning: An aggregation length.* default\/web/),
    ]);
  });
});

// What the generated clusters excuse, and why the first pool is guarded. poolsync does not run here.
describe('Cilium by itself', () => {
  const singles = (count: number) => numbered(count).map((_, n) => `192.0.2.${64 + n}`);

  /** The order in which it goes through Services is left to chance. */
  async function movesAtARestart(names: string[]) {
    const before = await statuses(names);
    for (let restarts = 0; restarts < 8; restarts++) {
      await cluster.allocator.stop();
      await cluster.allocator.start();
      await aMoment().then(aMoment).then(aMoment);
      if (String(await statuses(names)) !== String(before)) return true;
    }
    return false;
  }

  test('erases a foreign address once there is any pool', async () => {
    await cluster.createService('old');
    await cluster.api.patch('/api/v1/namespaces/default/services/old/status', {
      status: { loadBalancer: { ingress: [{ ip: '203.0.113.9' }] } },
    });
    await cluster.createPool('empty', []);
    await eventually(async () => expect(await cluster.addressesOf('old')).toEqual([]));
  });

  test('at a restart, moves half-served holders while others wait', async () => {
    await cluster.createPool('main', singles(6));
    await createAll(numbered(6), () => ({ policy: 'PreferDualStack' }));
    await served(...numbered(6));
    await createAll(numbered(6, 'waiting'));
    expect(await movesAtARestart(numbered(6))).toBe(true);
  });

  test('at a restart, moves sharers whose key has several addresses', async () => {
    await cluster.createPool('main', singles(6));
    await createAll(numbered(12), (index) => ciliumService({ key: 'k', ports: [80 + (index % 2)] }));
    await served(...numbered(12));
    expect(await movesAtARestart(numbered(12))).toBe(true);
  });

  test('at a restart, gives such a sharer the address of a Service that shares nothing', async () => {
    await cluster.createPool('main', singles(36));
    await createAll(numbered(12, 'plain'));
    await served(...numbered(12, 'plain'));
    // They share in two pairs. If the second and third pair up at a restart, the first or the last needs a new address.
    const ports = [[1, 2], [3], [1], [2, 3]];
    const servePairs = async (key: string) => {
      for (const [index, name] of numbered(4, key).entries())
        await serve(name, ciliumService({ key, ports: ports[index] }));
    };
    await Promise.all(Array.from('abcdefgh', servePairs));
    expect(await movesAtARestart(numbered(12, 'plain'))).toBe(true);
  });

  test('gives an address that one Service asks for to another that waits for any', async () => {
    await cluster.createPool('main', []);
    await cluster.createService('owner', ciliumService({ ips: singles(6).join() }));
    await createAll(numbered(20));
    await aMoment();
    for (let count = 1; count <= 6; count++)
      await cluster.patchPool('main', { spec: { blocks: singles(count).map((start) => ({ start })) } }).then(aMoment);
    expect((await statuses(numbered(20))).flat()).not.toEqual([]);
  });

  test('takes back an address that was joined in a pool which does not select the joiner', async () => {
    await cluster.createPool('main', singles(1), { spec: { serviceSelector: { matchLabels: { tier: 'public' } } } });
    await serve('first', ciliumService({ key: 'k', labels: { tier: 'public' } }));
    await serve('stray', ciliumService({ key: 'k', ports: [81] }));
    await cluster.deleteService('first');
    await aMoment();
    await cluster.patchPool('main', { spec: { blocks: singles(2).map((start) => ({ start })) } });
    await eventually(async () => expect(await cluster.addressesOf('stray')).toEqual([]));
  });
});
