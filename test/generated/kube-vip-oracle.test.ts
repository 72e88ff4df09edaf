import { expect, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { drawCase } from './kube-vip-cases.ts';
import { needlessOrders, unfinished, violations, type Snapshot } from './kube-vip-oracle.ts';

const service = (name: string, address?: string) => ({
  metadata: {
    namespace: 'default',
    name,
    labels: { implementation: 'kube-vip' },
    annotations: { 'kube-vip.io/loadbalancerIPs': address },
  },
  spec: { type: 'LoadBalancer', ipFamilies: ['IPv4'], ports: [{ port: 80 }], loadBalancerIP: address },
});

test('the oracle finds each kind of fault', () => {
  const pools = [{ name: 'global', ranges: ['10.0.0.8/29'], blockSize: 1, minFree: 0 }];
  const scenario = { ...drawCase(1), data: undefined, pools };
  const empty: Snapshot = { services: [], data: {}, blocks: {} };
  const faulty: Snapshot = {
    services: [service('a', '10.0.0.8'), service('b', '10.0.0.8'), service('c')],
    data: { 'range-global': '10.0.0.8-10.0.0.9' },
    blocks: { global: ['10.0.0.8/31'] },
  };
  expect(unfinished(scenario, faulty)).toEqual(['default/c waits, and could be served']);
  expect(violations(scenario, faulty)).toEqual(['10.0.0.8 is given to default/a,default/b']);
  expect(needlessOrders(scenario, empty, faulty)).toEqual([
    'pool global ordered IPv4, though 1 are free beyond minFree',
  ]);
});

const trimmed = (blocks: string[], ...services: Json[]) => ({
  data: { 'cidr-global': blocks.join(','), 'skip-end-ips-in-cidr': 'true' },
  blocks: { global: blocks },
  services,
});

// The first three merge into a /30, which trims 10.0.0.4 and 10.0.0.7.
const GROWN = ['10.0.0.4/32', '10.0.0.5/32', '10.0.0.6/31', '10.0.0.9/32'];

test.each([
  { when: 'an address that merging trimmed', address: '10.0.0.4', faults: 0 },
  { when: 'a trimmed address that it asked for', address: '10.0.0.4', fixed: { 'default/web': {} }, faults: 1 },
  { when: 'a trimmed address, with two spare', address: '10.0.0.4', more: ['10.0.0.11/32'], faults: 1 },
  { when: 'an ordinary address, with one spare', address: '10.0.0.5', more: ['10.0.0.11/32'], faults: 1 },
])('needless orders, when a new Service holds $when: $faults', ({ address, fixed = {}, more = [], faults }) => {
  const scenario = {
    pools: [{ name: 'global', ranges: ['10.0.0.0/24'], blockSize: 1, minFree: 2 }],
    startsLate: false,
    waves: [{ remove: [], fixed, any: {} }],
  };
  const [before, after] = [trimmed(GROWN.slice(0, 1)), trimmed([...GROWN, ...more], service('web', address))];
  expect(needlessOrders(scenario, before, after)).toHaveLength(faults);
});
