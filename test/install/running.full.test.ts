// What a pod relies on: a sidecar that never exits, and metrics that the alerts and the dashboard can use.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { conditionOn } from '../../src/core/condition.ts';
import { Metrics } from '../../src/report/metrics.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { isAny, reset, startFaultProxy } from '../support/fault-proxy.ts';
import { repositoryPath } from '../support/manifests.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually } from '../support/wait.ts';
import { configFor, setConfig } from './pod.ts';
import { alerts, dashboard, panelQueries } from './queries.ts';

let cluster: Cluster;
beforeAll(async () => void (cluster = await startCluster()));
beforeEach(() => cluster.reset());
afterAll(() => cluster?.stop());

const PATIENT = { timeoutMs: 45_000 };

async function startMetal() {
  const metal = await startEquinixMetal();
  onTestFinished(() => metal.stop());
  return metal;
}

describe('a sidecar', () => {
  const start = (env = {}) =>
    cluster.spawn(['run', '--sidecar'], { env: { POOLSYNC_CONFIG: 'configmap:metallb-system/poolsync', ...env } });
  const said = (sidecar: Poolsync, text: string) => eventually(() => expect(sidecar.output()).toContain(text), PATIENT);

  /** The same process supplies a new Service, and ends well when told to. */
  async function expectRecovery(sidecar: Poolsync) {
    await cluster.createService('web');
    await cluster.waitForAddresses('web', PATIENT);
    expect(await sidecar.stop()).toMatchObject({ code: 0 });
  }

  test('outlasts a missing config, a bad one and missing credentials', async () => {
    const metal = await startMetal();
    const sidecar = start();
    await said(sidecar, 'no such ConfigMap');
    await setConfig(cluster, { ...configFor(cluster), pool: [] });
    await said(sidecar, 'unknown key');
    await setConfig(cluster, configFor(cluster, metal.settings));
    await said(sidecar, 'METAL_API_KEY');
    await setConfig(cluster, configFor(cluster));
    await expectRecovery(sidecar);
  });

  test('outlasts a dead provider', async () => {
    const metal = await startMetal();
    metal.fail({ status: 503 });
    await setConfig(cluster, configFor(cluster, metal.settings));
    const sidecar = start(metal.env);
    await said(sidecar, 'provider main');
    expect((await sidecar.get('/readyz')).status).toBe(200);
    metal.recover();
    await expectRecovery(sidecar);
  });

  test('outlasts an unreachable cluster, at its start and later', async () => {
    const proxy = await startFaultProxy(cluster);
    onTestFinished(proxy.stop);
    await setConfig(cluster, configFor(cluster));
    proxy.inject(isAny, reset, Infinity);
    const token = await cluster.tokenFor(cluster.namespace, 'poolsync');
    const sidecar = start({ KUBECONFIG: cluster.writeKubeconfig(token, proxy.url) });
    await said(sidecar, 'not acting, and trying again');
    proxy.heal();
    await sidecar.ready();

    await eventually(() => expect(proxy.openWatches()).toBeGreaterThan(0));
    proxy.inject(isAny, reset, Infinity);
    proxy.seizeWatches((response) => response.destroy());
    await eventually(async () => expect((await sidecar.get('/readyz')).status).toBe(503), PATIENT);
    proxy.heal();
    await expectRecovery(sidecar);
  });

  test('outlasts a bad log level, stands by after losing the Lease, and leads again once it is free', async () => {
    await setConfig(cluster, configFor(cluster));
    const sidecar = start({ POOLSYNC_LOG_LEVEL: 'loud' });
    await sidecar.ready();
    await said(sidecar, 'POOLSYNC_LOG_LEVEL must be one of');
    const lease = '/apis/coordination.k8s.io/v1/namespaces/metallb-system/leases/poolsync';
    await cluster.api.patch(lease, { spec: { holderIdentity: 'rival', leaseTransitions: 7 } });
    await said(sidecar, 'lost the Lease to rival');
    expect((await sidecar.get('/metrics')).body).toContain('\npoolsync_leader 0\n');
    await cluster.api.patch(lease, { spec: { holderIdentity: null } });
    await expectRecovery(sidecar);
  });
});

test('/metrics tells the state, and has all that the alerts, the dashboard and the manual name', async () => {
  const metal = await startMetal();
  const pools = [{ name: 'global', provider: 'main', blockSize: 2, maxAddresses: 2 }];
  await cluster.createPool('typo', ['198.51.100.0/30'], {
    annotations: { 'poolsync.io/provider': 'nobody' },
    spec: { autoAssign: false },
  });
  metal.fail({ status: 401, times: 1 });
  const config = { ...configFor(cluster, { ...metal.settings, maxAddresses: 64 }), pools, resync: '* * * * * *' };
  const poolsync = await cluster.poolsync(config, { env: metal.env });
  for (const name of ['shop-a', 'shop-b', 'shop-c']) await cluster.createService(name);
  const scrape = async () => (await poolsync.get('/metrics')).body;
  const expectSamples = (...samples: string[]) =>
    eventually(
      async () =>
        expect((await scrape()).split('\n')).toEqual(expect.arrayContaining(samples.map((s) => `poolsync_${s}`))),
      PATIENT,
    );
  await expectSamples(
    'leader 1',
    'addresses{pool="global",family="ipv4",state="used"} 2',
    'addresses{pool="global",family="ipv4",state="free"} 0',
    'ordered_addresses{pool="global",family="ipv4"} 2',
    'max_addresses{pool="global"} 2',
    'blocks{pool="global",state="active"} 1',
    'waiting_services{cause="CapReached"} 1',
    'problems{reason="BadAnnotation"} 1',
    'orders_total{pool="global"} 1',
    'releases_total{pool="global"} 0',
    'provider_errors_total{provider="main",operation="list",fault="credentials"} 1',
    'provider_call_duration_seconds_count{provider="main",operation="order"} 1',
  );
  const healthy = await scrape();
  expect(healthy).not.toContain('shop-');

  await cluster.setConfigMap({ 'ledger.json': '{' }, { name: 'poolsync-ledger' });
  await eventually(async () => expect(await scrape()).toContain('kubernetes_errors_total{reason="LedgerUnreadable"}'));
  // Only a provider whose addresses follow their announcers has this series.
  const following = new Metrics();
  const web = { apiVersion: 'v1', kind: 'Service', namespace: 'default', name: 'web' };
  following.halted({ conditions: [conditionOn(web, { reason: 'NoServer', message: '', fix: '' })], waiting: [] });
  const unreachable = await following.registry.getSingleMetricAsString('poolsync_unreachable_services');
  const exposed = healthy + (await scrape()) + unreachable;

  const labelsOf = (metric: string) => {
    const samples = exposed.match(new RegExp(`^${metric}[{ ].*`, 'gm')) ?? [];
    expect(samples, metric).not.toEqual([]);
    return samples.flatMap((sample) => sample.match(/\w+(?==")/g) ?? []);
  };
  const uses = [
    ...alerts.map(({ expr, annotations }) => `${expr} ${annotations.summary}`),
    ...panelQueries.map(({ expr, legendFormat = '' }) => `${expr} ${legendFormat}`),
    ...dashboard.templating.list.filter(({ type }) => type === 'query').map(({ query }) => query),
  ];
  for (const use of uses) {
    const known = ['job', 'instance', 'pod', ...use.match(/poolsync_\w+/g)!.flatMap(labelsOf)];
    const labelUses = /(?:by|without|ignoring) \(([^)]*)\)|(\w+)[!=]~?=?"|\$labels\.(\w+)|\{\{(\w+)\}\}/g;
    const named = [...use.matchAll(labelUses)].flatMap(([, ...groups]) => groups.join('').split(', '));
    expect(known, use).toEqual(expect.arrayContaining(named));
  }

  const namesIn = (page: string, name: RegExp) => readFileSync(repositoryPath(page), 'utf8').match(name)!;
  expect(namesIn('docs/metrics.md', /poolsync_\w+/g).sort()).toEqual(healthy.match(/(?<=^# TYPE )\w+/gm)!.sort());
  expect(namesIn('docs/monitoring.md', /Poolsync\w+/g)).toEqual(alerts.map(({ alert }) => alert));
});
