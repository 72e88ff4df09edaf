import { describe, expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../../support/allocators/kube-vip-rules.ts';
import { holding, labelled, createFixture } from './fixture.ts';

const HOUR = 3_600_000;
const ROOMY = { 'cidr-global': '10.0.1.8/30' };
const ONE = { 'cidr-global': '10.0.1.8/32' };
const CANNOT_GROW = { global: { paused: true } };

describe('a nudge is sent', () => {
  test('once after the pool grows, however long the Service waits and through a restart', () => {
    const fixture = createFixture({ services: { a: {}, b: {} } });
    expect(fixture.run(HOUR).restart().run(HOUR).nudged).toEqual(['a', 'b']);
  });

  test('when an address is freed, to as many as there is room for', () => {
    const fixture = createFixture({
      data: ONE,
      services: { first: holding('10.0.1.8'), a: {}, b: {} },
      pools: CANNOT_GROW,
    });
    expect(fixture.run(HOUR).nudged).toEqual([]);
    expect(fixture.remove('first').run().nudged).toEqual(['a']);
  });

  test('when a blocker is cleared', () => {
    const fixture = createFixture({ data: ROOMY, services: { culprit: labelled('x'), web: {} } }).run(HOUR);
    expect(fixture.remove('culprit').run(HOUR).nudged).toEqual(['web']);
  });

  test('after a crash between the growth and the nudge', () => {
    expect(createFixture({ data: ROOMY, services: { web: {} } }).run().nudged).toEqual(['web']);
  });

  test('to a Service that is first seen together with the room, whose try may have come before it', () => {
    const fixture = createFixture({ data: {} }).run();
    fixture.put('web').configMap.data = ROOMY;
    expect(fixture.run().nudged).toEqual(['web']);
  });

  test('again when another Service took the address, though the pool had grown before that was seen', () => {
    const fixture = createFixture({ data: ONE, services: { a: {}, b: {} }, pools: CANNOT_GROW }).run();
    fixture.put('b', holding('10.0.1.8')).configMap.data = ROOMY;
    expect(fixture.run().nudged).toEqual(['a', 'a']);
  });
});

describe('no nudge is sent', () => {
  test('to a new Service that finds room', () => {
    expect(createFixture({ data: ROOMY }).run().put('web').run(HOUR).nudged).toEqual([]);
  });

  test("during a rested allocator's first try", () => {
    const fixture = createFixture({ services: { web: {} } });
    expect(fixture.run(200).nudged).toEqual([]);
    expect(fixture.run(100).nudged).toEqual(['web']);
  });

  test("during a busy allocator's longer try", () => {
    const fixture = createFixture({ data: ONE }).run().put('first', holding('10.0.1.8')).run(100).put('web');
    expect(fixture.run(900).nudged).toEqual([]);
    expect(fixture.run(200).nudged).toEqual(['web']);
  });
});

describe('the empty annotation', () => {
  const trapped = { ...labelled(''), policy: 'PreferDualStack' as const };
  const services = { first: holding('10.0.1.8'), other: {}, trapped };

  test('is cleared after the pool has grown, and then the others are nudged', () => {
    const fixture = createFixture({ data: ONE, services }).run();
    expect([fixture.blocks(), fixture.nudged]).toEqual([['10.0.0.16/30'], ['trapped', 'other']]);
    expect(Object.keys(fixture.annotations('trapped'))).toEqual(['poolsync.io/nudge']);
  });

  test('stays while there is no room, as it would come straight back', () => {
    expect(createFixture({ data: ONE, services, pools: CANNOT_GROW }).run(HOUR).nudged).toEqual([]);
  });

  test('in a full pool that poolsync does not manage is named as what blocks the global one', () => {
    const data = { ...ROOMY, 'cidr-b': '10.0.2.0/32' };
    const fixture = createFixture({ data, services: { 'b/trapped': trapped, web: {} } }).run(HOUR);
    expect([fixture.nudged, fixture.waiting()]).toEqual([[], { trapped: 'PoolUnmanaged', web: 'AllocatorBlocked' }]);
  });

  test('is cleared only every ten seconds if it keeps coming back', () => {
    const fixture = createFixture({ data: ROOMY, services: { trapped } }).run();
    fixture.patch('trapped', { metadata: { annotations: { [KUBE_VIP_ADDRESSES]: '' } } });
    expect(fixture.run(7000).nudged).toHaveLength(1);
    expect(fixture.run(2000).nudged).toHaveLength(2);
  });

  test('on a Service that kube-vip does not handle is reported and left alone', () => {
    const fixture = createFixture({
      data: ROOMY,
      services: { old: { ...labelled(''), spec: { type: 'ClusterIP' } }, web: {} },
    });
    expect([fixture.run().nudged, fixture.waiting()]).toEqual([[], { web: 'AllocatorBlocked' }]);
  });
});

test('when free addresses go unclaimed, orders stop until the allocator takes one', () => {
  const fixture = createFixture({ services: { a: {} }, pools: { global: { blockSize: 1 } } }).run(11_000);
  expect(fixture.put('b').run(HOUR).waiting()).toEqual({ a: 'NoAllocator', b: 'NoAllocator' });
  expect(fixture.blocks()).toHaveLength(1);
  expect(fixture.put('a', holding('10.0.0.16')).run().blocks()).toHaveLength(2);
});
