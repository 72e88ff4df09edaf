// Installs the last commit outside the checkout, as a user would. release.check.ts does so from the tarball.
import { afterAll, beforeAll, beforeEach, test } from 'vitest';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { repositoryPath } from '../support/manifests.ts';
import { scratchDir } from '../support/processes.ts';
import { installAndRun } from './npm.ts';
import { run } from './pod.ts';

let cluster: Cluster;
beforeAll(async () => void (cluster = await startCluster()));
beforeEach(() => cluster.reset());
afterAll(() => cluster?.stop());

const GIT_URL = `git+file://${repositoryPath('')}`;

/** The arguments of `npm install --global`. */
const ROUTES = {
  'a git URL': async () => ['--install-links', GIT_URL],
  async 'a fresh clone'(folder: string) {
    await run('git', ['clone', '--quiet', repositoryPath(''), 'clone'], { cwd: folder });
    return ['./clone'];
  },
};

test.for(Object.entries(ROUTES))('installed from %s, poolsync supplies a Service', async ([, prepare], context) => {
  const scratch = scratchDir('package');
  context.onTestFinished(scratch.remove);
  await installAndRun(cluster, scratch.path, await prepare(scratch.path));
});
