// Runs the release workflow's scripts. The image and the push are opt-in, as in image.check.ts.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };
import type { Json } from '../support/api.ts';
import { startCluster } from '../support/cluster.ts';
import { kustomize, objectsIn, repositoryPath } from '../support/manifests.ts';
import { scratchDir, startProcess } from '../support/processes.ts';
import { makeCertificate } from '../support/providers/tls.ts';
import { freePort } from '../support/wait.ts';
import { installAndRun } from './npm.ts';
import * as pod from './pod.ts';

const { version } = packageJson;
const BUNDLED_LIBRARIES = [
  '@kubernetes/client-node',
  'axios',
  'axios-retry',
  'commander',
  'cron',
  'ipaddr.js',
  'luxon',
  'parse-duration',
  'pino',
  'pino-pretty',
  'prom-client',
  'yaml',
  'zod',
];
const TAG = `v${version}`;

function newFolder() {
  const scratch = scratchDir('release');
  onTestFinished(scratch.remove);
  return scratch.path;
}

const release = (script: string, args: string[], env = process.env) =>
  pod.run(repositoryPath(`scripts/release/${script}.sh`), args, { env, maxBuffer: 64 << 20 });
const imageIn = (objects: Json[]) => pod.poolsyncIn(objects.find(({ kind }) => kind === 'Deployment')).image;

test.each(['image', 'files', 'publish'])("%s.sh refuses a tag that is not the package's version", async (script) => {
  const folder = newFolder();
  await expect(release(script, ['v0.0.0', '127.0.0.1:1/team', folder])).rejects.toThrow(`tag ${TAG}`);
  expect(readdirSync(folder)).toEqual([]);
});

test("a release's files name its image, and both its manifest and its tarball supply a Service", async () => {
  const folder = newFolder();
  const digest = `sha256:${'ab'.repeat(32)}`;
  writeFileSync(join(folder, 'digest'), `${digest}\n`);
  await release('files', [TAG, 'registry.example.org/Team', folder]);
  const file = (name: string) => join(folder, 'files', name);
  const image = `registry.example.org/team/poolsync:${version}`;

  const { stdout: sums } = await pod.run('sha256sum', ['--check', 'SHA256SUMS'], { cwd: file('') });
  expect(sums.match(/^\S+(?=: OK)/gm)!.sort()).toEqual([
    `poolsync-${version}.tgz`,
    `poolsync-chart-${version}.tgz`,
    'poolsync-cilium.yaml',
    'poolsync-kube-vip.yaml',
    'poolsync-metallb.yaml',
  ]);
  expect(imageIn(objectsIn((await pod.run('helm', ['template', file(`poolsync-chart-${version}.tgz`)])).stdout))).toBe(
    image,
  );

  const cluster = await startCluster();
  onTestFinished(cluster.stop);
  for (const target of ['metallb', 'kube-vip', 'cilium']) {
    const objects = objectsIn(readFileSync(file(`poolsync-${target}.yaml`), 'utf8'));
    const overlay = kustomize(cluster.kubectl, target).filter(({ kind }) => kind !== 'ConfigMap');
    pod.poolsyncIn(overlay.find(({ kind }) => kind === 'Deployment')).image = `${image}@${digest}`;
    expect(objects).toEqual(overlay);
  }
  await pod.setConfig(cluster, pod.configFor(cluster));
  await pod.kubectl(cluster, ['apply', '-f', file('poolsync-metallb.yaml')]);
  await pod.startContainer(cluster, 'poolsync');
  await cluster.createService('web');
  expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);

  await cluster.reset();
  await installAndRun(cluster, folder, [file(`poolsync-${version}.tgz`)]);
});

/** Docker's registry on loopback, and an environment that trusts it and whose `gh` only records its arguments. */
async function startRegistry(folder: string) {
  const host = `127.0.0.1:${await freePort()}`;
  const save = (name: string, content: string) => {
    writeFileSync(join(folder, name), content, { mode: 0o700 });
    return join(folder, name);
  };
  const { key, cert } = await makeCertificate('127.0.0.1');
  const tls = { key: save('key.pem', key), certificate: save('cert.pem', cert) };
  const config = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: join(folder, 'store') } },
    http: { addr: host, tls },
  };
  const registry = startProcess('docker-registry', ['serve', save('registry.yaml', stringify(config))]);
  onTestFinished(async () => void (await registry.kill()));
  await registry.until('listen', () => expect(registry.output()).toContain('listening on'));
  mkdirSync(join(folder, 'bin'));
  save('bin/gh', '#!/bin/sh\nprintf "%s\\n" "$@" >"$0.log"\n');
  const PATH = [join(folder, 'bin'), process.env.PATH].join(delimiter);
  return { host, env: { PATH, HOME: folder, SSL_CERT_FILE: tls.certificate, REGISTRY_USER: 'test', GH_TOKEN: 'test' } };
}

test.runIf(process.env.BASE_IMAGE)(
  'a tag publishes the image for two architectures with SBOMs and provenance, and the chart',
  { timeout: 1_200_000 },
  async () => {
    const folder = newFolder();
    const { host, env } = await startRegistry(folder);
    const args = [TAG, `${host}/team`, join(folder, 'out')];
    await release('image', args, { ...process.env, BUILDAH_ISOLATION: 'chroot' });
    await release('files', args);
    await release('publish', args, env);

    const read = (name: string) => readFileSync(join(folder, name), 'utf8');
    const ask = async (program: string, ...more: string[]) => (await pod.run(program, more, { env })).stdout;
    const image = `${host}/team/poolsync:${version}`;
    const digest = (await ask('oras', 'resolve', image)).trim();
    expect(imageIn(objectsIn(read('out/files/poolsync-metallb.yaml')))).toBe(`${image}@${digest}`);
    const { manifests } = JSON.parse(await ask('oras', 'manifest', 'fetch', image));
    expect(manifests.map(({ platform }: Json) => platform.architecture).sort()).toEqual(['amd64', 'arm64']);
    expect(
      (await ask('oras', 'discover', '--format=json', image)).match(/(?<="artifactType": ")[^"]+/g)!.sort(),
    ).toEqual(['application/spdx+json', 'application/spdx+json', 'application/vnd.in-toto+json']);
    const libraries = JSON.parse(read('out/files/poolsync-arm64.spdx.json')).packages.map(({ name }: Json) => name);
    expect(libraries).toEqual(expect.arrayContaining(BUNDLED_LIBRARIES));
    expect(JSON.parse(read('out/files/poolsync.provenance.json')).subject[0].digest.sha256).toBe(digest.slice(7));
    expect(imageIn(objectsIn(await ask('helm', 'template', `oci://${host}/team/charts/poolsync`)))).toBe(image);
    expect(read('bin/gh.log').split('\n')).toEqual(expect.arrayContaining([TAG, join(folder, 'out/files/SHA256SUMS')]));
  },
);
