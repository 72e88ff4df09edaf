// Pools, advertisements, providers, limits and the life of the process.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { eventually, freePort } from '../support/wait.ts';
import {
  aMoment,
  asking,
  cluster,
  createAll,
  entries,
  expectEntries,
  LAN,
  lanConfig,
  numbered,
  runOnce,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster();

const INVITED = { 'poolsync.io/provider': 'lan' };
const specsOf = async (type: 'l2' | 'bgp') =>
  Object.fromEntries((await cluster.advertisements(type)).map(({ metadata, spec }) => [metadata.name, spec]));
const ledger = async () => JSON.parse((await cluster.configMap('poolsync-ledger')).data['ledger.json']);

describe('a declared pool', () => {
  test('gets its pass-through settings, follows the config, and keeps the labels of others', async () => {
    const serviceAllocation = { priority: 5, namespaces: ['default'] };
    const spec = { autoAssign: false, avoidBuggyIPs: true, serviceAllocation };
    await runOnce(lanConfig([{ minFree: 1, labels: { zone: 'a' }, ...spec }]));
    const created = await cluster.pool('main');
    expect(created.spec).toEqual({ addresses: ['192.0.2.64/30'], ...spec });
    expect(created.metadata.labels).toEqual({ zone: 'a', 'app.kubernetes.io/managed-by': 'poolsync' });
    for (const { metadata } of [created, ...(await cluster.advertisements('l2'))]) {
      expect([metadata.ownerReferences, metadata.finalizers]).toEqual([undefined, undefined]);
    }

    await cluster.patchPool('main', { metadata: { labels: { theirs: 'kept' } } });
    await runOnce(lanConfig([{ minFree: 1, labels: { rack: '7' } }]));
    const changed = await cluster.pool('main');
    expect(changed.spec).toEqual({ addresses: ['192.0.2.64/30'], autoAssign: true, avoidBuggyIPs: false });
    expect(changed.metadata.labels).toEqual({ rack: '7', theirs: 'kept', 'app.kubernetes.io/managed-by': 'poolsync' });
  });

  test('is refused when somebody else has its name, until that pool invites poolsync', async () => {
    const theirs = await cluster.createPool('main', ['10.0.0.1/32']);
    await serve('first');
    await cluster.poolsync(lanConfig([{ blockSize: 2 }]));
    await cluster.createService('second');
    expect(await warning('main', 'NameTaken')).toContain('poolsync.io/provider');
    await warning('second', 'NameTaken');
    expect((await cluster.pool('main')).spec).toEqual(theirs.spec);

    await cluster.patchPool('main', { metadata: { annotations: { ...INVITED, 'poolsync.io/block-size': '8' } } });
    await served('second');
    expect(await entries(), "the config's settings win").toEqual(['10.0.0.1/32', '192.0.2.64/31']);
  });
});

describe('an annotated pool', () => {
  test('is taken up without a restart, uses hand-written entries first, and changes in nothing but its list and the note of it', async () => {
    const handWritten = ['10.0.0.9 - 10.0.0.9', '10.0.0.1/32'];
    await cluster.createPool('own', handWritten, { labels: { a: 'b' }, annotations: { note: 'mine' } });
    await cluster.poolsync(lanConfig([]));
    const before = await cluster.patchPool('own', {
      metadata: { annotations: { ...INVITED, 'poolsync.io/block-size': '2' } },
    });
    expect([await serve('first'), await serve('second')]).toEqual([['10.0.0.9'], ['10.0.0.1']]);
    expect(await entries('own')).toEqual(handWritten);

    expect(await serve('third')).toEqual(['192.0.2.64']);
    const { metadata, spec } = await cluster.pool('own');
    expect(spec).toEqual({ ...before.spec, addresses: [...handWritten, '192.0.2.64/31'] });
    expect([metadata.uid, metadata.labels, metadata.annotations]).toEqual([
      before.metadata.uid,
      before.metadata.labels,
      { ...before.metadata.annotations, 'applied.poolsync.io/entries': '{"own":{"carved":["192.0.2.64/31"]}}' },
    ]);
    expect([await specsOf('l2'), await specsOf('bgp')]).toEqual([{}, {}]);
  });

  test('that Argo CD manages is not grown until the user opts in', async () => {
    const annotations = { ...INVITED, 'argocd.argoproj.io/tracking-id': 'lb:metallb.io/IPAddressPool:own' };
    await cluster.createPool('own', ['10.0.0.1/32'], { annotations });
    await serve('first');
    await cluster.poolsync(lanConfig([]));
    await cluster.createService('second');
    expect(await warning('second', 'ManagedByGitOps')).toMatch(
      /Argo CD.*Declare a pool of another name.*poolsync.io\/allow-gitops/,
    );
    await warning('own', 'ManagedByGitOps');
    expect(await entries('own')).toEqual(['10.0.0.1/32']);

    await cluster.patchPool('own', { metadata: { annotations: { 'poolsync.io/allow-gitops': 'true' } } });
    await served('second');
  });

  test('that Flux, Helm or k3s manages is guarded too', async () => {
    const marks = {
      Flux: { 'kustomize.toolkit.fluxcd.io/name': 'lb' },
      Helm: { 'app.kubernetes.io/managed-by': 'Helm' },
      k3s: { 'objectset.rio.cattle.io/hash': 'abc' },
    };
    const annotations = { ...INVITED, 'poolsync.io/min-free': '4' };
    for (const [index, labels] of Object.values(marks).entries()) {
      await cluster.createPool(`own-${index}`, [`10.0.0.${index}/32`], { labels, annotations });
    }
    await runOnce(lanConfig([]));
    for (const [index, tool] of Object.keys(marks).entries()) {
      expect(await warning(`own-${index}`, 'ManagedByGitOps')).toContain(tool);
      expect(await entries(`own-${index}`)).toHaveLength(1);
    }
  });

  test('with a bad annotation is disabled and keeps its addresses, while other pools grow', async () => {
    await cluster.createPool('own', ['10.0.0.1/32'], { annotations: { ...INVITED, 'poolsync.io/min-free': '2' } });
    await cluster.poolsync(lanConfig([{ autoAssign: false }]));
    await expectEntries(['10.0.0.1/32', '192.0.2.64/30'], 'own');

    const annotations = { 'poolsync.io/min-free': '20', 'poolsync.io/block-size': '3', 'poolsync.io/pasued': 'true' };
    await cluster.patchPool('own', { metadata: { annotations } });
    expect(await warning('own', 'BadAnnotation')).toMatch(/block-size.*power of two.*pasued/);
    expect(await serve('web', asking({ pool: 'main' }))).toEqual(['192.0.2.68']);
    expect(await entries('own')).toEqual(['10.0.0.1/32', '192.0.2.64/30']);
  });
});

describe('advertisements', () => {
  test('name only their own pool, carry the given settings, and leave with the setting', async () => {
    const bgp = { peers: ['tor'], communities: ['65000:1'], localPref: 100 };
    const l2 = { interfaces: ['eth1'], nodeSelectors: [{ matchLabels: { edge: 'true' } }] };
    await cluster.createPool('own', ['10.0.0.1/32'], { annotations: { ...INVITED, 'poolsync.io/advertise': 'l2' } });
    const config = lanConfig([
      { name: 'wired', minFree: 1, advertisement: l2 },
      { name: 'routed', minFree: 1, advertise: 'bgp', advertisement: bgp },
      { name: 'silent', minFree: 1, advertise: 'none' },
      { name: 'unused' },
    ]);
    await runOnce(config);
    expect(await specsOf('l2')).toEqual({
      'poolsync-wired': { ipAddressPools: ['wired'], ...l2 },
      'poolsync-own': { ipAddressPools: ['own'] },
    });
    expect(await specsOf('bgp')).toEqual({
      'poolsync-routed': { ipAddressPools: ['routed'], aggregationLength: 32, aggregationLengthV6: 128, ...bgp },
    });
    expect(await cluster.pool('unused')).toBeUndefined();

    await cluster.clearRequests();
    await runOnce(config);
    expect(await cluster.writes()).toEqual([]);

    await runOnce(lanConfig([{ name: 'wired', advertise: 'none' }, { name: 'routed' }, { name: 'silent' }]));
    expect(Object.keys(await specsOf('l2'))).toEqual(['poolsync-own', 'poolsync-routed', 'poolsync-silent']);
    expect(await specsOf('bgp')).toEqual({});
  });

  test.each([
    ['by name', 'l2', { ipAddressPools: ['main'], interfaces: ['eth1'] }],
    ['by label', 'bgp', { ipAddressPoolSelectors: [{ matchLabels: { zone: 'a' } }] }],
    ['by naming no pool', 'l2', {}],
  ] as const)("are not added to somebody else's that selects the pool %s", async (_, type, spec) => {
    await cluster.createAdvertisement(type, 'theirs', spec);
    await runOnce(lanConfig([{ minFree: 1, labels: { zone: 'a' } }]));
    expect(await entries()).toEqual(['192.0.2.64/30']);
    expect(Object.keys({ ...(await specsOf('l2')), ...(await specsOf('bgp')) })).toEqual(['theirs']);
  });
});

describe('the static provider', () => {
  test("carves around excluded addresses, anybody's pool and what Services hold, until it runs out", async () => {
    await cluster.createPool('theirs', ['192.0.2.66/31'], { spec: { autoAssign: false } });
    const stranger = await cluster.createService('stranger', { spec: { loadBalancerClass: 'example.com/other' } });
    await cluster.api.patch(`${await cluster.api.pathOf(stranger)}/status`, {
      status: { loadBalancer: { ingress: [{ ip: '192.0.2.69' }] } },
    });
    await cluster.poolsync(lanConfig([{}], { ...LAN, ranges: ['192.0.2.64-192.0.2.70'], exclude: ['192.0.2.64'] }));
    await createAll(numbered(3));
    expect((await served(...numbered(3))).sort()).toEqual(['192.0.2.65', '192.0.2.68', '192.0.2.70']);
    await cluster.createService('late');
    expect(await warning('late', 'Exhausted')).toContain('ranges');
  });
});

describe('Equinix Metal', () => {
  test('five Services cost eight addresses, a restart orders nothing, and nothing is written once settled', async () => {
    const metal = await useMetal();
    const start = () => metal.start({ resync: '* * * * * *' });
    const first = await start();
    for (const name of numbered(5)) await serve(name);
    expect(metal.sizes()).toEqual([4, 4]);
    const { metadata } = await cluster.api.get('/api/v1/namespaces/kube-system');
    for (const { tags, type, metro } of metal.blocks()) {
      const order = expect.stringMatching(/^order=./);
      expect(tags.toSorted()).toEqual([`cluster=${metadata.uid}`, order, 'pool=main', 'usage=poolsync']);
      expect([type, metro]).toEqual(['public_ipv4', 'da']);
    }
    expect((await cluster.events('main')).map(({ reason }) => reason)).toEqual(
      expect.arrayContaining(['Ordered', 'Published']),
    );
    await first.stop();

    await cluster.clearRequests();
    const listings = () => metal.requests.filter(({ method }) => method === 'GET').length;
    const before = listings();
    await start();
    await eventually(() => expect(listings(), 'the resync lists the provider').toBeGreaterThan(before + 2));
    expect(await cluster.writes()).toEqual([]);
    expect(metal.orders()).toHaveLength(2);
  });

  test('the intent is in the versioned ledger before the order is answered', async () => {
    const metal = await useMetal();
    const { arrived, release } = metal.holdNextCreate('on release');
    await metal.start();
    await cluster.createService('web');
    await arrived;
    const { version, pools } = await ledger();
    expect(version).toBe(3);
    expect(metal.orders()[0]!.body.tags).toContain(`order=${pools[0].intents[0].order}`);
    release();
    await served('web');
  });

  test('global addresses are ordered in no metro, four at most', async () => {
    const metal = await useMetal({ minFree: 8 });
    const providers = { metal: { ...metal.settings, addressType: 'global' } };
    await runOnce({ ...metal.config, providers }, metal.env);
    const block = { type: 'global_ipv4', size: 4, metro: undefined };
    expect(metal.blocks()).toMatchObject([block, block]);
    expect(await entries()).toHaveLength(2);
  });

  test('blocks on every page of the list are found again', async () => {
    const metal = await useMetal({ minFree: 12, maxBlockSize: 4 }, { pageSize: 1 });
    await runOnce(metal.config, metal.env);
    const published = await entries();
    await cluster.api.delete(`/api/v1/namespaces/${cluster.namespace}/configmaps/poolsync-ledger`);
    await cluster.deletePool('main');
    await runOnce(metal.config, metal.env);
    expect((await entries()).sort()).toEqual(published.sort());
    expect(metal.sizes()).toEqual([4, 4, 4]);
  });

  test('a pending reservation is explained, and published once it is approved', async () => {
    const metal = await useMetal({}, { needsApproval: true });
    await metal.start();
    await cluster.createService('web');
    expect(await warning('web', 'AwaitingApproval')).toContain(metal.blocks()[0]!.id);
    expect(await cluster.pool('main')).toBeUndefined();
    metal.approve(metal.blocks()[0]!.id);
    await served('web');
    expect(metal.orders()).toHaveLength(1);
  });

  test('a denied reservation is explained, and not ordered again', async () => {
    const metal = await useMetal({}, { needsApproval: true });
    await metal.start();
    await cluster.createService('web');
    await warning('web', 'AwaitingApproval');
    metal.deny(metal.blocks()[0]!.id);
    await warning('web', 'OrderDenied');
    await aMoment();
    expect([metal.orders().length, await cluster.pool('main')]).toEqual([1, undefined]);
  });

  test('a key file may rotate', async () => {
    const metal = await useMetal({ blockSize: 1 });
    const apiKeyFile = join(cluster.dir, 'metal-key');
    writeFileSync(apiKeyFile, `${metal.env.METAL_API_KEY}\n`);
    await cluster.poolsync({ ...metal.config, providers: { metal: { ...metal.settings, apiKeyFile } } });
    await serve('before');
    writeFileSync(apiKeyFile, metal.rotateKey());
    await serve('after');
    expect(metal.requests.filter(({ status }) => status === 401)).toEqual([]);
  });
});

describe('limits', () => {
  test('a shortfall is rounded up to blockSize, split into powers of two and cut by maxBlockSize', async () => {
    const metal = await useMetal();
    const pools = [
      { name: 'split', minFree: 9 },
      { name: 'large', minFree: 1, blockSize: 16 },
      { name: 'cut', minFree: 5, blockSize: 2, maxBlockSize: 2 },
    ].map((pool) => ({ provider: 'metal', ...pool }));
    await runOnce({ ...metal.config, pools }, metal.env);
    const prefixes = async (pool: string) => (await entries(pool)).map((entry: string) => entry.slice(-2)).sort();
    expect(await Promise.all(['split', 'large', 'cut'].map(prefixes))).toEqual([
      ['29', '30'],
      ['28'],
      ['31', '31', '31'],
    ]);
  });

  test('minFree stays free as Services come', async () => {
    await cluster.poolsync(lanConfig([{ minFree: 3 }]));
    await expectEntries(['192.0.2.64/30']);
    await serve('first');
    await aMoment();
    expect(await entries()).toEqual(['192.0.2.64/30']);
    await serve('second');
    await expectEntries(['192.0.2.64/30', '192.0.2.68/30']);
  });

  test('maxAddresses cuts the last order to fit, and is 64 where addresses cost money', async () => {
    const metal = await useMetal();
    const pools = [
      { name: 'main', provider: 'metal', minFree: 100 },
      { name: 'small', provider: 'metal', minFree: 100, maxAddresses: 6 },
    ];
    await runOnce({ ...metal.config, pools }, metal.env);
    expect(metal.sizes().sort((a, b) => a - b)).toEqual([2, 4, 64]);
    expect(await warning('small', 'CapReached')).toMatch(/minFree.*maxAddresses is 6/);
  });

  test('a paused pool orders nothing until it is resumed', async () => {
    await cluster.createService('web');
    await runOnce(lanConfig([{ paused: true, minFree: 4 }]));
    expect(await warning('web', 'Paused')).toContain('paused');
    expect(await cluster.pools()).toEqual([]);
    await runOnce(lanConfig());
    await served('web');
  });
});

describe('the process', () => {
  const expectOneLine = ({ code, stdout, stderr }: Json, pattern: RegExp) => {
    const lines = `${stdout}${stderr}`.trim().split('\n');
    const complaints = lines.filter((line) => !line.includes('"level":"info"'));
    expect(complaints).toEqual([expect.stringMatching(pattern)]);
    expect(code).toBe(1);
  };

  test('answers /healthz and /readyz, and on SIGTERM gives up the Lease and exits 0 with an order under way', async () => {
    const metal = await useMetal({ minFree: 1 });
    const { arrived, release } = metal.holdNextCreate();
    const poolsync = await metal.start();
    await arrived;
    expect([(await poolsync.get('/healthz')).status, (await poolsync.get('/readyz')).status]).toEqual([200, 200]);
    expect((await poolsync.stop()).code).toBe(0);
    const [lease] = await cluster.api.list(`/apis/coordination.k8s.io/v1/namespaces/${cluster.namespace}/leases`);
    expect(lease.spec.holderIdentity).toBeFalsy();
    release();

    await runOnce(metal.config, metal.env);
    expect([metal.sizes(), await entries()]).toEqual([[4], [metal.blocks()[0]!.cidr]]);
  });

  test('says in one line that the key is wrong, without the key', async () => {
    const metal = await useMetal({ minFree: 1 });
    const result = await cluster.cli(['run', '--once'], {
      config: metal.config,
      env: { METAL_API_KEY: 'not-the-key' },
    });
    expectOneLine(result, /401.*METAL_API_KEY/);
    expect(result.stdout + result.stderr).not.toContain('not-the-key');
  });

  test('says in one line that the cluster cannot be reached', async () => {
    const server = `127.0.0.1:${await freePort()}`;
    const env = { KUBECONFIG: cluster.writeKubeconfig(cluster.poolsyncToken, `https://${server}`) };
    expectOneLine(await cluster.cli(['run'], { config: lanConfig(), env }), new RegExp(`^poolsync: .*${server}`));
  });

  test('says in one line that a CRD is missing', async () => {
    const crd = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/l2advertisements.metallb.io';
    const { versions } = (await cluster.api.get(crd)).spec;
    const list = () => cluster.advertisements('l2');
    await cluster.api.patch(crd, { spec: { versions: versions.map((each: Json) => ({ ...each, served: false })) } });
    await eventually(() => expect(list()).rejects.toThrow('404'));
    const result = await cluster.cli(['run'], { config: lanConfig() });
    await cluster.api.patch(crd, { spec: { versions } });
    await eventually(list);
    expectOneLine(result, /^poolsync: .*CRD for L2Advertisement.*not installed/);
  });

  // Last, since it disturbs the control plane.
  test('is unready but alive while the API server is away, and serves Services once it is back', async () => {
    const poolsync = await cluster.poolsync({ ...lanConfig(), leaderElection: false });
    await cluster.allocator.stop();
    await cluster.stopApiServer();
    await eventually(async () => expect((await poolsync.get('/readyz')).status).toBe(503));
    expect((await poolsync.get('/healthz')).status).toBe(200);
    await cluster.startApiServer();
    await cluster.createService('web');
    await eventually(async () => expect(await entries()).toEqual(['192.0.2.64/30']), { timeoutMs: 45_000 });
    expect((await poolsync.get('/readyz')).status).toBe(200);
  }, 120_000);
});
