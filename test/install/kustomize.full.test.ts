import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { kustomize, repositoryPath } from '../support/manifests.ts';
import { startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { eventually } from '../support/wait.ts';
import * as pod from './pod.ts';

const HOSTS = {
  metallb: [
    { folder: 'metallb', deployment: 'controller', container: 'controller', account: 'controller' },
    {
      folder: 'metallb-helm',
      deployment: 'metallb-controller',
      container: 'controller',
      account: 'metallb-controller',
    },
  ],
  'kube-vip': [
    {
      folder: 'kube-vip',
      deployment: 'kube-vip-cloud-provider',
      container: 'kube-vip-cloud-provider',
      account: 'kube-vip-cloud-controller',
    },
  ],
};

describe.each(['metallb', 'kube-vip'] as const)('%s', (target) => {
  let cluster: Cluster;
  beforeAll(async () => void (cluster = await startCluster({ target })));
  beforeEach(() => cluster.reset());
  afterAll(() => cluster?.stop());

  const kubectl = (...args: string[]) => pod.kubectl(cluster, args);
  const install = (folder: string = target) => kubectl('apply', '-k', repositoryPath(`manifests/${folder}`));
  const uninstall = (folder: string = target) => kubectl('delete', '-k', repositoryPath(`manifests/${folder}`));
  const deployment = (name = 'poolsync') => cluster.api.get(pod.deploymentPath(cluster, name));
  const refusals = async () => (await cluster.requests()).filter(({ code }) => code === 403);

  test('the API server accepts the overlay without a warning, and its config is valid and does nothing', async () => {
    expect((await install()).stderr).not.toMatch(/^Warning: (?!resource \S+ is missing the kubectl)/m);
    expect((await deployment()).spec.replicas).toBe(2);
    expect(pod.poolsyncIn(await deployment()).image).toMatch(new RegExp(`/poolsync:${packageJson.version}$`));
    await cluster.createService('web');
    const config = `configmap:${cluster.namespace}/poolsync`;
    expect(await cluster.spawn(['run', '--once', '--config', config]).exited).toMatchObject({ code: 0 });
    expect(await cluster.changes()).toEqual([]);
  });

  test('the pod meets the restricted Pod Security level', async () => {
    const { spec } = kustomize(cluster.kubectl, target).find(({ kind }) => kind === 'Deployment').spec.template;
    await pod.admitRestricted(cluster, spec);
    delete spec.containers[0].securityContext.seccompProfile;
    await expect(pod.admitRestricted(cluster, spec)).rejects.toThrow('violates PodSecurity "restricted');
  });

  test('the ServiceAccount lacks what poolsync has no use for', async () => {
    await install();
    const user = `system:serviceaccount:${cluster.namespace}:poolsync`;
    async function may(verb: string, path: string, namespace = cluster.namespace) {
      const [resource, name, subresource] = path.split('/');
      const spec = { user, resourceAttributes: { verb, resource, name, subresource, namespace } };
      return (await cluster.api.create('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
    }
    expect(await may('patch', 'configmaps/poolsync-ledger')).toBe(true);
    expect(await may('patch', 'services/web', 'default')).toBe(target === 'kube-vip');
    for (const request of [
      'patch nodes',
      'create pods',
      'get secrets/poolsync-credentials',
      'patch services/web/status',
      'update services/web/status',
      'update services/web',
      'create services',
      'delete services/web',
      'list configmaps',
      'patch configmaps/poolsync',
      'delete configmaps/poolsync-ledger',
    ]) {
      expect(await may(...(request.split(' ') as [string, string])), request).toBe(false);
    }
    expect(await may('create', 'configmaps', 'default')).toBe(false);
  });

  test('uninstalling and reinstalling changes no address and places no order', async ({ onTestFinished }) => {
    const metal = await startEquinixMetal();
    onTestFinished(() => metal.stop());
    await pod.setCredentials(cluster, metal.env);
    async function installAndStart() {
      await install();
      await pod.setConfig(cluster, pod.configFor(cluster, metal.settings));
      const poolsync = await pod.startContainer(cluster, 'poolsync');
      await poolsync.ready();
      return poolsync;
    }
    const published = async () =>
      target === 'metallb' ? (await cluster.pool('global')).spec : (await cluster.configMap()).data;

    const first = await installAndStart();
    await cluster.createService('web');
    const before = { addresses: await cluster.waitForAddresses('web'), pool: await published() };
    await first.stop();
    await uninstall();
    expect(await cluster.configMap('poolsync')).toBeUndefined();
    expect(await cluster.configMap('poolsync-ledger')).toBeDefined();

    await cluster.clearRequests();
    const second = await installAndStart();
    await eventually(async () =>
      expect((await second.get('/metrics')).body).toContain('provider_last_sync_timestamp_seconds{provider="main"}'),
    );
    const { livenessProbe, readinessProbe } = pod.poolsyncIn(await deployment());
    for (const { httpGet } of [livenessProbe, readinessProbe])
      expect((await second.get(httpGet.path)).status).toBe(200);
    await second.stop();
    expect({ addresses: await cluster.addressesOf('web'), pool: await published() }).toEqual(before);
    expect(metal.blocks()).toHaveLength(1);
    expect(metal.requests.filter(({ method }) => method !== 'GET')).toHaveLength(1);
    expect(await cluster.writes()).toEqual([]);
    expect(await refusals()).toEqual([]);
  });

  test.each(HOSTS[target])('the sidecar in $folder joins its host, and supplies a Service', async (host) => {
    const folder = `sidecar/${host.folder}`;
    const read = (file: string) => parse(readFileSync(repositoryPath(`manifests/${folder}/${file}`), 'utf8'));
    const isHelm = host.folder.endsWith('helm');
    const labels = { app: host.deployment };
    const containers = [
      { name: host.container, image: 'host' },
      ...(isHelm ? read('values.yaml').controller.extraContainers : []),
    ];
    const template = { metadata: { labels }, spec: { serviceAccountName: host.account, containers } };
    const metadata = (name: string) => ({ name, namespace: cluster.namespace });
    await cluster.api.apply(
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: metadata(host.account) },
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: metadata(host.deployment),
        spec: { selector: { matchLabels: labels }, template },
      },
    );
    expect(kustomize(cluster.kubectl, folder).filter(({ kind }) => /Deployment|ServiceAccount/.test(kind))).toEqual([]);
    await install(folder);
    if (!isHelm) {
      const patch = `--patch-file=${repositoryPath(`manifests/${folder}/patch.yaml`)}`;
      await kubectl('-n', cluster.namespace, 'patch', 'deployment', host.deployment, patch);
    }

    const patched = await deployment(host.deployment);
    const sidecar = pod.poolsyncIn(patched);
    expect(patched.spec.template.spec.containers.map(({ name }: Json) => name).sort()).toEqual([
      host.container,
      'poolsync',
    ]);
    expect(sidecar.args).toEqual(['run', '--sidecar']);
    expect(sidecar.image).toMatch(new RegExp(`/poolsync:${packageJson.version}$`));
    expect(Object.keys(sidecar).filter((key) => /Probe|volume/.test(key))).toEqual([]);
    expect(sidecar.env.filter(({ valueFrom }: Json) => valueFrom)).toEqual([]);
    expect(sidecar.envFrom).toEqual([{ secretRef: { name: 'poolsync-credentials', optional: true } }]);
    const standalone = pod.poolsyncIn(kustomize(cluster.kubectl, target).find(({ kind }) => kind === 'Deployment'));
    expect(sidecar.resources).toEqual({ requests: standalone.resources.requests });
    await pod.admitRestricted(cluster, { containers: [sidecar] });

    await pod.setConfig(cluster, pod.configFor(cluster));
    await pod.startContainer(cluster, host.deployment);
    await cluster.createService('web');
    expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);
    expect(await refusals()).toEqual([]);
  });

  if (target === 'metallb') test('the base is accepted on its own', () => install('base'));
});
