import { describe, expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../../support/allocators/kube-vip-rules.ts';
import type { ServiceOptions } from '../../support/cluster.ts';
import { holding, labelled, createFixture, type Setting } from './fixture.ts';

const HOUR = 3_600_000;
const DUAL = ['10.0.0.16/28', 'fd00::100/120'];
const waiting = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`s${index}`, {}]));
const blocksFor = (setting: Setting) =>
  createFixture({ pools: { global: { blockSize: 1 } }, ...setting })
    .run()
    .blocks();

describe('capacity', () => {
  test.each([
    ['10.0.1.8/30', false, 4],
    ['10.0.1.9/30,10.0.1.8/31', false, 4],
    ['10.0.1.0/30', false, 3],
    ['10.0.1.255/32', false, 0],
    ['10.0.1.254-10.0.2.1', false, 2],
    ['10.0.1.8/30', true, 2],
    ['10.0.1.8/31', true, 2],
    ['10.0.1.8-10.0.1.11', true, 4],
    ['10.0.1.8/30,10.0.1.12/30', true, 6],
    ['10.0.1.4/30,10.0.1.8/30', true, 4],
    ['10.0.1.8/32,10.0.1.9/32,10.0.1.10/32', true, 3],
    ['10.0.1.8/32,10.0.1.9/32,10.0.1.10/32,10.0.1.11/32', true, 2],
  ])('%s with skip-end-ips-in-cidr %s serves %i', (value, skip, count) => {
    const data = { 'cidr-global': value, 'skip-end-ips-in-cidr': String(skip) };
    expect(blocksFor({ data, services: waiting(count) })).toEqual([]);
    expect(blocksFor({ data, services: waiting(count + 1) })).toEqual(['10.0.0.16/32']);
  });

  test('IPv6 skips nothing', () => {
    const data = { 'cidr-global': 'fd00:1::/126', 'skip-end-ips-in-cidr': 'true' };
    const services = Object.fromEntries(Object.keys(waiting(4)).map((name) => [name, { families: ['IPv6' as const] }]));
    expect(blocksFor({ data, services, ranges: DUAL })).toEqual([]);
  });

  const trimmed = { 'cidr-global': '10.0.0.16/31,10.0.0.18/32', 'skip-end-ips-in-cidr': 'true' };
  const three = { a: holding('10.0.0.16'), b: holding('10.0.0.17'), c: holding('10.0.0.18') };

  test('an address that merging trims away is followed by one that serves', () => {
    expect(blocksFor({ data: trimmed, services: { ...three, d: {} } })).toEqual(['10.0.0.19/32', '10.0.0.20/32']);
  });

  test('and both go back once they are idle', () => {
    const fixture = createFixture({
      data: trimmed,
      services: { ...three, d: {} },
      pools: { global: { blockSize: 1 } },
    }).run();
    expect([
      fixture
        .remove('d')
        .run(24 * HOUR)
        .blocks(),
      fixture.data(),
    ]).toEqual([[], trimmed]);
  });

  test.each([
    [{ 'allow-share-global': 'true' }, 0],
    [{ 'allow-share-global': 'T' }, 0],
    [{ 'allow-share-global': 'yes' }, 1],
    [{ 'allow-share-global': 'true', 'allow-share-default': 'false' }, 1],
    [{ 'allow-share-default': '1' }, 0],
  ])('with %j, a Service on another port needs %i more', (keys, count) => {
    const services = { first: holding('10.0.1.8'), second: { ports: [443] } };
    expect(blocksFor({ data: { 'cidr-global': '10.0.1.8/32', ...keys }, services })).toHaveLength(count);
  });

  test.each<[string, ServiceOptions, ServiceOptions]>([
    ['a holder without ports', holding('10.0.1.8', { ports: [] }), { ports: [443] }],
    ['IPv6', holding('10.0.1.8,fd00:1::8'), { ports: [443], families: ['IPv6'] }],
  ])('%s is not shared', (_, first, second) => {
    const data = { 'cidr-global': '10.0.1.8/32,fd00:1::8/128', 'allow-share-global': 'true' };
    expect(blocksFor({ data, services: { first, second }, ranges: DUAL })).toHaveLength(1);
  });

  test('a Service that has become a ClusterIP still holds its address', () => {
    const services = { first: holding('10.0.1.8', { spec: { type: 'ClusterIP' } }), second: {} };
    expect(blocksFor({ data: { 'cidr-global': '10.0.1.8/32' }, services })).toHaveLength(1);
  });
});

describe('demand', () => {
  test.each<[ServiceOptions, string[], string[]]>([
    [{ families: ['IPv6'] }, DUAL, ['fd00::100/128']],
    [{ policy: 'RequireDualStack' }, DUAL, ['fd00::100/128', '10.0.0.16/32']],
    [{ policy: 'RequireDualStack' }, ['10.0.0.16/28'], []],
    [{ policy: 'PreferDualStack' }, DUAL, ['fd00::100/128', '10.0.0.16/32']],
    [{ policy: 'PreferDualStack' }, ['10.0.0.16/28'], ['10.0.0.16/32']],
    [{ policy: 'PreferDualStack', families: ['IPv4'] }, DUAL, ['10.0.0.16/32']],
    [{ annotations: { 'kube-vip.io/ignore': 'true' } }, DUAL, ['10.0.0.16/32']],
    [{ annotations: { [KUBE_VIP_ADDRESSES]: '' } }, DUAL, ['10.0.0.16/32']],
    [{ annotations: { [KUBE_VIP_ADDRESSES]: '10.0.0.20' } }, DUAL, []],
    [{ spec: { loadBalancerIP: '10.0.0.20' } }, DUAL, []],
    [{ spec: { type: 'NodePort' } }, DUAL, []],
    [{ spec: { loadBalancerClass: 'kube-vip.io/kube-vip-class' } }, DUAL, []],
  ])('%j from %j takes %j', (web, ranges, blocks) => {
    expect(blocksFor({ services: { web }, ranges })).toEqual(blocks);
  });

  test('An address is assigned but status stays empty for an hour', () => {
    const fixture = createFixture({
      services: { web: {} },
      pools: { global: { blockSize: 1, releaseAfter: '1m' } },
    }).run();
    fixture.put('web', holding('10.0.0.16')).nudged.length = 0;
    expect(fixture.run(HOUR).restart().run().data()).toEqual({ 'range-global': '10.0.0.16-10.0.0.16' });
    expect([fixture.blocks(), fixture.nudged, fixture.waiting()]).toEqual([['10.0.0.16/32'], [], {}]);
  });
});

describe('fixed addresses', () => {
  test.each<[string, ServiceOptions]>([
    ['the spec field', { spec: { loadBalancerIP: '10.0.0.17' } }],
    ['both fields', holding('10.0.0.17', { labels: {} })],
    ['another class', { ...labelled('10.0.0.17'), labels: {}, spec: { loadBalancerClass: 'example.com/other' } }],
    ['externalIPs', { spec: { type: 'ClusterIP', externalIPs: ['10.0.0.17'] } }],
    ['another namespace', { ...labelled('10.0.0.17'), namespace: 'other' }],
  ])('one asked for through %s leaves our entry, and keeps its block', (_, fixed) => {
    const fixture = createFixture({ services: { web: {} }, pools: { default: {} } }).run();
    const name = `${fixed.namespace ?? 'default'}/fixed`;
    expect(
      fixture
        .put(name, fixed)
        .remove('web')
        .run(24 * HOUR)
        .data(),
    ).toEqual({
      'range-default': '10.0.0.16-10.0.0.16,10.0.0.18-10.0.0.19',
    });
    // One that was held by request is remembered until its block goes.
    const rest = fixed.annotations ? '10.0.0.16-10.0.0.16,10.0.0.18-10.0.0.19' : '10.0.0.16-10.0.0.19';
    expect(fixture.remove(name).run().data()['range-default']).toBe(rest);
    expect(fixture.run(24 * HOUR).data()).toEqual({});
  });

  test('a new block avoids one', () => {
    const services = { fixed: { spec: { loadBalancerIP: '10.0.0.17' } }, web: {} };
    expect(createFixture({ services }).run().blocks()).toEqual(['10.0.0.20/30']);
  });

  test("one in the user's own entry is reported, unless kube-vip sees it", () => {
    const data = { 'cidr-global': '10.0.1.8/30' };
    const services = {
      unseen: { spec: { loadBalancerIP: '10.0.1.8' } },
      seen: labelled('10.0.1.9'),
      soon: { annotations: { [KUBE_VIP_ADDRESSES]: '10.0.1.10' } },
    };
    const fixture = createFixture({ data, services }).run();
    expect([fixture.data(), fixture.conditions()]).toEqual([data, ['unseen: AddressUnprotected']]);
  });
});

describe('a malformed annotation', () => {
  test.each(['10.0.1.8, 10.0.1.9', 'lb.example.com', '10.0.1.8/32'])('%j stops orders, also for minFree', (text) => {
    const fixture = createFixture({
      services: { culprit: labelled(text), web: {} },
      pools: { global: { minFree: 1 } },
    }).run();
    expect([fixture.blocks(), fixture.nudged, fixture.waiting()]).toEqual([[], [], { web: 'AllocatorBlocked' }]);
    expect(fixture.conditions()).toContain('culprit: AllocatorBlocked');
  });

  test.each<[string, Setting]>([
    ['an annotation', { data: { 'cidr-global': '10.0.1.8/30' }, services: { culprit: labelled('x'), 'a/web': {} } }],
    ['its value', { data: { 'cidr-global': '10.0.1.8/30,x' }, services: { 'a/web': {} } }],
  ])('a namespace gets its own key when %s blocks a global one with room', (_, setting) => {
    expect(
      createFixture({ ...setting, pools: { a: {} } })
        .run()
        .data()['cidr-a'],
    ).toBe('10.0.0.16-10.0.0.19');
  });
});

describe('keep', () => {
  const pools = { global: { keep: ['10.0.0.17'] } };

  test('claims an address, and stands in no key, from which anybody could get it', () => {
    const fixture = createFixture({ pools, services: { any: {} } }).run();
    expect([fixture.blocks(), fixture.data()]).toEqual([
      ['10.0.0.17/32', '10.0.0.20/30'],
      { 'range-global': '10.0.0.20-10.0.0.23' },
    ]);
  });

  test('claims one that its owner holds already', () => {
    const fixture = createFixture({ pools, services: { owner: labelled('10.0.0.17') } }).run();
    expect([fixture.blocks(), fixture.data()]).toEqual([['10.0.0.17/32'], undefined]);
  });
});

test.for(['apps', 'shop'])('the namespace %s gets its own key, although the global one grows at once too', (name) => {
  const fixture = createFixture({ pools: { global: {}, [name]: {} }, services: { a: {}, [`${name}/b`]: {} } }).run();
  expect(Object.keys(fixture.data()).sort()).toEqual([`range-${name}`, 'range-global'].sort());
});

test('a Service that could share is told who blocks it, when the pool cannot grow for that one', () => {
  const fixture = createFixture({
    data: { 'range-global': '10.0.1.1-10.0.1.1', 'allow-share-global': 'true' },
    pools: { global: { maxAddresses: 0 } },
    services: {
      holder: holding('10.0.1.1'),
      trapped: { ...labelled(''), policy: 'PreferDualStack' },
      sharer: { ports: [81] },
    },
  }).run();
  expect(fixture.warned()).toEqual({ trapped: 'CapReached', sharer: 'AllocatorBlocked' });
});
