import { writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { formatRange, parseRange } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { failureOf, orderOf, OWNER, signal } from '../providers/contract.ts';
import { scratchDir } from '../support/processes.ts';
import { startProxy } from '../support/providers/proxy.ts';
import { add, addPrefix, addTag, admin, connect, emptyNetBox, ownedPrefixes, PARENT, tokens, url } from './fixture.ts';
import { startFront } from './front.ts';
import { PROGRAMS, run } from './server/install.ts';

const order = async (api, size, more = {}) =>
  formatRange((await api.order({ ...orderOf(size), ...more }, signal)).cidr);
const claim = (api, address) => order(api, 1, { at: parseRange(address) });
const addHosts = (...addresses) =>
  add(
    'ipam/ip-addresses',
    addresses.map((address) => ({ address })),
  );
const addRange = (start_address, end_address) => add('ipam/ip-ranges', { start_address, end_address });
const saying = (fault, words) => ({ fault, message: expect.stringContaining(words) });

function scratch() {
  const folder = scratchDir('netbox-files');
  onTestFinished(folder.remove);
  return folder.path;
}

async function watched(settings = {}) {
  const proxy = await startProxy(url);
  onTestFinished(proxy.stop);
  const writes = () => proxy.requests.map(({ method }) => method).filter((method) => method !== 'GET');
  return { api: connect({ ...settings, url: proxy.url }), writes };
}

beforeEach(async () => {
  await emptyNetBox();
  await addPrefix(PARENT);
});

describe('ordering', () => {
  test('skips the gateway, hosts, range and child of a flat /24, and deletes nothing', async () => {
    await addPrefix('192.0.0.0/16', { status: 'container' });
    await addHosts('192.0.2.9/24', '192.0.2.17/24', '192.0.2.254/24');
    await addRange('192.0.2.30/24', '192.0.2.100/24');
    await addPrefix('192.0.2.108/30');
    const { api, writes } = await watched({ exclude: '192.0.2.113' });
    expect(await order(api, 8, { avoid: new RangeSet([parseRange('192.0.2.127')]) })).toBe('192.0.2.128/29');
    expect(await order(api, 1)).toBe('192.0.2.1/32');
    expect((await failureOf(order(api, 64))).fault).toBe('exhausted');
    expect(writes()).toEqual(['POST', 'PATCH', 'POST', 'PATCH']);
  });

  test('sees a range that begins outside the parent', async () => {
    await addRange('192.0.1.200/16', '192.0.2.20/16');
    expect(await order(connect(), 1)).toBe('192.0.2.21/32');
  });

  test('fills each parent in turn, without its network and broadcast address, and is then exhausted', async () => {
    const parents = ['198.51.100.0/30', '10.0.0.0/30'];
    for (const parent of parents) await addPrefix(parent);
    const { api, writes } = await watched({ parents });
    expect(await Promise.all([1, 1, 1, 1].map((size) => order(api, size)))).toEqual(
      ['198.51.100.1', '198.51.100.2', '10.0.0.1', '10.0.0.2'].map((address) => `${address}/32`),
    );
    expect(await failureOf(order(api, 1))).toMatchObject(saying('exhausted', '198.51.100.0/30, 10.0.0.0/30'));
    expect(writes()).toHaveLength(8);
  });

  test('carves IPv6 from a /64', async () => {
    await addPrefix('2001:db8::/64');
    await addHosts('2001:db8::105/64');
    const api = connect({ parents: [PARENT, '2001:DB8::/64'] });
    expect(await order(api, 256, { family: 6 })).toBe('2001:db8::200/120');
    expect(await order(api, 1, { family: 6, at: parseRange('2001:db8::ffff:1') })).toBe('2001:db8::ffff:1/128');
  });

  test('claims a fixed address only if it is free', async () => {
    await addHosts('192.0.2.1/24');
    await addRange('192.0.2.10/24', '192.0.2.20/24');
    await addPrefix('192.0.2.32/28');
    const { api, writes } = await watched({ exclude: ['192.0.2.99'] });
    expect(await claim(api, '192.0.2.77')).toBe('192.0.2.77/32');
    for (const last of [0, 1, 15, 40, 77, 99, 255]) {
      expect(await failureOf(claim(api, `192.0.2.${last}`))).toMatchObject(saying('exhausted', `.${last}/32`));
    }
    expect(writes()).toEqual(['POST', 'PATCH']);
  });

  test('ownership survives appended words, another status and addresses recorded in the block', async () => {
    const api = connect();
    const block = await api.order(orderOf(4), signal);
    const [{ description }] = await ownedPrefixes();
    const edit = { description: `${description}, was pool=old; ask Zoë`, status: 'deprecated' };
    await admin('PATCH', `ipam/prefixes/${block.id}/`, edit);
    await addHosts('192.0.2.5/24');
    expect(await api.list([], signal)).toMatchObject([block]);
    await api.retag(block, { ...OWNER, order: 'new' }, signal);
    expect((await ownedPrefixes())[0].description).toMatch(/ order=new, was pool=old; ask Zoë$/);
  });
});

describe('VRF and tenant', () => {
  test('are written on the block, and another table neither blocks nor is local', async () => {
    const vrf = await add('ipam/vrfs', { name: 'Red & Blue', rd: '65000:1' });
    const tenant = await add('tenancy/tenants', { name: 'Platform Team', slug: 'platform' });
    await addPrefix(PARENT, { vrf: vrf.id });
    await add('ipam/ip-addresses', { address: '192.0.2.1/24', vrf: vrf.id });
    expect(await order(connect(), 2)).toBe('192.0.2.2/31');
    expect(await order(connect({ vrf: 'red & blue', tenant: 'platform' }), 1)).toBe('192.0.2.2/32');
    const api = connect({ vrf: '65000:1', tenant: 'Platform Team' });
    expect(await order(api, 1)).toBe('192.0.2.3/32');
    const inVrf = { vrf: { id: vrf.id }, tenant: { id: tenant.id }, status: { value: 'active' }, comments: '' };
    expect(await ownedPrefixes()).toMatchObject([{ vrf: null, tenant: null }, inVrf, inVrf]);
    expect((await api.list([], signal)).map(({ local }) => local)).toEqual([false, true, true]);
  });

  test('a global container holds the records of every VRF', async () => {
    await addPrefix('10.0.0.0/24', { status: 'container' });
    await addPrefix('10.0.0.0/25', { vrf: (await add('ipam/vrfs', { name: 'red' })).id });
    expect(await order(connect({ parents: '10.0.0.0/24' }), 4)).toBe('10.0.0.128/30');
  });

  test.each([
    [{ parents: '10.9.0.0/24' }, 'no prefix 10.9.0.0/24'],
    [{ vrf: 'empty' }, `no prefix ${PARENT}`],
    [{ vrf: 'nope' }, 'no vrf "nope"'],
    [{ vrf: 'twin' }, 'more than one vrf "twin"'],
    [{ tenant: 'nope' }, 'no tenant "nope"'],
  ])('%j is refused', async (settings, words) => {
    await add('ipam/vrfs', [{ name: 'empty' }, { name: 'twin' }, { name: 'twin' }]);
    expect(await failureOf(order(connect(settings), 4))).toMatchObject(saying('refused', words));
  });
});

describe('listing', () => {
  test('adopts by all tags of a set, and leaves out what others hold', async () => {
    const [lb, prod] = [(await addTag('lb')).id, (await addTag('prod')).id];
    await addPrefix('192.0.2.0/27', { tags: [lb, prod] });
    await addPrefix('192.0.2.64/27', { tags: [lb] });
    await addPrefix('10.0.0.0/29', { tags: [lb, prod] });
    await addPrefix('10.0.1.0/29', { tags: [lb, prod], is_pool: true });
    await addPrefix('192.0.2.8/30');
    await addHosts('192.0.2.1/24');
    await addRange('192.0.2.28/24', '192.0.2.40/24');
    const api = connect({ exclude: '192.0.2.20' });
    const blocks = await api.list([['lb', 'prod'], ['prod'], ['not-made-yet'], ['lb', 'not-made-yet'], []], signal);
    expect(blocks.map(({ usable }) => usable.map(formatRange))).toEqual([
      ['192.0.2.2-192.0.2.7', '192.0.2.12-192.0.2.19', '192.0.2.21-192.0.2.27'],
      ['10.0.0.1-10.0.0.6'],
      ['10.0.1.0/29'],
    ]);
    expect(await api.get(blocks[0].id, signal)).toEqual(blocks[0]);
  });

  test('skips nothing when an earlier prefix is deleted between pages', async () => {
    const description = 'usage=poolsync cluster=c pool=p order=o';
    const bodies = Array.from({ length: 55 }, (_, index) => ({ prefix: `10.0.0.${55 - index}/32`, description }));
    const ids = (await add('ipam/prefixes', bodies)).map(({ id }) => String(id));
    let pages = 0;
    const front = await startFront(() => ++pages === 2 && admin('DELETE', `ipam/prefixes/${ids[0]}/`));
    expect((await connect({ url: front }).list([], signal)).map(({ id }) => id)).toEqual(ids);
    expect(pages).toBeGreaterThan(2);
  });

  test('sees hosts beyond the first page', async () => {
    await addHosts(...Array.from({ length: 30 }, (_, index) => `192.0.2.${index + 1}/24`));
    expect(await order(connect(), 1)).toBe('192.0.2.31/32');
  });

  test("a proxy's 404 or 400 means neither gone nor empty", async () => {
    const block = await connect().order(orderOf(4), signal);
    const front = await startFront(({ path }) => (/tag=/.test(path) ? 400 : /\/\d+\/$/.test(path) && 404));
    const api = connect({ url: front });
    await failureOf(api.get(block.id, signal));
    await failureOf(api.release(block, signal));
    await failureOf(api.list([['lb']], signal));
  });
});

describe('access', () => {
  test('takes both token formats from a file, which may rotate', async () => {
    const schemes = new Set();
    const front = await startFront(({ headers }) => void schemes.add(headers.authorization.split(' ')[0]));
    const tokenFile = join(scratch(), 'token');
    const api = connect({ url: `${front}/api/`, tokenFile }, 'unused');
    writeFileSync(tokenFile, `\uFEFF${tokens.v1}\r\n`);
    expect(await order(api, 4)).toBe('192.0.2.4/30');
    writeFileSync(tokenFile, tokens.v2);
    expect(await order(api, 4)).toBe('192.0.2.8/30');
    expect([...schemes]).toEqual(['Token', 'Bearer']);
  });

  test.each(['readOnly', 'prefixesOnly'])('a %s token orders nothing', async (token) => {
    expect((await failureOf(order(connect({}, tokens[token]), 4))).fault).toBe('credentials');
    expect(await ownedPrefixes()).toEqual([]);
  });

  test('trusts a private CA only through caFile', async () => {
    const cwd = scratch();
    const certify = (name, more) => {
      const args = `req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem ${more}`;
      return run(join(PROGRAMS, 'bin/openssl'), args.split(' '), { cwd });
    };
    await certify('ca', '-days 2');
    await certify('front', '-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1');
    const tls = { key: await readFile(join(cwd, 'front.key')), cert: await readFile(join(cwd, 'front.pem')) };
    const front = await startFront(() => {}, tls);
    expect(await failureOf(order(connect({ url: front }), 4))).toMatchObject(saying('unavailable', 'certificate'));
    expect(await order(connect({ url: front, caFile: join(cwd, 'ca.pem') }), 4)).toBe('192.0.2.4/30');
  });

  test('warns of a missing tenant, parent or permission', async () => {
    expect(await connect().warnings(0, signal)).toEqual([]);
    const api = connect({ parents: ['10.9.0.0/24', PARENT] }, tokens.prefixesOnly);
    expect((await api.warnings(0, signal)).map(({ message }) => message)).toEqual([
      expect.stringContaining('no prefix 10.9.0.0/24'),
      expect.stringContaining('answered 403'),
    ]);
    expect(await connect({ tenant: 'nope' }).warnings(0, signal)).toMatchObject([
      { message: expect.stringContaining('no tenant') },
    ]);
  });
});
