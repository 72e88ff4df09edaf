import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { type EquinixMetalSimulator, startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { entriesOf, poolConfig, rangeOn, waitForEntries, waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

const TAGS = ['k8s-lb', 'env=prod'];
const EVERY_SECOND = { resync: '* * * * * *' };

let cluster: Cluster;
let metal: EquinixMetalSimulator;

const adopt = ({ settings, env }, pool = {}) =>
  cluster.poolsync(poolConfig(settings, { adoptTags: TAGS, ...pool }, EVERY_SECOND), { env });
const requestsAbout = ({ id }) => metal.requests.filter(({ method, path }) => method !== 'GET' && path.includes(id));

async function serve(names: string) {
  for (const name of names) await cluster.createService(name);
  for (const name of names) await cluster.waitForAddresses(name, { timeoutMs: 30_000 });
}

describe.each(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeAll(async () => void (cluster = await startCluster({ target })));
  beforeEach(async () => {
    metal = await startEquinixMetal();
    // Takes 198.18.0.0, which kube-vip would skip.
    metal.seed({ size: 8 });
  });
  afterEach(() => cluster.reset().then(metal.stop));
  afterAll(() => cluster?.stop());

  test('of nine Services, eight fill an adopted /29 before any order, and it outlasts them untouched', async () => {
    const block = metal.seed({ size: 8, tags: [...TAGS, 'made-by=terraform'] });
    await adopt(metal);
    await serve('abcdefgh');
    expect(metal.requests.filter(({ isCreate }) => isCreate)).toEqual([]);
    await serve('i');
    expect(await entriesOf(cluster)).toEqual(['198.18.0.8/29', '198.18.0.16/30'].map((cidr) => rangeOn(cluster, cidr)));

    for (const name of 'abcdefghi') await cluster.deleteService(name);
    await waitForEvent(cluster, 'Released');
    expect(await entriesOf(cluster)).toEqual([rangeOn(cluster, block.cidr)]);
    expect(metal.blocks()).toHaveLength(2);
    expect(requestsAbout(block)).toEqual([]);
  });

  if (target === 'kube-vip') {
    test('an address that CPEM wrote to spec.loadBalancerIP is offered only once its Service is gone', async () => {
      for (let count = 0; count < 2; count++) metal.seed({ size: 1, tags: TAGS });
      await cluster.createService('old', { spec: { loadBalancerIP: '198.18.0.8' } });
      await adopt(metal);
      await waitForEntries(cluster, ['198.18.0.9-198.18.0.9']);
      await cluster.deleteService('old');
      await waitForEntries(cluster, ['198.18.0.9-198.18.0.9', '198.18.0.8-198.18.0.8']);
    });
    return;
  }

  test('Services that wait at the start use the adopted block, and only the rest is ordered', async () => {
    metal.seed({ size: 8, tags: TAGS });
    for (const name of 'abcdefghi') await cluster.createService(name);
    await adopt(metal, { blockSize: 1 });
    for (const name of 'abcdefghi') await cluster.waitForAddresses(name);
    expect(metal.requests.filter(({ isCreate }) => isCreate)).toMatchObject([{ body: { quantity: 1 } }]);
  });

  test('with maxAddresses 0 a Service waits until a resync finds a block that may be adopted', async () => {
    metal.seed({ tags: ['k8s-lb'] });
    metal.seed({ tags: TAGS, metro: 'sv' });
    metal.seed({ tags: [...TAGS, 'usage=poolsync', 'cluster=another', 'pool=global', 'order=1'] });
    const pending = metal.seed({ tags: TAGS, state: 'pending' });
    await cluster.createService('web');
    await adopt(metal, { maxAddresses: 0 });
    await eventually(async () => expect((await cluster.events('web'))[0]?.message).toContain('maxAddresses'));
    expect(await entriesOf(cluster)).toEqual([]);

    const { cidr } = metal.approve(pending.id);
    await cluster.waitForAddresses('web');
    expect(await entriesOf(cluster)).toEqual([cidr]);
    expect(metal.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  });

  test('when its tag is taken off, only the addresses in use stay, for as long as they are', async () => {
    const block = metal.seed({ tags: TAGS });
    await adopt(metal, { maxAddresses: 0 });
    await serve('a');
    block.tags = [];
    await waitForEntries(cluster, ['198.18.0.8/32']);
    expect(await cluster.addressesOf('a')).toEqual(['198.18.0.8']);
    await cluster.deleteService('a');
    await waitForEntries(cluster, []);
    expect(requestsAbout(block)).toEqual([]);
  });

  test('a block that two pools could adopt goes to one', async () => {
    const block = metal.seed({ tags: TAGS });
    const pools = ['global', 'second'].map((name) => ({ name, provider: 'source', adoptTags: TAGS }));
    await cluster.poolsync(poolConfig(metal.settings, {}, { pools }), { env: metal.env });
    await waitForEntries(cluster, [block.cidr]);
    await serve('a');
    expect(await cluster.pools()).toHaveLength(1);
  });

  test("phoenixNAP: only a block on the public network is adopted, without the network's own addresses", async () => {
    const pnap = await startPhoenixNap();
    onTestFinished(() => pnap.stop());
    pnap.seed({ tags: TAGS, status: 'unassigned' });
    pnap.seed({ tags: TAGS });
    await adopt(pnap);
    await waitForEntries(cluster, ['198.19.0.10-198.19.0.14']);
    await serve('a');
    expect(pnap.requests.filter(({ method, path }) => method !== 'GET' && path !== '/token')).toEqual([]);
  });
});
