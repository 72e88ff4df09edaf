import { expect, test } from 'vitest';
import {
  clusterAddressFindings,
  placesOf,
  type Use,
  usesOfNode,
  usesOfWorkload,
} from '../../../src/commands/doctor/cluster-addresses.ts';
import type { Json } from '../../support/api.ts';
import { contextOf, deployed, pool, problemsIn } from '../../support/check-context.ts';

const node = (address: string, more: Json = {}) =>
  usesOfNode({ metadata: { name: 'a' }, status: { addresses: [{ type: 'InternalIP', address }] }, ...more });
const kubeVip = (env: Record<string, string>) =>
  deployed('ghcr.io/kube-vip/kube-vip:v1.2.3', {
    env: Object.entries(env).map(([name, value]) => ({ name, value })),
  }).flatMap(usesOfWorkload);
const CALICO = { metadata: { name: 'a', annotations: { 'projectcalico.org/IPv4Address': '192.0.2.70/26' } } };

test.for<[string, Use[], Json, Json, RegExp]>([
  ['a Node', node('192.0.2.5'), { ranges: '192.0.2.4/30' }, {}, /^warning: 192.0.2.5 .*Node a.*skips it.*lan.exclude/],
  ['an excluded Node', node('192.0.2.5'), { ranges: '192.0.2.4/30', exclude: ['192.0.2.5'] }, {}, /^$/],
  ['a likely network address', node('192.0.2.70'), { ranges: '192.0.2.0/28' }, {}, /^warning: 192.0.2.0 .*probably/],
  ['one that MetalLB avoids', node('192.0.2.70'), { ranges: '192.0.2.0/28' }, { avoidBuggyIPs: true }, /^$/],
  ['a known network address', node('192.0.2.70', CALICO), { ranges: '192.0.2.64/30' }, {}, /^failed: .*192.0.2.64\/26/],
  ['a routed range', node('10.0.0.5'), { ranges: '192.0.2.0/24' }, {}, /^$/],
  [
    'Pods',
    node('10.0.0.5', { spec: { podCIDRs: ['10.42.0.0/24'] } }),
    { ranges: '10.42.0.8/30' },
    {},
    /^failed: .*Pods/,
  ],
  [
    "kube-vip's control plane",
    kubeVip({ cp_enable: 'true', address: '192.0.2.9' }),
    { ranges: '192.0.2.0/28' },
    {},
    /^failed: 192.0.2.9 .*control-plane/,
  ],
  ['kube-vip for Services only', kubeVip({ address: '192.0.2.9' }), { ranges: '192.0.2.0/28' }, {}, /^$/],
])('%s', ([, uses, lan, settings, expected]) => {
  const { config, observation } = contextOf({
    providers: { lan },
    pools: [{ name: 'a', provider: 'lan', ...settings }],
  });
  expect(problemsIn(clusterAddressFindings({ uses, gaps: [] }, placesOf(config, observation, [4])))).toMatch(expected);
});

test.for([
  ['10.0.0.5/32', /^warning/],
  ['10.0.0.4/30', /^failed/],
] as const)("a Node's address in the entry %s", ([entry, expected]) => {
  const { config, observation } = contextOf({}, [pool('own', [entry])]);
  const found = { uses: node('10.0.0.5'), gaps: [] };
  expect(problemsIn(clusterAddressFindings(found, placesOf(config, observation, [4])))).toMatch(expected);
});
