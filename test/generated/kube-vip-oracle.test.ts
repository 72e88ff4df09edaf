import { expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import { needlessOrders } from './kube-vip-oracle.ts';

const snapshot = (blocks: string[], held: Record<string, string>) => ({
  data: { 'cidr-global': blocks.join(','), 'skip-end-ips-in-cidr': 'true' },
  blocks: { global: blocks },
  services: Object.entries(held).map(([name, address]) => ({
    metadata: {
      name,
      namespace: 'default',
      labels: { implementation: 'kube-vip' },
      annotations: { [KUBE_VIP_ADDRESSES]: address },
    },
    spec: { type: 'LoadBalancer' },
  })),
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
  const [before, after] = [snapshot(GROWN.slice(0, 1), {}), snapshot([...GROWN, ...more], { web: address })];
  expect(needlessOrders(scenario, before, after)).toHaveLength(faults);
});
