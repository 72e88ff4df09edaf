// What doctor finds only on a real API server: objects of every kind, and what happens while it looks.
import { expect, onTestFinished, test } from 'vitest';
import { applyForNow } from '../reasons/scene.ts';
import type { Json } from '../support/api.ts';
import { cluster, lanConfig, serve, useCluster } from './metallb-fixture.ts';

useCluster();

async function doctor(): Promise<string> {
  const { stdout } = await cluster.cli(['doctor', '-o', 'json'], { config: lanConfig(), as: 'admin' });
  return JSON.parse(stdout)
    .checks.map(({ status, check, message }: Json) => `${status} ${check} ${message}`)
    .join('\n');
}

function deploy(kind: string, name: string, container: Json) {
  const labels = { 'app.kubernetes.io/name': name };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  return applyForNow(cluster, `/apis/apps/v1/namespaces/metallb-system/${kind.toLowerCase()}s`, {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace: 'metallb-system', labels },
    spec: { selector: { matchLabels: labels }, template },
  });
}

test('a StatefulSet, a poolsync that is down, and Nodes that are all excluded', async () => {
  expect(await doctor()).toMatch(/^ok controller No controller is running/m);
  await deploy('StatefulSet', 'lb', { name: 'controller', image: 'quay.io/metallb/controller:v0.16.1' });
  await deploy('DaemonSet', 'speaker', { name: 'speaker', image: 'quay.io/metallb/speaker:v0.16.1' });
  const own = await deploy('Deployment', 'poolsync', { name: 'poolsync', image: 'poolsync' });
  await cluster.api.patch(`${own}/status`, { status: { observedGeneration: 1, replicas: 2 } });
  const labels = { 'node.kubernetes.io/exclude-from-external-load-balancers': '' };
  await applyForNow(cluster, '/api/v1/nodes', { apiVersion: 'v1', kind: 'Node', metadata: { name: 'a', labels } });

  const findings = await doctor();
  expect(findings).toMatch(/^ok metallb MetalLB 0.16.1/m);
  expect(findings).toMatch(/^failed controller Deployment metallb-system\/poolsync has no ready Pod/m);
  expect(findings).toMatch(/^failed advertisements .*exclude-from-external-load-balancers/m);
});

test('a rival that is overwritten at once is found before poolsync is installed', async () => {
  await cluster.createPool('theirs', ['198.51.100.16/30']);
  await serve('shop');
  const status = { loadBalancer: { ingress: [{ ip: '203.0.113.7' }] } };
  const path = '/api/v1/namespaces/default/services/shop/status?fieldManager=hcloud-cloud-controller-manager';
  const rival = setInterval(() => void cluster.api.patch(path, { status }).catch(() => undefined), 500);
  onTestFinished(() => clearInterval(rival));
  expect(await doctor()).toMatch(/^warning pools RivalLoadBalancer: default\/shop: .*"hcloud-cloud.*203.0.113.7/m);
});
