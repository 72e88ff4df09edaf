import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import type { Cluster } from '../support/cluster.ts';
import { configFor, run } from './pod.ts';

/** Runs `npm install --global` into `folder`, and has the installed command supply a Service. */
export async function installAndRun(cluster: Cluster, folder: string, args: string[]) {
  // With none of the checkout's tools on the PATH, and none of the settings that `npm run` passes down.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_registry)|NODE_ENV$)/.test(name));
  const PATH = process.env
    .PATH!.split(delimiter)
    .filter((each) => !each.includes('node_modules'))
    .join(delimiter);
  const install = ['install', '--global', `--prefix=${folder}`, '--no-audit', '--prefer-offline', ...args];
  await run('npm', install, { cwd: folder, env: { ...Object.fromEntries(inherited), PATH } });

  writeFileSync(join(folder, 'config.yaml'), stringify(configFor(cluster)));
  await cluster.createService('web');
  const env = { PATH, KUBECONFIG: cluster.poolsyncKubeconfig };
  await run(join(folder, 'bin/poolsync'), ['run', '--once', '--config', 'config.yaml'], { cwd: folder, env });
  expect(await cluster.waitForAddresses('web')).toEqual(['192.0.2.16']);
}
