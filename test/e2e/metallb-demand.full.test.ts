// poolsync orders exactly what MetalLB lacks, and explains every Service that it cannot help. These cases need
// Events, a provider's API or a real allocator's timing; the others are in test/plan/metallb-demand.test.ts.
import { describe, expect, onTestFinished, test } from 'vitest';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { eventually, sleep } from '../support/wait.ts';
import {
  asking,
  cluster,
  createAll,
  entries,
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

/** With blocks of one address, the pool shows exactly what was counted. */
const EXACT = lanConfig([{ blockSize: 1 }]);
const poolNames = async () => (await cluster.pools()).map(({ metadata }) => metadata.name);

describe('growth', () => {
  test('no pool exists and one Service appears', async () => {
    await cluster.poolsync(lanConfig());
    expect(await serve('web')).toEqual(['192.0.2.64']);
    expect(await entries()).toEqual(['192.0.2.64/30']);
    await eventually(async () =>
      expect((await cluster.advertisements('l2')).map(({ spec }) => spec)).toEqual([{ ipAddressPools: ['main'] }]),
    );
  });

  test('a full /30 and a fifth Service, but the provider refuses', async () => {
    const metal = await useMetal();
    await createAll(numbered(4));
    await metal.start();
    await served(...numbered(4));
    metal.fail({ status: 422, message: 'The project is suspended', only: ({ isCreate }) => isCreate });
    await cluster.createService('fifth');
    expect(await warning('fifth', 'ProviderRefused')).toContain('The project is suspended');
    // Each change to a Service starts a pass, and none of them may start an order ahead of its time.
    const before = metal.orders().length;
    const startedAt = Date.now();
    for (const round of numbered(10)) {
      await cluster.patchService('fifth', { metadata: { labels: { round } } });
      await sleep(30);
    }
    expect(metal.orders().length - before).toBeLessThanOrEqual(1 + (Date.now() - startedAt) / 1000);
    expect(await cluster.events('fifth')).toHaveLength(1);
  });

  test('a full /30 and a fifth Service, but the cap is reached', async () => {
    const metal = await useMetal({ maxAddresses: 4 });
    await createAll(numbered(4));
    const poolsync = await metal.start();
    await served(...numbered(4));
    await cluster.createService('fifth');
    expect(await warning('fifth', 'CapReached')).toContain('maxAddresses is 4');
    await poolsync.stop();
    await runOnce(metal.config, metal.env);
    expect(await cluster.events('fifth'), 'one Event per cause, even across a restart').toHaveLength(1);
    expect(metal.orders()).toHaveLength(1);
  });

  test("the provider reserves a /29's network, gateway and broadcast addresses", async () => {
    const provider = await startPhoenixNap();
    onTestFinished(provider.stop);
    await createAll(numbered(5));
    await cluster.poolsync(lanConfig([{}], provider.settings), { env: provider.env });
    await served(...numbered(5));
    expect(await entries()).toEqual([expect.stringMatching(/^(198\.\d+\.\d+)\.2-\1\.6$/)]);
    expect(provider.blocks()).toHaveLength(1);
    await serve('sixth');
    expect(provider.blocks()).toHaveLength(2);
  });
});

describe('fixed addresses', () => {
  test("A pins X, B takes any, both wait, and X's block is not yet published", async () => {
    await createAll(numbered(6, 'b'));
    await cluster.createService('a', asking({ ip: '192.0.2.64' }));
    await cluster.createService('a-by-field', { spec: { loadBalancerIP: '192.0.2.65' } });
    await cluster.poolsync(EXACT);
    expect(await served('a', 'a-by-field')).toEqual(['192.0.2.64', '192.0.2.65']);
    expect(await served(...numbered(6, 'b'))).toHaveLength(6);
  });

  test('A gets X even when the cap leaves nothing for the others, and autoAssign comes back on', async () => {
    await createAll(numbered(6, 'b'));
    await cluster.createService('a', asking({ ip: '192.0.2.73' }));
    await cluster.poolsync(lanConfig([{ maxAddresses: 1 }]));
    expect(await served('a')).toEqual(['192.0.2.73']);
    await warning('b-0', 'CapReached');
    await eventually(async () => expect((await cluster.pool('main')).spec.autoAssign).toBe(true));
  });

  test('X is not held back for a Service that can only join it', async () => {
    await cluster.createService('a', asking({ ip: '192.0.2.73', key: 'k' }));
    await cluster.createService('b', asking({ pool: 'main', key: 'k', ports: [81] }));
    const { stdout } = await cluster.cli(['plan', '-o', 'json'], { config: lanConfig() });
    expect(JSON.parse(stdout).actions).toContainEqual(expect.objectContaining({ action: 'publish' }));
    await cluster.poolsync(lanConfig());
    expect([await served('a', 'b'), await entries()]).toEqual([['192.0.2.73'], ['192.0.2.73/32']]);
  });

  test("keep holds an address across its Service's deletion and return", async () => {
    await cluster.poolsync(lanConfig([{ keep: ['192.0.2.202'], releaseAfter: '0s' }]));
    await serve('kept', asking({ ip: '192.0.2.202' }));
    await cluster.deleteService('kept');
    await eventually(async () => expect(await poolNames()).toEqual([]));
    expect(await serve('passing')).not.toEqual(['192.0.2.202']);
    expect(await serve('kept', asking({ ip: '192.0.2.202' }))).toEqual(['192.0.2.202']);
  });
});

describe('the choice of pool', () => {
  test('pools grow by priority, then config order, then name, each when the one before is capped', async () => {
    const one = { blockSize: 1, maxAddresses: 1 };
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/max-addresses': '1' };
    await cluster.createPool('by-name-2', ['fd00:2::/128'], { annotations });
    await cluster.createPool('by-name-1', ['fd00:1::/128'], { annotations });
    const pools = [
      { name: 'manual', autoAssign: false },
      { name: 'listed-z' },
      { name: 'listed-a' },
      { name: 'no-priority', serviceAllocation: { namespaces: ['default'] } },
      { name: 'second', serviceAllocation: { priority: 20, namespaces: ['default'] } },
      { name: 'first', serviceAllocation: { priority: 10, namespaces: ['default'] } },
    ];
    await cluster.poolsync(lanConfig(pools.map((pool) => ({ ...pool, ...one }))));
    for (const pool of ['first', 'second', 'no-priority', 'listed-z', 'listed-a', 'by-name-1', 'by-name-2']) {
      const [address] = await serve(`in-${pool}`);
      expect(await entries(pool), pool).toContain(`${address}/32`);
    }
    expect(await cluster.pool('manual')).toBeUndefined();
  });

  test('the next pool grows when the provider of the first is failing', async () => {
    const metal = await useMetal();
    metal.fail({ status: 503 });
    const pools = [...metal.config.pools, { name: 'spare', provider: 'lan' }];
    await metal.start({ providers: { metal: metal.settings, lan: LAN }, pools });
    expect([await serve('web'), await poolNames()]).toEqual([['192.0.2.64'], ['spare']]);
  });

  test('selectors on namespaces and Services decide which pool grows', async () => {
    await cluster.createNamespace('red', { team: 'red' });
    const tier = { matchExpressions: [{ key: 'tier', operator: 'In', values: ['web'] }] };
    await cluster.poolsync(
      lanConfig([
        { name: 'rest' },
        { name: 'team', serviceAllocation: { namespaceSelectors: [{ matchLabels: { team: 'red' } }] } },
        { name: 'tier', serviceAllocation: { serviceSelectors: [tier] } },
      ]),
    );
    await serve('red/app');
    expect(await poolNames()).toEqual(['team']);
    await serve('front', { labels: { tier: 'web' } });
    expect(await poolNames()).toEqual(['team', 'tier']);
    await serve('back', { labels: { tier: 'db' } });
    expect(await poolNames()).toEqual(['rest', 'team', 'tier']);
  });

  test.each([
    { hosts: [1, 2, 3], block: '192.0.2.0/30' },
    // The lowest block serves only three, and the next one serves all four without it.
    { hosts: [4, 5, 6, 7], block: '192.0.2.4/30' },
  ])('under avoidBuggyIPs, .0 is not counted and .255 cannot be pinned: $block', async ({ hosts, block }) => {
    const names = numbered(hosts.length);
    await createAll(names);
    await cluster.createService('pinned', asking({ ip: '192.0.2.255' }));
    await runOnce(lanConfig([{ avoidBuggyIPs: true }], { ranges: '192.0.2.0/24' }));
    expect((await served(...names)).sort()).toEqual(hosts.map((host) => `192.0.2.${host}`));
    expect(await entries()).toEqual([block]);
    expect(await warning('pinned', 'Misconfigured')).toContain('avoidBuggyIPs');
  });
});

describe('dual stack', () => {
  test('RequireDualStack, and the pool has free IPv4 only', async () => {
    await cluster.createPool('own', ['10.0.0.0/30'], { annotations: { 'poolsync.io/provider': 'lan' } });
    await cluster.poolsync(lanConfig([]));
    expect(await serve('web', { policy: 'RequireDualStack' })).toEqual(['10.0.0.0', 'fd00:17::']);
    expect(await entries('own')).toEqual(['10.0.0.0/30', 'fd00:17::/126']);
  });
});

describe('what would break MetalLB', () => {
  test("an order is sized to fit somebody's aggregation length, or explained", async () => {
    await cluster.createAdvertisement('bgp', 'catch-all', { aggregationLength: 28 });
    await cluster.createService('fits', asking({ pool: 'main' }));
    await cluster.createService('cannot', asking({ pool: 'small' }));
    await runOnce(lanConfig([{}, { name: 'small', maxBlockSize: 8 }]));
    expect([await entries(), await poolNames()]).toEqual([['192.0.2.64/28'], ['main']]);
    expect(await warning('cannot', 'AggregationLength')).toContain('blocks of 16');
  });

  test('settings that would evict a holder, or that every speaker would reject, are held back', async () => {
    await cluster.createService('holder');
    // A static provider would skip the address that ends in .0.
    const metal = await useMetal({ advertise: 'bgp' });
    await runOnce(metal.config, metal.env);
    expect(await served('holder')).toEqual(['198.18.0.0']);
    const before = await cluster.pool('main');

    const settings = { avoidBuggyIPs: true, serviceAllocation: { namespaces: ['other'] } };
    await metal.start({ pools: [{ ...metal.config.pools[0], ...settings, advertisement: { aggregationLength: 24 } }] });
    await eventually(async () => {
      const events = (await cluster.events('main')).filter(({ reason }) => reason === 'SettingHeldBack');
      expect(events.map(({ message }) => message)).toEqual([
        expect.stringMatching(/avoidBuggyIPs.*default\/holder/),
        expect.stringMatching(/serviceAllocation.*default\/holder/),
        expect.stringMatching(/aggregation length.*198.18.0.0\/30/),
      ]);
    });
    expect((await cluster.pool('main')).spec).toEqual(before.spec);
    expect((await cluster.advertisements('bgp'))[0].spec.aggregationLength).toBe(32);

    await cluster.deleteService('holder');
    await eventually(async () => expect((await cluster.pool('main')).spec).toMatchObject(settings));
  });
});
