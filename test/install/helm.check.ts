import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };
import { exampleText } from '../demo/examples.ts';
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { isAboutRights, kustomize, objectsIn, repositoryPath } from '../support/manifests.ts';
import { scratchDir } from '../support/processes.ts';
import * as pod from './pod.ts';
import { alerts, dashboard } from './queries.ts';

const CHART = repositoryPath('manifests/helm/poolsync');

function helm(args: string[], values?: object, cluster?: Cluster) {
  const env = { PATH: process.env.PATH, HOME: cluster?.dir ?? '/nonexistent', KUBECONFIG: cluster?.kubeconfig };
  const running = pod.run('helm', values ? [...args, '--values', '-'] : args, { env });
  running.child.stdin!.end(values && JSON.stringify(values));
  return running;
}
const render = async (values: object, namespace = 'elsewhere') =>
  objectsIn((await helm(['template', 'poolsync', CHART, '-n', namespace], values)).stdout);
const oneOf = (objects: Json[], wanted: string) => objects.find(({ kind }) => kind === wanted);
const deploymentIn = (objects: Json[]) => oneOf(objects, 'Deployment');
const on = { enabled: true };
const SWITCHES = { podDisruptionBudget: on, networkPolicy: on, podMonitor: on, prometheusRule: on, dashboard: on };
const DIGEST = `sha256:${'ab'.repeat(32)}`;

test('the chart passes helm lint, and names this version', async () => {
  await helm(['lint', '--strict', CHART]);
  const [chart] = objectsIn((await helm(['show', 'chart', CHART])).stdout);
  expect(chart).toMatchObject({ version: packageJson.version, appVersion: packageJson.version });
});

test.each([
  [{ replica: 1 }, 'replica'],
  [{ config: { pools: [{ name: 'a', provider: 'b', minfree: 1 }] } }, 'minfree'],
  [{ config: { providers: { lan: { type: 'static' } } } }, 'ranges'],
  [{ config: { listen: '127.0.0.1:9150' } }, 'the probes cannot reach it'],
  [{ config: { listen: ':0' } }, 'the probes cannot reach it'],
  [{ image: { digest: 'abc' } }, 'digest'],
  [{ podMonitor: { enable: true } }, 'enable'],
  [{ config: { leaderElection: false } }, 'several replicas would all act'],
])('%j is refused', (values, cause) => expect(render(values)).rejects.toThrow(cause));

test("rights and the port follow the config, whatever the release's namespace", async () => {
  const objects = await render({
    config: { target: { type: 'kube-vip', namespace: 'vip', configMap: 'ranges' }, listen: 9999 },
  });
  expect(pod.rightsIn(objects)).toContain('patch configmaps. vip/ranges');
  expect(objects.find(({ kind }) => kind === 'RoleBinding')).toMatchObject({
    metadata: { namespace: 'vip' },
    subjects: [{ namespace: 'elsewhere' }],
  });
  expect(pod.poolsyncIn(deploymentIn(objects)).ports[0].containerPort).toBe(9999);
});

test.each([
  [{}, 'auto', false],
  [{ remember: '0s' }, 'auto', false],
  [{ remember: '24h' }, 'auto', true],
  [{ reservations: [{ service: 'dns/pihole' }] }, 'auto', true],
  [{ remember: '24h' }, false, false],
  [{}, true, true],
])('a pool with %j, and patchServices %s: Services may be patched, %s', async (pool, patchServices, isGranted) => {
  const objects = await render({ patchServices, config: { pools: [{ name: 'lan', provider: 'lan', ...pool }] } });
  expect(pod.rightsIn(objects).some((right) => right.startsWith('patch services'))).toBe(isGranted);
});

test('the guard is that of the overlay, and is left out before Kubernetes 1.30 or on request', async () => {
  const guardIn = (objects: Json[]) => objects.filter(({ kind }) => kind.startsWith('ValidatingAdmissionPolicy'));
  const [policy, binding] = guardIn(await render({}));
  const [shipped] = objectsIn(readFileSync(repositoryPath('manifests/metallb/guard.yaml'), 'utf8'));
  expect(policy).toMatchObject({ metadata: { labels: shipped.metadata.labels }, spec: shipped.spec });
  expect(binding.spec).toEqual({ policyName: policy.metadata.name, validationActions: ['Deny'] });
  expect(guardIn(await render({ guard: { enabled: false } }))).toEqual([]);
  expect(guardIn(objectsIn((await helm(['template', CHART, '--kube-version', 'v1.29.9-eks-1'])).stdout))).toEqual([]);
});

test('each switch adds one object, which selects the pods or holds the shipped file', async () => {
  const plain = await render({});
  const all = await render(SWITCHES);
  const added = all.filter((object) => !plain.some((each) => stringify(each) === stringify(object)));
  expect(added.map(({ kind }) => kind).sort()).toEqual([
    'ConfigMap',
    'NetworkPolicy',
    'PodDisruptionBudget',
    'PodMonitor',
    'PrometheusRule',
  ]);
  const { selector } = deploymentIn(all).spec;
  expect(oneOf(added, 'PodDisruptionBudget').spec).toEqual({ maxUnavailable: 1, selector });
  expect(oneOf(added, 'PodMonitor').spec).toMatchObject({ selector, podMetricsEndpoints: [{ port: 'poolsync' }] });
  expect(oneOf(added, 'PrometheusRule').spec.groups.flatMap(({ rules }: Json) => rules)).toEqual(alerts);
  expect(JSON.parse(oneOf(added, 'ConfigMap').data['poolsync.json'])).toEqual(dashboard);
  const policy = parse(readFileSync(repositoryPath('manifests/network-policy.yaml'), 'utf8'));
  expect(oneOf(added, 'NetworkPolicy').spec).toEqual(policy.spec);
});

test("the network policy opens a provider's port", async () => {
  const ipam = { type: 'netbox', url: 'http://netbox.ipam:8080/api', parents: ['192.0.2.0/24'] };
  const objects = await render({ networkPolicy: on, config: { providers: { ipam } } });
  expect(oneOf(objects, 'NetworkPolicy').spec.egress[0].ports).toContainEqual({ protocol: 'TCP', port: 8080 });
});

test.each([
  [{}, `r/p:${packageJson.version}`],
  [{ digest: DIGEST }, `r/p@${DIGEST}`],
  [{ tag: 'edge', digest: DIGEST }, `r/p:edge@${DIGEST}`],
])('the image %j is %s', async (image, expected) => {
  expect(pod.poolsyncIn(deploymentIn(await render({ image: { repository: 'r/p', ...image } }))).image).toBe(expected);
});

test("further containers follow poolsync's, whose security context keeps what is not overridden", async () => {
  const extra = { name: 'agent', image: 'agent' };
  const objects = await render({
    extraContainers: [extra],
    securityContext: { runAsUser: 1000, readOnlyRootFilesystem: false },
  });
  expect(deploymentIn(objects).spec.template.spec.containers).toMatchObject([
    { name: 'poolsync', securityContext: { runAsUser: 1000, readOnlyRootFilesystem: false, runAsNonRoot: true } },
    extra,
  ]);
});

/** Renders a chart made in a scratch folder. */
async function renderCopy(arrange: (folder: string) => void, values: object) {
  const scratch = scratchDir('chart');
  onTestFinished(scratch.remove);
  arrange(scratch.path);
  return objectsIn((await helm(['template', 'poolsync', scratch.path, '-n', 'elsewhere'], values)).stdout);
}

test('as a subchart under an alias, it renders the same', async () => {
  const dependencies = [{ name: 'poolsync', version: packageJson.version, alias: 'ips', condition: 'ips.enabled' }];
  const asSubchart = (folder: string) => {
    cpSync(CHART, join(folder, 'charts/poolsync'), { recursive: true });
    writeFileSync(
      join(folder, 'Chart.yaml'),
      stringify({ apiVersion: 'v2', name: 'platform', version: '9.0.0', dependencies }),
    );
  };
  const values = { ips: { enabled: true, ...SWITCHES }, global: { team: 'net' } };
  expect(await renderCopy(asSubchart, values)).toEqual(await render(SWITCHES));
  expect(await renderCopy(asSubchart, { ips: { enabled: false } })).toEqual([]);
});

test("with only the first release's values, as after --reuse-values, it renders the same but for the CPU", async () => {
  const withOldValues = (folder: string) => {
    cpSync(CHART, folder, { recursive: true });
    cpSync(repositoryPath('test/upgrade/fixtures/0.1.0-format-1/helm-values.yaml'), join(folder, 'values.yaml'));
  };
  const resources = { requests: { cpu: '10m' } };
  expect(await renderCopy(withOldValues, {})).toEqual(await render({ resources }));
  expect(await renderCopy(withOldValues, SWITCHES)).toEqual(await render({ ...SWITCHES, resources }));
});

test('a plug-in runs as a restricted sidecar, and its script arrives whole', async () => {
  const values = parse(exampleText('kea/values.yaml'));
  const script = exampleText('kea/plugin.py');
  const rendered = (text: string) =>
    render({ ...values, plugIns: { kea: { ...values.plugIns.kea, script: text }, 1: { image: 'own' } } });
  const objects = await rendered(script);
  const { spec } = deploymentIn(objects).spec.template;
  const [poolsync, own, kea] = spec.containers;
  expect(own).toEqual({ name: 'plug-in-1', image: 'own', securityContext: poolsync.securityContext });
  expect(kea.securityContext).toEqual({ ...poolsync.securityContext, runAsUser: 65534 });

  const [mount] = kea.volumeMounts;
  const { configMap } = spec.volumes.find(({ name }: Json) => name === mount.name);
  expect(kea.command).toContain(mount.mountPath);
  expect(objects.find(({ metadata }) => metadata.name === configMap.name).data).toEqual({ [mount.subPath]: script });
  expect(deploymentIn(await rendered(`${script}#`)).spec.template.spec).not.toEqual(spec);

  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  delete kea.securityContext.runAsUser;
  await pod.admitRestricted(cluster, { ...spec, serviceAccountName: undefined });
});

describe.each(['metallb', 'kube-vip'] as const)('%s', (target) => {
  let cluster: Cluster;
  beforeAll(async () => void (cluster = await startCluster({ target })));
  afterAll(() => cluster?.stop());

  test('the chart grants the same rights, and runs the same pod, as the overlay', async () => {
    const chart = await render({ config: { target: { type: target } } }, cluster.namespace);
    const overlay = kustomize(cluster.kubectl, target);
    expect(pod.rightsIn(chart)).toEqual(pod.rightsIn(overlay));
    pod.poolsyncIn(deploymentIn(overlay)).imagePullPolicy = 'IfNotPresent';
    expect(deploymentIn(chart).spec).toEqual(deploymentIn(overlay).spec);
  });

  test('a release supplies a Service, and a reinstall changes nothing', async () => {
    for (const object of kustomize(cluster.kubectl, target).filter(isAboutRights)) {
      await cluster.api.delete(await cluster.api.pathOf(object));
    }
    const scheduling = {
      imagePullSecrets: [{ name: 'registry' }],
      tolerations: [{ operator: 'Exists' }],
      priorityClassName: 'system-cluster-critical',
    };
    // One target runs under another name, with all that the API server itself knows switched on.
    const name = target === 'metallb' ? 'poolsync' : 'addresses';
    const extras = target === 'kube-vip' && {
      fullnameOverride: name,
      podDisruptionBudget: on,
      networkPolicy: on,
      dashboard: on,
      podSecurityContext: { fsGroupChangePolicy: 'OnRootMismatch' },
      topologySpreadConstraints: [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'DoNotSchedule' }],
      extraVolumes: [{ name: 'ca', configMap: { name: 'company-ca' } }],
      extraVolumeMounts: [{ name: 'ca', mountPath: '/etc/poolsync/ca' }],
    };
    const values = {
      ...scheduling,
      ...extras,
      config: { ...pod.configFor(cluster), listen: undefined },
      env: [{ name: 'POOLSYNC_LOG_LEVEL', value: 'debug' }],
      podLabels: { team: 'net' },
      podAnnotations: { owner: 'net' },
    };
    async function installAndSettle() {
      await helm(['install', 'poolsync', CHART, '-n', cluster.namespace], values, cluster);
      const { code, stderr } = await (await pod.startContainer(cluster, name, ['--once'])).exited;
      expect(code, stderr).toBe(0);
    }

    await cluster.createService('web');
    await installAndSettle();
    expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);
    const { template } = (await cluster.api.get(pod.deploymentPath(cluster, name))).spec;
    expect(template).toMatchObject({
      metadata: { labels: values.podLabels, annotations: values.podAnnotations },
      spec: scheduling,
    });
    if (extras) {
      expect(template.spec).toMatchObject({
        securityContext: extras.podSecurityContext,
        topologySpreadConstraints: [{ topologyKey: 'zone', labelSelector: { matchLabels: expect.any(Object) } }],
        volumes: [{}, {}, ...extras.extraVolumes],
        containers: [{ volumeMounts: [{}, {}, ...extras.extraVolumeMounts] }],
      });
    }
    await pod.admitRestricted(cluster, template.spec);

    await helm(['uninstall', 'poolsync', '-n', cluster.namespace], undefined, cluster);
    await cluster.clearRequests();
    await installAndSettle();
    expect(await cluster.addressesOf('web')).toEqual(['192.0.2.16']);
    expect(await cluster.writes()).toEqual([]);
  });
});
