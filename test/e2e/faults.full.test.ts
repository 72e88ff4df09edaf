// Nothing is bought twice or forgotten, whatever crashes or times out.
import { describe, expect, onTestFinished, test } from 'vitest';
import { isWatch, startFaultProxy } from '../support/fault-proxy.ts';
import { eventually, freePort, sleep } from '../support/wait.ts';
import {
  aMoment,
  asking,
  cluster,
  entries,
  lanConfig,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster();

const isCreate = (request) => request.isCreate;
const NO_LEASE = { leaderElection: false };

describe('the provider', () => {
  test.for(['lost', 'unreadable', 'error'] as const)(
    'the create succeeds, but its reply is spoilt (%s) and the list lags',
    async (damage) => {
      const metal = await useMetal({}, { listLagMs: 1200 });
      await metal.start();
      metal.spoilNextCreate(damage);
      await serve('web');
      expect([metal.orders().length, metal.sizes()]).toEqual([1, [4]]);
      await warning('web', 'OrderUnclear');
    },
  );

  test('a block that shows up after orderWindow is reported, and released since it is not needed', async () => {
    const metal = await useMetal({ releaseAfter: '200ms' }, { listLagMs: 3_600_000 });
    await metal.start({ orderWindow: '500ms', releaseGrace: '200ms', resync: '* * * * * *' });
    metal.spoilNextCreate('lost');
    await serve('web');
    const [late, second] = metal.blocks();
    late!.listedFrom = 0;
    expect(await warning('main', 'BlockFound')).toContain(late!.cidr);
    await eventually(() => expect(metal.blocks()).toEqual([second]));
  });

  test('it answers 500 for a while: few requests, pools untouched, recovery unaided', async () => {
    const metal = await useMetal({ blockSize: 1, releaseAfter: '500ms' });
    await metal.start({ resync: '* * * * * *', releaseGrace: '0s' });
    for (const name of ['stays', 'goes']) await serve(name);
    const before = await entries();
    metal.fail({ status: 500 });
    await warning('main', 'ProviderFailing');
    const seen = metal.requests.length;
    await cluster.deleteService('goes');
    await sleep(3000);
    expect(await entries()).toEqual(before);
    expect(metal.requests.length - seen).toBeLessThanOrEqual(9);
    metal.recover();
    await eventually(() => expect(metal.sizes()).toEqual([1]), { timeoutMs: 40_000 });
  });

  test('Retry-After is obeyed', async () => {
    const metal = await useMetal();
    await metal.start();
    metal.fail({ status: 429, retryAfter: 2, times: 1, only: isCreate });
    await serve('web');
    const refused = metal.requests.findIndex(({ status }) => status === 429);
    expect(metal.requests[refused + 1]!.at - metal.requests[refused]!.at).toBeGreaterThanOrEqual(2000);
    expect(metal.sizes()).toEqual([4]);
  });

  test('one that hangs does not hold up a pool on another', async () => {
    const metal = await useMetal({ autoAssign: false });
    const lan = lanConfig([{ name: 'lan' }]);
    await metal.start({
      providers: { ...metal.config.providers, ...lan.providers },
      pools: [...metal.config.pools, ...lan.pools],
    });
    const hold = metal.holdNextCreate();
    await cluster.createService('slow', asking({ pool: 'main' }));
    await hold.arrived;
    expect(await serve('quick')).toEqual(['192.0.2.64']);
    hold.release();
    await served('slow');
  });
});

describe('the cluster', () => {
  test("MetalLB's webhook is down when the pool is written", async () => {
    const webhooks = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    await cluster.api.create(webhooks, {
      metadata: { name: 'down' },
      webhooks: [
        {
          name: 'down.example.com',
          clientConfig: { url: `https://127.0.0.1:${await freePort()}/` },
          rules: [
            { apiGroups: ['metallb.io'], apiVersions: ['*'], resources: ['ipaddresspools'], operations: ['CREATE'] },
          ],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
        },
      ],
    });
    const metal = await useMetal({ releaseAfter: '0s' });
    try {
      const probe = {
        metadata: { name: 'probe' },
        kind: 'IPAddressPool',
        apiVersion: 'metallb.io/v1beta1',
        spec: { addresses: ['10.0.0.0/32'] },
      };
      const pools = `/apis/metallb.io/v1beta1/namespaces/${cluster.namespace}/ipaddresspools?dryRun=All`;
      await eventually(() => expect(cluster.api.create(pools, probe)).rejects.toThrow('down.example.com'));
      const { providers, pools: local } = lanConfig([{ name: 'local', autoAssign: false }]);
      await metal.start({
        providers: { ...metal.config.providers, ...providers },
        pools: [...metal.config.pools, ...local],
        releaseGrace: '0s',
      });
      await cluster.createService('pinned', { spec: { loadBalancerIP: '192.0.2.71' } });
      await warning('pinned', 'WriteFailed');
      await cluster.createService('web');
      expect(await warning('web', 'WriteFailed')).toContain('down.example.com');
    } finally {
      await cluster.api.delete(`${webhooks}/down`);
    }
    await served('web', 'pinned');
    expect([metal.orders().length, metal.sizes()]).toEqual([1, [4]]);
  });

  test('a pool that the watch has not shown serves a Service, and nothing is ordered for it', async () => {
    const proxy = await startFaultProxy(cluster);
    onTestFinished(proxy.stop);
    proxy.inject(
      (request) => isWatch(request) && request.url.pathname.endsWith('/ipaddresspools'),
      (response) => response.writeHead(200).flushHeaders(),
    );
    const metal = await useMetal();
    const poolsync = await cluster.poolsync(metal.config, { env: { ...metal.env, KUBECONFIG: proxy.kubeconfig } });
    await cluster.createPool('unseen', ['10.0.0.0/30']);
    await cluster.createService('web', asking({ pool: 'unseen' }));
    const [address] = await served('web');
    await warning('web', 'UnknownPool');
    await cluster.patchService('web', { metadata: { annotations: { 'metallb.io/address-pool': null } } });
    await eventually(async () =>
      expect((await poolsync.get('/metrics')).body).not.toContain('poolsync_waiting_services{'),
    );
    expect([await served('web'), metal.orders()]).toEqual([[address], []]);
  });

  test('a write that does not last backs off instead of looping', async () => {
    await cluster.poolsync(lanConfig([{ releaseAfter: '0s' }]));
    await serve('web');
    const advertisement = `/apis/metallb.io/v1beta1/namespaces/${cluster.namespace}/l2advertisements/poolsync-main`;
    await eventually(() => cluster.api.patch(advertisement, { metadata: { finalizers: ['example.com/stuck'] } }));
    await cluster.patchPool('main', { metadata: { annotations: { 'poolsync.io/advertise': 'none' } } });
    expect(await warning('poolsync-main', 'WriteFailed')).toContain('do not last');
    await cluster.clearRequests();
    await sleep(1000);
    expect((await cluster.writes()).length).toBeLessThan(10);
  });

  test.for(['at once', 'on release'] as const)('kill -9 during an order that takes effect %s', async (takesEffect) => {
    const metal = await useMetal();
    const first = await metal.start(NO_LEASE);
    const hold = metal.holdNextCreate(takesEffect);
    await cluster.createService('web');
    await hold.arrived;
    await first.kill();
    await metal.start(NO_LEASE);
    await aMoment();
    hold.release();
    await served('web');
    expect([metal.orders().length, metal.sizes()]).toEqual([1, [4]]);
  });

  test('two replicas: one acts, and a clean exit hands over without waiting out the Lease', async () => {
    const metal = await useMetal({ blockSize: 1 });
    const leader = await metal.start();
    const standby = cluster.spawn(['run'], { config: metal.config, env: metal.env });
    await standby.waitForLog('standing by');
    await serve('first');
    expect((await standby.get('/readyz')).status).toBe(200);
    expect((await standby.get('/metrics')).body).toContain('poolsync_leader 0');
    expect(standby.logs.filter(({ action }) => action)).toEqual([]);

    expect((await leader.stop()).code).toBe(0);
    await standby.ready(10_000);
    await serve('second');
    expect(metal.sizes()).toEqual([1, 1]);
  });

  test('a leader that loses the Lease stops acting, and exits', async () => {
    const poolsync = await cluster.poolsync(lanConfig());
    const lease = `/apis/coordination.k8s.io/v1/namespaces/${cluster.namespace}/leases/poolsync`;
    await cluster.api.patch(lease, { spec: { holderIdentity: 'somebody-else' } });
    expect(await poolsync.exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('lost the Lease to somebody-else'),
    });
  });

  test('the API server restarts: nothing is released meanwhile, and all goes on afterwards', async () => {
    const metal = await useMetal({ blockSize: 1, releaseAfter: '0s' });
    const poolsync = await metal.start({ releaseGrace: '3s' });
    const [address] = await serve('stays');
    await serve('goes');
    await cluster.deleteService('goes');
    await eventually(async () => expect(await entries()).toEqual([`${address}/32`]));
    await cluster.stopApiServer();
    await sleep(3500);
    expect([(await poolsync.get('/readyz')).status, (await poolsync.get('/healthz')).status]).toEqual([503, 200]);
    expect(metal.sizes()).toEqual([1, 1]);

    await cluster.startApiServer();
    await eventually(() => expect(metal.sizes()).toEqual([1]), { timeoutMs: 30_000 });
    await cluster.createService('new');
    await cluster.waitForAddresses('new', { timeoutMs: 40_000 });
    expect([await served('stays'), metal.orders().length]).toEqual([[address], 3]);
  }, 120_000);
});
