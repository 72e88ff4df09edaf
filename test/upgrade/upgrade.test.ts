// Today's program takes over from each earlier release, with that release's config and today's manifests. See fixtures/README.md.
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { rangeOn } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { FIXTURES, ledgerOf, restore, serve } from './snapshot.ts';

const PATIENT = { timeoutMs: 30_000 };
const EVERY_SECOND = '* * * * * *';

const upgrades = readdirSync(FIXTURES, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .flatMap(({ name }) => (['metallb', 'kube-vip'] as const).map((target) => [name, target] as const));

/** The idle timer is included, since an upgrade that restarted it would keep a paid block for longer. */
const blocksIn = (ledger: Json): Json[] =>
  ledger.pools
    .flatMap(({ name, blocks }: Json) =>
      blocks.map(({ id, cidr, kind, state, timer }: Json) => ({ pool: name, id, cidr, kind, state, timer })),
    )
    .sort((a: Json, b: Json) => a.cidr.localeCompare(b.cidr));

async function entriesOf(cluster: Cluster, pool: string): Promise<string[]> {
  if (cluster.target === 'metallb') return (await cluster.pool(pool))?.spec.addresses ?? [];
  return (await cluster.configMap()).data[`range-${pool}`]?.split(',') ?? [];
}

test.for(upgrades)(
  'what %s wrote for %s is carried on untouched, and still grows and shrinks',
  { timeout: 180_000 },
  async ([release, target]) => {
    const cluster = await startCluster({ target, allocator: false });
    onTestFinished(cluster.stop);
    const metal = await startEquinixMetal();
    onTestFinished(metal.stop);
    const { config, reservations, objects } = await restore(release, cluster, metal);
    await cluster.allocator.start();

    const blocks = blocksIn(
      JSON.parse(objects.find(({ metadata }) => metadata.name === 'poolsync-ledger').data['ledger.json']),
    );
    const providerWrites = () => metal.requests.filter(({ method }) => method !== 'GET').map(({ method }) => method);
    async function expectNoServiceMoved() {
      for (const service of objects.filter(({ kind }) => kind === 'Service')) {
        const name = `${service.metadata.namespace}/${service.metadata.name}`;
        expect(await cluster.addressesOf(name), name).toEqual([cluster.addressesIn(service)[0]]);
      }
    }

    // By its third listing of the provider, poolsync has had two resyncs in which to act on what it found.
    const poolsync = await cluster.poolsync({ ...config, resync: EVERY_SECOND }, { env: metal.env });
    await eventually(
      () => expect(metal.requests.filter(({ path }) => path.endsWith('/ips')).length).toBeGreaterThanOrEqual(3),
      PATIENT,
    );
    expect((await poolsync.get('/readyz')).status).toBe(200);
    expect(providerWrites()).toEqual([]);
    expect(metal.blocks()).toMatchObject(reservations);
    // The ledger may be written, as a migration would, and so may reports.
    const writes = (await cluster.changes()).filter(({ name }) => name !== 'poolsync-ledger');
    expect(writes).toEqual([]);
    expect(blocksIn(await ledgerOf(cluster))).toEqual(blocks);
    await expectNoServiceMoved();

    // The shop has three free addresses, so minFree orders a block once these have them. The annotated pool has one.
    const [shopEntries, globalEntries] = [await entriesOf(cluster, 'shop'), await entriesOf(cluster, 'global')];
    const newcomers = ['new-1', 'new-2', 'new-3', 'new-4'];
    for (const name of newcomers) await serve(cluster, 'shop', name);
    for (const name of newcomers.slice(0, 2)) await serve(cluster, 'global', name);
    expect(providerWrites()).toEqual(['POST']);
    expect(await entriesOf(cluster, 'shop')).toEqual([...shopEntries, rangeOn(cluster, metal.blocks().at(-1)!.cidr!)]);
    expect(await entriesOf(cluster, 'global')).toEqual([...globalEntries, expect.any(String)]);

    // The new block goes back, and so does the idle one that the earlier release ordered.
    for (const name of newcomers) await cluster.deleteService(`shop/${name}`);
    const pools = config.pools.map((pool: Json) => ({ ...pool, releaseAfter: '0' }));
    poolsync.setConfig({ ...config, pools, releaseGrace: '200ms' });
    const idle = blocks.find(({ timer }) => timer);
    await eventually(
      () => expect(metal.blocks()).toMatchObject(reservations.filter(({ id }) => id !== idle.id)),
      PATIENT,
    );
    expect(providerWrites()).toEqual(['POST', 'DELETE', 'DELETE']);
    expect(await entriesOf(cluster, 'shop')).toEqual(
      shopEntries.filter((entry) => entry !== rangeOn(cluster, idle.cidr)),
    );
    await expectNoServiceMoved();
  },
);
