// Installs the last commit outside the checkout, as a user would. release.check.ts does so from the tarball.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import packageJson from '../../package.json' with { type: 'json' };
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

// While npm unpacks them, the second npm that it starts to build a git URL replaces the same folder, and one may fail.
test('the package has no dependencies, since the bundle holds its libraries', () => {
  expect(packageJson).not.toHaveProperty('dependencies');
});

test.for(Object.entries(ROUTES))('installed from %s, poolsync supplies a Service', async ([, prepare], context) => {
  const scratch = scratchDir('package');
  context.onTestFinished(scratch.remove);
  await installAndRun(cluster, scratch.path, await prepare(scratch.path));
});
