import { describe, expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { eventually } from '../support/wait.ts';
import { useRecipes } from './recipes-fixture.ts';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const OWN = '192.0.2.10-192.0.2.12';

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  const { fixture, pool, object, recipe, kubectl, run, stop, json, serve, expectEntries } = useRecipes(target);
  const isMetalLb = target === 'metallb';
  const manager = async () => (await object()).metadata.labels?.[MANAGED_BY];
  const paid = { pools: [{ name: pool, provider: 'metal', minFree: 1 }] };

  test('take over an existing pool, and hand it back', async () => {
    const { cluster } = fixture;
    const metadata = { labels: { [MANAGED_BY]: 'Helm' }, annotations: { 'meta.helm.sh/release-name': 'network' } };
    if (isMetalLb) {
      await cluster.createPool(pool, [OWN], metadata);
      await cluster.createAdvertisement('l2', 'chart', { ipAddressPools: [pool] });
    } else await cluster.setConfigMap({ 'range-global': OWN }, metadata);
    for (const name of ['one', 'two', 'three']) await serve(name);
    const { uid } = (await object()).metadata;

    const { settings, commands } = recipe('Take over an existing pool');
    const { problems } = await json(['plan'], { pools: [{ ...settings.pools[0], addresses: [] }] });
    expect(problems).toMatchObject([{ cause: 'SettingHeldBack', message: expect.stringContaining(OWN) }]);
    await run(settings);
    await eventually(async () => expect((await cluster.events()).map(({ reason }) => reason)).toContain('TakenOver'));
    expect(await manager()).toBe('poolsync');
    await kubectl(commands[0]!);
    if (isMetalLb) {
      await eventually(async () => expect(await cluster.advertisements('l2')).toHaveLength(2));
      await kubectl('kubectl -n metallb-system delete l2advertisement chart');
    }
    expect(await serve('four')).toBe('10.0.0.16');

    const [annotate, unlabel] = recipe('Hand a pool back').commands;
    await kubectl(annotate!);
    await run({ pools: [] });
    await kubectl(unlabel!);
    expect(await serve('five')).toBe('10.0.0.17');
    const [{ state, blocks }] = (await json(['status'], { pools: [] })).pools;
    expect([state, ...blocks.map(({ origin }: Json) => origin)]).toEqual(['managed', 'hand-written', 'carved']);
    expect([await manager(), (await object()).metadata.uid]).toEqual([undefined, uid]);
    expect((await cluster.writes()).filter(({ verb }) => verb === 'delete')).toEqual([]);
  });

  test('take over an annotated pool', async () => {
    const metadata = { annotations: { 'poolsync.io/provider': 'office' } };
    if (isMetalLb) await fixture.cluster.createPool(pool, [OWN], metadata);
    else await fixture.cluster.setConfigMap({ 'range-global': OWN }, metadata);
    await run({ pools: [] });
    for (const name of ['one', 'two', 'three', 'four', 'five']) await serve(name);
    await run(recipe('Take over an existing pool').settings);
    await eventually(async () => expect(await manager()).toBe('poolsync'));
    expect(await serve('six')).toBe('10.0.0.18');

    const withoutAddresses = {};
    await run(withoutAddresses);
    expect((await json(['status'], withoutAddresses)).pools[0].blocks[0]).toMatchObject({
      cidr: OWN,
      state: 'draining',
    });
  });

  test('shrink a range', async () => {
    await run();
    expect(await serve('holder')).toBe('10.0.0.16');
    const { settings } = recipe('Shrink a range');
    expect((await json(['plan'], settings)).actions).toMatchObject([
      { action: 'drain', subject: '10.0.0.16/30' },
      { action: 'take out', subject: '10.0.0.17-10.0.0.19' },
    ]);
    await run(settings);
    await expectEntries(['10.0.0.16']);
    expect(await serve('newcomer')).toMatch(/^10\.0\.0\.(2[5-9]|3[01])$/);
    expect((await json(['status'], settings)).pools[0].blocks[0]).toMatchObject({
      state: 'draining',
      holders: [{ service: 'default/holder', address: '10.0.0.16' }],
    });
  });

  test('move to another provider', async () => {
    await run(paid);
    const address = await serve('holder');
    await run(recipe('Move to another provider').settings);
    await expectEntries([address, isMetalLb ? '10.0.0.16/30' : '10.0.0.16-10.0.0.19']);
    expect([await serve('newcomer'), fixture.metal.blocks().length]).toEqual(['10.0.0.16', 1]);
    await fixture.cluster.deleteService('holder');
    await eventually(() => expect(fixture.metal.blocks()).toEqual([]));
  });

  test('rename a pool', async () => {
    await run();
    await serve('holder');
    await run(recipe('Rename a pool').settings);
    await expectEntries(['10.0.0.16']);
    expect(await serve('shop/newcomer')).toBe('10.0.0.20');
    await fixture.cluster.deleteService('holder');
    await expectEntries([]);
    await eventually(async () => expect((await fixture.ledger()).map(({ name }: Json) => name)).toEqual(['shop']));
  });

  test('uninstall and keep the addresses, then install again, and uninstall and release them', async () => {
    const { cluster, metal } = fixture;
    await run(paid);
    await serve('holder');
    await stop();
    await serve('newcomer');
    expect(metal.blocks()).toHaveLength(1);

    const { settings, commands } = recipe('Uninstall, and release the addresses');
    await run(settings);
    for (const name of ['holder', 'newcomer']) await cluster.deleteService(name);
    await eventually(async () => expect(await fixture.ledger()).toEqual([]));
    expect((await json(['blocks', 'list'], settings)).blocks).toEqual([]);
    await stop();
    await kubectl(commands[0]!);
    expect([metal.blocks(), metal.requests.filter(({ isCreate }) => isCreate).length]).toEqual([[], 1]);
    await expectEntries([]);
    expect(await cluster.configMap('poolsync-ledger')).toBeUndefined();
    if (isMetalLb) expect(await cluster.advertisements('l2')).toEqual([]);
  });
});
