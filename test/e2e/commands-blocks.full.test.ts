import { describe, expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const it = useCommands();
const PUBLIC = { name: 'public', provider: 'metal', maxBlockSize: 4 };
const LOST = '6f1c0e52-8a1d-4f0b-9d57-2c3b7a90e4d1';
const NO_CLUSTER = { KUBECONFIG: undefined };

const entries = async (pool = 'public') => (await it.cluster.pool(pool))?.spec.addresses;
const results = ({ blocks }: Json) => blocks.map(({ result }: Json) => result);
const release = (args: string[], config: Json, env?: Json) =>
  it.json(['blocks', 'release', ...args, '--yes'], config, env);
const pin = (name: string, address: string) =>
  it.cluster.createService(name, { spec: { type: 'ClusterIP', externalIPs: [address] } });

/** Leaves the pool with this many idle blocks, and no controller. */
async function fill(count: number, settings: Json = {}) {
  await it.settle(it.config([{ ...PUBLIC, minFree: 4 * count, ...settings }]));
  const published: string[] = await entries();
  expect(published).toHaveLength(count);
  return published.map((cidr) => it.metal.blocks().find((block) => block.cidr === cidr)!) as Json[];
}

describe('blocks release', () => {
  test('hands back what a removed pool left, beside a running controller, and only after a yes', async () => {
    const [first] = await fill(2, { autoAssign: false, advertise: 'bgp', releaseAfter: 'never' });
    const address = first.cidr.split('/')[0];
    await it.cluster.createService('user', { spec: { loadBalancerIP: address } });
    await it.cluster.waitForAddresses('user');
    const config = it.config();
    await it.start(config);
    await eventually(async () => expect(await entries()).toEqual([`${address}/32`]));

    const listed = await it.json(['blocks', 'list'], config);
    expect(listed.blocks).toContainEqual(
      expect.objectContaining({ id: first.id, leftover: true, use: 'it is in use by default/user', monthlyCost: 14.4 }),
    );
    const unasked = await it.json(['blocks', 'release', '--leftover'], config);
    expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
    expect(results(unasked).sort()).toEqual(['planned', 'refused']);
    expect(it.metal.blocks()).toHaveLength(2);

    expect((await release(['--leftover'], config)).code).toBe(1);
    expect(it.metal.blocks()).toEqual([first]);
    expect((await it.cluster.pool('public')).spec).toMatchObject({ addresses: [`${address}/32`], autoAssign: false });
    expect(await it.cluster.advertisements('bgp')).toHaveLength(1);

    await it.cluster.deleteService('user');
    expect(await release(['--leftover'], config)).toMatchObject({ code: 0, blocks: [{ result: 'released' }] });
    expect([it.metal.blocks(), await it.cluster.pools(), await it.cluster.advertisements('bgp')]).toEqual([[], [], []]);
    expect(await it.ledger()).toEqual([]);
  });

  test('refuses what the running controller publishes, and releases it once that has stopped', async () => {
    const [, second] = await fill(2);
    const config = it.config([PUBLIC]);
    const controller = await it.start(config);
    expect(await release([second.cidr], config)).toMatchObject({
      code: 1,
      blocks: [{ result: 'refused', reason: expect.stringContaining('still publishes it') }],
    });
    expect(await release(['--leftover'], it.config()), 'by a config that lacks the pool').toMatchObject({
      blocks: [{ result: 'refused' }, { result: 'refused' }],
    });
    await controller.stop();

    const unelected = it.config([PUBLIC], { leaderElection: false });
    expect((await release([second.id], unelected)).blocks[0].reason).toContain('--stopped');
    expect(await release([second.id, '--stopped'], unelected)).toMatchObject({ code: 0 });
    await it.settle(config);
    expect(await entries()).toEqual(it.metal.blocks().map(({ cidr }) => cidr));
    expect(await entries()).toHaveLength(1);
  });

  test('puts a block back when a Service asks for it during the grace', async () => {
    const [first, second] = await fill(2);
    const args = ['blocks', 'release', second.cidr, '--grace', '2s', '--yes', '-o', 'json'];
    const program = it.cluster.spawn(args, { config: it.config(), env: it.metal.env });
    await eventually(() => expect(program.output()).toContain('waiting'), { timeoutMs: 30_000 });
    // Frozen, so that the Service is there in time under any load.
    process.kill(program.pid, 'SIGSTOP');
    expect(await entries()).toEqual([first.cidr]);
    await pin('late', second.cidr.split('/')[0]);
    process.kill(program.pid, 'SIGCONT');
    const { code, stdout } = await program.exited;
    expect([code, results(JSON.parse(stdout))]).toEqual([1, ['kept']]);
    expect(await entries()).toEqual([first.cidr, second.cidr]);
    expect(it.metal.blocks()).toHaveLength(2);
    expect((await it.ledger())[0].blocks.map(({ state }: Json) => state)).toEqual(['active', 'active']);
  });

  test('goes on after a kill and a refusal, and leaves a block alone that was retagged meanwhile', async () => {
    const [first, second] = await fill(2);
    const args = ['blocks', 'release', '--leftover', '--yes', '--grace', '1h'];
    const killed = it.cluster.spawn(args, { config: it.config(), env: it.metal.env });
    await eventually(() => expect(killed.output()).toContain('waiting 1h'), { timeoutMs: 30_000 });
    await killed.kill();
    expect([await it.cluster.pools(), it.metal.blocks().length]).toEqual([[], 2]);

    it.metal.fail({ status: 422, only: ({ method }) => method === 'DELETE' });
    expect(results(await release(['--leftover'], it.config()))).toEqual(['failed', 'failed']);
    it.metal.recover();
    it.metal.controls.onRequest = ({ path }) => {
      if (path.endsWith(second.id)) second.tags = it.tags('public', LOST);
    };
    const { blocks } = await release(['--leftover'], it.config());
    expect(blocks).toContainEqual(expect.objectContaining({ id: first.id, result: 'released' }));
    expect(blocks).toContainEqual(expect.objectContaining({ id: second.id, result: 'refused' }));
    expect([it.metal.blocks(), await it.ledger()]).toEqual([[second], []]);
  });

  test('a denied reservation goes while the controller runs, which then orders again', async () => {
    const denied = it.metal.seed({ state: 'denied', tags: it.tags('public') });
    const config = it.config([PUBLIC], { releaseGrace: '1h' });
    await it.cluster.createService('web');
    await it.start(config);
    await eventually(async () =>
      expect((await it.cluster.events('web')).at(-1)?.message).toContain(`poolsync blocks release ${denied.id}`),
    );
    expect(await release([denied.id], config)).toMatchObject({ code: 0, blocks: [{ result: 'released' }] });
    await it.cluster.waitForAddresses('web');
    expect(it.metal.blocks().map(({ state }) => state)).toEqual(['created']);
  });

  test('waits for a block to detach, and rebuilds a lost ledger without forgetting carved blocks', async () => {
    const config = it.config([{ name: 'lan', provider: 'lan', minFree: 1 }]);
    await it.settle(config);
    await it.cluster.api.delete(`/api/v1/namespaces/metallb-system/configmaps/poolsync-ledger`);
    const gateway = { id: LOST, vlan: 1001, state: 'ready' } as const;
    const { id } = it.metal.seed({ size: 8, tags: [...it.tags('old'), 'vlan=1001'], gateway });
    expect(await release(['--leftover'], config)).toMatchObject({ code: 0, blocks: [{ id, result: 'released' }] });
    expect(it.metal.blocks()).toEqual([]);
    expect(await it.ledger()).toMatchObject([{ name: 'lan', blocks: [{ kind: 'carved', state: 'active' }] }]);
  });

  test('never overwrites an unreadable ledger', async () => {
    const { id } = it.metal.seed({ tags: it.tags('old') });
    await it.cluster.setConfigMap({ 'ledger.json': '{"version": 99}' }, { name: 'poolsync-ledger' });
    const refused = await it.cli(['blocks', 'release', id, '--yes'], it.config());
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('from a newer poolsync') });
    expect(await it.json(['blocks', 'list'], it.config())).toMatchObject({ code: 1, blocks: [{ id }] });
    expect([await it.cluster.writes(), it.providerWrites()]).toEqual([[], []]);
  });
});

describe('a cluster that was thrown away', () => {
  test('has its blocks listed and released from tags alone', async () => {
    const lost = it.metal.seed({ tags: it.tags('public', LOST) });
    const others = [it.metal.seed({ tags: it.tags('public') }), it.metal.seed({ tags: ['bought-by-hand'] })];
    expect((await it.json(['blocks', 'list', '--all'], it.config(), NO_CLUSTER)).blocks).toHaveLength(2);
    expect(await it.json(['blocks', 'list', '--cluster-id', LOST], it.config(), NO_CLUSTER)).toMatchObject({
      cluster: null,
      blocks: [{ id: lost.id, cluster: LOST, pool: 'public' }],
    });
    expect(results(await release([lost.id, others[1]!.id], it.config()))).toEqual(['refused', 'refused']);
    expect(await release(['--cluster-id', LOST], it.config(), NO_CLUSTER)).toMatchObject({ code: 0 });
    expect(it.metal.blocks()).toEqual(others);
  });

  test('has its blocks taken over, and used before any order', async () => {
    const wanted = it.metal.seed({ tags: [...it.tags('edge', LOST), 'team=web'] });
    const other = it.metal.seed({ tags: it.tags('other', LOST) });
    const args = ['blocks', 'take-over', '--cluster-id', LOST, '--pool', 'edge=public'];
    const config = it.config([PUBLIC], { resync: '* * * * * *' });
    expect(await it.json(args, config)).toMatchObject({ code: 2, blocks: [{ result: 'planned' }] });
    expect(it.providerWrites()).toEqual([]);

    await it.start(config);
    expect(await it.json([...args, '--yes'], config)).toMatchObject({ code: 0, blocks: [{ result: 'taken over' }] });
    await eventually(async () => expect(await entries()).toEqual([wanted.cidr]));
    const handedOver = it.tags('public').with(3, expect.stringMatching(/^order=x\w{8}tearlier$/));
    expect([wanted.tags, other.tags]).toEqual([[...handedOver, 'team=web'], it.tags('other', LOST)]);
    expect(it.providerWrites().map(({ method }) => method)).toEqual(['PATCH']);
  });
});
