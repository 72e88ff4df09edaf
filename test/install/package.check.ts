// Installs the last commit outside the checkout, as a user would.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { stringify } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };
import { startCluster, type Cluster } from '../support/cluster.ts';
import { repositoryPath } from '../support/manifests.ts';
import { scratchDir } from '../support/processes.ts';
import { configFor, run } from './pod.ts';

let cluster: Cluster;
beforeAll(async () => void (cluster = await startCluster()));
beforeEach(() => cluster.reset());
afterAll(() => cluster?.stop());

const GIT_URL = `git+file://${repositoryPath('')}`;

/** With none of the checkout's tools on the PATH, and none of the settings that `npm run` passes down. */
function npm(cwd: string, ...args: string[]) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_registry)|NODE_ENV$)/.test(name));
  const PATH = process.env
    .PATH!.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter);
  const env = { ...Object.fromEntries(inherited), PATH };
  return run('npm', [...args, '--no-audit', '--prefer-offline'], { cwd, env });
}

/** The arguments of `npm install --global`. */
const ROUTES = {
  'a git URL': async () => ['--install-links', GIT_URL],
  'a tarball': async (folder: string) => [`./${(await npm(folder, 'pack', GIT_URL)).stdout.trim()}`],
  async 'a fresh clone'(folder: string) {
    await run('git', ['clone', '--quiet', repositoryPath(''), 'clone'], { cwd: folder });
    return ['./clone'];
  },
};

test.for(Object.entries(ROUTES))('installed from %s, poolsync supplies a Service', async ([, prepare], context) => {
  const scratch = scratchDir('package');
  context.onTestFinished(scratch.remove);
  await npm(scratch.path, 'install', '--global', `--prefix=${scratch.path}`, ...(await prepare(scratch.path)));
  const poolsync = join(scratch.path, 'bin/poolsync');
  expect((await run(poolsync, ['--version'])).stdout.trim()).toBe(packageJson.version);
  writeFileSync(join(scratch.path, 'config.yaml'), stringify(configFor(cluster)));
  await cluster.createService('web');
  const env = { PATH: process.env.PATH, KUBECONFIG: cluster.poolsyncKubeconfig };
  await run(poolsync, ['run', '--once', '--config', 'config.yaml'], { cwd: scratch.path, env });
  expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);
});
