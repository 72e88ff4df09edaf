// Provokes every reason on a real API server, and checks that Events, `status`, `doctor` and the metrics agree on it.
// The controller is the built program. The commands run in this process, with only a kubeconfig unless a scene says more.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { diagnose } from '../../src/commands/doctor/doctor.ts';
import { setUp, type Setup } from '../../src/commands/inspection.ts';
import { readCluster, statusOf } from '../../src/commands/status/status.ts';
import type { Finding } from '../../src/core/finding.ts';
import { type Reason, REASONS } from '../../src/core/reasons.ts';
import { CPEM_VARIABLES } from '../../src/providers/equinix-metal/cpem.ts';
import { type Cluster, type ClusterOptions, startCluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { eventually } from '../support/wait.ts';
import { CILIUM_SCENES } from './cilium-scenes.ts';
import { KUBE_VIP_SCENES } from './kube-vip-scenes.ts';
import { METALLB_SCENES, SINGLE_STACK_SCENES } from './metallb-scenes.ts';
import { PROVIDER_SCENES } from './provider-scenes.ts';
import type { Scene } from './scene.ts';

const SCENES: [string, ClusterOptions, Scene[]][] = [
  ['MetalLB', {}, [...METALLB_SCENES, ...PROVIDER_SCENES]],
  ['MetalLB without IPv6', { singleStack: true, allocator: false }, SINGLE_STACK_SCENES],
  ['kube-vip', { target: 'kube-vip' }, KUBE_VIP_SCENES],
  ['Cilium', { target: 'cilium' }, CILIUM_SCENES],
];
const PATIENT = { timeoutMs: 20_000, intervalMs: 100 };

beforeAll(() => {
  for (const name of CPEM_VARIABLES) vi.stubEnv(name, undefined);
});

test('every reason has a scene', () => {
  const provoked = SCENES.flatMap(([, , scenes]) => scenes.flatMap(({ reasons }) => reasons));
  expect(Object.keys(REASONS).filter((reason) => !provoked.includes(reason as Reason))).toEqual([]);
});

const tally = (causes: string[]) =>
  Object.fromEntries(causes.map((cause) => [cause, causes.filter((each) => each === cause).length]));

function gauge(metrics: string, name: string) {
  const series = metrics.matchAll(new RegExp(`^poolsync_${name}\\{\\w+="(\\w+)"\\} (\\d+)$`, 'gm'));
  return Object.fromEntries([...series].map(([, reason, count]) => [reason, Number(count)]));
}

async function expectAgreement(cluster: Cluster, setup: Setup, reasons: Reason[], controller: Poolsync | undefined) {
  const { waiting, problems } = statusOf(await readCluster(setup));
  const shown = [...waiting.map(({ service, ...rest }) => ({ ...rest, object: `Service ${service}` })), ...problems];
  const seen = JSON.stringify(shown, undefined, 1);
  expect(
    reasons.filter((reason) => !shown.some(({ cause }) => cause === reason)),
    seen,
  ).toEqual([]);
  const lasting = shown.filter(({ cause }) => REASONS[cause as Reason]?.severity !== 'info');

  if (controller) {
    const { body } = await controller.get('/metrics');
    expect(gauge(body, 'waiting_services'), seen).toEqual(tally(waiting.map(({ cause }) => cause)));
    expect(gauge(body, 'problems'), seen).toEqual(tally(problems.map(({ cause }) => cause)));

    const events = (await cluster.events()).map(({ involvedObject: { kind, namespace, name }, ...event }) => ({
      ...event,
      object: `${kind} ${namespace ? `${namespace}/` : ''}${name}`,
    }));
    for (const { object, cause, message } of lasting)
      expect(events).toContainEqual(expect.objectContaining({ object, type: 'Warning', reason: cause, message }));
    expect(events.filter(({ reason }) => REASONS[reason as Reason]?.severity === 'info')).toEqual([]);
  }

  const { checks, summary } = await diagnose(setup, undefined);
  const reasonOf = (message: string) => /^\w+(?=: )/.exec(message)?.[0] ?? '';
  const findings = checks.filter(({ message }) => reasonOf(message) in REASONS);
  expect(new Set(findings.map(({ message }) => reasonOf(message)))).toEqual(new Set(lasting.map(({ cause }) => cause)));
  for (const { cause, message } of lasting) {
    const isSame = (finding: Finding) =>
      reasonOf(finding.message) === cause && finding.fix && `${finding.message} ${finding.fix}`.endsWith(message);
    expect(findings.some(isSame), `${message}\n${JSON.stringify(findings, undefined, 1)}`).toBe(true);
  }
  if (lasting.some(({ cause }) => REASONS[cause as Reason]?.severity === 'error'))
    expect(summary.failed).toBeGreaterThan(0);
}

describe.for(SCENES)('on %s', ([, options, scenes]) => {
  let cluster: Cluster;
  beforeAll(async () => void (cluster = await startCluster(options)));
  afterEach(() => cluster.reset());
  afterAll(() => cluster?.stop());

  test.for(scenes.map((scene) => [scene.reasons.join(', '), scene] as const))('%s', async ([, scene]) => {
    const outcome = await scene.provoke(cluster);
    const config = 'config' in outcome ? join(cluster.dir, 'scene.yaml') : undefined;
    if (config && 'config' in outcome) writeFileSync(config, stringify(outcome.config));
    const setup = setUp({ config, kubeconfig: cluster.kubeconfig });
    const controller = 'pid' in outcome ? outcome : undefined;
    await eventually(() => expectAgreement(cluster, setup, scene.reasons, controller), PATIENT).finally(() =>
      setup.client().close(),
    );
  });
});
