import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { RecordedBlock } from '../../src/providers/contract.ts';
import { hetznerCloud } from '../../src/providers/hetzner-cloud/index.ts';
import { type HetznerCloud, isActionRead, isAssign, startHetznerCloud } from '../support/providers/hetzner-cloud.ts';
import { eventually } from '../support/wait.ts';
import { createProvider, failureOf, orderOf, OWNER, providerContract, signal } from './contract.ts';

providerContract(
  'Hetzner Cloud',
  async () => {
    const cloud = await startHetznerCloud();
    return {
      type: hetznerCloud,
      url: cloud.url,
      settings: (baseURL) => ({ ...cloud.settings, baseURL }),
      env: cloud.env,
      wrongEnv: { HCLOUD_TOKEN: 'not-the-token' },
      isCreate: (method, path) => method === 'POST' && path.endsWith('/floating_ips'),
      exhaust: () => (cloud.controls.quota = 0),
      refuse: () => cloud.fail({ status: 422, code: 'invalid_input', only: ({ isCreate }) => isCreate }),
      addForeign: () => ({ id: String(cloud.seed({ labels: { team: 'web', lb: '' } }).id), tags: ['team=web', 'lb'] }),
      addTag(id) {
        cloud.blocks().find((each) => String(each.id) === id)!.labels.billing = 'shop';
        return 'billing=shop';
      },
      stop: cloud.stop,
    };
  },
  1,
);

describe('Hetzner Cloud', () => {
  let cloud: HetznerCloud;
  const connect = (HCLOUD_TOKEN = cloud.tokens.own, settings = {}, recorded: RecordedBlock[] = []) => {
    const { api, router } = createProvider(hetznerCloud, { ...cloud.settings, ...settings }, { HCLOUD_TOKEN });
    api.expect!(() => recorded);
    return { api, router: router! };
  };
  const order = (owner = {}) => connect().api.order(orderOf(1, owner), signal);
  const writes = () =>
    cloud.requests.filter(({ method }) => method !== 'GET').map(({ method, path }) => `${method} ${path}`);

  beforeEach(async () => void (cloud = await startHetznerCloud()));
  afterEach(() => cloud.stop());

  test('a late copy of an order buys nothing, and sends poolsync looking for the first', async () => {
    await order();
    expect((await failureOf(order())).fault).toBe('unclear');
    expect(cloud.blocks()).toMatchObject([{ name: `poolsync-${OWNER.order}`, location: 'fsn1', type: 'ipv4' }]);
  });

  test.for(['a'.repeat(63), `${'a'.repeat(61)}-.${'b'.repeat(37)}`])('the pool %s survives as labels', async (pool) => {
    expect((await order({ pool })).owner?.pool).toBe(pool);
    for (const value of Object.values(cloud.blocks()[0]!.labels)) expect(value).toMatch(/^\w(.{0,61}\w)?$/);
  });

  test.for([
    [403, 'resource_limit_exceeded', 'exhausted'],
    [412, 'resource_unavailable', 'exhausted'],
    [403, 'maintenance', 'unavailable'],
    [409, 'conflict', 'unavailable'],
    [423, 'locked', 'unavailable'],
    [429, 'rate_limit_exceeded', 'unavailable'],
    [403, 'token_readonly', 'credentials'],
    [504, 'timeout', 'unclear'],
  ] as const)('%i %s on an order is %s', async ([status, code, fault]) => {
    cloud.fail({ status, code });
    expect((await failureOf(order())).fault).toBe(fault);
  });

  test('an assigned address is unassigned once, and deleted when that has finished', async () => {
    const [block, { api }] = [await order(), connect()];
    cloud.assign(cloud.blocks()[0]!, 'node-a');
    expect(await api.release(block, signal)).toBe('detaching');
    await eventually(() => expect(cloud.blocks()[0]!.server).toBeUndefined());
    expect(await api.release(block, signal)).toBe('released');
    expect(writes().slice(1)).toEqual([
      `POST /v1/floating_ips/${block.id}/actions/unassign`,
      `DELETE /v1/floating_ips/${block.id}`,
    ]);
  });

  test('a protected address is neither unassigned nor deleted', async () => {
    const block = await order();
    Object.assign(cloud.blocks()[0]!, { isProtected: true, server: 'node-a' });
    expect(await failureOf(connect().api.release(block, signal))).toMatchObject({
      fault: 'refused',
      message: expect.stringContaining('delete protection'),
    });
    expect(writes()).toHaveLength(1);
  });

  test('a listing reads every page, and misses nothing when a delete shifts them', async () => {
    const [first] = Array.from({ length: 120 }, () => cloud.seed());
    cloud.controls.onRequest = ({ query }) => void (query.get('page') === '2' && cloud.remove(first!));
    expect((await connect().api.list([], signal)).map(({ id }) => Number(id))).toEqual(
      cloud.blocks().map(({ id }) => id),
    );
  });

  test("IPv6 and another network zone's addresses are not offered for adoption", async () => {
    for (const fields of [{}, { type: 'ipv6' as const }, { location: 'hel1' }, { location: 'ash' }]) cloud.seed(fields);
    expect((await connect().api.list([], signal)).map(({ local }) => local)).toEqual([true, false, true, false]);
  });

  test("with another project's token nothing reads as gone, and nothing is ordered", async () => {
    const block = await order();
    const { api, router } = connect(cloud.tokens.otherProject, {}, [block]);
    for (const call of [
      () => api.list([], signal),
      () => api.get(block.id, signal),
      () => api.release(block, signal),
      () => api.order(orderOf(1), signal),
      () => router.servers(signal),
    ]) {
      expect((await failureOf(call())).fault).toBe('credentials');
    }
    expect(await connect(cloud.tokens.rotated, {}, [block]).api.get(block.id, signal)).toMatchObject({ id: block.id });
    cloud.remove(cloud.blocks()[0]!);
    expect(await connect(cloud.tokens.own, {}, [block]).api.get(block.id, signal)).toBeUndefined();
  });

  test("a 404 that is not Hetzner's own proves nothing", async () => {
    const block = await order();
    cloud.fail({ status: 404, code: 'no_route' });
    await failureOf(connect().api.get(block.id, signal));
  });

  test('the last tenth of the rate limit is kept for moves', async () => {
    const [block, { api, router }] = [await order(), connect()];
    cloud.controls.allowance = 300;
    await api.list([], signal);
    const before = cloud.requests.length;
    for (const call of [api.list([], signal), api.order(orderOf(1), signal), api.release(block, signal)].map(failureOf))
      expect((await call).fault).toBe('unavailable');
    expect(router.spare).toBeCloseTo(300 / 3600);
    await router.move(block.id, '101', signal);
    expect(cloud.requests.slice(before).map(isAssign)).toEqual([true]);
  });

  test('servers are found by name in any case, or by the name or ID that the config gives', async () => {
    cloud.controls.servers = ['Node-A', 'node-b', ...Array.from({ length: 60 }, (_, n) => `server-${n}`)];
    const servers = await connect(undefined, {
      servers: { one: 'SERVER-59', two: 102, 'node-b': 'gone' },
    }).router.servers(signal);
    expect(['node-a', 'one', 'two', 'node-b'].map((node) => servers.get(node))).toEqual([
      '101',
      '162',
      '102',
      undefined,
    ]);
  });

  test('one read tells which actions have ended, and how; a move meanwhile is blocked', async () => {
    const [{ router }, ids] = [connect(), [1, 2, 3].map(() => String(cloud.seed().id))];
    const tickets: string[] = [];
    for (const [n, controls] of [{ actionMs: 0, failingActions: 1 }, {}, { actionMs: 60_000 }].entries()) {
      Object.assign(cloud.controls, controls);
      tickets.push((await router.move(ids[n]!, '101', signal)).ticket!);
    }
    expect([...(await router.ended(tickets, signal))].map(([ticket, error]) => [ticket, error?.message])).toEqual([
      [tickets[0], expect.stringContaining('action_failed')],
      [tickets[1], undefined],
    ]);
    expect(cloud.requests.filter(isActionRead)).toHaveLength(1);
    expect(await router.move(ids[2]!, '102', signal)).toEqual({ outcome: 'blocked' });
  });

  test('an address is unassigned before a move only if the API insists', async () => {
    const [block, { router }] = [await order(), connect()];
    Object.assign(cloud.controls, { actionMs: 0, needsUnassign: true });
    await router.move(block.id, '101', signal);
    expect(await router.move(block.id, '101', signal)).toEqual({ outcome: 'accepted' });
    expect(await router.move(block.id, '102', signal)).toEqual({ outcome: 'blocked', ticket: expect.any(String) });
    await router.move(block.id, '102', signal);
    expect(cloud.blocks()).toMatchObject([{ server: 'node-b' }]);
  });

  test('a mistyped location, a read-only token and a server without IPv4 are found, and nothing is bought', async () => {
    const found = async (token, settings = {}) =>
      (await connect(token, settings).api.missingRights!('order', signal)).map(({ message }) => message);
    expect(await found(cloud.tokens.own)).toEqual([]);
    expect(await found(cloud.tokens.own, { location: 'fns1' })).toEqual(['Hetzner Cloud has no location fns1.']);
    expect(await found(cloud.tokens.readOnly)).toEqual(['its token is read-only.']);
    expect(await connect().api.warnings!(0, signal)).toEqual([]);
    cloud.controls.privateServers = ['node-b'];
    expect(await connect().api.warnings!(0, signal)).toMatchObject([{ message: expect.stringMatching(/: node-b\.$/) }]);
    expect(await connect().api.warnings!(0, signal, ['node-a'])).toEqual([]);
    expect(await connect(undefined, { servers: { worker: 102 } }).api.warnings!(0, signal, ['worker'])).toHaveLength(1);
    expect(cloud.blocks()).toEqual([]);
  });

  test.skipIf(!process.env.HETZNER_CLOUD_SPEC)(
    'a breach of the description is noticed (needs HETZNER_CLOUD_SPEC)',
    async () => {
      await order({ pool: 'no spaces' });
      expect(cloud.violations.splice(0).join()).toContain('labels/pool must match pattern');
    },
  );
});
