import { describe, expect, test } from 'vitest';
import { holding, createFixture } from './fixture.ts';

const OURS = '10.0.0.16-10.0.0.19';
const DAY = 86_400_000;
const full = { first: holding('10.0.0.8'), second: {} };

describe('which key is written', () => {
  test('a missing ConfigMap is created, with our label and no owner', () => {
    const { configMap } = createFixture({ services: { web: {} } }).run();
    expect(configMap.data).toEqual({ 'range-global': OURS });
    expect(configMap.metadata).toEqual({
      annotations: { 'applied.poolsync.io/entries': '{"global":{"carved":["10.0.0.16/30"]}}' },
      uid: expect.any(String),
      namespace: 'kube-system',
      name: 'kubevip',
      labels: { 'app.kubernetes.io/managed-by': 'poolsync' },
    });
  });

  test('without demand, nothing is created', () => {
    expect(createFixture().run().configMap).toBeUndefined();
  });

  test.each([
    ['global', { 'range-a': '10.0.0.8-10.0.0.8' }, { 'range-global': OURS }],
    ['global', { 'cidr-global': '10.0.0.8/32', 'range-global': 'x' }, { 'cidr-global': '10.0.0.8/32,10.0.0.16/30' }],
    ['a', {}, { 'range-a': OURS }],
    ['a', { 'range-global': '10.0.0.8-10.0.0.8' }, { 'range-a': OURS }],
    ['a', { 'cidr-global': '10.0.0.8/32' }, { 'cidr-a': OURS }],
    ['a', { 'cidr-global': '10.0.0.8/32', 'range-a': '10.0.1.1-10.0.1.9' }, { 'cidr-a': OURS }],
    ['a', { 'cidr-a': '10.0.0.8/32', 'cidr-global': '10.0.1.0/24' }, { 'cidr-a': '10.0.0.8/32,10.0.0.16/30' }],
  ])('pool %s beside %j writes %j and nothing else', (pool, keys, written) => {
    const data = { ...keys, 'search-order': 'desc', note: ' mine\n' };
    const services = { 'a/first': holding('10.0.0.8'), [pool === 'a' ? 'a/second' : 'second']: {} };
    const fixture = createFixture({ data, services, pools: { [pool]: {} } }).run();
    expect(fixture.data()).toEqual({ ...data, ...written });
  });

  test('our entries move to a key that wins when a new cidr-global hides theirs', () => {
    const fixture = createFixture({ services: { 'a/web': {} }, pools: { a: {} } }).run();
    fixture.put('a/web', holding('10.0.0.16')).configMap.data['cidr-global'] = '10.0.1.0/24';
    expect(fixture.run().data()).toEqual({ 'cidr-global': '10.0.1.0/24', 'cidr-a': OURS });
    expect(fixture.remove('a/web').run(DAY).data()).toEqual({ 'cidr-global': '10.0.1.0/24', 'cidr-a': '' });
  });

  test('a full key that poolsync does not manage is left alone, and the global pool is not grown for it', () => {
    const data = { 'cidr-a': '10.0.0.8/32' };
    const fixture = createFixture({ data, services: { 'a/first': holding('10.0.0.8'), 'a/second': {} } }).run();
    expect([fixture.data(), fixture.waiting()]).toEqual([data, { second: 'PoolUnmanaged' }]);
  });
});

describe("the user's text", () => {
  test.each([
    ['cidr-global', '10.0.0.8/32', '10.0.0.8/32,10.0.0.16/30'],
    ['cidr-global', 'FD00:0:0::9/127,10.0.0.8/32,10.0.0.8/32', 'FD00:0:0::9/127,10.0.0.8/32,10.0.0.8/32,10.0.0.16/30'],
    ['cidr-global', '10.0.0.8-10.0.0.8', `10.0.0.8-10.0.0.8,${OURS}`],
    ['range-global', '10.0.0.8/32', '10.0.0.8/32,10.0.0.16/30'],
    ['range-global', '', OURS],
  ])('%s: "%s" is appended to in its own syntax, and returns to what it was', (key, value, grown) => {
    const fixture = createFixture({ data: { [key]: value }, services: full }).run();
    expect(fixture.data()).toEqual({ [key]: grown });
    expect(fixture.remove('second').run(DAY).data()).toEqual({ [key]: value });
    expect(fixture.blocks()).toEqual([]);
  });

  test.each([
    '10.0.0.8/32, 10.0.0.9/32',
    '10.0.0.8/32\n',
    '10.0.0.8/32,',
    '10.0.0.8',
    '10.0.0.8/32,10.0.0.9-10.0.0.9',
    '10.0.0.9-10.0.0.8',
    '10.0.0.8-fd00::1',
    '10.0.0.08/32',
  ])('%j, which kube-vip cannot read, is reported and causes no order', (value) => {
    const fixture = createFixture({
      data: { 'cidr-global': value },
      services: full,
      pools: { global: { minFree: 1 } },
    }).run();
    expect([fixture.data(), fixture.blocks()]).toEqual([{ 'cidr-global': value }, []]);
    expect(fixture.waiting()).toEqual({ second: 'InvalidPool' });
  });

  test('what the user adds to a key that we created outlasts our blocks', () => {
    const fixture = createFixture({ services: { web: {} } }).run();
    fixture.configMap.data['range-global'] += ',10.0.1.1-10.0.1.2';
    expect(fixture.remove('web').run(DAY).data()).toEqual({ 'range-global': '10.0.1.1-10.0.1.2' });
  });

  test('the DHCP value serves everybody and is never added to', () => {
    const services = { first: holding('0.0.0.0'), second: {}, third: { families: ['IPv6' as const] } };
    const fixture = createFixture({
      data: { 'cidr-global': '0.0.0.0/32' },
      services,
      pools: { global: { minFree: 4 } },
    });
    expect([fixture.run().blocks(), fixture.data()]).toEqual([[], { 'cidr-global': '0.0.0.0/32' }]);
  });

  test('Services that ask for DHCP in different namespaces do not clash', () => {
    const services = { 'a/first': holding('0.0.0.0'), 'b/second': holding('0.0.0.0') };
    expect(
      createFixture({ data: { 'cidr-global': '0.0.0.0/32' }, services, pools: { a: {} } })
        .run()
        .conditions(),
    ).toEqual([]);
  });
});

describe('settings', () => {
  test("a Helm release's annotated ConfigMap is not grown until the user opts in", () => {
    const annotations = { 'poolsync.io/provider': 'lan', 'meta.helm.sh/release-name': 'kube-vip' };
    const fixture = createFixture({ data: {}, metadata: { annotations }, services: { web: {} }, pools: {} }).run();
    expect([fixture.blocks(), fixture.waiting()]).toEqual([[], { web: 'ManagedByGitOps' }]);
    fixture.configMap.metadata.annotations['poolsync.io/allow-gitops'] = 'true';
    expect(fixture.run().data()).toEqual({ 'range-global': OURS });
  });

  test("the config's settings win over the ConfigMap's annotations", () => {
    const annotations = { 'poolsync.io/block-size': '8', 'poolsync.io/min-free': '1' };
    const fixture = createFixture({ data: {}, metadata: { annotations }, pools: { global: { blockSize: 2 } } });
    expect(fixture.run().blocks()).toEqual(['10.0.0.16/31']);
  });

  test.each([
    [{ global: { advertise: 'l2' } }, 'only MetalLB has this setting'],
    [{ 'a.b': {} }, 'must be "global" or the name of a namespace'],
  ])('%j is refused', (pools, message) => {
    expect(() => createFixture({ pools })).toThrow(message);
  });
});
