// A NetBox that other people work in too, with rules of its own.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parseRange } from '../../src/addresses/range.ts';
import { failureOf, orderOf, signal } from '../providers/contract.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { entriesOf, poolConfig, waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import {
  add,
  addPrefix,
  admin,
  all,
  connect,
  emptyNetBox,
  isCreate,
  ownedPrefixes,
  PARENT,
  settingsOf,
  tokens,
} from './fixture.ts';
import { startFront } from './front.ts';

const PATIENCE = { timeoutMs: 90_000, intervalMs: 200 };
const HIDING = { hideAddresses: true };
const BY_DEFAULT = { hideAddresses: undefined };
let parent;

const addHost = (address: string) => add('ipam/ip-addresses', { address: `${address}/24` });
const available = async () =>
  (await admin('GET', `ipam/prefixes/${parent.id}/available-ips/?limit=5`)).map(({ address }) =>
    Number(/(\d+)\//.exec(address)![1]),
  );
const requireField = (name: string, type: string, model: string) =>
  add('extras/custom-fields', { name, type, required: true, object_types: [model] });

beforeEach(async () => {
  await emptyNetBox();
  parent = await addPrefix(PARENT);
});

describe("a site's own fields", () => {
  test('a required custom field is named when it is missing, and all fields are passed', async () => {
    await requireField('cost_centre', 'integer', 'ipam.prefix');
    await requireField('ticket', 'text', 'ipam.iprange');
    expect((await failureOf(connect().order(orderOf(4), signal))).message).toContain('cost_centre');

    const role = await add('ipam/roles', { name: 'Load balancers', slug: 'lb' });
    const written: string[] = [];
    let rival;
    const url = await startFront(async ({ method, path, body }) => {
      if (body) written.push(JSON.parse(body).status);
      if (isCreate(method, path)) rival ??= await addHost('192.0.2.5');
    });
    const settings = {
      ...HIDING,
      url,
      role: 'load balancers',
      customFields: { cost_centre: 42 },
      statuses: { reserved: 'planned', active: 'in-use', deprecated: 'retired' },
      hidingRange: { status: 'in-use', customFields: { ticket: 'NET-1' } },
    };
    const api = connect(settings, tokens.everySetting);
    await api.attach(await api.order(orderOf(4), signal), signal);
    expect(written).toEqual(['planned', 'retired', 'planned', 'in-use', 'in-use']);
    expect(await ownedPrefixes()).toMatchObject([{ role: { id: role.id }, custom_fields: { cost_centre: 42 } }]);
    expect(await all('ipam/ip-ranges')).toMatchObject([{ custom_fields: { ticket: 'NET-1' } }]);
  });

  test('each type of scope is found by its name, and a missing one is told', async () => {
    const place = { name: 'Amsterdam 1', slug: 'ams1' };
    const site = await add('dcim/sites', place);
    await add('dcim/locations', { ...place, site: site.id });
    for (const kind of ['regions', 'site-groups']) await add(`dcim/${kind}`, place);
    for (const type of ['region', 'site-group', 'site', 'location']) {
      await connect({ scope: { type, name: 'ams1' } }, tokens.everySetting).order(orderOf(1), signal);
    }
    expect((await ownedPrefixes()).map((prefix) => `${prefix.scope_type} ${prefix.scope.slug}`)).toEqual(
      ['region', 'sitegroup', 'site', 'location'].map((type) => `dcim.${type} ams1`),
    );
    const lost = connect({ scope: { type: 'site', name: 'nope' } }, tokens.everySetting);
    expect(await lost.warnings(0, signal)).toMatchObject([{ message: expect.stringContaining('no site "nope"') }]);
  });
});

describe('hiding', () => {
  test('takes a block and a single address out of "available IPs", and ends with the release', async () => {
    const api = connect(BY_DEFAULT, tokens.everySetting);
    const blocks = [
      await api.order(orderOf(4), signal),
      await api.order({ ...orderOf(1), at: parseRange('192.0.2.2') }, signal),
    ];
    expect(await available()).toEqual([1, 2, 3, 4, 5]);
    for (const block of [...blocks, ...blocks]) await api.attach(block, signal);
    expect(await available()).toEqual([1, 3, 8, 9, 10]);
    await expect(addHost('192.0.2.5')).rejects.toThrow('inside range');
    for (const block of await api.list([], signal)) expect(Object.keys(block)).not.toContain('needsAttach');
    expect((await api.list([], signal)).flatMap(({ intruders }) => intruders ?? [])).toEqual([]);

    await connect({}, tokens.everySetting).release(blocks[0], signal);
    expect(await available()).toEqual([1, 3, 4, 5, 6]);
    await admin('DELETE', `ipam/prefixes/${blocks[1].id}/`);
    expect(await api.warnings(0, signal)).toMatchObject([{ message: expect.stringContaining('a block that is gone') }]);
  });

  test('a range that comes back without the mark, as before NetBox 4.3, is reported', async () => {
    const api = connect(BY_DEFAULT, tokens.everySetting);
    const block = await api.attach(await api.order(orderOf(4), signal), signal);
    await admin('PATCH', `ipam/ip-ranges/${(await all('ipam/ip-ranges'))[0].id}/`, { mark_populated: false });
    expect(await api.get(block.id, signal)).toMatchObject({ needsAttach: true });
    expect((await api.attach(block, signal)).refusal.fix).toContain('NetBox 4.3');
    expect(await all('ipam/ip-ranges')).toHaveLength(1);
  });

  test('without the permission, the block is still granted and released', async () => {
    const api = connect(BY_DEFAULT);
    const block = await api.attach(await api.order(orderOf(4), signal), signal);
    expect(block).toMatchObject({
      state: 'ready',
      needsAttach: undefined,
      refusal: { message: expect.stringContaining('403') },
    });
    await api.release(block, signal);
    expect(await ownedPrefixes()).toEqual([]);
  });
});

test('records inside a block are found, but none around it or in another table', async () => {
  const api = connect();
  const [block] = [await api.order(orderOf(8), signal), await api.order(orderOf(4), signal)];
  const vrf = await add('ipam/vrfs', { name: 'red' });
  await add('ipam/ip-addresses', { address: '192.0.2.10/24', vrf: vrf.id });
  await addPrefix('192.0.2.0/26');
  await addHost('192.0.2.9');
  await add('ipam/ip-ranges', { start_address: '192.0.2.15/24', end_address: '192.0.2.20/24' });
  await addPrefix('192.0.2.12/31');
  const listed = await api.list([], signal);
  expect(listed.map(({ intruders = [] }) => intruders.map(({ name }) => name.replace(/ \(id.*/, '')))).toEqual([
    ['IP address 192.0.2.9', 'IP range 192.0.2.15-192.0.2.20', 'prefix 192.0.2.12/31'],
    [],
  ]);
  expect(await api.get(block.id, signal)).toEqual(listed[0]);
});

describe('permissions', () => {
  test('a delete that a constraint turns into a 404 is no release', async () => {
    const api = connect({}, tokens.constrained);
    const block = await api.order(orderOf(4), signal);
    expect(await failureOf(api.release(block, signal))).toMatchObject({
      fault: 'refused',
      message: expect.stringContaining('still has it'),
    });
    expect(await ownedPrefixes()).toHaveLength(1);
  });

  test.for([
    [4, '192.0.2.5'],
    [4, '192.0.2.7'],
    [16, '192.0.2.31'],
  ] as const)(
    "no block of %i is laid over another tenant's host %s, which the token cannot see",
    async ([size, host]) => {
      await addHost(host);
      const api = connect({}, tokens.oneTenant);
      expect(await failureOf(api.order(orderOf(size), signal))).toMatchObject({
        fault: 'refused',
        message: expect.stringContaining('records that the token may not view'),
      });
      expect(await ownedPrefixes()).toEqual([]);
    },
  );

  test('doctor is told of such a host, and a prefix that the token cannot see is passed over', async () => {
    const api = connect({}, tokens.oneTenant);
    const tenant = await add('tenancy/tenants', { name: 'theirs', slug: 'theirs' });
    await addPrefix('192.0.2.0/28', { tenant: tenant.id });
    expect(await api.warnings(0, signal)).toEqual([]);
    expect((await api.order(orderOf(4), signal)).cidr).toEqual(parseRange('192.0.2.16/30'));
    await addHost('192.0.2.21');
    expect(await api.warnings(0, signal)).toMatchObject([{ message: expect.stringContaining('192.0.2.21') }]);
    expect(await connect().warnings(0, signal)).toEqual([]);
  });

  test('a token that sees only prefixes still lists, reads and releases', async () => {
    const block = await connect().order(orderOf(4), signal);
    const api = connect({}, tokens.prefixesOnly);
    expect(await api.list([], signal)).toEqual([block]);
    await api.release(await api.get(block.id, signal), signal);
    expect(await ownedPrefixes()).toEqual([]);
  });

  test.each([
    ['v1', 'order', {}, [], false],
    ['everySetting', 'order', HIDING, [], false],
    // Like a user who has only DEFAULT_PERMISSIONS, a superuser shows none.
    ['admin', 'order', {}, [], true],
    ['inGroup', 'order', {}, [], true],
    ['readOnly', 'order', {}, ['add or change any prefix'], false],
    ['readOnly', 'release', {}, ['delete any prefix'], true],
    ['noDelete', 'order', {}, ['delete any prefix'], true],
    ['v2', 'order', HIDING, ['add any IP range'], false],
  ])('the token %s, to %s with %j, may not: %j', async (token, writes, settings, missing, isProbed) => {
    const unsafe: string[] = [];
    const url = await startFront(
      ({ method, path }) => void (/GET|OPTIONS/.test(method) || unsafe.push(`${method} ${path}`)),
    );
    const found = await connect({ ...settings, url }, tokens[token]).missingRights(writes, signal);
    expect(found.map(({ message }) => message)).toEqual(missing.map((words) => `its token may not ${words}.`));
    expect(unsafe).toEqual(isProbed ? ['DELETE /api/ipam/prefixes/0/'] : []);
  });
});

describe('the built program', () => {
  let cluster: Cluster;
  beforeAll(async () => void (cluster = await startCluster()));
  afterEach(() => cluster.reset());
  afterAll(() => cluster?.stop());
  const RESYNC = { resync: '*/2 * * * * *' };

  test('doctor fails on a read-only token only where a pool may write, and changes nothing', async () => {
    const changes = async () => (await admin('GET', 'core/object-changes/?limit=1')).count;
    const before = await changes();
    const failures = async (token: string, pool = {}) => {
      const options = { config: poolConfig(settingsOf(BY_DEFAULT), pool), env: { NETBOX_TOKEN: token } };
      const { checks } = JSON.parse((await cluster.cli(['doctor', '-o', 'json'], options)).stdout);
      return checks.filter(({ check, status }) => check === 'providers' && status !== 'ok');
    };
    expect(await failures(tokens.readOnly)).toMatchObject([
      { status: 'failed', fix: expect.stringContaining('Write enabled') },
      { status: 'warning' },
    ]);
    expect(await failures(tokens.readOnly, { maxAddresses: 0, adoptTags: ['lb'] })).toEqual([]);
    expect(await failures(tokens.readOnly, { paused: true })).toEqual([]);
    expect(await failures(tokens.v2)).toMatchObject([
      { status: 'warning', message: expect.stringContaining('IP range') },
    ]);
    expect(await failures(tokens.everySetting)).toEqual([]);
    expect(await changes()).toBe(before);
  });

  test("a colleague's record is reported, also once a Service has its address, but not a Service's own", async () => {
    await cluster.createService('web');
    await cluster.poolsync(poolConfig(settingsOf(), {}, RESYNC), { env: { NETBOX_TOKEN: tokens.v2 } });
    expect(await cluster.waitForAddresses('web', PATIENCE)).toEqual(['192.0.2.4']);
    await addHost('192.0.2.4');
    await addHost('192.0.2.5');
    expect((await waitForEvent(cluster, 'BlockContested')).message).toMatch(
      /recorded IP address 192\.0\.2\.5 \(id \d+\) in it/,
    );

    await cluster.createService('late');
    expect(await cluster.waitForAddresses('late')).toEqual(['192.0.2.5']);
    await addHost('192.0.2.7');
    await eventually(async () => {
      const messages = (await cluster.events('global')).map(({ message }) => message);
      expect(messages).toContainEqual(expect.stringMatching(/recorded IP address 192\.0\.2\.5 .*192\.0\.2\.7/));
    }, PATIENCE);
    expect(await entriesOf(cluster)).toEqual(['192.0.2.4/30']);
  });

  test('hideAddresses covers earlier and new blocks, and leaves nothing behind', async () => {
    const env = { NETBOX_TOKEN: tokens.everySetting };
    await cluster.createService('a');
    const poolsync = await cluster.poolsync(poolConfig(settingsOf(), { blockSize: 1 }), { env });
    await cluster.waitForAddresses('a', PATIENCE);
    await poolsync.stop();
    expect((await available())[0]).toBe(1);

    await cluster.poolsync(poolConfig(settingsOf(BY_DEFAULT), { blockSize: 1 }), { env });
    await cluster.createService('b');
    await eventually(async () => expect((await available())[0]).toBe(3), PATIENCE);
    for (const name of 'ab') await cluster.deleteService(name);
    await eventually(async () => expect(await ownedPrefixes()).toEqual([]), PATIENCE);
    expect(await all('ipam/ip-ranges')).toEqual([]);
  });
});
