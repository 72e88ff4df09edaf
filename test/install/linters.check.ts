import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { repositoryPath } from '../support/manifests.ts';
import { scratchDir } from '../support/processes.ts';
import { run } from './pod.ts';
import { alerts, panelQueries } from './queries.ts';

test('promtool accepts the alerts, and each fires when it should', async () => {
  const cases = repositoryPath('test/install/alerts.test.yaml');
  await run('promtool', ['check', 'rules', repositoryPath('manifests/monitoring/alerts.yaml')]);
  await run('promtool', ['test', 'rules', cases]);
  for (const { alert } of alerts) expect(readFileSync(cases, 'utf8')).toContain(`- alertname: ${alert}\n`);
});

test("the dashboard's queries are valid PromQL", async ({ onTestFinished }) => {
  const scratch = scratchDir('rules');
  onTestFinished(scratch.remove);
  const file = join(scratch.path, 'rules.yaml');
  const rules = panelQueries.map(({ expr }, index) => ({ record: `query${index}`, expr }));
  writeFileSync(file, stringify({ groups: [{ name: 'dashboard', rules }] }));
  expect((await run('promtool', ['check', 'rules', file])).stdout).toContain(`${rules.length} rules found`);
});

const cwd = repositoryPath('');

test('actionlint accepts the workflows', () => run('actionlint', [], { cwd }));

test('shellcheck accepts the scripts', () =>
  run('sh', ['-c', 'shellcheck --external-sources .ci/run scripts/*.sh scripts/release/*.sh'], { cwd }));
