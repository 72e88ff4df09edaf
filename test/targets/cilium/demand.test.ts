import { describe, expect, test } from 'vitest';
import { DUAL, siteWith } from './site.ts';

const names = (count: number) => Array.from({ length: count }, (_, n) => `web-${n}`);

describe('families', () => {
  test('each family of a Service may come from another pool', async () => {
    const site = await siteWith([{}, { name: 'six', provider: 'paid' }], { ranges: 'fd00:17::/64' });
    expect((await site.serve('web', { policy: 'RequireDualStack' }))!.split(',')).toHaveLength(2);
    expect([site.pool().spec.blocks.length, site.bought.length]).toEqual([1, 1]);
  });

  test('a Service that requires a family which nobody sells keeps the other, and is told once', async () => {
    const site = await siteWith();
    expect(await site.serve('web', { policy: 'RequireDualStack' })).toBe('10.0.0.16');
    expect(site.problems).toEqual([expect.stringContaining('FamilyUnavailable')]);
  });

  test('one that only prefers it is no problem', async () => {
    const site = await siteWith();
    expect(await site.serve('web', { policy: 'PreferDualStack' })).toBe('10.0.0.16');
    expect(site.problems).toEqual([]);
  });

  test('a Service that lacks both families has one reason', async () => {
    const site = await siteWith({ maxAddresses: 0 }, DUAL);
    await site.serve('web', { policy: 'RequireDualStack' });
    expect(site.problems).toEqual([expect.stringContaining('CapReached')]);
  });

  test('a fixed address brings no address of the other family', async () => {
    const site = await siteWith({}, DUAL);
    expect(await site.serve('web', { policy: 'RequireDualStack', ips: '10.0.0.20' })).toBe('10.0.0.20');
    expect(site.ordered).toBe(1);
  });

  test('a family that cilium-config has off is not bought', async () => {
    const site = await siteWith({}, DUAL);
    site.store.put('configmaps', { metadata: { name: 'cilium-config' }, data: { 'enable-ipv6': 'false' } });
    await site.serve('web', { policy: 'PreferDualStack' });
    expect(site.spelt).toEqual(['10.0.0.16']);
  });
});

describe('pools whose selectors overlap', () => {
  const NARROW = { name: 'narrow', provider: 'paid', serviceSelector: { matchLabels: { tier: 'public' } } };

  test.each([0, 0.1])('take turns, so that no address is bought in vain (%d s apart)', async (seconds) => {
    const site = await siteWith([NARROW, {}]);
    for (const name of names(4)) site.add(name, { labels: { tier: 'public' } });
    await site.pass(seconds);
    site.add('internal');
    await site.pass(5);
    expect([site.ordered, site.problems]).toEqual([5, []]);
  });

  test('one waits at most 10 s for the other', async () => {
    const site = await siteWith([NARROW, {}]);
    site.outages.set('allocator down', site.clock.now + 60_000);
    site.add('public', { labels: { tier: 'public' } });
    site.add('internal');
    await site.pass(9);
    expect(site.ordered).toBe(1);
    await site.pass(2);
    expect(site.ordered).toBe(2);
  });
});

describe('sharing', () => {
  test('Services that can all share cost one address', async () => {
    const site = await siteWith();
    for (const [port, name] of names(5).entries()) site.add(name, { key: 'k', ports: [port + 1] });
    await site.pass(15);
    expect(new Set(names(5).map((name) => site.addressOf(name)))).toEqual(new Set(['10.0.0.16']));
    expect(site.ordered).toBe(1);
  });

  test('sharing is not transitive: two that each fit a third, and not one another, cost two', async () => {
    const site = await siteWith();
    site.add('b', { key: 'k', namespace: 'b', consent: '*', ports: [2] });
    site.add('a', { key: 'k', namespace: 'a', consent: 'b', ports: [1] });
    site.add('c', { key: 'k', namespace: 'c', consent: 'b', ports: [3] });
    await site.pass(20);
    expect(site.problems).toEqual([]);
    expect(site.addressOf('a')).not.toBe(site.addressOf('c'));
    expect(site.ordered).toBe(2);
  });

  test.each([
    ['the same port', {}],
    ['another namespace without consent', { namespace: 'other', ports: [81] }],
    ['another traffic policy', { ports: [81], spec: { externalTrafficPolicy: 'Local', selector: { app: 'a' } } }],
  ])('a newcomer with the key and %s gets its own address at once', async (_, newcomer) => {
    const site = await siteWith();
    await site.serve('first', { key: 'k' });
    site.add('second', { key: 'k', ...newcomer });
    await site.pass(2);
    expect(site.addressOf('second')).toBe('10.0.0.17');
  });

  test('a Service that no pool selects is served by joining', async () => {
    const site = await siteWith({ serviceSelector: { matchLabels: { tier: 'public' } } });
    site.add('stray', { key: 'k', ports: [81] });
    await site.serve('first', { key: 'k', labels: { tier: 'public' } });
    expect([site.addressOf('stray'), site.ordered, site.problems]).toEqual(['10.0.0.16', 1, []]);
  });

  test("a Service whose pool is capped does not count on a sharer that may join somebody else's address", async () => {
    const tier = (tier: string) => ({ serviceSelector: { matchLabels: { tier } } });
    const site = await siteWith([tier('internal'), { name: 'capped', maxAddresses: 0, ...tier('public') }]);
    site.outages.set('allocator down', site.clock.now + 5000);
    site.add('a', { key: 'k', labels: { tier: 'public' } });
    site.add('b', { key: 'k', labels: { tier: 'internal' }, ports: [81] });
    site.add('c', { key: 'k', labels: { tier: 'internal' } });
    await site.pass(20);
    expect([site.ordered, site.addressOf('b')]).toEqual([1, '10.0.0.16']);
  });

  test('a key that the holder got later attracts nobody, so the newcomer gets its own address', async () => {
    const site = await siteWith();
    await site.serve('first');
    site.store.merge('services', 'first', { metadata: { annotations: { 'lbipam.cilium.io/sharing-key': 'k' } } });
    expect(await site.serve('second', { key: 'k', ports: [81] })).toBe('10.0.0.17');
  });
});

describe('fixed addresses', () => {
  test('each is claimed by itself, under either annotation and beside spec.loadBalancerIP', async () => {
    const site = await siteWith();
    const annotations = { 'io.cilium/lb-ipam-ips': '10.0.0.21, 192.0.2.1' };
    await site.serve('gateway', { annotations, spec: { loadBalancerIP: '10.0.0.20' } });
    expect(site.addressOf('gateway')!.split(',').sort()).toEqual(['10.0.0.20', '10.0.0.21']);
    expect(site.problems).toEqual([expect.stringContaining('192.0.2.1 cannot be had')]);
  });

  test('an empty annotation hides the older one', async () => {
    const site = await siteWith();
    expect(await site.serve('web', { ips: '', annotations: { 'io.cilium/lb-ipam-ips': '10.0.0.21' } })).toBe(
      '10.0.0.16',
    );
  });

  test('they reach their owners among Services that would take any', async () => {
    const site = await siteWith();
    for (const name of names(4)) site.add(name);
    site.add('dns', { ips: '10.0.0.16,10.0.0.25' });
    await site.pass(20);
    expect(site.addressOf('dns')!.split(',').sort()).toEqual(['10.0.0.16', '10.0.0.25']);
    expect([site.ordered, site.problems]).toEqual([6, []]);
  });

  test('one enters its pool only when Services have stopped coming', async () => {
    const site = await siteWith({ addresses: '10.1.0.0/30' });
    site.add('first');
    site.add('dns', { ips: '10.0.0.25' });
    for (const name of names(3)) await site.pass(0.5).then(() => site.add(name));
    expect(site.spelt).not.toContain('10.0.0.25');
    await site.pass(2);
    expect(site.addressOf('dns')).toBe('10.0.0.25');
  });

  test('one in a pool that does not select the Service is explained', async () => {
    const site = await siteWith({ addresses: '10.0.0.16/31', serviceSelector: { matchLabels: { tier: 'public' } } });
    await site.serve('web', { ips: '10.0.0.16' });
    expect(site.problems).toEqual([expect.stringContaining('PoolNotAllowed')]);
  });
});

describe("Services that are not Cilium's", () => {
  test.each([
    ['of another class', { spec: { loadBalancerClass: 'example.com/other' } }],
    ['labelled for another proxy', { labels: { 'service.kubernetes.io/service-proxy-name': 'other' } }],
  ])('one %s orders nothing, and is told why', async (_, service) => {
    const site = await siteWith();
    await site.serve('web', service);
    expect([site.ordered, site.problems]).toEqual([0, [expect.stringContaining('OtherClass')]]);
  });
});
