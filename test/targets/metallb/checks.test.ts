import { expect, test } from 'vitest';
import { metalLbChecks } from '../../../src/targets/metallb/checks.ts';
import type { Json } from '../../support/api.ts';
import { contextOf, deployed, INVITED, NONE, pool, problemsIn } from '../../support/check-context.ts';

const OPENSHIFT = 'registry.redhat.io/openshift4/metallb-rhel9@sha256:1';
test.each([
  ['quay.io/metallb/controller:v0.14.9', {}, NONE],
  ['quay.io/metallb/controller:v0.14.8', {}, /warning: .*ignores annotations/],
  ['mirror:5000/bitnami/metallb-controller:0.15.2-debian-12@sha256:1', {}, NONE],
  ['quay.io/metallb/controller:v0.9.6', {}, /failed: MetalLB 0.9.6 is older/],
  ['mirror:5000/metallb/controller@sha256:0.1', {}, /warning: .* names no version/],
  ['quay.io/metallb/speaker:v0.14.9', {}, /warning: Nothing runs/],
  ['quay.io/metallb/controller:v0.14.9', { args: ['--lb-class', 'mine'] }, /failed: .*loadBalancerClass to mine/],
  [OPENSHIFT, { name: 'controller' }, NONE],
  [OPENSHIFT, { command: ['/controller'], args: ['--lb-class=mine'] }, /failed: .*loadBalancerClass to mine/],
  [OPENSHIFT, { command: ['/controller'], args: ['--webhook-mode=onlywebhook'] }, /Create the MetalLB resource/],
  [OPENSHIFT.replace('@', '-operator@'), { name: 'manager' }, /Install MetalLB/],
  ['quay.io/openshift/origin-metallb:4.18', { name: 'controller' }, NONE],
  ['mirror/lb:v0.13.12', { name: 'controller', env: [{ name: 'METALLB_DEPLOYMENT' }] }, /failed: MetalLB 0.13.12/],
  ['registry.k8s.io/ingress-nginx/controller:v1.12.0', { name: 'controller' }, /Install MetalLB/],
])('%s %j', (image, more, expected) => {
  expect(problemsIn(metalLbChecks.allocator(contextOf({}).target, deployed(image, more)))).toMatch(expected);
});

test("the operator's webhook, another class and another namespace are told from our controller", () => {
  const image = 'quay.io/metallb/controller:v0.16.1';
  const problems = (...deployments: Json[]) =>
    problemsIn(
      metalLbChecks.allocator(contextOf({ target: { loadBalancerClass: 'mine' } }).target, deployments.flat()),
    );
  const ours = { args: ['--lb-class=mine'] };
  const others = [deployed(image, { args: ['--webhook-mode=onlywebhook'] }), deployed(image)];
  expect(problems(...others, deployed(image, ours))).toMatch(NONE);
  expect(problems(deployed(image, ours, 'lb'))).toMatch(/failed: .*Set target.namespace to lb/);
});

const declared = (settings: Json) => ({ pools: [{ name: 'a', provider: 'lan', ...settings }] });
const everything = { kind: 'BGPAdvertisement', metadata: { name: 'all' }, spec: {} };
test.each([
  ['a declared pool', declared({}), [], NONE],
  ['advertise: none', declared({ advertise: 'none' }), [], /Nothing advertises pool a/],
  ["somebody's advertisement", declared({ advertise: 'none' }), [everything], NONE],
  ['an annotated pool', {}, [pool('b', ['10.0.0.0/30'], { annotations: INVITED })], /poolsync.io\/advertise/],
  [
    'keep in a hand-written entry',
    declared({ keep: ['10.0.0.1'] }),
    [pool('a', ['10.0.0.0/30'], { annotations: INVITED }), everything],
    /keeps 10.0.0.1 in a hand-written/,
  ],
  ['keep elsewhere', declared({ keep: ['192.0.2.9'] }), [], NONE],
])('%s', (_, document, objects, expected) => {
  const speaker = { kind: 'ConfigurationState', metadata: { name: 'speaker-a' } };
  const context = contextOf(document, [...objects, speaker]);
  const findings = [...metalLbChecks.traps(context), ...context.target.probe.check(context, context.view)];
  expect(problemsIn(findings)).toMatch(expected);
});
