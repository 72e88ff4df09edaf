// npm run test:real -- SUITE [vitest's arguments]
// The suites that need other people's programs.
import { spawnSync } from 'node:child_process';

const vitest = (folder: string) => ['vitest', 'run', '--config', `test/${folder}/vitest.config.js`];
const SUITES = new Map([
  ['install', vitest('install')],
  ['kea', vitest('plug-ins')],
  ['netbox', vitest('netbox')],
  ['traffic', ['tsx', 'test/traffic/run.ts']],
]);

const [suite = '', ...more] = process.argv.slice(2);
const [command, ...args] = SUITES.get(suite) ?? [];
if (command) {
  process.exitCode = spawnSync(command, [...args, ...more], { stdio: 'inherit' }).status ?? 1;
} else {
  console.error(`Usage: npm run test:real -- ${[...SUITES.keys()].join('|')} [vitest's arguments]`);
  process.exitCode = 2;
}
