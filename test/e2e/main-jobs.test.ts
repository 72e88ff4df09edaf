// Each of poolsync's main jobs once, through the built program, on each target. The variations are in *.full.test.ts.
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { announce } from '../support/announcers.ts';
import type { Json } from '../support/api.ts';
import { objectsIn } from '../support/manifests.ts';
import { startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { entriesFor, entriesOf, poolConfig, waitForEntries, waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const PAID = { name: 'global', provider: 'metal', blockSize: 2, releaseAfter: '0' };
const LAN = { ...PAID, provider: 'lan' };

describe.for(['metallb', 'kube-vip', 'cilium'] as const)('on %s', (target) => {
  const it = useCommands({ target });
  const writes = () => it.providerWrites().map(({ method }) => method);
  const written = (...cidrs: string[]) => cidrs.flatMap((cidr) => entriesFor(it.cluster, cidr));

  async function serve(name: string, options?: Json) {
    await it.cluster.createService(name, options);
    return (await it.cluster.waitForAddresses(name)).join();
  }

  /** Takes 198.18.0.0, which kube-vip would skip, so that all targets get the same addresses. */
  const seedFirstBlock = () => it.metal.seed({ size: 8 });

  test('a pool grows with its Services, stops at its cap and says so, and hands idle blocks back', async () => {
    const { cluster, metal } = it;
    const theirs = seedFirstBlock();
    await it.start(it.config([{ ...PAID, maxAddresses: 4 }]));
    for (const name of 'abcd') await serve(name);
    expect(await entriesOf(cluster)).toEqual(written('198.18.0.8/31', '198.18.0.10/31'));
    expect(metal.blocks().at(-1)!.tags).toEqual(expect.arrayContaining(['usage=poolsync', `cluster=${it.clusterId}`]));
    await cluster.createService('e');
    expect((await waitForEvent(cluster, 'CapReached')).message).toContain('maxAddresses is 4');

    for (const name of 'eabcd') await cluster.deleteService(name);
    await eventually(() => expect(metal.blocks()).toEqual([theirs]));
    expect([await entriesOf(cluster), writes()]).toEqual([[], ['POST', 'POST', 'DELETE', 'DELETE']]);
  });

  test('a static range gives a fixed address to the Service that expose writes', async () => {
    const { cluster } = it;
    await it.start(it.config([LAN]));
    const args = ['expose', '-', '--name', 'api', '--port', '80', '--selector', 'app=api', '--target', target];
    const overrides = 'externalEndpoints: [{ endpoint: public, ipAddressPool: global, loadbalancerIPs: [192.0.2.25] }]';
    const { stdout, stderr } = await cluster.cli(args, { stdin: overrides });
    expect(stdout, stderr).not.toBe('');
    const [{ metadata }] = await cluster.api.apply(objectsIn(stdout));
    expect(await cluster.waitForAddresses(metadata.name)).toEqual(['192.0.2.25']);
  });

  test("after an edit of the config, the old provider's block drains, and goes back with its last holder", async () => {
    const { cluster, metal } = it;
    const theirs = seedFirstBlock();
    const poolsync = await it.start(it.config([PAID]));
    expect(await serve('holder')).toBe('198.18.0.8');
    poolsync.setConfig(it.config([LAN]));
    await waitForEntries(cluster, written('198.18.0.8/32'));
    expect([await serve('newcomer'), await cluster.addressesOf('holder')]).toEqual(['192.0.2.16', ['198.18.0.8']]);
    await cluster.deleteService('holder');
    await eventually(() => expect(metal.blocks()).toEqual([theirs]));
  });

  test('a deleted pool and a lost ledger are restored, with no order', async () => {
    const { cluster } = it;
    seedFirstBlock();
    const config = it.config([{ ...PAID, minFree: 1 }]);
    const poolsync = await it.start(config);
    await waitForEntries(cluster, written('198.18.0.8/31'));
    const configMaps = `/api/v1/namespaces/${cluster.namespace}/configmaps`;
    await (target !== 'kube-vip' ? cluster.deletePool('global') : cluster.api.delete(`${configMaps}/kubevip`));
    await waitForEntries(cluster, written('198.18.0.8/31'));
    await poolsync.kill();

    await cluster.api.delete(`${configMaps}/poolsync-ledger`);
    await it.start({ ...config, leaderElection: false });
    await eventually(async () => expect(await it.ledger()).toMatchObject([{ blocks: [{ cidr: '198.18.0.8/31' }] }]));
    expect([await serve('web'), writes()]).toEqual(['198.18.0.8', ['POST']]);
  });

  test('plan names the order that run places, and blocks release hands back what a removed pool left', async () => {
    const theirs = seedFirstBlock();
    const config = it.config([{ ...PAID, minFree: 1 }]);
    expect(await it.json(['plan'], config)).toMatchObject({ code: 0, actions: [{ action: 'order' }] });
    expect([await it.cluster.writes(), writes()]).toEqual([[], []]);
    await it.settle(config);
    const block = { cidr: '198.18.0.8/31' };
    expect(await it.json(['status'], config)).toMatchObject({ code: 0, pools: [{ blocks: [block] }] });
    expect((await it.json(['blocks', 'list'], it.config())).blocks).toMatchObject([{ ...block, leftover: true }]);
    expect(await it.json(['blocks', 'release', '--leftover', '--yes'], it.config())).toMatchObject({ code: 0 });
    expect([it.metal.blocks(), await entriesOf(it.cluster)]).toEqual([[theirs], []]);
  });

  test("init's config takes a pool over, moves nobody and remembers, as the map shows", async () => {
    const { cluster } = it;
    const range = '192.0.2.65-192.0.2.68';
    await (target === 'kube-vip'
      ? cluster.setConfigMap({ 'range-global': range })
      : cluster.createPool('global', [range]));
    expect([await serve('old'), await serve('gone')]).toEqual(['192.0.2.65', '192.0.2.66']);
    const { stdout, stderr } = await cluster.cli(['init'], { config: undefined, as: 'admin' });
    expect([stderr, await cluster.writes()]).toEqual(['', []]);
    const config = parse(stdout);
    await cluster.poolsync(config, { as: 'admin' });
    await waitForEvent(cluster, 'TakenOver');
    expect([await cluster.addressesOf('old'), await serve('new')]).toEqual([['192.0.2.65'], '192.0.2.67']);
    await cluster.deleteService('gone');
    await eventually(async () => expect((await it.cli(['map'], config)).stdout).toMatch(/#m#o\n[^]*default\/old/));
  });

  test('a floating IP follows the node that announces it', async () => {
    const cloud = await startHetznerCloud();
    onTestFinished(cloud.stop);
    await it.cluster.poolsync(poolConfig(cloud.settings), { env: cloud.env });
    const address = await serve('web');
    for (const node of ['node-a', 'node-b']) {
      await announce(it.cluster, 'web', node);
      await eventually(() => expect(cloud.serverOf(address)).toBe(node));
    }
  });
});
