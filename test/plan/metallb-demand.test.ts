// poolsync orders exactly what MetalLB lacks, and explains every Service that it cannot help.
import { beforeEach, describe, expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { serviceManifest, type ServiceOptions } from '../support/cluster.ts';
import { asking, numbered } from '../e2e/metallb-fixture.ts';
import { Site } from './site.ts';

const IPV4 = { ranges: ['192.0.2.64-192.0.2.255'] };
const DUAL = { ranges: ['192.0.2.64-192.0.2.255', 'fd00:17::/64'] };
/** With blocks of one address, the pool shows exactly what was counted. */
const EXACT = [{ blockSize: 1 }];

let site: Site;
beforeEach(() => void (site = new Site('metallb')));

/** With what the API server would fill in. */
function create(name: string, options: ServiceOptions = {}) {
  const { metadata, spec } = JSON.parse(JSON.stringify(serviceManifest(name, options)));
  const isDual = options.policy?.endsWith('DualStack');
  const ipFamilies = options.families ?? (isDual ? ['IPv4', 'IPv6'] : ['IPv4']);
  const clusterIPs = ipFamilies.map((family) => (family === 'IPv4' ? '10.96.0.9' : 'fd00:96::9'));
  site.store.put('services', { metadata, spec: { ipFamilyPolicy: 'SingleStack', ...spec, ipFamilies, clusterIPs } });
}
const createAll = (names: string[], options: (index: number) => ServiceOptions = () => ({})) =>
  names.forEach((name, index) => create(name, options(index)));
const createPool = (name: string, addresses: string[], more: Json = {}) => site.putPool(addresses, { name, ...more });

async function run(pools: Json[] = [{}], lan: Json = DUAL) {
  await site.configure(
    pools.map((pool) => ({ name: 'main', ...pool })),
    lan,
  );
  await site.pass(15);
}

/** Their distinct addresses. Each must have one. */
function served(...names: string[]) {
  for (const name of names) expect(site.addressOf(name), name).toBeDefined();
  return [...new Set(names.flatMap((name) => site.addressOf(name)!.split(',')))];
}

async function serve(name: string, options?: ServiceOptions) {
  create(name, options);
  await site.pass(15);
  return served(name);
}

const entries = (pool = 'main') => site.store.get('ipaddresspools', pool)?.spec.addresses;
const poolNames = () => site.store.list('ipaddresspools').map(({ metadata }) => metadata.name);

/** Why this Service waits, as `Reason: message fix`. */
const cause = (name: string) =>
  site.plan.waiting
    .filter(({ scope }) => scope.name === name)
    .map(({ reason, message, fix }) => `${reason}: ${message} ${fix}`)
    .join('\n');

test('a full /30 and a fifth Service', async () => {
  createAll(numbered(4));
  await run();
  expect([served(...numbered(4)).length, entries()]).toEqual([4, ['192.0.2.64/30']]);
  await serve('fifth');
  expect(entries()).toEqual(['192.0.2.64/30', '192.0.2.68/30']);
});

describe('sharing', () => {
  test('fifty Services with one sharing key and distinct ports', async () => {
    const names = numbered(50);
    createAll(names.slice(0, 25), (index) => asking({ key: 'k', ports: [1000 + index] }));
    await run(EXACT);
    createAll(names.slice(25), (index) => asking({ key: 'k', ports: [2000 + index] }));
    await site.pass(15);
    expect(served(...names)).toEqual(['192.0.2.64']);

    await site.remove(...names.slice(1));
    await site.pass(120);
    expect(entries()).toEqual(['192.0.2.64/32']);
    await site.remove(names[0]!);
    await site.pass(120);
    expect(poolNames()).toEqual([]);
  });

  test('TCP/53 and UDP/53 with one key and one fixed address', async () => {
    createAll(['tcp', 'udp'], (n) => asking({ key: 'dns', ip: '192.0.2.117', ports: [n ? '53/UDP' : 53] }));
    await run([{}, { name: 'other' }]);
    expect(served('tcp', 'udp')).toEqual(['192.0.2.117']);
    expect([poolNames(), entries()]).toEqual([['main'], ['192.0.2.117/32']]);
  });

  test('one key and the same port twice', async () => {
    createAll(['a', 'b'], () => asking({ key: 'k' }));
    await run(EXACT);
    expect([served('a', 'b').length, entries()]).toEqual([2, ['192.0.2.64/31']]);
  });

  test('under the Local traffic policy only Services with one selector share', async () => {
    const local = (app: string) => ({ externalTrafficPolicy: 'Local', selector: { app } });
    const specs = [local('a'), local('a'), local('b'), { selector: { app: 'a' } }, { selector: { app: 'b' } }];
    createAll(numbered(5), (index) => asking({ key: 'k', ports: [80 + index], spec: specs[index] }));
    await run(EXACT);
    expect([served(...numbered(5)).length, entries()]).toEqual([3, ['192.0.2.64/31', '192.0.2.66/32']]);
  });

  test('the legacy prefix counts, unless the current one is present, even empty', async () => {
    const legacy = { 'metallb.universe.tf/allow-shared-ip': 'k' };
    create('current', asking({ key: 'k', ports: [80] }));
    create('legacy', asking({ annotations: legacy, ports: [81] }));
    create('hidden', asking({ annotations: legacy, key: '', ports: [82] }));
    create(
      'both',
      asking({ annotations: { 'metallb.universe.tf/loadBalancerIPs': '192.0.2.163' }, ip: '192.0.2.141' }),
    );
    await run(EXACT);
    expect(served('current', 'legacy')).toHaveLength(1);
    expect(served('current', 'hidden')).toHaveLength(2);
    expect(entries()).toEqual(['192.0.2.64/31', '192.0.2.141/32']);
  });
});

describe('fixed addresses', () => {
  test('A pins an address that B holds and cannot share', async () => {
    await run(EXACT);
    const [ip] = await serve('b', asking({ key: 'k' }));
    create('a', asking({ ip }));
    create('same-port', asking({ ip, key: 'k' }));
    const spec = { externalTrafficPolicy: 'Local', selector: { app: 'a' } };
    create('local', asking({ ip, key: 'k', ports: [81], spec }));
    await site.pass(15);
    expect(cause('a')).toMatch(/^AddressTaken: .*default\/b.*allow-shared-ip/);
    expect(cause('same-port')).toMatch(/^AddressTaken: .*default\/b.*TCP\/80/);
    expect(cause('local')).toMatch(/^AddressTaken: .*default\/b.*externalTrafficPolicy/);
    expect(entries()).toEqual(['192.0.2.64/32']);
  });

  test('A pins an address that no provider of the pool can give', async () => {
    create('outside', asking({ ip: '203.0.113.7' }));
    create('excluded', asking({ ip: '192.0.2.65' }));
    create('wrong-provider', asking({ ip: '192.0.2.66', pool: 'main' }));
    await run([{ provider: 'paid' }, { name: 'local' }], { ...DUAL, exclude: ['192.0.2.65'] });
    expect(cause('outside')).toMatch(/^AddressUnobtainable: .*203\.0\.113\.7/);
    expect(cause('excluded')).toMatch(/^AddressUnobtainable/);
    expect(cause('wrong-provider')).toMatch(/^AddressUnobtainable/);
    expect([site.vendor.blocks.size, poolNames()]).toEqual([0, []]);
  });

  test('address-pool: a with a fixed address of pool b, or spec.loadBalancerIP together with the annotation', async () => {
    createPool('b', ['10.0.0.0/30']);
    create('crossed', asking({ pool: 'a', ip: '10.0.0.1' }));
    create('twice', asking({ ip: '192.0.2.71', spec: { loadBalancerIP: '192.0.2.71' } }));
    create('malformed', asking({ ip: '192.0.2.72,' }));
    create('half', asking({ ip: '192.0.2.73', policy: 'PreferDualStack' }));
    create('mistyped', asking({ pool: 'A' }));
    await run([{ name: 'a' }]);
    expect(cause('crossed')).toMatch(/^Misconfigured: .*names the pool a.*lies in b/);
    expect(cause('twice')).toMatch(/^Misconfigured: .*spec\.loadBalancerIP/);
    expect(cause('malformed')).toMatch(/^Misconfigured: .*"192\.0\.2\.72,"/);
    expect(cause('half')).toMatch(/^Misconfigured: .*one IPv4 and one IPv6/);
    expect(cause('mistyped')).toMatch(/^UnknownPool: .*"A"/);
    expect(poolNames()).toEqual(['b']);
  });

  test('a Service pulls nothing into a pool that it may not use', async () => {
    create('pinned', asking({ ip: '192.0.2.71' }));
    create('named', asking({ pool: 'main' }));
    create('any');
    await run([{ serviceAllocation: { namespaces: ['kube-system'] } }]);
    expect(cause('pinned')).toMatch(/^AddressUnobtainable/);
    expect(cause('named')).toMatch(/^PoolNotAllowed/);
    expect(cause('any')).toMatch(/^NoEligiblePool/);
    expect(poolNames()).toEqual([]);
  });
});

test('an unmanaged pool is used before anything is ordered, but only where MetalLB would use it', async () => {
  createPool('open', ['10.0.0.0/32']);
  createPool('manual', ['10.0.1.0/30'], { spec: { autoAssign: false } });
  createPool('fenced', ['10.0.2.0/30'], { spec: { serviceAllocation: { namespaces: ['other'] } } });
  await run(EXACT);
  expect([await serve('first'), entries()]).toEqual([['10.0.0.0'], undefined]);
  expect(await serve('second')).toEqual(['192.0.2.64']);
  create('third', asking({ pool: 'open' }));
  await site.pass(15);
  expect(cause('third')).toMatch(/^PoolUnmanaged/);
  expect(entries()).toEqual(['192.0.2.64/32']);
});

describe('dual stack', () => {
  const annotations = { 'poolsync.io/provider': 'lan' };

  test('RequireDualStack orders no IPv4 where IPv6 cannot be had', async () => {
    createPool('ipv6-only', ['fd00:6::/64']);
    create('web', { policy: 'RequireDualStack' });
    await run([{ provider: 'paid' }]);
    expect(cause('web')).toMatch(/^FamilyUnavailable: .*IPv6/);
    expect(site.vendor.blocks.size).toBe(0);
  });

  test('PreferDualStack, and the provider has no IPv6', async () => {
    await run(EXACT, IPV4);
    expect(await serve('web', { policy: 'PreferDualStack', families: ['IPv6', 'IPv4'] })).toEqual(['192.0.2.64']);
    expect([entries(), site.problems]).toEqual([['192.0.2.64/32'], []]);
  });

  test('a PreferDualStack Service keeps its address when its pool gains IPv6', async () => {
    // The site would take the second address for a move.
    site.servicesChanged = () => {};
    create('web', { policy: 'PreferDualStack' });
    await run([{}], IPV4);
    expect(served('web')).toEqual(['192.0.2.64']);
    await run();
    expect(served('web')).toEqual(['192.0.2.64', 'fd00:17::']);
  });

  test('an IPv6 Service and a fixed pair get only what they lack, and a /64 counts as plenty', async () => {
    createPool('huge', ['fd00:6::/64'], { annotations, spec: { autoAssign: false } });
    create('roomy', asking({ pool: 'huge', families: ['IPv6'] }));
    create('six', { families: ['IPv6'] });
    create('pair', asking({ ip: 'FD00:17:0::0035, 192.0.2.117', policy: 'RequireDualStack' }));
    await run();
    expect(served('roomy', 'six', 'pair').sort()).toEqual(['192.0.2.117', 'fd00:17::', 'fd00:17::35', 'fd00:6::']);
    expect(entries().toSorted()).toEqual(['192.0.2.117/32', 'fd00:17::/126', 'fd00:17::35/128']);
    expect(entries('huge')).toEqual(['fd00:6::/64']);
  });
});
