// The recipe "Move from MetalLB to kube-vip" in docs/recipes.md, with both allocators on one API server.
import { expect, onTestFinished, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import type { Json } from '../support/api.ts';
import { chooseAllocator, startCluster } from '../support/cluster.ts';
import { isAboutRights, kustomize } from '../support/manifests.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { poolConfig, waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

const FIVE = [...'abcde'];
const PATIENT = { timeoutMs: 60_000 };

test.for(['static', 'equinix-metal'])(
  'with %s, nobody is renumbered and nothing is bought twice',
  { timeout: 300_000 },
  async (type) => {
    const cluster = await startCluster();
    onTestFinished(cluster.stop);
    const metal = await startEquinixMetal();
    onTestFinished(metal.stop);
    const provider = type === 'static' ? { type, ranges: ['172.17.0.192/26'] } : metal.settings;
    const pool = { blockSize: 8, minFree: 1, releaseAfter: '1h' };
    const old = await cluster.poolsync(poolConfig(provider, { ...pool, name: 'public' }), { env: metal.env });
    for (const name of FIVE) await cluster.createService(name);
    for (const name of FIVE) await cluster.waitForAddresses(name, PATIENT);
    const before = await Promise.all(FIVE.map(async (name) => (await cluster.addressesOf(name)).join()));
    const bought = metal.blocks().map(({ id }) => id);

    await old.stop();
    await cluster.allocator.stop();
    // The recipe starts it after poolsync. Without a pool it can do no harm earlier either, which is the harder case.
    const kubeVip = chooseAllocator('kube-vip', { controlPlane: cluster, namespace: 'kube-system' });
    onTestFinished(kubeVip.stop);
    await kubeVip.start();
    await cluster.api.apply(kustomize(cluster.kubectl, 'kube-vip').filter(isAboutRights));
    const env = { ...metal.env, KUBECONFIG: await cluster.kubeconfigFor('kube-system', 'poolsync') };
    const config = poolConfig(provider, pool, { target: { type: 'kube-vip' } });
    const { actions } = JSON.parse((await cluster.cli(['plan', '-o', 'json'], { config, env })).stdout);
    for (const address of before)
      expect(actions.map(({ reason }: Json) => reason)).toContain(`it keeps ${address}, which MetalLB gave it`);
    await cluster.poolsync(config, { env });

    const addressOf = (name: string) =>
      eventually(async () => {
        const { annotations, labels } = (await cluster.service(name)).metadata;
        expect(labels?.implementation).toBe('kube-vip');
        return annotations[KUBE_VIP_ADDRESSES];
      }, PATIENT);
    await cluster.createService('newcomer');
    if (type !== 'static') {
      const { message } = await waitForEvent(cluster, 'TakeOverNeeded');
      const command = /run: poolsync (.*)$/.exec(message)![1]!.split(' ');
      expect(await cluster.cli([...command, '--yes'], { config, env })).toMatchObject({ code: 0 });
    }
    expect(before).not.toContain(await addressOf('newcomer'));
    expect(await Promise.all(FIVE.map(addressOf))).toEqual(before);
    expect(metal.blocks().map(({ id }) => id)).toEqual(bought);
  },
);
