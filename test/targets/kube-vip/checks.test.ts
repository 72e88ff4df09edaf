import { expect, test } from 'vitest';
import { kubeVipChecks } from '../../../src/targets/kube-vip/checks.ts';
import type { Json } from '../../support/api.ts';
import { configMap, contextOf, deployed, KUBE_VIP, NONE, problemsIn, service } from '../../support/check-context.ts';

const IMAGE = 'ghcr.io/kube-vip/kube-vip-cloud-provider:v0.0.12';
const OWN_NAMESPACE = { fieldRef: { fieldPath: 'metadata.namespace' } };
const UNSEEN = /^skipped: Not checked: the ConfigMap[^\n]*$/;
const env = (name: string, value: string) => ({ env: [{ name, value }] });
test.each([
  [IMAGE, {}, NONE],
  [IMAGE.replace('12', '9'), {}, /Upgrade it to 0.0.10/],
  [IMAGE, env('KUBEVIP_CONFIG_MAP', 'other'), /failed: .*target.configMap to other/],
  [IMAGE, env('KUBEVIP_ENABLE_LOADBALANCERCLASS', 'true'), /failed: .* to kube-vip.io\/kube-vip-class/],
  [IMAGE, env('KUBEVIP_CUSTOM_LOADBALANCERCLASS_NAME', 'idle'), NONE],
  [IMAGE, { command: ['/it', '--concurrent-service-syncs=4'] }, /several workers/],
  [IMAGE, { env: [{ name: 'KUBEVIP_CONFIG_MAP', valueFrom: { configMapKeyRef: {} } }] }, UNSEEN],
  [IMAGE, env('KUBEVIP_CONFIG_MAP', '$(OTHER)'), UNSEEN],
  [IMAGE, { env: [{ name: 'KUBEVIP_NAMESPACE', valueFrom: OWN_NAMESPACE }] }, /failed: .*ConfigMap vip\/kubevip/],
  [IMAGE, { env: [{ name: 'POD', valueFrom: OWN_NAMESPACE }, ...env('KUBEVIP_CONFIG_MAP', 'b').env] }, /failed/],
  ['mirror/lb:v0.0.12', { command: ['/kube-vip-cloud-provider'] }, NONE],
])('%s %j', (image, more, expected) => {
  expect(problemsIn(kubeVipChecks.allocator(contextOf(KUBE_VIP).target, deployed(image, more, 'vip')))).toMatch(
    expected,
  );
});

const traps = (objects: Json[], minFree = 1) =>
  problemsIn(
    kubeVipChecks.traps(contextOf({ ...KUBE_VIP, pools: [{ name: 'global', provider: 'lan', minFree }] }, objects)),
  );
test.each<[Record<string, string>, RegExp]>([
  [{ 'range-global': '10.0.0.1-10.0.0.9', 'cidr-a': '10.0.1.0/30' }, NONE],
  [{ 'cidr-global': '10.0.0.0/30', 'range-a': '10.0.1.1-10.0.1.2' }, /range-a is never used/],
  [{ 'cidr-a': '10.0.0.0/30\n' }, /failed: kube-vip cannot read/],
  [{ 'cidr-a': '' }, /cidr-a is empty/],
  [{ 'cidr-a': '10.0.0.0/29', 'cidr-b': '10.0.0.4/30' }, /failed: 10.0.0.4\/30 stands under both/],
  [{ 'allow-share-global': 'true' }, /may never fall idle/],
  [{ 'cidr-global': '10.0.0.0/29', 'skip-end-ips-in-cidr': 'true' }, /ends of pool global/],
])('%j', (data, expected) => expect(traps([configMap(data)])).toMatch(expected));

test('no headroom, and an annotation that blocks the allocator', () => {
  expect(traps([], 0)).toMatch(/PreferDualStack .* minFree/);
  const metadata = {
    labels: { implementation: 'kube-vip' },
    annotations: { 'kube-vip.io/loadbalancerIPs': '10.0.0.1, ::1' },
  };
  expect(traps([service('web', {}, metadata)])).toMatch(/failed: default\/web has/);
});

test.for([
  ['nothing has announced it', {}, {}, true, /No kube-vip daemon has announced default\/web/],
  ['its status shows the address', {}, { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } }, true, NONE],
  ['a node is named', { 'kube-vip.io/vipHost': 'node-a' }, {}, true, NONE],
  ['no endpoint is ready', {}, {}, false, NONE],
] as const)('a Service has an address, and %s', ([, marks, status, ready, expected]) => {
  const annotations = { 'kube-vip.io/loadbalancerIPs': '192.0.2.1', ...marks };
  const slice = {
    kind: 'EndpointSlice',
    metadata: { namespace: 'default', labels: { 'kubernetes.io/service-name': 'web' } },
    endpoints: [{ conditions: { ready } }],
  };
  const context = contextOf(KUBE_VIP, [
    { ...service('web', { type: 'LoadBalancer' }, { annotations }), status },
    slice,
  ]);
  expect(problemsIn(context.target.probe.check(context, context.view))).toMatch(expected);
});
