// A speaker rejects its whole config for one fault. So after each bad input for the pool `bad`, a Service of the pool
// `later` must be reached at an address that the speaker has not seen before.
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { asking } from '../e2e/metallb-fixture.ts';
import type { Json } from '../support/api.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { ON_LINK, ROUTED, type Site, startSite } from './site.ts';

let site: Site;
beforeAll(async () => void (site = await startSite()));
beforeEach(async () => void (await site.peerWithRouter()));
afterEach(() => site.reset());
afterAll(() => site?.stop());

const DUAL_STACK = { type: 'static', ranges: ['203.0.113.0/24', 'fd00:17::/64'] };
const BAD = asking({ pool: 'bad' });

const start = (bad: Json, provider: Json = DUAL_STACK, env?: Json) =>
  site.cluster.poolsync(
    {
      providers: { provider, routed: ROUTED },
      pools: [
        { name: 'bad', provider: 'provider', advertise: 'bgp', ...bad },
        { name: 'later', provider: 'routed', advertise: 'bgp' },
      ],
      resync: '*/2 * * * * *',
    },
    { env },
  );

async function reachLaterService() {
  expect(await site.cluster.pool('later')).toBeUndefined();
  await site.serve('later', asking({ pool: 'later' }));
  expect((await site.speakers[0]!.verdict()).result).toBe('Valid');
}

test('a PreferDualStack Service on native BGP, which is reached by IPv4', async () => {
  await start({});
  await site.serve('dual', { ...BAD, policy: 'PreferDualStack' });
  await waitForEvent(site.cluster, 'NotAnnounceable');
  await reachLaterService();
});

test.for([
  { communities: ['no-export'] },
  { communities: ['4200000001:100'] },
  { serviceSelectors: [{ matchLabels: { edge: 'yes' } }], aggregationLength: 30 },
])('the BGP advertisement %j', async (advertisement) => {
  await start({ advertisement });
  await site.deploy('refused', BAD);
  await waitForEvent(site.cluster, 'AdvertisementRefused');
  await reachLaterService();
  expect(await site.cluster.pool('bad')).toBeUndefined();
});

test('preferredNodeSelectors, which MetalLB 0.16.1 does not know', async () => {
  const preferredNodeSelectors = [{ weight: 1, preference: { matchLabels: { edge: 'yes' } } }];
  await start({ advertise: 'l2', advertisement: { preferredNodeSelectors } });
  await site.deploy('refused', BAD);
  expect((await waitForEvent(site.cluster, 'AdvertisementRefused')).message).toContain('preferredNodeSelectors');
  await reachLaterService();
  expect(await site.cluster.pool('bad')).toBeUndefined();
});

test('a localPref beside a catch-all BGPAdvertisement', async () => {
  await site.cluster.createAdvertisement('bgp', 'everything');
  await start({ advertisement: { localPref: 100 } });
  await site.deploy('refused', BAD);
  await waitForEvent(site.cluster, 'AdvertisementRefused');
  await reachLaterService();
});

test('a catch-all BGPAdvertisement that appears beside a live L2 pool', async () => {
  await start({ advertise: undefined }, ON_LINK);
  const live = await site.serve('live', BAD);
  await site.cluster.createAdvertisement('bgp', 'everything');
  await reachLaterService();
  expect(await site.cluster.advertisements('l2')).toHaveLength(1);
  await site.reach(live);
});

async function startOnPhoenixNap() {
  const pnap = await startPhoenixNap({ readsToSettle: 0 });
  onTestFinished(pnap.stop);
  await start({}, pnap.settings, pnap.env);
  return pnap;
}

test('a block that the provider will not attach', async () => {
  const pnap = await startOnPhoenixNap();
  pnap.fail({ status: 400, only: ({ method, path }) => method === 'POST' && path.includes('/public-networks/') });
  await site.deploy('refused', BAD);
  await waitForEvent(site.cluster, 'ProviderRefused');
  await reachLaterService();
});

test('a block that the provider has detached', async () => {
  const pnap = await startOnPhoenixNap();
  const live = await site.serve('live', BAD);
  const block = Object.assign(pnap.blocks()[0]!, { status: 'unassigned', assignedTo: undefined });
  await waitForEvent(site.cluster, 'BlockDetached');
  await reachLaterService();
  await eventually(() => expect(block.status).toBe('assigned'));
  expect(await site.reach(live)).toEqual(live);
});
