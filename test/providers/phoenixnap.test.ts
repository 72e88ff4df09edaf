import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { formatRange } from '../../src/addresses/range.ts';
import { phoenixNap } from '../../src/providers/phoenixnap/index.ts';
import { type PhoenixNapSimulator, startPhoenixNap } from '../support/providers/phoenixnap.ts';
import { attachFully, createProvider, failureOf, orderOf, providerContract, releaseFully, signal } from './contract.ts';

providerContract('phoenixNAP', async () => {
  const pnap = await startPhoenixNap();
  return {
    ...pnap,
    type: phoenixNap,
    settings: (url) => ({ ...pnap.settings, baseURL: url, tokenURL: `${url}/token` }),
    wrongEnv: { ...pnap.env, PNAP_CLIENT_SECRET: 'wrong-secret' },
    isCreate: (method, path) => method === 'POST' && path === '/ips/v1/ip-blocks',
    exhaust: () => (pnap.controls.outOfStock = true),
    refuse: () => pnap.fail({ status: 400, only: ({ isCreate }) => isCreate }),
    addForeign: () => pnap.seed({ tags: ['k8s-lb', 'team=web'] }),
    addTag: (id) => (
      pnap
        .blocks()
        .find((block) => block.id === id)!
        .tags.push('team=web'),
      'team=web'
    ),
  };
});

describe('phoenixNAP', () => {
  let pnap: PhoenixNapSimulator;
  beforeEach(async () => void (pnap = await startPhoenixNap()));
  afterEach(() => pnap.stop());

  const connect = (more = {}) => createProvider(phoenixNap, { ...pnap.settings, ...more }, pnap.env).api;
  const logins = () => pnap.requests.filter(({ path }) => path === '/token').length;
  const readyBlock = async (api = connect()) => attachFully(api, await api.order(orderOf(8), signal));

  test("another account's client is refused, while the last block may be gone for the client that saw it", async () => {
    const block = await connect().order(orderOf(8), signal);
    const other = await startPhoenixNap();
    onTestFinished(other.stop);
    const { api } = createProvider(phoenixNap, other.settings, other.env);
    api.expect!(() => [{ id: block.id, tokenHash: 'of another client' }]);
    for (const call of [
      () => api.list([], signal),
      () => api.get(block.id, signal),
      () => api.order(orderOf(8), signal),
    ])
      expect(await failureOf(call())).toMatchObject({
        fault: 'credentials',
        message: expect.stringContaining('another account'),
      });
    expect(other.blocks()).toEqual([]);

    const own = connect();
    own.expect!(() => [{ id: block.id }]);
    await releaseFully(own, (await own.list([], signal))[0]!);
    own.expect!(() => [block]);
    expect(await own.get(block.id, signal)).toBeUndefined();
  });

  test('a block is ready only once assigned, and then without network, gateway and broadcast', async () => {
    const api = connect({ location: ' phx ' });
    let block = await api.order(orderOf(16), signal);
    const seen = [`${pnap.blocks()[0]!.status}: ${block.state}`];
    for (let step = 0; step < 3; step++) {
      block = await api.attach!(block, signal);
      seen.push(`${pnap.blocks()[0]!.status}: ${block.state}`);
    }
    expect(seen).toEqual(['creating: unattached', 'assigning: unattached', 'assigning: unattached', 'assigned: ready']);
    expect(block.usable.map(formatRange)).toEqual(['198.19.0.2-198.19.0.14']);
    expect(pnap.blocks()[0]!.tags).toContain('pool=edge_v1-a');
  });

  describe('the ten-block ceiling', () => {
    test.each([0, 60_000])('parallel orders buy only what fits, with the list %d ms behind', async (listLagMs) => {
      pnap.controls.listLagMs = listLagMs;
      Array.from({ length: 7 }, () => pnap.seed());
      const api = connect();
      const order = (id: number) =>
        api.order(orderOf(8, { order: `o${id}` }), signal).then(
          () => 'bought',
          (error) => error.fault,
        );
      const outcomes = await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map(order));
      expect(outcomes.sort()).toEqual([...Array(3).fill('bought'), ...Array(5).fill('exhausted')]);
      expect(await order(9)).toBe('exhausted');
      expect(pnap.blocks()).toHaveLength(10);
    });

    test('an unattached block counts after a restart, and a released one makes room', async () => {
      Array.from({ length: 9 }, () => pnap.seed());
      const api = connect();
      expect(await api.warnings!(0, signal)).toEqual([]);
      const block = await api.order(orderOf(8), signal);
      expect((await failureOf(connect().order(orderOf(8, { order: 'b' }), signal))).fault).toBe('exhausted');
      expect((await api.warnings!(0, signal))[0]?.message).toContain('10 IPv4 blocks');
      await releaseFully(api, block);
      expect((await api.order(orderOf(8, { order: 'c' }), signal)).state).toBe('unattached');
    });

    test('a refused order takes no place, and an unclear one does', async () => {
      Array.from({ length: 9 }, () => pnap.seed());
      pnap.controls.listLagMs = 60_000;
      const api = connect();
      const faultOf = async (order: string) => (await failureOf(api.order(orderOf(8, { order }), signal))).fault;
      pnap.fail({ status: 400, times: 1, only: ({ isCreate }) => isCreate });
      pnap.spoilNextCreate();
      expect([await faultOf('a'), await faultOf('b'), await faultOf('c')]).toEqual(['refused', 'unclear', 'exhausted']);
    });
  });

  test('nothing is bought for a network that is elsewhere or missing', async () => {
    expect((await failureOf(connect({ location: 'ASH' }).order(orderOf(8), signal))).message).toContain(
      'in PHX, not ASH',
    );
    expect((await failureOf(connect({ publicNetworkID: 'none' }).order(orderOf(8), signal))).fault).toBe('refused');
    expect(pnap.blocks()).toEqual([]);
  });

  test.each(['/token', '/tag-manager/v1/tags'])('a failed POST %s leaves no doubt about the order', async (target) => {
    pnap.fail({ status: 502, times: 1, only: ({ method, path }) => method === 'POST' && path === target });
    const api = connect();
    expect((await failureOf(api.order(orderOf(8), signal))).fault).toBe('unavailable');
    expect((await readyBlock(api)).state).toBe('ready');
  });

  test('after a change of network an old block stays ready, and is released from its own', async () => {
    const block = await readyBlock();
    const moved = connect(pnap.elsewhere);
    expect(await moved.get(block.id, signal)).toEqual({ ...block, local: false });
    expect(await releaseFully(moved, block)).toBe('released');
  });

  test('a block that somebody assigned to a server is neither ready nor moved', async () => {
    const api = connect();
    const block = await readyBlock(api);
    pnap.blocks()[0]!.assignedTo = 'server-1';
    expect(await api.get(block.id, signal)).toMatchObject({ state: 'unattached', local: false });
    expect((await failureOf(api.attach!(block, signal))).fault).toBe('refused');
    expect((await failureOf(api.release(block, signal))).fault).toBe('refused');
  });

  test('a block that a server uses is never forced off the network', async () => {
    const block = await readyBlock();
    pnap.blocks()[0]!.usedByServer = true;
    expect((await failureOf(connect().release(block, signal))).message).toContain('A server uses the block');
    expect(pnap.blocks()[0]!.status).toBe('assigned');
  });

  test('a busy network is waited for', async () => {
    const api = connect();
    const ordered = await api.order(orderOf(8), signal);
    const other = pnap.seed({ status: 'assigning', assignedTo: pnap.settings.publicNetworkID });
    const block = await attachFully(api, ordered);
    expect(block.state).toBe('unattached');
    other.status = 'assigned';
    expect((await attachFully(api, block)).state).toBe('ready');
  });

  test('a block is not gone while it is listed, or while the network cannot be seen', async () => {
    const { id } = pnap.seed({ status: 'unassigned' });
    pnap.fail({ status: 404, only: ({ path }) => path.endsWith(id) });
    expect((await failureOf(connect().get(id, signal))).fault).toBe('unavailable');
    pnap.vanish(id);
    await failureOf(connect({ publicNetworkID: 'of-another-account' }).get(id, signal));
    expect(await connect().get(id, signal)).toBeUndefined();
  });

  test('calls share one token, which is renewed before it ends', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const api = connect();
    await Promise.all([api.list([], signal), api.list([], signal)]);
    await api.list([], signal);
    expect(logins()).toBe(1);
    vi.advanceTimersByTime(290_000);
    await api.list([], signal);
    expect(logins()).toBe(2);
  });

  test('a secret in a file may rotate', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'poolsync-pnap-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const clientSecretFile = join(folder, 'secret');
    writeFileSync(clientSecretFile, `${pnap.env.PNAP_CLIENT_SECRET}\r\n`);
    const api = connect({ clientSecretFile });
    await api.list([], signal);
    writeFileSync(clientSecretFile, pnap.rotateKey());
    expect(await api.list([], signal)).toEqual([]);
  });

  test.skipIf(!process.env.PHOENIXNAP_SPEC)(
    'a breach of the description is noticed (needs PHOENIXNAP_SPEC)',
    async () => {
      const headers = { 'Content-Type': 'application/json' };
      await fetch(`${pnap.url}/ips/v1/ip-blocks`, { method: 'POST', headers, body: '{"location":"PHX"}' });
      expect(pnap.violations.splice(0).join()).toContain("must have required property 'cidrBlockSize'");
    },
  );
});
