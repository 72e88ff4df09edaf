// Builds the image with buildah, and runs it as a pod would be run. Opt-in: it needs root, and BASE_IMAGE.
import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startCluster } from '../support/cluster.ts';
import { repositoryPath } from '../support/manifests.ts';
import { configFor, run, setConfig } from './pod.ts';

const { BASE_IMAGE } = process.env;
if (!BASE_IMAGE) console.log('The image is not tested: set BASE_IMAGE, for example to docker.io/library/node:24-slim');

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const buildah = async (...args: string[]) => (await run('buildah', args)).stdout.trim();

test.runIf(BASE_IMAGE)(
  'the image supplies a Service with nothing but a ServiceAccount, under any UID and a read-only root',
  { timeout: 900_000 },
  async ({ onTestFinished }) => {
    const image = `localhost/poolsync-test:${randomUUID()}`;
    await buildah('bud', '--isolation=chroot', `--build-arg=BASE_IMAGE=${BASE_IMAGE}`, '-t', image, repositoryPath(''));
    onTestFinished(async () => void (await buildah('rmi', image)));
    const container = await buildah('from', '--pull-never', image);
    onTestFinished(async () => void (await buildah('rm', container)));
    const { config } = JSON.parse(await buildah('inspect', '--type=image', image)).OCIv1;
    expect(config).toMatchObject({ User: '65534:65534', Cmd: ['run'] });
    const root = await buildah('mount', container);
    expect(readdirSync(root)).not.toContain('src');
    expect(readdirSync(join(root, 'usr/local/lib/poolsync')).filter((name) => !name.endsWith('.js'))).toEqual([
      'libraries.cdx.json',
      'package.json',
    ]);

    const cluster = await startCluster();
    onTestFinished(() => cluster.stop());
    const account = join(cluster.dir, 'serviceaccount');
    mkdirSync(account);
    copyFileSync(cluster.caFile, join(account, 'ca.crt'));
    writeFileSync(join(account, 'token'), await cluster.tokenFor(cluster.namespace, 'poolsync'));
    writeFileSync(join(account, 'namespace'), cluster.namespace);
    const { hostname, port } = new URL(cluster.url);
    const variables = {
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      POOLSYNC_CONFIG: `configmap:${cluster.namespace}/poolsync`,
    };
    const inPod = (...command: string[]) =>
      buildah(
        'run',
        '--isolation=chroot',
        `--volume=${account}:${ACCOUNT}:ro`,
        ...Object.entries(variables).map(([name, value]) => `--env=${name}=${value}`),
        container,
        '--',
        ...command,
      );

    await setConfig(cluster, configFor(cluster));
    await cluster.createService('web');
    await inPod(...config.Entrypoint, ...config.Cmd, '--once');
    expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);
    expect(await inPod('poolsync', 'status')).toContain('192.0.2.16/30');
    expect(await inPod('node', '-p', 'process.getuid()')).toBe('65534');
    expect((await run('find', [root, '-user', '65534'])).stdout).toBe('');

    // As on OpenShift: a user that the image does not know, in the group root. buildah has no read-only root.
    await buildah('copy', '--chmod=755', container, account, ACCOUNT);
    const readOnly = 'mount --bind -o ro "$0" "$0" && exec chroot --userspec=1000680000:0 "$0" "$@"';
    const onOpenShift = (...command: string[]) =>
      run('unshare', ['--mount', 'sh', '-c', readOnly, root, ...command], {
        env: { PATH: '/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', ...variables },
      });
    await expect(onOpenShift('mkdir', '/tmp/x')).rejects.toThrow('Read-only file system');
    await cluster.reset();
    await setConfig(cluster, configFor(cluster));
    await cluster.createService('shop');
    await onOpenShift(...config.Entrypoint, ...config.Cmd, '--once');
    expect(await cluster.waitForAddresses('shop')).toEqual(['192.0.2.16']);
  },
);
