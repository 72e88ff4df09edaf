// The recipe "Restore from a backup" in docs/recipes.md, from one real control plane into another.
import { expect, onTestFinished, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { entriesOf, poolConfig, waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

const NAMES = ['a', 'b', 'c'];

async function backUp(cluster: Cluster): Promise<Json[]> {
  const pool = cluster.target === 'metallb' ? cluster.pool('global') : cluster.configMap();
  return Promise.all([cluster.configMap('poolsync-ledger'), pool, ...NAMES.map(cluster.service)]);
}

/** As a backup tool does it: without what the old API server gave each object, and with a Service's status. */
async function restore({ api }: Cluster, backup: Json[]) {
  for (const { metadata, status, ...object } of backup) {
    const { name, namespace, labels, annotations } = metadata;
    const isService = object.kind === 'Service';
    if (isService) object.spec = { ...object.spec, clusterIP: undefined, clusterIPs: undefined };
    await api.apply({ ...object, metadata: { name, namespace, labels, annotations } });
    if (isService) await api.patch(`/api/v1/namespaces/${namespace}/services/${name}/status`, { status });
  }
}

test.for(['metallb', 'kube-vip'] as const)(
  'on %s, a restored cluster orders nothing, and the command that it prints takes its blocks over',
  { timeout: 180_000 },
  async (target, { skip }) => {
    skip(target === 'kube-vip' && !process.env.KUBE_VIP_CLOUD_PROVIDER, 'runs with KUBE_VIP_CLOUD_PROVIDER set');
    const metal = await startEquinixMetal();
    onTestFinished(metal.stop);
    const [old, restored] = await Promise.all([startCluster({ target }), startCluster({ target, allocator: false })]);
    onTestFinished(async () => void (await Promise.all([old.stop(), restored.stop()])));
    const config = poolConfig(metal.settings, { blockSize: 2, maxAddresses: 8, releaseAfter: '1h' });
    const { env } = metal;
    const addresses = (cluster: Cluster) => Promise.all(NAMES.map((name) => cluster.waitForAddresses(name)));

    const lost = await old.poolsync(config, { env });
    for (const name of NAMES) await old.createService(name);
    const [before, entries, backup] = [await addresses(old), await entriesOf(old), await backUp(old)];
    await lost.kill();
    const blocks = metal.blocks().length;

    await restore(restored, backup);
    await restored.allocator.start();
    const poolsync = await restored.poolsync(config, { env });
    const { message } = await waitForEvent(restored, 'TakeOverNeeded');
    for (const name of ['d', 'e', 'f']) await restored.createService(name);
    await eventually(async () => expect((await restored.cli(['status'], { config })).stdout).toMatch(/TakeOverNeeded/));
    expect([metal.blocks().length, await entriesOf(restored)]).toEqual([blocks, entries]);

    const command = /run: poolsync (.*)$/.exec(message)![1]!.split(' ');
    expect(await restored.cli([...command, '--yes'], { config, env })).toMatchObject({ code: 0 });
    for (const name of ['d', 'e', 'f']) await restored.waitForAddresses(name, { timeoutMs: 45_000 });
    expect(await addresses(restored)).toEqual(before);
    // kube-vip skips the first address, which ends in .0.
    expect(metal.blocks().reduce((sum, { size }) => sum + size, 0)).toBe(target === 'metallb' ? 6 : 8);
    expect(poolsync.output()).not.toContain('BlockLost');
  },
);
