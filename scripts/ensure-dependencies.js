// Lets `npm test`, `npm run demo` and `npm install --global` work straight from a clone or a git URL.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync(new URL('../node_modules/esbuild', import.meta.url))) {
  console.error('Installing dependencies with npm ci');
  // A global install passes its settings down to this npm, which would also run `prepare`, and so this script, again.
  const here = ['--global=false', '--location=project', '--ignore-scripts'];
  const { status } = spawnSync('npm', ['ci', '--include=dev', '--no-audit', '--no-fund', ...here], {
    // Scripts read the stdout of `npm pack --silent`.
    stdio: ['ignore', 2, 2],
    shell: process.platform === 'win32',
  });
  process.exit(status ?? 1);
}
