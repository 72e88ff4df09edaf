import { expect, test } from 'vitest';
import type { PlanContext } from '../../src/plan/context.ts';
import { rivalConditions } from '../../src/plan/status/other-load-balancers.ts';
import { resourceOf } from '../../src/targets/checks.ts';
import { SERVICE } from '../../src/kube/cluster.ts';
import { contextOf, pool, service } from '../support/check-context.ts';

const OURS = ['controller', { ip: '10.0.0.1' }] as const;
const RIVAL = ['hcloud', { ip: '203.0.113.7' }] as const;
const CLEARED = ['controller', undefined] as const;

/** The messages for a Service whose status was written like this, one write after the other. */
function after(writes: readonly (readonly [string, object | undefined])[], now = 0, spec = {}, target = {}) {
  const { config, observation } = contextOf({ target }, [pool('a', ['10.0.0.0/30'])]);
  const record = writes.reduce<unknown>((previous, [manager, entry]) => {
    const managedFields = [{ manager, fieldsV1: { 'f:status': { 'f:loadBalancer': { 'f:ingress': {} } } } }];
    const status = { loadBalancer: { ingress: entry && [entry] } };
    const object = { ...service('shop', { type: 'LoadBalancer', ...spec }, { managedFields }), status };
    return resourceOf(config.target, SERVICE).read(object, previous, 0);
  }, undefined);
  const context = { config, observation: { ...observation, services: [record] }, now } as PlanContext;
  return rivalConditions(context, []).map(({ message }) => message);
}

const NAMED = [expect.stringMatching(/"hcloud" writes "203.0.113.7"/)];

test.for([
  ['wrote last', [RIVAL], NAMED],
  ['is overwritten at once', [OURS, RIVAL, OURS], NAMED],
  ['gives a host name', [OURS, ['aws', { hostname: 'lb.example' }], OURS], [expect.stringContaining('lb.example')]],
  ['was replaced for good', [RIVAL, OURS], []],
  ['has let go', [RIVAL, CLEARED], []],
  ['is our own, with an entry that has left the pool', [['controller', RIVAL[1]]], []],
  ["writes an address of a provider's range", [['velero', { ip: '192.0.2.9' }]], []],
] as const)('a writer of the status that %s', ([, writes, expected]) => expect(after(writes)).toEqual(expected));

test('it ends some time after the last write, and never concerns another class', () => {
  expect(after([OURS, RIVAL, OURS], 601_000)).toEqual([]);
  expect(after([RIVAL], 0, { loadBalancerClass: 'theirs' })).toEqual([]);
});

test('on Cilium it concerns the classes that Cilium serves, which need not include none', () => {
  const loadBalancerClass = 'io.cilium/l2-announcer';
  const target = { type: 'cilium', loadBalancerClasses: [loadBalancerClass] };
  expect(after([RIVAL], 0, {}, target)).toEqual([]);
  expect(after([RIVAL], 0, { loadBalancerClass }, target)).toEqual(NAMED);
});
