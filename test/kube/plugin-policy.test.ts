import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runPlugin } from '../../src/kube/exec-plugin.ts';
import { scratchDir } from '../support/processes.ts';

const NODE = process.execPath;
const PLUGIN = { command: NODE, args: ['-p', 'JSON.stringify({status: {token: "t"}})'] };
const only = (entry: string) => `credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [${entry}]`;

test.for([
  ['credentialPluginPolicy: AllowAll', true],
  ['aliases: []', true],
  [only(`{name: ${basename(NODE)}}`), true],
  [only(`{command: ${NODE}}`), true],
  [only(`{name: /elsewhere/${basename(NODE)}}`), false],
  ['credentialPluginPolicy: DenyAll', false],
  ['credentialPluginPolicy: Deny', false],
] as const)('under a kuberc with %j, whether the plugin runs is %s', async ([text, isAllowed]) => {
  const folder = scratchDir('kuberc');
  const path = join(folder.path, 'kuberc');
  writeFileSync(path, `apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n${text}`);
  vi.stubEnv('KUBERC', path).stubEnv('PATH', dirname(NODE));
  onTestFinished(() => void (vi.unstubAllEnvs(), folder.remove()));
  const run = runPlugin(PLUGIN, { server: 'https://127.0.0.1:1' }, new AbortController().signal);
  if (isAllowed) expect((await run).token).toBe('t');
  else await expect(run).rejects.toThrow(path);
});
