// A Service keeps its address through a reinstall, by `remember` or by a reservation.
import { beforeEach, describe, expect, test } from 'vitest';
import { KubeError } from '../../src/kube/cluster.ts';
import type { Json } from '../support/api.ts';
import { Site, type TargetType } from './site.ts';

const LAN = { ranges: ['10.0.0.16/28', '10.0.1.64/26', 'fd00:17::/64'] };
const MARK = 'poolsync.io/requested';
const REQUEST = {
  metallb: 'metallb.io/loadBalancerIPs',
  'kube-vip': 'kube-vip.io/loadbalancerIPs',
  cilium: 'lbipam.cilium.io/ips',
};
const SHARING = { 'metallb.io/allow-shared-ip': 'dns', 'lbipam.cilium.io/sharing-key': 'dns' };

/** Here Services are moved on purpose. */
class MovingSite extends Site {
  readonly serviceWrites: string[] = [];
  mayPatch = true;

  constructor(target: TargetType) {
    super(target);
    this.audit.write = (write) => {
      if (write.kind.plural === 'services' && !JSON.stringify(write).includes('nudge')) {
        if (!this.mayPatch) throw new KubeError('may not patch services', 403);
        this.serviceWrites.push(write.name);
      }
      this.store.write(write);
    };
  }

  override servicesChanged() {}

  override create(name: string, options?: Json) {
    super.create(name, options);
    this.store.merge('services', name, { metadata: { creationTimestamp: new Date(this.clock.now).toISOString() } });
  }

  createDual(name: string, spec?: Json) {
    this.create(name);
    const families = { clusterIPs: ['10.96.0.9', 'fd00:96::9'], ipFamilies: ['IPv4', 'IPv6'] };
    this.store.merge('services', name, { spec: { ipFamilyPolicy: 'RequireDualStack', ...families, ...spec } });
  }

  async serveDual(name: string, spec?: Json) {
    this.createDual(name, spec);
    await this.pass(15);
    return this.addressOf(name)?.split(',').sort().join();
  }
}

let site: MovingSite;
const configure = (pool: Json) => site.configure(pool, LAN);
const reserve = (name: string, address?: string | string[]) => ({ service: `default/${name}`, address });
const annotationsOf = (name: string) => site.store.get('services', name).metadata.annotations ?? {};
const told = (type: string) =>
  site.log.filter((line) => line.includes(`poolsync: ${type} `)).map((line) => line.slice(23));
const names = (prefix: string, count: number) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

async function serveAll(services: string[], options?: Json) {
  for (const name of services) site.create(name, options);
  await site.pass(30);
  return services.map((name) => site.addressOf(name));
}

/** What happens meanwhile is seen only by the next process. */
function stop() {
  for (const replica of site.replicas) replica.isAlive = false;
}

describe.for(['metallb', 'kube-vip', 'cilium'] as const)('on %s', (target) => {
  beforeEach(() => void (site = new MovingSite(target)));
  const ask = (address: string) => ({ annotations: { [REQUEST[target]]: address } });

  describe('remember', () => {
    test('a Service gets its address back, after a restart too, and nobody else has had it', async () => {
      await configure({ remember: '1h' });
      const first = await site.serve('web');
      await site.remove('web');
      await configure({ remember: '1h' });
      expect(await serveAll(names('new', 5))).not.toContain(first);
      expect(await site.serve('web')).toBe(first);
      expect(told('return')).toEqual([`return global ${first} for default/web: it was remembered`]);
      expect(site.problems).toEqual([]);
      if (target !== 'kube-vip') expect(Object.keys(annotationsOf('web')).join()).not.toMatch(/poolsync|ips$/i);
    });

    test('a name in another namespace is another Service', async () => {
      await configure({ remember: '1h' });
      const first = await site.serve('web');
      await site.remove('web');
      expect(await site.serve('web', { namespace: 'other' })).not.toBe(first);
    });

    test('the block stays for as long, nothing is bought for the return, and then it goes', async () => {
      await configure({ provider: 'paid', blockSize: 1, remember: '10m' });
      const first = await site.serve('web');
      await site.remove('web');
      await site.pass(300);
      expect(await site.serve('web')).toBe(first);
      expect(site.orderCount).toBe(1);
      await site.remove('web');
      await site.pass(600 + 90);
      expect([site.vendor.blocks.size, site.ledger()]).toEqual([0, []]);
    });

    test('Services that come back among new ones get their own, and no other is written to', async () => {
      await configure({ remember: '1h' });
      const old = names('old', 12);
      const before = await serveAll(old);
      await site.remove(...old);
      await serveAll([...names('new', 6), ...old].sort((a, b) => a.at(-1)!.localeCompare(b.at(-1)!)));
      expect(old.map((name) => site.addressOf(name))).toEqual(before);
      expect(site.serviceWrites.filter((name) => name.startsWith('new'))).toEqual([]);
      expect(site.problems).toEqual([]);
    });

    test('two that were replaced while poolsync was down, and got each the address of the other, swap', async () => {
      await configure({ remember: '1h' });
      const before = [await site.serve('a'), await site.serve('b')];
      stop();
      await site.remove('a', 'b');
      const after = [await site.serve('b'), await site.serve('a')];
      if (target !== 'cilium') expect(after).toEqual(before);
      await configure({ remember: '1h' });
      await site.pass(5);
      expect([site.addressOf('a'), site.addressOf('b')]).toEqual(before);
    });

    test("anybody's request wins, and the Service is told why it has another address", async () => {
      await configure({ remember: '1h' });
      const first = (await site.serve('web'))!;
      await site.remove('web');
      expect(await site.serve('asker', ask(first))).toBe(first);
      const second = await site.serve('web');
      expect([second === first, second === undefined, site.addressOf('asker')]).toEqual([false, false, first]);
      expect(told('forget')).toEqual([`forget global ${first} for default/web: default/asker has taken it.`]);

      await site.remove('asker');
      expect([site.addressOf('web'), site.serviceWrites]).toEqual([second, []]);
    });

    test('its own request wins and is never edited, and taking that off later moves nothing', async () => {
      await configure({ remember: '1h' });
      await site.serve('web');
      await site.remove('web');
      expect(await site.serve('web', ask('10.0.0.29'))).toBe('10.0.0.29');
      if (target !== 'kube-vip')
        site.store.merge('services', 'web', { metadata: { annotations: { [REQUEST[target]]: null } } });
      await site.pass(15);
      expect([site.addressOf('web'), site.serviceWrites]).toEqual(['10.0.0.29', []]);
    });

    test('the oldest memory gives way when the pool cannot grow', async () => {
      await configure({ provider: undefined, addresses: ['10.0.0.17-10.0.0.19'], remember: '1h' });
      const [a, b] = [await site.serve('a'), await site.serve('b'), await site.serve('c')];
      await site.remove('b');
      await site.remove('a');
      expect([await site.serve('new'), await site.serve('a')]).toEqual([b, a]);
      expect(told('forget')).toEqual([expect.stringContaining(`${b} for default/b: another Service needs it`)]);
    });

    test('a namespace leaves no more addresses behind than it has held at one time', async () => {
      await configure({ provider: 'paid', blockSize: 1, remember: '1h' });
      await serveAll(['a', 'b']);
      await site.remove('a', 'b');
      for (const name of names('churn', 6)) {
        await site.serve(name);
        await site.remove(name);
      }
      expect(site.ledger()[0].remembered.map(({ service }: Json) => service)).toEqual([
        'default/churn-4',
        'default/churn-5',
      ]);
    });

    test('a dual-stack Service gets both of its own', async () => {
      await configure({ remember: '1h' });
      const first = await site.serveDual('web');
      await site.remove('web');
      await site.serveDual('other');
      expect([first?.split(',').length, await site.serveDual('web')]).toEqual([2, first]);
    });

    test('sharers get their common address back in any order', async () => {
      if (target === 'kube-vip')
        site.store.put('configmaps', { metadata: { name: 'kubevip' }, data: { 'allow-share-global': 'true' } });
      await configure({ remember: '1h' });
      const sharer = (port: number) => ({ port, annotations: SHARING });
      const common = await site.serve('a', sharer(80));
      expect(await site.serve('b', sharer(81))).toBe(common);
      await site.remove('a', 'b');
      await site.serve('other');
      expect([await site.serve('b', sharer(81)), await site.serve('a', sharer(80))]).toEqual([common, common]);
    });

    test('an address that drains is not given back', async () => {
      await configure({ remember: '1h' });
      const first = await site.serve('web');
      await site.remove('web');
      await configure({ remember: '1h', retire: ['10.0.0.16/30'] });
      expect([first, await site.serve('web')]).toEqual([
        expect.stringMatching(/\.1[6-9]$/),
        expect.stringMatching(/\.2\d$/),
      ]);
    });

    test('without the right to patch, the Service gets another address, and its own is held back until then', async () => {
      await configure({ remember: '1h' });
      const first = await site.serve('web');
      await site.remove('web');
      site.mayPatch = false;
      const others = await serveAll(['web', ...names('new', 4)]);
      expect(others).toEqual(Array(5).fill(expect.not.stringMatching(`^${first}$`)));
      expect(others).not.toContain(undefined);
      expect(site.problems).toEqual([expect.stringMatching(/^RequestRefused: .*may not patch services/)]);
      site.mayPatch = true;
      await site.pass(15);
      expect([site.addressOf('web'), site.problems]).toEqual([first, []]);
    });
  });

  describe.for([
    ['one cluster IP', { ipFamilyPolicy: 'PreferDualStack', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'] }],
    ['two cluster IPs', { ipFamilyPolicy: 'PreferDualStack' }],
  ] as const)('in a pool without IPv6, a Service with %s that prefers dual stack', ([, spec]) => {
    test('gets its reserved address', async () => {
      await site.configure({ reservations: [reserve('web', '10.0.0.29')] });
      await site.serve('other');
      expect([await site.serveDual('web', spec), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test("gets it when that is the pool's only address, and is left as its owner wrote it", async () => {
      await configure({ provider: undefined, addresses: ['10.0.0.29'], reservations: [reserve('web', '10.0.0.29')] });
      expect([await site.serveDual('web', spec), site.problems]).toEqual(['10.0.0.29', []]);
      if (target !== 'kube-vip') expect(Object.keys(annotationsOf('web')).join()).not.toMatch(/poolsync|ips$|ss-pool/i);
    });

    test('comes back together with others like it, among new Services', async () => {
      await site.configure({ remember: '1h' });
      const old = names('old', 5);
      for (const name of old) await site.serveDual(name, spec);
      const before = old.map((name) => site.addressOf(name));
      await site.remove(...old);
      for (const name of old.toReversed()) {
        site.createDual(name, spec);
        site.create(`new-${name}`);
        await site.pass(0.05);
      }
      await site.pass(10);
      expect([old.map((name) => site.addressOf(name)), site.problems]).toEqual([before, []]);
    });

    test('is moved by a new reservation', async () => {
      await site.configure({});
      await site.serveDual('web', spec);
      await site.configure({ reservations: [reserve('web', '10.0.0.29')] });
      expect([site.addressOf('web'), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test('gets its remembered address', async () => {
      await site.configure({ remember: '1h' });
      const first = await site.serveDual('web', spec);
      await site.remove('web');
      await site.serve('other');
      expect([await site.serveDual('web', spec), site.problems]).toEqual([first ?? 'one', []]);
    });
  });

  describe('a reservation', () => {
    test('is obtained before its Service exists, is given to nobody else, and outlasts releaseAfter', async () => {
      await configure({ reservations: [reserve('dns', '10.0.0.17')] });
      expect(site.blocks).toEqual({ '10.0.0.17/32': 'active' });
      expect(await serveAll(names('new', 6))).not.toContain('10.0.0.17');
      await site.pass(200);
      expect(await site.serve('dns')).toBe('10.0.0.17');
      expect(told('return')).toEqual(['return global 10.0.0.17 for default/dns: it is reserved']);
      expect(site.problems).toEqual([]);
    });

    test('without an address holds the first that the Service gets, from any provider, until it is removed', async () => {
      const pool = { provider: 'paid', blockSize: 1 };
      await configure({ ...pool, reservations: [reserve('web')] });
      const first = await site.serve('web');
      await site.remove('web');
      await site.pass(3600);
      expect(await site.serve('other')).not.toBe(first);
      expect(await site.serve('web')).toBe(first);
      await site.remove('web', 'other');
      await configure(pool);
      await site.pass(90);
      expect(site.vendor.blocks.size).toBe(0);
    });

    test('moves its Service, and evicts nobody', async () => {
      await configure({});
      const [taken, before] = [(await site.serve('holder'))!, await site.serve('dns')];
      await configure({ reservations: [reserve('dns', taken)] });
      await site.pass(30);
      expect([site.addressOf('holder'), site.addressOf('dns'), site.serviceWrites]).toEqual([taken, before, []]);
      expect(site.problems).toContain(
        `NotGivenBack: It does not get its reserved address ${taken}: default/holder has taken it.`,
      );
      await site.remove('holder');
      expect([site.addressOf('dns'), site.problems]).toEqual([taken, []]);
    });

    test('for one family keeps the address that a dual-stack Service has of the other', async () => {
      await configure({ reservations: [reserve('dns', '10.0.0.29')] });
      expect(await site.serveDual('dns')).toMatch(/^10.0.0.29,fd00:17::/);
    });

    test('is not held up by a Service that waits for an IPv6 address', async () => {
      await site.configure({});
      await site.serveDual('other', { ipFamilyPolicy: 'PreferDualStack' });
      await site.serve('dns');
      await site.configure({ reservations: [reserve('dns', '10.0.0.29')] });
      await site.pass(15);
      expect([site.addressOf('dns'), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test('for two Services serves both if they can share, and else says why not', async () => {
      await configure({ reservations: ['a', 'b', 'c'].map((name) => reserve(name, '10.0.0.29')) });
      for (const [name, port] of [
        ['a', 80],
        ['b', 81],
        ['c', 80],
      ] as const)
        await site.serve(name, { port, annotations: SHARING });
      expect(['a', 'b', 'c'].map((name) => site.addressOf(name) === '10.0.0.29')).toEqual([true, true, false]);
      expect(site.plan.conditions).toMatchObject([
        { reason: 'BadReservation', scope: { name: 'c' }, fix: expect.stringContaining('port') },
      ]);
    });

    test('for two running Services that cannot share is an error, and moves neither until it is corrected', async () => {
      await configure({});
      const before = await serveAll(['a', 'b']);
      await configure({ reservations: [reserve('a', '10.0.0.29'), reserve('b', '10.0.0.29')] });
      await site.pass(60);
      expect([[site.addressOf('a'), site.addressOf('b')], site.serviceWrites]).toEqual([before, []]);
      expect(site.problems).toEqual(
        Array(2).fill(
          'BadReservation: 10.0.0.29 is reserved for default/a, default/b, which cannot share it, so none is moved.',
        ),
      );
      await configure({ reservations: [reserve('b', '10.0.0.29')] });
      expect([site.addressOf('a'), site.addressOf('b'), site.problems]).toEqual([before[0], '10.0.0.29', []]);
    });

    test('is not held up by a Service for which the pool has room', async () => {
      await configure({ minFree: 2 });
      await site.serve('dns');
      site.outages.set('allocator down', site.clock.now + 8000);
      site.create('other');
      await configure({ minFree: 2, reservations: [reserve('dns', '10.0.0.29')] });
      expect(site.serviceWrites).toContain('dns');
      await site.pass(15);
      expect([site.addressOf('dns'), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test('in a full pool does not go to a Service that waits', async () => {
      await configure({ provider: undefined, addresses: ['10.0.0.29'], reservations: [reserve('dns', '10.0.0.29')] });
      await site.serve('other');
      // Cilium has no way to close a pool to that Service.
      expect(await site.serve('dns')).toBe(target === 'cilium' ? undefined : '10.0.0.29');
      expect(site.addressOf('other')).toBeUndefined();
      await site.remove('other');
      expect([site.addressOf('dns'), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test("yields to the Service's own request, and says so", async () => {
      await configure({ reservations: [reserve('dns', '10.0.0.29')] });
      expect(await site.serve('dns', ask('10.0.0.28'))).toBe('10.0.0.28');
      expect([site.problems, site.serviceWrites]).toEqual([
        [expect.stringMatching(/^NotGivenBack: .*asks for another itself/)],
        [],
      ]);
    });

    test("wins over another Service's request, or is a clash", async () => {
      await configure({ reservations: [reserve('dns', '10.0.0.29')] });
      const got = await site.serve('rival', ask('10.0.0.29'));
      expect(got).toBe(target === 'kube-vip' ? '10.0.0.29' : undefined);
      expect(site.problems[0]).toMatch(got ? /^AddressClash: .*reserved for default\/dns/ : /^AddressReserved: /);
      expect(await site.serve('dns')).toMatch(/^10.0.0.(?!29)/);
      expect([site.addressOf('rival'), site.problems.join()]).toEqual([got, expect.stringContaining('AddressClash')]);
      await site.remove('rival');
      expect([site.addressOf('dns'), site.problems]).toEqual(['10.0.0.29', []]);
    });

    test('a tool that keeps removing the request is not fought', async () => {
      await configure({ reservations: [reserve('dns', '10.0.0.29')] });
      const write = site.audit.write;
      site.audit.write = (each) => {
        const before = site.store.get('services', each.name);
        write(each);
        if (before) site.store.put('services', before);
      };
      await site.serve('dns');
      await site.pass(3600);
      expect(site.serviceWrites.length).toBeLessThan(12);
      expect([site.addressOf('dns'), site.problems]).toEqual([
        expect.any(String),
        [expect.stringMatching(/^RequestUndone/)],
      ]);
    });
  });

  test.skipIf(target === 'kube-vip')(
    'a request that is not served is taken back, also by the next process',
    async () => {
      const pool = { reservations: [reserve('dns', '10.0.0.29')] };
      await configure(pool);
      site.outages.set('allocator down', site.clock.now + 40_000);
      site.create('dns');
      await site.pass(2);
      expect(annotationsOf('dns')).toEqual({ [REQUEST[target]]: '10.0.0.29', [MARK]: '10.0.0.29' });
      await configure(pool);
      await site.pass(15);
      expect([annotationsOf('dns'), site.listed.join()]).toEqual([{}, expect.not.stringContaining('10.0.0.29')]);
      await site.pass(120);
      expect(site.addressOf('dns')).toBe('10.0.0.29');
    },
  );

  test.skipIf(target === 'kube-vip')('a request that the owner has written over ours stays', async () => {
    await configure({});
    await site.serve('web', { annotations: { [REQUEST[target]]: '10.0.0.28', [MARK]: '10.0.0.29' } });
    expect(annotationsOf('web')).toMatchObject({ [REQUEST[target]]: '10.0.0.28' });
    expect(annotationsOf('web')[MARK]).toBeUndefined();
  });
});

describe('on MetalLB', () => {
  beforeEach(() => void (site = new MovingSite('metallb')));

  test('the pool that a Service names wins', async () => {
    await configure([{ remember: '1h' }, { name: 'other', autoAssign: false }]);
    const first = await site.serve('web');
    await site.remove('web');
    expect(await site.serve('web', { annotations: { 'metallb.io/address-pool': 'other' } })).not.toBe(first);
    expect([site.serviceWrites, told('forget')]).toEqual([[], [expect.stringContaining('It names the pool other')]]);
  });

  test('a reserved address that a stranger got as it left the pool is not put back for the next to take', async () => {
    await configure({ reservations: [reserve('dns', '10.0.0.29')] });
    await site.serve('dns');
    await site.remove('dns');
    site.outages.set('allocator down', site.clock.now + 3000);
    site.create('next');
    site.create('stranger');
    site.store.merge('services', 'stranger', { status: { loadBalancer: { ingress: [{ ip: '10.0.0.29' }] } } });
    await site.pass(2);
    expect(site.listed.join()).not.toContain('10.0.0.29');
    await site.pass(15);
    expect(await site.serve('dns')).toBe('10.0.0.29');
  });

  test('no request is taken back while the allocator is working through a long queue of them', async () => {
    const all = names('web', 8);
    await configure({ reservations: all.map((name, n) => reserve(name, `10.0.0.${20 + n}`)) });
    site.outages.set('allocator down', site.clock.now + 100_000);
    for (const name of all) site.create(name);
    for (const [n, name] of all.entries()) {
      await site.pass(9);
      expect(annotationsOf(name)[MARK]).toBe(`10.0.0.${20 + n}`);
      site.store.merge('services', name, { status: { loadBalancer: { ingress: [{ ip: `10.0.0.${20 + n}` }] } } });
    }
  });

  test('a Service that is steered to its address keeps the pool that its owner named', async () => {
    await site.configure({ reservations: [reserve('web', '10.0.0.29')] });
    await site.serve('other');
    site.createDual('web', { ipFamilyPolicy: 'PreferDualStack' });
    site.store.merge('services', 'web', { metadata: { annotations: { 'metallb.io/address-pool': 'global' } } });
    await site.pass(5);
    expect([site.addressOf('web'), annotationsOf('web')['metallb.io/address-pool']]).toEqual(['10.0.0.29', 'global']);
    expect(site.listed.at(-1)).toBe('10.0.0.29/32');
  });

  test('steering starts again if MetalLB picks another address, also in the next process', async () => {
    await site.configure({ reservations: [reserve('web', '10.0.0.29')] });
    await site.serve('other');
    stop();
    site.createDual('web', { ipFamilyPolicy: 'PreferDualStack' });
    const annotations = { 'metallb.io/address-pool': 'global', 'poolsync.io/steered': '10.0.0.29 global' };
    site.store.merge('services', 'web', { metadata: { annotations } });
    await site.pass(5);
    expect(site.addressOf('web')).toBe('10.0.0.2');
    await site.configure({ reservations: [reserve('web', '10.0.0.29')] });
    expect(site.addressOf('web')).toBe('10.0.0.29');
    expect(Object.keys(annotationsOf('web')).join()).not.toMatch(/poolsync|ips$|ss-pool/i);
  });

  test('the annotations do the same, and a Service that two pools reserve disables the second', async () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/reservations': 'default/dns=10.0.0.29' };
    site.putPool(['192.0.2.1/32'], { name: 'a', annotations });
    site.putPool(['192.0.2.2/32'], {
      name: 'b',
      annotations: { ...annotations, 'poolsync.io/reservations': 'default/dns' },
    });
    await configure([]);
    expect(await site.serve('dns')).toBe('10.0.0.29');
    expect(site.problems).toContainEqual(
      expect.stringMatching(/^BadAnnotation: Pool b .*dns is reserved in pool a too/),
    );
  });

  test('an address that the provider cannot give is reported, and costs the Service nothing', async () => {
    await configure({ provider: 'paid', reservations: [reserve('dns', '198.19.0.1')] });
    expect(await site.serve('dns')).toMatch(/^198.18/);
    expect(site.serviceWrites).toEqual([]);
    expect(site.problems[0]).toMatch(/^NotGivenBack/);
    expect(site.problems[1]).toMatch(/^BadReservation: reservations: .*198.19.0.1 cannot be had/);
  });

  test('in an annotated pool, a Service that waits for both families in vain holds up no reservation', async () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'poolsync.io/reservations': 'default/dns=10.0.0.29' };
    site.putPool(['192.0.2.1/32'], { annotations });
    await site.configure([]);
    await site.serve('holder');
    expect(await site.serveDual('other')).toBeUndefined();
    expect(await site.serve('dns')).toBe('10.0.0.29');
  });
});

test('on kube-vip, the Service looks as if the allocator had served it', async () => {
  site = new MovingSite('kube-vip');
  site.store.put('configmaps', { metadata: { name: 'kubevip' }, data: { 'interface-global': 'eth1' } });
  await configure({ reservations: [reserve('dns', '10.0.0.29')] });
  await site.serve('dns');
  expect(site.store.get('services', 'dns')).toMatchObject({
    metadata: { labels: { implementation: 'kube-vip' }, annotations: { 'kube-vip.io/serviceInterface': 'eth1' } },
    spec: { loadBalancerIP: '10.0.0.29' },
  });
});

test('on kube-vip, an address that was given back stays out of the pool, in case the allocator writes over it', async () => {
  site = new MovingSite('kube-vip');
  await configure({ remember: '1h' });
  const first = await site.serve('web');
  await site.remove('web');
  await site.serve('web');
  const managedFields = [{ manager: 'poolsync', fieldsV1: { [`f:${REQUEST['kube-vip']}`]: {} } }];
  site.store.merge('services', 'web', { metadata: { managedFields } });
  await site.pass(300);
  expect([first, site.addressOf('web'), site.listed]).toEqual(['10.0.0.16', first, ['10.0.0.17-10.0.0.19']]);
  expect([site.blocks, site.problems]).toEqual([{ '10.0.0.16/30': 'active' }, []]);
});
