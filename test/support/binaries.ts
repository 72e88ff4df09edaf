// Finds kube-apiserver, etcd and kubectl, installing them on first use.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { parse } from 'yaml';

const run = promisify(execFile);

const DEFAULT_MINOR = '1.34';
const PROGRAMS = ['kube-apiserver', 'etcd', 'kubectl'];
const ENVTEST_INDEX = 'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';

const byVersion = new Intl.Collator('en', { numeric: true }).compare;
const missingFrom = (dir: string) => PROGRAMS.filter((name) => !existsSync(join(dir, name)));
const binariesIn = (dir: string) => ({
  dir,
  apiServer: join(dir, 'kube-apiserver'),
  etcd: join(dir, 'etcd'),
  kubectl: join(dir, 'kubectl'),
});

async function fromCondaForge(minor: string, workDir: string, env: NodeJS.ProcessEnv) {
  const onPath = (env.PATH ?? '').split(delimiter).some((dir) => existsSync(join(dir, 'micromamba')));
  if (!onPath) throw new Error('micromamba is not on PATH');
  const prefix = join(workDir, 'conda');
  const packages = [`kubernetes-server=${minor}`, `kubernetes-client=${minor}`, 'etcd'];
  await run('micromamba', ['create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...packages], {
    env,
  });
  return join(prefix, 'bin');
}

async function newestOnCondaForge(env: NodeJS.ProcessEnv) {
  const search = ['search', '--json', '--override-channels', '-c', 'conda-forge', 'kubernetes-server'];
  const { stdout } = await run('micromamba', search, { env, maxBuffer: 64 << 20 }).catch((error) => {
    throw new Error(`KUBERNETES_VERSION=latest needs micromamba and conda-forge: ${error.message}`);
  });
  const versions: string[] = JSON.parse(stdout).result.pkgs.map(({ version }: { version: string }) => version);
  return versions
    .sort(byVersion)
    .at(-1)!
    .replace(/\.\d+$/, '');
}

async function download(url: string) {
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) }).catch((error) => {
    throw new Error(`cannot reach ${url}: ${error.cause?.message ?? error.message}`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

async function fromEnvtest(minor: string, workDir: string, indexUrl: string) {
  const { releases } = parse((await download(indexUrl)).toString());
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const release = Object.keys(releases)
    .filter((version) => version.startsWith(`v${minor}.`) && !version.includes('-'))
    .sort(byVersion)
    .map((version) => releases[version][`envtest-${version}-${platform}.tar.gz`])
    .findLast(Boolean);
  if (!release) throw new Error(`no release of ${minor} for ${platform}`);

  const archive = await download(release.selfLink);
  if (createHash('sha512').update(archive).digest('hex') !== release.hash) {
    throw new Error(`${release.selfLink} does not match its published checksum`);
  }
  await writeFile(join(workDir, 'envtest.tar.gz'), archive);
  await run('tar', ['-xzf', 'envtest.tar.gz'], { cwd: workDir });
  return join(workDir, 'controller-tools', 'envtest');
}

/** The folder appears by one rename, so nobody sees half of it, and the loser of a race keeps the winner's. */
async function publish(source: string, workDir: string, destination: string) {
  const staged = await mkdtemp(join(workDir, 'bin-'));
  for (const name of PROGRAMS) await copyFile(join(source, name), join(staged, name));
  await rename(staged, destination).catch((error) => {
    if (missingFrom(destination).length > 0) throw new Error(`delete the incomplete ${destination}: ${error.message}`);
  });
}

export async function findBinaries({
  env = process.env,
  envtestIndex = ENVTEST_INDEX,
  log = (line: string) => console.error(line),
} = {}) {
  if (env.KUBEBUILDER_ASSETS) {
    const missing = missingFrom(env.KUBEBUILDER_ASSETS);
    if (missing.length > 0)
      throw new Error(`KUBEBUILDER_ASSETS (${env.KUBEBUILDER_ASSETS}) lacks ${missing.join(', ')}`);
    return binariesIn(env.KUBEBUILDER_ASSETS);
  }

  const wanted = env.KUBERNETES_VERSION?.trim() || DEFAULT_MINOR;
  const minor = wanted === 'latest' ? await newestOnCondaForge(env) : /^v?(1\.\d+)$/.exec(wanted)?.[1];
  if (!minor) throw new Error(`KUBERNETES_VERSION must be "latest" or a minor version, such as ${DEFAULT_MINOR}`);
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'poolsync');
  const destination = join(cache, `kubernetes-${minor}-${process.platform}-${process.arch}`);
  if (missingFrom(destination).length === 0) return binariesIn(destination);

  log(`Installing Kubernetes ${minor} and etcd in ${destination}`);
  await mkdir(cache, { recursive: true });
  const workDir = await mkdtemp(join(cache, 'installing-'));
  const sources = {
    'conda-forge': () => fromCondaForge(minor, workDir, env),
    'envtest archive': () => fromEnvtest(minor, workDir, envtestIndex),
  };
  const failures: string[] = [];
  try {
    for (const [name, install] of Object.entries(sources)) {
      try {
        await publish(await install(), workDir, destination);
        return binariesIn(destination);
      } catch (error) {
        failures.push(`  ${name}: ${(error as Error).message.trim()}`);
      }
    }
  } finally {
    await rm(workDir, { recursive: true, force: true });
  }
  throw new Error(
    `Cannot install Kubernetes ${minor}:\n${failures.join('\n')}\n` +
      `Set KUBEBUILDER_ASSETS to a folder that holds ${PROGRAMS.join(', ')}.`,
  );
}
