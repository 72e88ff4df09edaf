// The reasons that come from providers and their blocks. They are played on MetalLB.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { handedTo } from '../../src/providers/order-id.ts';
import { expect, onTestFinished } from 'vitest';
import { asking } from '../e2e/metallb-fixture.ts';
import { announce, withdrawAnnouncements } from '../support/announcers.ts';
import { isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { startPlugIn } from '../support/providers/plug-in.ts';
import { eventually } from '../support/wait.ts';
import { applyForNow, runOn, type Scene, serve, tagsOf, useMetal, withPools } from './scene.ts';

export const PROVIDER_SCENES: Scene[] = [
  {
    reasons: [
      'AwaitingApproval',
      'Ordering',
      'OrderDenied',
      'OrderUnclear',
      'ProviderCredentials',
      'ProviderExhausted',
      'ProviderFailing',
      'ProviderRefused',
    ],
    async provoke(cluster) {
      const names = ['reviewed', 'slow', 'denied', 'unclear', 'locked', 'empty', 'down', 'refusing'] as const;
      const all = await Promise.all(names.map(async (name) => [name, await useMetal()] as const));
      const metal = Object.fromEntries(all) as Record<(typeof names)[number], (typeof all)[number][1]>;
      metal.reviewed.controls.needsApproval = true;
      onTestFinished(metal.slow.holdNextCreate().release);
      metal.denied.seed({ state: 'denied', tags: await tagsOf(cluster, 'denied') });
      metal.unclear.controls.listLagMs = 600_000;
      metal.unclear.spoilNextCreate();
      metal.locked.fail({ status: 401 });
      metal.empty.controls.outOfStock = true;
      metal.down.fail({ status: 503 });
      metal.refusing.fail({ status: 422, message: 'Account is suspended', only: ({ isCreate }) => isCreate });

      const env = { METAL_API_KEY: 'one-for-all' };
      // A variable goes to only one URL.
      const apiKeyFile = join(cluster.dir, 'one-for-all');
      writeFileSync(apiKeyFile, env.METAL_API_KEY);
      for (const [pool, simulator] of all) {
        Object.assign(simulator.env, env);
        await cluster.createService(pool, asking({ pool }));
      }
      const pools = Object.fromEntries(names.map((name) => [name, { provider: name, blockSize: 1 }]));
      const providers = Object.fromEntries(all.map(([name, { settings }]) => [name, { ...settings, apiKeyFile }]));
      return cluster.poolsync(withPools(pools, providers));
    },
  },
  {
    // The next pool grows, so no Service waits. The leftover block is billed, and is in no ledger.
    reasons: ['BlockUnreadable', 'LeftoverBlocks'],
    async provoke(cluster) {
      const metal = await useMetal();
      const { id } = metal.seed({ tags: await tagsOf(cluster, 'main') });
      metal.seed({ tags: await tagsOf(cluster, 'renamed') });
      metal.fail({ status: 422, only: ({ path }) => path.endsWith(id) });
      const config = withPools({ main: { provider: 'paid' }, next: {} }, { paid: metal.settings });
      const poolsync = await cluster.poolsync(config, { env: metal.env });
      expect(await serve(cluster, 'web')).toEqual(['192.0.2.1']);
      return poolsync;
    },
  },
  {
    reasons: ['BlockLost', 'BlockOverlaps'],
    async provoke(cluster) {
      const metal = await useMetal();
      await cluster.createPool('theirs', ['198.18.0.1/32'], { spec: { autoAssign: false } });
      const poolsync = await runOn(cluster, metal, { blockSize: 1 });
      await serve(cluster, 'web');
      metal.vanish(metal.blocks()[0]!.id);
      await cluster.createService('next');
      return poolsync;
    },
  },
  {
    reasons: ['BlockContested', 'BlockRejected'],
    async provoke(cluster) {
      const plugIn = await startPlugIn();
      onTestFinished(plugIn.stop);
      const poolsync = await runOn(cluster, plugIn, { blockSize: 1 });
      await serve(cluster, 'web');
      plugIn.controls.misread = (order) => ({ ...order, size: 64 });
      [...plugIn.blocks.values()][0].cidr = '198.18.0.8/32';
      await cluster.createService('next');
      return poolsync;
    },
  },
  {
    reasons: ['AnnouncerFlapping', 'MoveFailed', 'NoAnnouncer', 'NoServer'],
    async provoke(cluster) {
      const cloud = await startHetznerCloud();
      onTestFinished(() => withdrawAnnouncements(cluster).then(cloud.stop));
      cloud.fail({ status: 403, code: 'token_readonly', only: isAssign });
      const poolsync = await runOn(cluster, cloud);
      await Promise.all(['restless', 'refused', 'nowhere', 'silent'].map((name) => serve(cluster, name)));
      await applyForNow(cluster, '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        metadata: { namespace: 'default', name: 'silent', labels: { 'kubernetes.io/service-name': 'silent' } },
        addressType: 'IPv4',
        endpoints: [{ addresses: ['10.244.0.9'] }],
      });
      const isTold = async () =>
        expect((await cluster.events('silent')).map(({ reason }) => reason)).toContain('NoAnnouncer');
      await eventually(isTold, { timeoutMs: 40_000 });
      await announce(cluster, 'refused', 'node-a');
      await announce(cluster, 'nowhere', 'nameless');
      let turn = 0;
      await eventually(async () => {
        await announce(cluster, 'restless', turn++ % 2 ? 'node-a' : 'node-b');
        expect(await cluster.events('restless')).toContainEqual(
          expect.objectContaining({ reason: 'AnnouncerFlapping' }),
        );
      });
      return poolsync;
    },
  },
  {
    reasons: ['AnnouncersUnreadable'],
    async provoke(cluster) {
      const cloud = await startHetznerCloud();
      const role = `/apis/rbac.authorization.k8s.io/v1/namespaces/${cluster.namespace}/roles/poolsync-metallb`;
      const { rules } = await cluster.api.get(role);
      onTestFinished(() => cluster.api.patch(role, { rules }).then(cloud.stop));
      await cluster.api.patch(role, {
        rules: rules.filter(({ resources }) => !resources.includes('servicel2statuses')),
      });
      const poolsync = await runOn(cluster, cloud);
      await serve(cluster, 'web');
      return poolsync;
    },
  },
  {
    reasons: ['ProviderMissing'],
    async provoke(cluster) {
      const poolsync = await runOn(cluster, await useMetal());
      await serve(cluster, 'web');
      await poolsync.stop();
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
  {
    reasons: ['TakenOverUnused'],
    async provoke(cluster) {
      const metal = await useMetal();
      const [usage, id = '', pool] = await tagsOf(cluster, 'main');
      const order = handedTo({ cluster: id.replace('cluster=', ''), namespace: 'metallb-system' }, 'earlier');
      metal.seed({ tags: [usage, id, pool, `order=${order}`] });
      return runOn(cluster, metal, { releaseAfter: '0' });
    },
  },
  {
    reasons: ['TakeOverNeeded'],
    async provoke(cluster) {
      const metal = await useMetal();
      const { cidr } = metal.seed({ tags: ['usage=poolsync', 'cluster=lost', 'pool=main', 'order=earlier'] });
      await cluster.createPool('main', [cidr!], { labels: { 'app.kubernetes.io/managed-by': 'poolsync' } });
      return runOn(cluster, metal);
    },
  },
  {
    // The provider accepts each try at attaching, and completes none.
    reasons: ['BlockDetached', 'BlockUnattached'],
    async provoke(cluster) {
      const pnap = await startPhoenixNap({ readsToSettle: 0 });
      onTestFinished(pnap.stop);
      const alone = { leaderElection: false };
      const first = await runOn(cluster, pnap, {}, alone);
      await serve(cluster, 'web');
      await first.kill();
      pnap.controls.readsToSettle = Infinity;
      Object.assign(pnap.blocks()[0]!, { status: 'unassigned', assignedTo: undefined });

      const second = await runOn(cluster, pnap, { minFree: 5 }, alone);
      const ledger = async () => JSON.parse((await cluster.configMap('poolsync-ledger')).data['ledger.json']);
      await eventually(async () => expect((await ledger()).pools[0].blocks[1].state).toBe('unattached'));
      await second.kill();
      const aged = await ledger();
      aged.pools[0].blocks[1].since = new Date(Date.now() - 3_600_000).toISOString();
      await cluster.setConfigMap({ 'ledger.json': JSON.stringify(aged) }, { name: 'poolsync-ledger' });
      return runOn(cluster, pnap, { minFree: 5 });
    },
  },
  {
    reasons: ['Detaching'],
    async provoke(cluster) {
      const pnap = await startPhoenixNap({ readsToSettle: 0 });
      onTestFinished(pnap.stop);
      const poolsync = await runOn(cluster, pnap, { releaseAfter: '0' });
      await serve(cluster, 'web');
      pnap.controls.readsToSettle = Infinity;
      await cluster.deleteService('web');
      await eventually(() => expect(pnap.blocks()).toMatchObject([{ status: 'unassigning' }]));
      return poolsync;
    },
  },
];
