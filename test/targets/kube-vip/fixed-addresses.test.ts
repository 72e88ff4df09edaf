// Services that choose their own address, which kube-vip never checks.
import { expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../../support/allocators/kube-vip-rules.ts';
import type { ServiceOptions } from '../../support/cluster.ts';
import { createFixture, holding } from './fixture.ts';

const byAnnotation = (address: string, more: ServiceOptions = {}) => ({
  annotations: { [KUBE_VIP_ADDRESSES]: address },
  ...more,
});
const bySpec = (address: string, more: ServiceOptions = {}) => ({ spec: { loadBalancerIP: address }, ...more });
const BLOCK = { 'range-global': '10.0.0.16-10.0.0.19' };

test('a free address that is asked for by annotation stays in the pool, unless another Service could get it first', () => {
  const fixture = createFixture({ pools: { global: { minFree: 1 } } }).run();
  expect(fixture.put('fixed', byAnnotation('10.0.0.17')).run().data()).toEqual(BLOCK);
  expect(fixture.put('any').run().data()).toEqual({ 'range-global': '10.0.0.16-10.0.0.16,10.0.0.18-10.0.0.19' });
  expect(fixture.conditions()).toEqual([]);
  expect(fixture.takenOut).toEqual({ '10.0.0.17/32': 'the load balancer would give it out although it is spoken for' });
});

test('a Service that has lost its annotation can get back the address that it still shows', () => {
  const fixture = createFixture({ pools: { global: { blockSize: 1 } }, services: { web: {} } }).run();
  const status = { loadBalancer: { ingress: [{ ip: '10.0.0.16' }] } };
  fixture.put('web', holding('10.0.0.16')).patch('web', { status }).run();
  fixture.put('web').patch('web', { status }).run();
  expect([fixture.data(), fixture.blocks()]).toEqual([{ 'range-global': '10.0.0.16-10.0.0.16' }, ['10.0.0.16/32']]);
});

test.for<[string, ServiceOptions, ServiceOptions, boolean]>([
  ['both by annotation', byAnnotation('10.9.0.1'), byAnnotation('10.9.0.1'), true],
  ['both by spec field', bySpec('10.9.0.1'), bySpec('10.9.0.1'), true],
  ['one assigned', holding('10.9.0.1'), bySpec('10.9.0.1'), true],
  ['one by externalIPs', holding('10.9.0.1'), { spec: { type: 'ClusterIP', externalIPs: ['10.9.0.1'] } }, true],
  ['other ports', holding('10.9.0.1'), bySpec('10.9.0.1', { ports: [443] }), false],
  ['other protocols', byAnnotation('10.9.0.1'), byAnnotation('10.9.0.1', { ports: ['80/UDP'] }), false],
  ['one no longer a LoadBalancer', bySpec('10.9.0.1'), holding('10.9.0.1', { spec: { type: 'ClusterIP' } }), false],
  ['DHCP', byAnnotation('0.0.0.0'), bySpec('0.0.0.0'), false],
  ['DHCPv6', holding('::'), bySpec('::'), false],
])('two Services on one address: %s', ([, a, b, isClash]) => {
  const fixture = createFixture({ services: { a, b } });
  expect(fixture.run(3_600_000).conditions()).toEqual(isClash ? ['a: AddressClash', 'b: AddressClash'] : []);
  expect(fixture.remove('b').run().conditions()).toEqual([]);
});

test.for([
  ['kube-vip-cloud-provider', ['web: Renumbered']],
  ['kubectl-edit', []],
] as const)('an address that %s changes', ([manager, expected]) => {
  const fixture = createFixture({ services: { web: {} } }).run();
  const managedFields = [
    { manager, fieldsV1: { 'f:metadata': { 'f:annotations': { [`f:${KUBE_VIP_ADDRESSES}`]: {} } } } },
  ];
  fixture.put('web', holding('10.0.0.16')).run();
  fixture.put('web', holding('10.0.0.17')).patch('web', { metadata: { managedFields } });
  expect(fixture.run().conditions()).toEqual(expected);
  expect(fixture.run(3_600_000).run().conditions()).toEqual([]);
});
