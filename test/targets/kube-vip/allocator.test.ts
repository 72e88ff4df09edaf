import { expect, test } from 'vitest';
import type { Json } from '../../support/api.ts';
import { configMap, contextOf, KUBE_VIP, service } from '../../support/check-context.ts';

function allocator(namespace: string, variables: Record<string, string>, replicas = 1) {
  const env = Object.entries(variables).map(([name, value]) => ({ name: `KUBEVIP_${name}`, value }));
  const containers = [{ image: 'kubevip/kube-vip-cloud-provider:v0.0.12', env }];
  return {
    kind: 'Deployment',
    metadata: { namespace, name: 'it' },
    spec: { replicas, template: { spec: { containers } } },
  };
}

const OTHER = { CONFIG_MAP: 'other' };
const inUse = [
  configMap({ 'cidr-global': '192.0.2.0/30' }),
  service(
    'web',
    { type: 'LoadBalancer' },
    { labels: { implementation: 'kube-vip' }, annotations: { 'kube-vip.io/loadbalancerIPs': '192.0.2.1' } },
  ),
];

test.each<[string, Json[], string | undefined]>([
  ['no allocator in sight', [], undefined],
  ['its manifest', [allocator('kube-system', {})], undefined],
  ['another ConfigMap', [allocator('kube-system', OTHER), ...inUse], 'kube-system/other'],
  ['another namespace', [allocator('vip', { NAMESPACE: 'vip' })], 'vip/kubevip'],
  ['a second one that reads ours', [allocator('kube-system', OTHER), allocator('vip', {})], undefined],
  ['one that is scaled down', [allocator('kube-system', OTHER, 0)], undefined],
  ['one of another class', [allocator('kube-system', { ...OTHER, ENABLE_LOADBALANCERCLASS: 'true' })], undefined],
  ["a team's namesake, while our ConfigMap is in use", [allocator('team', OTHER), ...inUse], undefined],
])('growth with %s', (_, objects, read) => {
  const { observation, policies } = contextOf({ ...KUBE_VIP, pools: [{ name: 'global', provider: 'lan' }] }, objects);
  expect(observation.model(policies.managed, [4]).whyNotGrow('global', 4)).toEqual(
    read && expect.objectContaining({ reason: 'ConfigMapUnread', message: expect.stringContaining(read) }),
  );
});
