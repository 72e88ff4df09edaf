// An ordinary day on each load balancer. Nothing in it is wrong, so nothing may warn, alert or be ordered for nothing.
import { expect, onTestFinished, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import type { Json } from '../support/api.ts';
import { serviceManifest, type ServiceOptions, startCluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { entriesOf, poolConfig } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

/** The series behind every alert that something other than a stopped controller can fire. */
const ALARMING = /^poolsync_(waiting_services|problems|restores_total|\w+_errors_total)\{.*\} [1-9].*$/gm;

test.for(['metallb', 'kube-vip'] as const)('on %s', { timeout: 180_000 }, async (target) => {
  const cluster = await startCluster({ target });
  onTestFinished(cluster.stop);
  const metal = await startEquinixMetal();
  onTestFinished(metal.stop);
  const config = poolConfig({ ...metal.settings, pricePerAddress: 3 }, { blockSize: 4, releaseAfter: '1h' });
  const start = () => cluster.poolsync(config, { env: metal.env });

  const isMetalLb = target === 'metallb';
  const at = (address: string, port = 80): ServiceOptions => ({
    ports: [port],
    annotations: isMetalLb
      ? { 'metallb.io/loadBalancerIPs': address, 'metallb.io/allow-shared-ip': 'together' }
      : { [KUBE_VIP_ADDRESSES]: address },
  });
  const pathOf = (name: string) => `/api/v1/namespaces/shop/services/${name}`;
  /** Waits until the allocator has done all that it does for the Service. */
  const settled = (name: string, expected?: string) =>
    eventually(async () => {
      const service = await cluster.api.get(pathOf(name));
      const [address] = cluster.addressesIn(service);
      expect(address).toEqual(expected ?? expect.any(String));
      if (isMetalLb) return address!;
      expect(service.spec.loadBalancerIP ?? service.metadata.labels?.implementation).toBeDefined();
      // The kube-vip daemon's part.
      await cluster.api.patch(`${pathOf(name)}/status`, { status: { loadBalancer: { ingress: [{ ip: address }] } } });
      return address!;
    });
  const create = async (name: string, options?: ServiceOptions) => {
    await cluster.createService(`shop/${name}`, options);
    return settled(name);
  };
  const remove = async (name: string) => {
    await cluster.deleteService(`shop/${name}`);
    await eventually(async () => expect(await cluster.service(`shop/${name}`)).toBeUndefined());
  };
  async function expectQuiet(poolsync: Poolsync) {
    await eventually(async () => expect((await poolsync.get('/metrics')).body.match(ALARMING)).toBeNull());
    expect(poolsync.logs.filter(({ level }) => !['debug', 'info'].includes(level))).toEqual([]);
  }

  // Morning: one Service takes any address, and three ask for free ones of its block. Two of those share.
  let poolsync = await start();
  expect(await create('web')).toBe(isMetalLb ? '198.18.0.0' : '198.18.0.1');
  const entries = await entriesOf(cluster);
  await create('mail', at('198.18.0.2', 25));
  await create('imap', at('198.18.0.2', 143));
  await create('blog', at('198.18.0.3'));
  expect(await entriesOf(cluster)).toEqual(entries);

  // A Service of another load balancer comes and is served.
  await cluster.createService('shop/theirs', { spec: { loadBalancerClass: 'example.com/other' } });
  await cluster.api.patch(`${pathOf('theirs')}/status`, {
    status: { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } },
  });

  // Edits: a port, a label, and a move to the shared address.
  await cluster.patchService('shop/web', { metadata: { labels: { version: '2' } }, spec: { ports: [{ port: 443 }] } });
  await cluster.patchService('shop/blog', { metadata: { annotations: at('198.18.0.2').annotations } });
  await settled('blog', '198.18.0.2');

  // GitOps applies what is there already, replaces one Service in place, and deletes and creates another.
  const web = await settled('web');
  await cluster.api.apply(serviceManifest('shop/mail', at('198.18.0.2', 25)));
  await eventually(async () => {
    const { metadata, spec } = await cluster.api.get(pathOf('web'));
    const manifest: Json = serviceManifest('shop/web', { ports: [443], spec: { clusterIP: spec.clusterIP } });
    manifest.metadata.resourceVersion = metadata.resourceVersion;
    await cluster.api.replace(pathOf('web'), manifest);
  });
  await settled('web', web);
  // What one process has yet to record, the next would, so the restart below waits for the ledger.
  const recorded = (isHeld: boolean) =>
    eventually(async () => {
      const { data } = await cluster.api.get(`/api/v1/namespaces/${cluster.namespace}/configmaps/poolsync-ledger`);
      const [{ remembered }] = JSON.parse(data['ledger.json']).pools;
      expect(remembered.some(({ service, since }) => service === 'shop/imap' && !since)).toBe(isHeld);
    });
  await recorded(true);
  await remove('imap');
  await recorded(false);
  await create('imap', at('198.18.0.2', 143));
  await recorded(true);
  await expectQuiet(poolsync);

  // A restart writes nothing but the Lease.
  await poolsync.stop();
  await cluster.clearRequests();
  poolsync = await start();
  const { stdout } = await cluster.cli(['status', '-o', 'json'], { config: undefined });
  expect(JSON.parse(stdout)).toMatchObject({ controller: { state: 'reporting' }, waiting: [], problems: [] });
  expect(await cluster.writes()).toEqual([]);

  // Evening: the address that the blog left is asked for again, since nobody gets it by chance. Then Services go.
  await create('late', at('198.18.0.3'));
  for (const name of ['late', 'blog', 'theirs']) await remove(name);
  const usage = JSON.parse((await cluster.cli(['usage', '-o', 'json'], { config: undefined })).stdout);
  expect(usage).toMatchObject({ namespaces: [{ namespace: 'shop', monthlyCost: 6 }], total: { monthlyCost: 12 } });
  expect(await cluster.cli(['doctor'], { config, env: metal.env })).toMatchObject({ code: 0 });

  await expectQuiet(poolsync);
  expect((await cluster.events()).filter(({ type }) => type !== 'Normal')).toEqual([]);
  expect(metal.requests.filter(({ method }) => method !== 'GET')).toHaveLength(1);
});
