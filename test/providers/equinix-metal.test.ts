import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { formatRange } from '../../src/addresses/range.ts';
import { UsageError } from '../../src/core/errors.ts';
import { equinixMetal } from '../../src/providers/equinix-metal/index.ts';
import { type EquinixMetalSimulator, startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { serve } from '../support/providers/loopback.ts';
import { startTunnel } from '../support/providers/tls.ts';
import { attachFully, createProvider, failureOf, orderOf, providerContract, releaseFully, signal } from './contract.ts';

for (const [name, more] of [
  ['Equinix Metal', {}],
  ['Equinix Metal with a VLAN', { vlan: 1001 }],
] as const) {
  providerContract(name, async () => {
    const metal = await startEquinixMetal({ pageSize: 1 });
    return {
      ...metal,
      type: equinixMetal,
      settings: (baseURL) => ({ ...metal.settings, ...more, baseURL }),
      wrongEnv: { METAL_API_KEY: 'wrong-key' },
      isCreate: (method, path) => method === 'POST' && path.includes('/ips'),
      exhaust: () => (metal.controls.outOfStock = true),
      refuse: () => metal.fail({ status: 422, only: ({ isCreate }) => isCreate }),
      addForeign: () => metal.seed({ tags: ['k8s-lb', 'team=web'] }),
      addTag: (id) => (
        metal
          .blocks()
          .find((block) => block.id === id)!
          .tags.push('team=web'),
        'team=web'
      ),
    };
  });
}

describe('Equinix Metal', () => {
  let metal: EquinixMetalSimulator;
  beforeEach(async () => void (metal = await startEquinixMetal()));
  afterEach(() => metal.stop());

  const provider = (more = {}, env: Record<string, string> = metal.env) =>
    createProvider(equinixMetal, { ...metal.settings, ...more }, env);
  const ordered = () => metal.requests.findLast(({ isCreate }) => isCreate)?.body;
  const send = (method: string, path: string, body?: unknown) =>
    fetch(metal.url + path, {
      method,
      headers: { 'X-Auth-Token': metal.env.METAL_API_KEY, 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
    });

  function fileWith(content: string) {
    const folder = mkdtempSync(join(tmpdir(), 'poolsync-metal-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'file'), content);
    return join(folder, 'file');
  }

  describe('settings', () => {
    test('a global order names no place, and its block works in any metro', async () => {
      const { api, offer } = provider({ addressType: ' Global' });
      expect(offer.largestBlock).toBe(4);
      expect(await api.order(orderOf(4), signal)).toMatchObject({ state: 'ready', local: true });
      expect(ordered()).toMatchObject({ type: 'global_ipv4', quantity: 4 });
      expect(ordered()).not.toHaveProperty('metro');
    });

    test.each([
      [{}, { METAL_METRO_NAME: ' SV\n', METAL_FACILITY_NAME: 'da11' }, { metro: 'sv' }],
      [{}, { METAL_METRO_NAME: '', METAL_FACILITY_NAME: 'da11' }, { facility: 'da11' }],
      [{ facility: 'DA11' }, { METAL_METRO_NAME: 'sv' }, { facility: 'da11' }],
    ])('%j with %j orders in %j', async (keys, env, place) => {
      const { api } = provider({ metro: null, ...keys }, { ...metal.env, ...env });
      expect((await api.order(orderOf(1), signal)).local).toBe(true);
      expect({ metro: ordered().metro, facility: ordered().facility }).toEqual(place);
    });

    test('after a change of metro the source stays, and old blocks are ready but not local', async () => {
      const { id } = await provider().api.order(orderOf(4), signal);
      const moved = provider({ metro: 'sv' });
      expect(moved.source).toBe(provider().source);
      expect(await moved.api.get(id, signal)).toMatchObject({ state: 'ready', local: false });
    });

    test.each([{ facility: 'da11' }, { vlan: 1001, addressType: 'global' }])('%j is contradictory', (keys) => {
      expect(() => provider(keys)).toThrow('remove one');
    });

    test.each([
      [{ projectID: null }, 'set projectID or METAL_PROJECT_ID'],
      [{ metro: null }, 'set metro or METAL_METRO_NAME'],
      [{ metro: null, facility: 'da11', vlan: 1001 }, 'which vlan needs'],
      [{ cloudConfigFile: 'no/such/file' }, 'cannot read cloudConfigFile'],
      [{ apiKeyFile: 'no/such/file' }, 'cannot read apiKeyFile'],
    ])('with %j it is still created, but sends nothing', async (keys, message) => {
      const { api } = provider(keys);
      expect(() => api.requireCredentials()).toThrow(UsageError);
      expect((await failureOf(api.list([], signal))).message).toContain(message);
      expect(metal.requests).toEqual([]);
    });

    test('a key file may have a BOM and CRLF, and may rotate', async () => {
      const apiKeyFile = fileWith(`\uFEFF ${metal.env.METAL_API_KEY}\r\n\r\n`);
      const { api } = provider({ apiKeyFile }, { METAL_API_KEY: 'outranked' });
      await api.list([], signal);
      const key = metal.rotateKey();
      expect((await failureOf(api.list([], signal))).message).toContain(`check apiKeyFile ${apiKeyFile}`);
      writeFileSync(apiKeyFile, key);
      expect(await api.list([], signal)).toEqual([]);
    });

    test.each([
      ['apiKeyFile', '\n', 'is empty'],
      ['apiKeyFile', 'hush\nhush', 'is not one word'],
      ['cloudConfigFile', '{"apiKey": hush}', 'is not a JSON object'],
      ['cloudConfigFile', '{"apiKey": ["hush"]}', 'apikey must be text'],
    ])('%s holding %j is named and not quoted', async (key, content, problem) => {
      const { message } = await failureOf(provider({ [key]: fileWith(content) }, {}).api.list([], signal));
      expect(message).toMatch(new RegExp(`^${key} .*${problem}`));
      expect(message).not.toContain('hush');
    });

    test("CPEM's file is read with keys in any case, and the environment overrides it", async () => {
      const { projectID } = metal.settings;
      const content = { APIKEY: metal.env.METAL_API_KEY, projectID, Metro: 'am', facility: '', localASN: 65000 };
      const keys = { projectID: null, metro: null, cloudConfigFile: fileWith(`\uFEFF${JSON.stringify(content)}\r\n`) };
      await provider(keys, {}).api.order(orderOf(1), signal);
      expect(ordered().metro).toBe('am');
      await provider(keys, { METAL_METRO_NAME: 'sv' }).api.order(orderOf(1), signal);
      expect(ordered().metro).toBe('sv');
      expect((await failureOf(provider(keys, { METAL_API_KEY: 'other' }).api.list([], signal))).fault).toBe(
        'credentials',
      );
    });
  });

  describe('listing', () => {
    test('one page costs one request', async () => {
      for (let count = 0; count < 300; count++) metal.seed();
      expect(await provider().api.list([], signal)).toHaveLength(300);
      expect(metal.requests).toHaveLength(1);
    });

    test('an entry that shifts to a page already read is not lost, even if the total stays the same', async () => {
      metal.controls.pageSize = 2;
      const [first] = Array.from({ length: 5 }, () => metal.seed());
      metal.controls.onRequest = () => {
        if (metal.requests.length !== 2) return;
        metal.vanish(first!.id);
        metal.seed();
      };
      const listed = await provider().api.list([], signal);
      expect(listed.map(({ id }) => id)).toEqual(metal.blocks().map(({ id }) => id));
    });

    test('a list that keeps changing, or lacks a page, is no list', async () => {
      metal.controls.pageSize = 2;
      Array.from({ length: 5 }, () => metal.seed());
      metal.controls.onRequest = () => (metal.vanish(metal.blocks()[0]!.id), metal.seed());
      expect((await failureOf(provider().api.list([], signal))).fault).toBe('unavailable');
      metal.controls.onRequest = undefined;
      metal.fail({ status: 500, only: ({ query }) => query.get('page') === '3' });
      expect((await failureOf(provider().api.list([], signal))).fault).toBe('unavailable');
    });

    test('a block that the list does not show yet is found by a direct read', async () => {
      metal.controls.listLagMs = 60_000;
      const { api } = provider();
      const block = await api.order(orderOf(2), signal);
      expect(await api.list([], signal)).toEqual([]);
      expect(await api.get(block.id, signal)).toEqual(block);
    });

    test('a 404 is not "gone" while the block is listed or the project cannot be seen', async () => {
      const { api } = provider();
      const block = await api.order(orderOf(2), signal);
      metal.fail({ status: 404, only: ({ path }) => path.endsWith(block.id) });
      expect((await failureOf(api.get(block.id, signal))).fault).toBe('unavailable');
      const lost = provider({ projectID: 'another' }).api;
      expect((await failureOf(lost.get(block.id, signal))).fault).toBe('credentials');
      expect((await failureOf(lost.release(block, signal))).fault).toBe('credentials');
    });

    test("a block tagged for two clusters is neither's", async () => {
      const { id } = metal.seed({ tags: ['usage=poolsync', 'cluster=a', 'cluster=b', 'pool=p'] });
      expect((await provider().api.get(id, signal))?.owner).toEqual({ cluster: '', pool: 'p', order: '' });
    });
  });

  test('a pending reservation has no addresses until it is approved, and can be deleted once denied', async () => {
    metal.controls.needsApproval = true;
    const { api } = provider();
    const [approved, denied] = [await api.order(orderOf(4), signal), await api.order(orderOf(4), signal)];
    expect([approved.state, approved.cidr, approved.usable]).toEqual(['pending', undefined, []]);
    const { cidr } = metal.approve(approved.id);
    metal.deny(denied.id);
    const listed = await api.list([], signal);
    expect(listed.map(({ state, usable }) => [state, ...usable.map(formatRange)])).toEqual([
      ['ready', cidr],
      ['denied'],
    ]);
    expect(await api.release(denied, signal)).toBe('released');
  });

  test('an order that is cancelled in flight is unclear', async () => {
    const { arrived, release } = metal.holdNextCreate();
    const stop = new AbortController();
    void arrived.then(() => stop.abort());
    expect((await failureOf(provider().api.order(orderOf(4), stop.signal))).fault).toBe('unclear');
    release();
    expect(metal.blocks()).toHaveLength(1);
  });

  test.each(['lost', 'unreadable', 'error'] as const)('the simulator can spoil a reply: %s', async (damage) => {
    metal.spoilNextCreate(damage);
    expect((await failureOf(provider().api.order(orderOf(4), signal))).fault).toBe('unclear');
    expect(metal.blocks()).toHaveLength(1);
  });

  describe('gateways', () => {
    test('one is made per block, leaves three addresses out, and goes before the block', async () => {
      const { api } = provider({ vlan: '1001' });
      const unattached = await api.order(orderOf(8), signal);
      expect(unattached.state).toBe('unattached');
      const block = await attachFully(api, unattached);
      expect(block.usable.map(formatRange)).toEqual(['198.18.0.2-198.18.0.6']);
      expect(await releaseFully(api, block)).toBe('released');
      const writes = metal.requests.filter(({ method }) => method !== 'GET');
      expect(writes.map(({ method, path }) => `${method} ${/ips|metal-gateways/.exec(path)}`)).toEqual([
        'POST ips',
        'POST metal-gateways',
        'DELETE metal-gateways',
        'DELETE ips',
      ]);
    });

    test('nothing is bought for a VLAN that does not exist', async () => {
      expect((await failureOf(provider({ vlan: 7 }).api.order(orderOf(8), signal))).message).toContain('no VLAN 7');
      expect(metal.blocks()).toEqual([]);
    });

    test('setting, changing or removing vlan takes no address from an older block', async () => {
      const routed = await provider().api.order(orderOf(8), signal);
      const { api } = provider({ vlan: 1001 });
      expect(await api.attach!(routed, signal)).toEqual({ ...routed, local: false });
      const joined = await attachFully(api, await api.order(orderOf(8), signal));
      expect(await provider({ vlan: 1002 }).api.get(joined.id, signal)).toEqual({ ...joined, local: false });
      expect(await provider().api.get(joined.id, signal)).toEqual(joined);
      expect(await releaseFully(provider().api, joined)).toBe('released');
    });

    test.each([{ gateway: { id: crypto.randomUUID(), vlan: 1001, state: 'ready' } }, { device: 'server-1' }])(
      'a block that somebody put to another use is not released (%#)',
      async (use) => {
        const { api } = provider();
        const block = await api.order(orderOf(8), signal);
        Object.assign(metal.blocks()[0]!, use);
        expect((await failureOf(api.release(block, signal))).fault).toBe('refused');
        expect(metal.requests.filter(({ method }) => method === 'DELETE')).toEqual([]);
      },
    );
  });

  test('warns near max_prefix and without BGP, but not on layer 2', async () => {
    const warnings = (inUse: number, keys = {}) => provider(keys).api.warnings!(inUse, signal);
    expect(await warnings(7)).toEqual([]);
    expect((await warnings(8))[0]?.message).toContain('more than 10 routes (max_prefix)');
    metal.bgp.config.max_prefix = 100;
    expect(await warnings(11)).toEqual([]);
    metal.bgp.config = {};
    expect((await warnings(0))[0]?.message).toContain('BGP is not enabled');
    expect(await warnings(50, { vlan: 1001 })).toEqual([]);
  });

  test("the simulator answers CPEM's BGP calls", async () => {
    metal.bgp.config = {};
    const config = { asn: 65000, deployment_type: 'local', md5: '' };
    expect((await send('POST', `/projects/${metal.settings.projectID}/bgp-configs`, config)).status).toBe(204);
    const session = () => send('POST', '/devices/d1/bgp/sessions', { address_family: 'ipv4' });
    expect((await session()).status).toBe(201);
    expect(await (await session()).text()).toContain('already has session');
    expect(await (await send('GET', '/devices/d1/bgp/neighbors')).text()).toContain('"customer_ip":"10.0.0.1"');
    expect(await (await send('GET', '/devices/d1')).text()).toContain('parent_block');
  });

  test('the tunnel leads a fixed host name to the simulator', async () => {
    const { env, stop } = await startTunnel('metal.test', metal.url);
    onTestFinished(stop);
    const [, socket] = await once(
      request(env.HTTPS_PROXY, { method: 'CONNECT', path: 'metal.test:443' }).end(),
      'connect',
    );
    const secure = connect({ socket, servername: 'metal.test', ca: readFileSync(env.SSL_CERT_FILE) });
    secure.write(`GET /metal/v1/devices/d1 HTTP/1.0\r\nX-Auth-Token: ${metal.env.METAL_API_KEY}\r\n\r\n`);
    expect(await text(secure)).toContain('parent_block');
  });

  describe.skipIf(!process.env.EQUINIX_METAL_SPEC)('published data (runs when EQUINIX_METAL_SPEC is set)', () => {
    async function replaying(name: string) {
      const reply = readFileSync(join(process.env.EQUINIX_METAL_SPEC!, `recorded-${name}.json`));
      const server = await serve((_, response) => response.end(reply));
      onTestFinished(server.stop);
      return provider({ baseURL: server.url, metro: null, facility: 'ams1' }).api;
    }

    test('a request that breaks the description is noticed', async () => {
      await send('POST', `/projects/${metal.settings.projectID}/ips?colour=red`, {
        type: 'public_ipv4',
        quantity: '4',
      });
      expect(metal.violations.splice(0).join()).toMatch(/unknown parameter colour.*quantity must be integer/);
    });

    test('a recorded block starts at its network, not its address', async () => {
      const block = await (await replaying('get-public-ipv4-block')).get('any', signal);
      expect(block).toMatchObject({ state: 'ready', local: true, tags: [], owner: undefined });
      expect(block!.usable.map(formatRange)).toEqual(['198.51.100.32/28']);
    });

    test('a recorded order is read', async () => {
      const block = await (await replaying('reserve-global-ipv4')).order(orderOf(1), signal);
      expect(block.usable.map(formatRange)).toEqual(['203.0.113.2/32']);
    });

    test('a recorded list is read whole', async () => {
      const blocks = await (await replaying('list-project-ips')).list([], signal);
      expect(blocks.map(({ cidr }) => formatRange(cidr!).split('/')[1]).sort()).toEqual(['25', '28', '28', '30', '56']);
    });

    test('a recorded assignment is not taken for a reservation', async () => {
      expect((await failureOf((await replaying('assignment')).get('any', signal))).message).toContain('assigned_to');
    });
  });
});
