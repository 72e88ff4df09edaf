import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../src/addresses/address.ts';
import { runningCpem } from '../../src/providers/equinix-metal/cpem.ts';
import { type Finding, splitCause } from '../../src/core/finding.ts';
import { kubeVipChecks } from '../../src/targets/kube-vip/checks.ts';
import { metalLbChecks } from '../../src/targets/metallb/checks.ts';
import { commonRights } from '../../src/commands/doctor/rights.ts';
import { apiServerAddress, gitOps } from '../../src/commands/doctor/surroundings.ts';
import { kubernetesVersion } from '../../src/commands/doctor/versions.ts';
import type { Json } from '../support/api.ts';
import { configMap, KUBE_VIP, pool, sceneOf, service } from './view.ts';

/** All that is not ok, as one text. */
const troubles = (findings: Finding[]) =>
  findings.flatMap(({ status, message, fix }) => (status === 'ok' ? [] : `${status}: ${message} ${fix}`)).join('\n');
const deployed = (image: string, more: Json = {}) => [
  { name: 'it', replicas: 1, containers: [{ name: 'it', image, ...more }] },
];
const NONE = /^$/;
const INVITED = { 'poolsync.io/provider': 'lan' };

test.each([
  ['v1.9.11', 'failed'],
  ['v1.22.17', 'failed'],
  ['v1.23.0+k3s1', 'ok'],
  ['v1.34.3-eks-1', 'ok'],
  ['v1.100.0', 'warning'],
])('Kubernetes %s is %s', (version, status) => expect(kubernetesVersion(version).status).toBe(status));

test('the Lease and the config are asked for only where they are used', () => {
  const names = (document: Json, origin: string) =>
    commonRights(sceneOf(document).config, origin).map(({ resource, name }) => `${resource}/${name}`);
  expect(names({}, 'configmap:ops/mine')).toEqual(expect.arrayContaining(['leases/poolsync', 'configmaps/mine']));
  expect(names({ leaderElection: false }, 'mine').join()).not.toMatch(/leases|mine/);
});

test('a cause is split before its last sentence, not within an address', () => {
  expect(splitCause({ reason: 'Any', message: 'No 10.0.0.1. It is gone. Choose 10.0.0.2.' })).toEqual([
    'No 10.0.0.1. It is gone.',
    'Choose 10.0.0.2.',
  ]);
});

describe('MetalLB', () => {
  test.each([
    ['quay.io/metallb/controller:v0.14.9', {}, NONE],
    ['quay.io/metallb/controller:v0.14.8', {}, /warning: .*ignores annotations/],
    ['mirror:5000/bitnami/metallb-controller:0.15.2-debian-12@sha256:1', {}, NONE],
    ['quay.io/metallb/controller:v0.9.6', {}, /failed: MetalLB 0.9.6 is older/],
    ['mirror:5000/metallb/controller@sha256:0.1', {}, /warning: .* names no version/],
    ['quay.io/metallb/speaker:v0.14.9', {}, /warning: No Deployment/],
    ['quay.io/metallb/controller:v0.14.9', { args: ['--lb-class', 'mine'] }, /failed: .*loadBalancerClass to mine/],
  ])('%s %j', (image, more, expected) => {
    expect(troubles(metalLbChecks.allocator(sceneOf({}).target, deployed(image, more)))).toMatch(expected);
  });

  const declared = (settings: Json) => ({ pools: [{ name: 'a', provider: 'lan', ...settings }] });
  const everything = { kind: 'BGPAdvertisement', metadata: { name: 'all' }, spec: {} };
  test.each([
    ['a declared pool', declared({}), [], NONE],
    ['advertise: none', declared({ advertise: 'none' }), [], /Nothing advertises pool a/],
    ["somebody's advertisement", declared({ advertise: 'none' }), [everything], NONE],
    ['an annotated pool', {}, [pool('b', ['10.0.0.0/30'], { annotations: INVITED })], /poolsync.io\/advertise/],
    ['keep with autoAssign', declared({ keep: ['192.0.2.9'] }), [], /keeps 192.0.2.9 .* autoAssign: false/],
    ['keep without', declared({ keep: ['192.0.2.9'], autoAssign: false }), [], NONE],
  ])('%s', (_, document, objects, expected) => {
    expect(troubles(metalLbChecks.traps(sceneOf(document, objects)))).toMatch(expected);
  });
});

describe('kube-vip', () => {
  const IMAGE = 'ghcr.io/kube-vip/kube-vip-cloud-provider:v0.0.12';
  const env = (name: string, value: string) => ({ env: [{ name, value }] });
  test.each([
    [IMAGE, {}, NONE],
    [IMAGE.replace('12', '9'), {}, /Upgrade it to 0.0.10/],
    [IMAGE, env('KUBEVIP_CONFIG_MAP', 'other'), /failed: .*target.configMap to other/],
    [IMAGE, env('KUBEVIP_ENABLE_LOADBALANCERCLASS', 'true'), /failed: .* to kube-vip.io\/kube-vip-class/],
    [IMAGE, env('KUBEVIP_CUSTOM_LOADBALANCERCLASS_NAME', 'idle'), NONE],
    [IMAGE, { command: ['/it', '--concurrent-service-syncs=4'] }, /several workers/],
  ])('%s %j', (image, more, expected) => {
    expect(troubles(kubeVipChecks.allocator(sceneOf(KUBE_VIP).target, deployed(image, more)))).toMatch(expected);
  });

  const traps = (objects: Json[], minFree = 1) =>
    troubles(
      kubeVipChecks.traps(sceneOf({ ...KUBE_VIP, pools: [{ name: 'global', provider: 'lan', minFree }] }, objects)),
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
});

test('a GitOps tool fails the check until the user opts in', () => {
  const check = (more: Json) =>
    troubles(gitOps(sceneOf({}, [pool('a', ['10.0.0.0/30'], { annotations: { ...INVITED, ...more } })])));
  const argo = { 'argocd.argoproj.io/tracking-id': 'app' };
  expect(check({})).toBe('');
  expect(check(argo)).toMatch(/^failed: .*Argo CD.*allow-gitops/);
  expect(check({ ...argo, 'poolsync.io/allow-gitops': 'true' })).toMatch(/^warning: Argo CD/);
});

test("the API server's address fails inside a range, unless it is excluded", () => {
  const check = (exclude: string[]) => {
    const { config, observation } = sceneOf({
      providers: { lan: { type: 'static', ranges: ['192.0.2.0/24'], exclude } },
    });
    return troubles(apiServerAddress([parseAddress('192.0.2.5')!], config, observation));
  };
  expect(check([])).toMatch(/^failed: .*Add 192.0.2.5 to providers.lan.exclude/);
  expect(check(['192.0.2.5'])).toBe('');
});

test('CPEM fails the check only when it is seen to handle Services', () => {
  const image = 'quay.io/equinix-oss/cloud-provider-equinix-metal:v3.8.1';
  expect(troubles(runningCpem(deployed(image)))).toMatch(/^warning/);
  expect(
    troubles(runningCpem(deployed(image, { env: [{ name: 'METAL_LOAD_BALANCER', value: 'metallb://' }] }))),
  ).toMatch(/^failed/);
});
