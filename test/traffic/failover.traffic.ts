// Two nodes with real speakers. As at Hetzner Cloud, the router ignores ARP for a floating IP, and delivers it only to the
// server that it is assigned to.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { poolConfig } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { ip } from './network.ts';
import { request, type Site, startSite } from './site.ts';

const NODES = ['node-a', 'node-b'];

let site: Site;
beforeAll(async () => void (site = await startSite({ nodeNames: NODES })));
afterAll(() => site?.stop());

const nodeNamed = (name: string) => site.nodes.find((node) => node.name === name)!;

test('requests to a floating IP resume after the node that announced it has lost its power, and the leader with it', async () => {
  const cloud = await startHetznerCloud({
    servers: NODES,
    onAssign: (address, server) =>
      ip(server ? `route replace ${address} via ${nodeNamed(server).address}` : `route delete ${address}`),
  });
  onTestFinished(cloud.stop);
  // Until the speakers have found each other, each may take itself for the announcer.
  for (const { members } of site.speakers)
    await eventually(() => expect(members).toEqual(new Set(NODES)), { timeoutMs: 90_000 });
  const [config, env] = [poolConfig(cloud.settings, {}, { leaderElection: true }), cloud.env];
  const leader = await site.cluster.poolsync(config, { env });
  await leader.waitForLog('controller started');
  const standby = site.cluster.spawn(['run'], { config, env });
  await standby.waitForLog('standing by');

  // With Local, the node that gets a packet answers it, so the answer shows where the address is routed.
  const web = await site.serve('web', { spec: { externalTrafficPolicy: 'Local' } });
  const announcer = await request(web);
  const statuses = await site.cluster.api.list('/apis/metallb.io/v1beta1/servicel2statuses');
  expect(statuses.map(({ status }) => status.node)).toEqual([announcer]);

  const survivor = NODES.find((name) => name !== announcer);
  const [cutAt, before] = [performance.now(), cloud.requests.length];
  await Promise.all([nodeNamed(announcer).cutPower(), leader.kill()]);
  await expect(request(web)).rejects.toThrow();
  await eventually(async () => expect(await request(web)).toBe(survivor), { timeoutMs: 60_000 });
  console.log(`Requests resumed after ${((performance.now() - cutAt) / 1000).toFixed(1)} s`);
  expect(cloud.serverOf(web.address)).toBe(survivor);
  expect(cloud.requests.slice(before).filter(isAssign)).toHaveLength(1);
});
