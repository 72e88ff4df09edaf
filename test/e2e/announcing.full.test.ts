// What keeps traffic from an address, on a real API server. No speaker runs: its objects are written by hand.
import { describe, expect, onTestFinished, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { rejection, speakerSet } from '../support/speakers.ts';
import { eventually } from '../support/wait.ts';
import {
  aMoment,
  cluster,
  entries,
  expectEntries,
  LAN,
  lanConfig,
  serve,
  served,
  useCluster,
  useMetal,
  warning,
} from './metallb-fixture.ts';

useCluster();

const METALLB = 'metallb.io/v1beta1';
const bgp = (advertisement?: Json) => ({ advertise: 'bgp', advertisement });
const specs = async (type: 'l2' | 'bgp') => (await cluster.advertisements(type)).map(({ spec }) => spec);

/** For the kinds that `reset` leaves alone. */
async function create({ status, ...object }: Json) {
  const [created] = await cluster.api.apply(object);
  const path = await cluster.api.pathOf(created);
  onTestFinished(async () => void (await cluster.api.delete(path)));
  if (status) await cluster.api.patch(`${path}/status`, { status });
}

/** What doctor does not find ok, as one text. */
async function doctor(config: Json, env?: Json) {
  const { stdout } = await cluster.cli(['doctor', '-o', 'json'], { config, env, as: 'admin' });
  const findings: Json[] = JSON.parse(stdout).checks.filter(({ status }: Json) => status !== 'ok');
  return findings.map(({ status, check, message }) => `${status} ${check}: ${message}`).join('\n');
}

test('native speakers get IPv4 only, with the reason, and IPv6 follows once they run FRR', async () => {
  await create(speakerSet());
  await cluster.poolsync(lanConfig([bgp()]));
  expect(await serve('web', { policy: 'PreferDualStack' })).toEqual(['192.0.2.64']);
  expect(await warning('main', 'NotAnnounceable')).toMatch(/native BGP mode.*default\/web.*FRR/);
  expect(await entries()).toEqual(['192.0.2.64/30']);

  await cluster.api.apply(speakerSet('frr'));
  await expectEntries(['192.0.2.64/30', 'fd00:17::/126']);
});

test('an alias that no Community defines is not written until one does', async () => {
  const config = lanConfig([bgp({ communities: ['no-export'] })]);
  await cluster.createService('web');
  const poolsync = await cluster.poolsync(config);
  expect(await warning('web', 'AdvertisementRefused')).toMatch(/"no-export", which no Community defines/);
  expect(await doctor(config)).toMatch(/failed advertisements: .*no-export/);
  expect((await poolsync.get('/metrics')).body).toContain('poolsync_problems{reason="AdvertisementRefused"} 1');
  expect([await cluster.pools(), await specs('bgp')]).toEqual([[], []]);

  await cluster.api.apply({
    apiVersion: METALLB,
    kind: 'Community',
    metadata: { namespace: cluster.namespace, name: 'well-known' },
    spec: { communities: [{ name: 'no-export', value: '65535:65281' }] },
  });
  await served('web');
  await eventually(async () => expect(await specs('bgp')).toMatchObject([{ communities: ['no-export'] }]));
});

test('nothing is ordered while the API server refuses the advertisement, and its words show', async () => {
  // As in MetalLB 0.16.1, whose L2Advertisement has no preferredNodeSelectors.
  const crd = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/l2advertisements.metallb.io';
  const { versions } = (await cluster.api.get(crd)).spec;
  const older = structuredClone(versions);
  const { spec } = older[0].schema.openAPIV3Schema.properties;
  delete spec['x-kubernetes-preserve-unknown-fields'];
  delete spec.properties.preferredNodeSelectors;
  await cluster.api.patch(crd, { spec: { versions: older } });
  onTestFinished(async () => void (await cluster.api.patch(crd, { spec: { versions } })));
  const advertisement = { preferredNodeSelectors: [{ weight: 1, preference: { matchLabels: { edge: 'yes' } } }] };
  const probe = { apiVersion: METALLB, kind: 'L2Advertisement', metadata: { name: 'probe' }, spec: advertisement };
  const advertisements = `/apis/${METALLB}/namespaces/${cluster.namespace}/l2advertisements`;
  await eventually(() =>
    expect(cluster.api.create(`${advertisements}?dryRun=All&fieldValidation=Strict`, probe)).rejects.toThrow(),
  );

  const metal = await useMetal({ advertisement });
  await cluster.createService('web');
  const poolsync = await metal.start();
  const words = /unknown field "spec.preferredNodeSelectors"/;
  expect(await warning('web', 'AdvertisementRefused')).toMatch(words);
  expect(await warning('main', 'AdvertisementRefused')).toMatch(words);
  await eventually(async () =>
    expect(await doctor(metal.config, metal.env)).toMatch(/failed advertisements: .*unknown field/),
  );
  expect([metal.orders(), await cluster.pools()]).toEqual([[], []]);

  poolsync.setConfig({ ...metal.config, pools: [{ name: 'main', provider: 'metal' }] });
  await served('web');
});

test('beside a new catch-all BGPAdvertisement, the L2Advertisement stays, and a localPref is a lasting problem', async () => {
  const poolsync = await cluster.poolsync(lanConfig());
  await serve('web');
  await cluster.createAdvertisement('bgp', 'everything');
  await aMoment();
  expect(await specs('l2')).toEqual([{ ipAddressPools: ['main'] }]);

  const config = lanConfig([bgp({ localPref: 100 })]);
  expect(await doctor(config)).toMatch(/failed advertisements: .*local preferences/);
  poolsync.setConfig(config);
  expect(await warning('main', 'AdvertisementRefused')).toMatch(/everything.*local preferences/);
  const { stdout } = await cluster.cli(['status', '-o', 'json'], { config });
  expect(JSON.parse(stdout).problems).toMatchObject([{ cause: 'AdvertisementRefused' }]);
  expect([(await specs('l2')).length, (await specs('bgp')).length]).toEqual([1, 1]);
});

test('a write that a speaker rejects is undone, and tried again after new settings but not after a restart', async () => {
  const configWith = (localPref: number) => ({
    ...lanConfig([{ ...bgp({ localPref }), minFree: 1 }]),
    leaderElection: false,
  });
  const expectLocalPref = (localPref: number) =>
    eventually(async () => expect(await specs('bgp')).toMatchObject([{ localPref }]));
  const first = await cluster.poolsync(configWith(100));
  await expectLocalPref(100);
  first.setConfig(configWith(200));
  await expectLocalPref(200);

  const error = 'invalid local preference 200: local preferernce 50 was already set';
  await create(rejection(error));
  expect(await warning('speaker-node-a', 'SpeakerConfigInvalid')).toContain(error);
  expect(await warning('main', 'AdvertisementRefused')).toContain(error);
  await expectLocalPref(100);

  await first.kill();
  await cluster.clearRequests();
  const second = await cluster.poolsync(configWith(200));
  await aMoment();
  expect((await cluster.writes()).filter(({ resource }) => resource === 'bgpadvertisements')).toEqual([]);
  second.setConfig(configWith(300));
  await expectLocalPref(300);
});

test('doctor finds the Service that has an address and a ready endpoint, and that no speaker announces', async () => {
  await create(speakerSet());
  await cluster.poolsync(lanConfig());
  for (const name of ['announced', 'silent', 'unready']) {
    await serve(name);
    await create({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { namespace: 'default', name, labels: { 'kubernetes.io/service-name': name } },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.244.0.9'], conditions: { ready: name !== 'unready' } }],
    });
  }
  await create({
    apiVersion: METALLB,
    kind: 'ServiceL2Status',
    metadata: { namespace: cluster.namespace, name: 'l2-abcde' },
    status: { node: 'node-a', serviceNamespace: 'default', serviceName: 'announced' },
  });
  expect(await doctor(lanConfig())).toContain(
    'warning announced: No speaker announces default/silent, with an address',
  );
});

describe('at a provider that attaches its blocks', () => {
  async function start(pools: Json[]) {
    const pnap = await startPhoenixNap({ readsToSettle: 0 });
    onTestFinished(pnap.stop);
    const config = {
      providers: { pnap: pnap.settings, lan: LAN },
      pools,
      releaseGrace: '100ms',
      resync: '* * * * * *',
    };
    await cluster.poolsync(config, { env: pnap.env });
    return pnap;
  }

  test('a block that is refused lets the next pool grow, and is released', async () => {
    const pnap = await start([
      { name: 'main', provider: 'pnap', releaseAfter: '0' },
      { name: 'next', provider: 'lan' },
    ]);
    pnap.fail({
      status: 400,
      message: 'The network is full',
      only: ({ method, path }) => method === 'POST' && path.includes('/public-networks/'),
    });
    expect(await serve('web')).toEqual(['192.0.2.64']);
    expect(await warning('main', 'ProviderRefused')).toContain('The network is full');
    await eventually(() => expect(pnap.blocks()).toEqual([]));
    expect([pnap.requests.filter(({ isCreate }) => isCreate).length, await cluster.pool('main')]).toEqual([
      1,
      undefined,
    ]);
  });

  test('a block that is detached is reported and attached again, and its holder stays', async () => {
    const pnap = await start([{ name: 'main', provider: 'pnap' }]);
    const addresses = await serve('web');
    const block = pnap.blocks()[0]!;
    await cluster.clearRequests();
    Object.assign(block, { status: 'unassigned', assignedTo: undefined });
    expect(await warning('main', 'BlockDetached')).toContain(block.cidr);
    await eventually(() => expect(block.status).toBe('assigned'));
    expect((await cluster.writes()).filter(({ resource }) => resource === 'ipaddresspools')).toEqual([]);
    expect(await cluster.addressesOf('web')).toEqual(addresses);
  });
});
