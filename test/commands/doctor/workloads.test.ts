import { expect, test } from 'vitest';
import { controllerFinding } from '../../../src/commands/doctor/conditions.ts';
import { k3sServerOf } from '../../../src/commands/doctor/conflicts.ts';
import { checkLoadBalancer } from '../../../src/commands/doctor/installation.ts';
import { readWorkload } from '../../../src/kube/workloads.ts';
import type { Json } from '../../support/api.ts';
import { contextOf, KUBE_VIP, NONE, problemsIn } from '../../support/check-context.ts';

const DOWN = { observedGeneration: 1, replicas: 2 };
const workload = (
  container: Json,
  { kind = 'Deployment', namespace = 'metallb-system', replicas, status }: Json = {},
) =>
  readWorkload({
    kind,
    metadata: { namespace, name: 'it' },
    spec: { replicas, selector: {}, template: { spec: { containers: [container] } } },
    status,
  });
const poolsync = (more?: Json) => [workload({ name: 'poolsync' }, more)];

test.for([
  ['stopped', [], 'ok', /No controller/],
  ['stopped', poolsync({ status: DOWN }), 'failed', /Deployment metallb-system\/it has no ready Pod/],
  ['stopped', poolsync({ replicas: 0 }), 'warning', /scaled to 0/],
  ['stopped', poolsync(), 'warning', /does not hold the Lease/],
  ['unknown', poolsync({ status: DOWN }), 'failed', /no ready Pod/],
  ['unknown', [], 'skipped', /not known/],
  ['reporting', poolsync({ status: { ...DOWN, readyReplicas: 1 } }), 'ok', /is running/],
] as const)('controller %#: %s', ([state, installed, status, message]) => {
  const report = { controller: { state, changedAt: null, omitted: 0 }, lease: null };
  expect(controllerFinding(report, installed)).toMatchObject({ status, message: expect.stringMatching(message) });
});

const METALLB = { image: 'quay.io/metallb/controller:v0.16.1' };
const PROVIDER = { image: 'kubevip/kube-vip-cloud-provider:v0.0.12' };
const SET = { kind: 'StatefulSet', namespace: 'kube-system' };
const daemon = (env: Json[]) => workload({ image: 'ghcr.io/kube-vip/kube-vip:v1.2.3', env }, { kind: 'Pod' });

test.for<[string, Json, Json[], RegExp]>([
  ['a controller that is down', {}, [workload(METALLB, { status: DOWN })], /^warning: .*no ready Pod/],
  ['an old one beside it', {}, [workload(METALLB, { replicas: 0 }), workload(METALLB)], NONE],
  [
    'one that serves us from elsewhere',
    {},
    [workload({ ...METALLB, args: ['--namespace=metallb-system'] }, SET)],
    NONE,
  ],
  ['a class from a variable', {}, [workload({ ...METALLB, args: ['--lb-class=$(CLASS)'] })], /^skipped: .*the class/],
  ['a StatefulSet', KUBE_VIP, [workload(PROVIDER, SET)], NONE],
  [
    'one with another ConfigMap',
    KUBE_VIP,
    [workload({ ...PROVIDER, env: [{ name: 'KUBEVIP_CONFIG_MAP', value: 'elsewhere' }] }, SET)],
    /^failed: .*StatefulSet kube-system\/it.*kube-system\/elsewhere/,
  ],
  [
    'settings from a ConfigMap',
    KUBE_VIP,
    [workload({ ...PROVIDER, envFrom: [{}] })],
    /^skipped: .*\nskipped: .*ConfigMap/,
  ],
  ['a daemon for the control plane', KUBE_VIP, [workload(PROVIDER), daemon([])], /^warning: .*svc_enable/],
  [
    'and one for Services',
    KUBE_VIP,
    [workload(PROVIDER), daemon([]), daemon([{ name: 'svc_enable', value: 'true' }])],
    NONE,
  ],
])('%s', ([, document, workloads, expected]) => {
  expect(problemsIn(checkLoadBalancer(contextOf(document).target, { workloads, gaps: [] }))).toMatch(expected);
});

test('a load balancer is missed only if doctor could look for it', () => {
  const gaps = [{ kind: 'StatefulSet', namespace: 'metallb-system', message: 'Not checked.', fix: '' }];
  const statusOf = (workloads, gaps) => checkLoadBalancer(contextOf({}).target, { workloads, gaps })[0]!.status;
  expect([statusOf([], []), statusOf([], gaps), statusOf([workload(METALLB)], gaps)]).toEqual([
    'warning',
    'skipped',
    'ok',
  ]);
});

test.for([
  [['server'], true],
  [['server', '--disable', 'traefik'], true],
  [['server', '--disable', 'traefik,servicelb'], false],
  [['server', '--disable=servicelb'], false],
  [['agent'], undefined],
] as const)('k3s %j has ServiceLB: %s', ([args, expected]) => {
  const node = { metadata: { annotations: { 'k3s.io/node-args': JSON.stringify(args) } } };
  expect(k3sServerOf(node)?.hasServiceLb).toBe(expected);
});
