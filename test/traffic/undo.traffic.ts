// Where the prediction misses: the real speaker's verdict, the real webhook's refusal, and doctor's look at what is announced.
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { asking } from '../e2e/metallb-fixture.ts';
import type { Json } from '../support/api.ts';
import { eventually, sleep } from '../support/wait.ts';
import { ON_LINK, ROUTED, type Site, startSite } from './site.ts';

let site: Site;
beforeAll(async () => void (site = await startSite()));
beforeEach(async () => void (await site.peerWithRouter()));
afterEach(() => site.reset());
afterAll(() => site?.stop());

const PATIENT = { timeoutMs: 60_000 };
const configOf = (bgp: Json = {}, more: Json = {}) => ({
  providers: { onLink: ON_LINK, routed: { ...ROUTED, ranges: [...ROUTED.ranges, '2001:db8::/64'] } },
  pools: [
    { name: 'l2', provider: 'onLink', advertise: 'l2' },
    { name: 'bgp', provider: 'routed', advertise: 'bgp', ...bgp },
  ],
  leaderElection: false,
  ...more,
});
/** The speaker is in native mode. */
const MISLED = { target: { bgpMode: 'frr' } };

const entries = async () => (await site.cluster.pool('bgp'))?.spec.addresses;
const expectVerdict = (result: string) =>
  eventually(async () => expect((await site.speakers[0]!.verdict()).result).toBe(result), PATIENT);
const expectWarning = (reason: string, message: RegExp) =>
  eventually(async () => {
    const events = (await site.cluster.events()).filter((event) => event.reason === reason);
    expect(events.map((event) => event.message).join('\n')).toMatch(message);
  }, PATIENT);

test('an idle entry that the speaker rejects leaves, stays out after a restart, and a later Service is reached', async () => {
  const config = configOf({}, MISLED);
  const poolsync = await site.cluster.poolsync(config);
  await site.serve('first', asking({ pool: 'bgp' }));
  // Without MetalLB's controller, the IPv6 block that this Service calls for stays idle.
  await site.cluster.allocator.stop();
  await site.cluster.createService('dual', asking({ pool: 'bgp', policy: 'RequireDualStack' }));
  await expectWarning('SpeakerConfigInvalid', /2001:db8::\/126, native bgp mode does not support ipv6/);
  await expectVerdict('Valid');
  expect(await entries()).toEqual(['198.51.100.64/30']);
  await site.cluster.allocator.start();

  await poolsync.kill();
  await site.cluster.clearRequests();
  await site.cluster.poolsync(config);
  await site.serve('later', asking({ pool: 'l2' }));
  expect((await site.cluster.writes()).filter(({ name }) => name === 'bgp')).toEqual([]);
});

test('a rejected entry that a Service holds is left, with its name, and leaves once that Service has gone', async () => {
  await site.cluster.poolsync(configOf({}, MISLED));
  await site.serve('first', asking({ pool: 'bgp' }));
  await site.cluster.createService('dual', asking({ pool: 'bgp', policy: 'PreferDualStack' }));
  const addresses = await site.cluster.waitForAddresses('dual', { count: 2, ...PATIENT });
  await expectWarning('SpeakerConfigInvalid', /native bgp mode.*held by default\/dual/);
  await sleep(2000);
  expect(await site.cluster.addressesOf('dual')).toEqual(addresses);

  await site.cluster.deleteService('dual');
  await expectVerdict('Valid');
  expect(await entries()).toEqual(['198.51.100.64/30']);
  await site.serve('later', asking({ pool: 'l2' }));
});

test('an advertisement that the speaker rejects goes back to its previous spec', async () => {
  // Without the right to list Communities, poolsync cannot know that the alias is undefined.
  const { api, namespace } = site.cluster;
  const role = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles/poolsync-metallb`;
  const { rules } = await api.get(role);
  const blind = rules.map((rule: Json) => ({
    ...rule,
    resources: rule.resources.filter((each: string) => each !== 'communities'),
  }));
  await api.patch(role, { rules: blind });
  onTestFinished(async () => void (await api.patch(role, { rules })));

  const poolsync = await site.cluster.poolsync(configOf({ advertisement: { communities: ['65000:1'] } }));
  const first = await site.serve('first', asking({ pool: 'bgp' }));
  poolsync.setConfig(configOf({ advertisement: { communities: ['no-export'] } }));
  await expectWarning('AdvertisementRefused', /which is undone: .*invalid community "no-export"/);
  await expectVerdict('Valid');
  expect((await site.cluster.advertisements('bgp'))[0].spec.communities).toEqual(['65000:1']);
  await site.reach(first);
  await site.serve('later', asking({ pool: 'l2' }));
});

test.for<[Json, RegExp]>([
  [{ serviceSelectors: [{ matchLabels: { app: 'web' } }], aggregationLength: 30 }, /is invalid: .*mutually exclusive/],
  [{ communities: ['4200000001:100'] }, /denied the request.*invalid section "4200000001"/],
])("MetalLB's own words show for %j, and nothing is ordered", async ([advertisement, words]) => {
  await site.cluster.createService('web', asking({ pool: 'bgp' }));
  await site.cluster.poolsync(configOf({ advertisement }));
  await expectWarning('AdvertisementRefused', words);
  expect(await site.cluster.pools()).toEqual([]);
});

test('a clash that depends on Nodes is refused by the webhook, and the pool then grows no further', async () => {
  await site.cluster.createAdvertisement('bgp', 'everything');
  const nodeSelectors = [{ matchLabels: { 'kubernetes.io/hostname': 'node-a' } }];
  await site.cluster.poolsync(configOf({ blockSize: 1, advertisement: { localPref: 100, nodeSelectors } }));
  await site.serve('first', asking({ pool: 'bgp' }));
  await expectWarning('AdvertisementRefused', /denied the request.*invalid local preference/);
  await site.cluster.createService('second', asking({ pool: 'bgp' }));
  await eventually(async () =>
    expect(await site.cluster.events('second')).toMatchObject([{ reason: 'AdvertisementRefused' }]),
  );
  expect(await entries()).toEqual(['198.51.100.64/32']);
});

test.for(['l2', 'bgp'])('doctor finds the Service of pool %s once no speaker announces it', async (pool) => {
  const announced = async (config: Json) => {
    const { stdout } = await site.cluster.cli(['doctor', '-o', 'json'], { config, as: 'admin' });
    return JSON.parse(stdout).checks.filter(({ check }: Json) => check === 'announced');
  };
  const config = configOf();
  const poolsync = await site.cluster.poolsync(config);
  for (const name of ['l2', 'bgp']) await site.serve(name, asking({ pool: name }));
  await eventually(async () => expect(await announced(config)).toMatchObject([{ status: 'ok' }]), PATIENT);

  const advertisement = { nodeSelectors: [{ matchLabels: { edge: 'nowhere' } }] };
  const nowhere = {
    ...config,
    pools: config.pools.map((each) => (each.name === pool ? { ...each, advertisement } : each)),
  };
  poolsync.setConfig(nowhere);
  const message = expect.stringContaining(`No speaker announces default/${pool},`);
  await eventually(
    async () => expect(await announced(nowhere)).toMatchObject([{ status: 'warning', message }]),
    PATIENT,
  );
});
