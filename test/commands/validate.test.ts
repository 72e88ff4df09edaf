import { expect, test } from 'vitest';
import { readConfigFile } from '../../src/config/file.ts';
import { examplePath } from '../demo/examples.ts';
import { runPoolsync } from '../support/poolsync.ts';

test('every example is valid, with no cluster or credential', async () => {
  const files = ['equinix-metal', 'netbox', 'phoenixnap', 'kube-vip', 'static'].map((name) =>
    examplePath(`${name}/poolsync.yaml`),
  );
  const { code, stdout, stderr } = await runPoolsync(['validate', ...files]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toBe(files.map((file) => `${file} is valid.\n`).join(''));
});

test('every mistake is reported with its line, whatever section it is in', async () => {
  const config = [
    'target: {type: metallb, namespase: lb}',
    'providers:',
    '  lan: {ranges: [192.0.2.20-192.0.2.10]}',
    'pools:',
    '  - name: a',
    '    provider: wan',
    '    minfree: 1',
    ...Array.from({ length: 10 }, (_, index) => `  - {name: p${index}, provider: lan, blockSize: 3}`),
  ].join('\n');
  const { code, stdout, stderr } = await runPoolsync(['validate'], { config });
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  const lines = [...stderr.matchAll(/\(line (\d+)\)$/gm)].map(([, line]) => Number(line));
  expect(lines).toEqual([1, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]);
});

test.each([
  [['validate', '-'], 'providers: {lan: {ranges: 192.0.2.16/28}}', 0, 'standard input is valid.'],
  [['validate', '--config', '-'], 'replicas: 2\nconfig:\n  providers: {lan: {ranges: 192.0.2.16/28}}', 0, 'is valid.'],
  [['validate', '-'], 'replicas: 2\nconfig:\n  provider: {}', 2, /unknown key "provider".*\(line 3\)/],
  [['validate', '-'], 'pools: []\nconfig:\n  providers: {lan: {ranges: 192.0.2.16/28}}', 2, 'unknown key "config"'],
])("%j reads standard input, and the chart's values: %j", async (args, stdin, code, message) => {
  const result = await runPoolsync(args, { stdin });
  expect(result.code).toBe(code);
  expect(result.stdout + result.stderr).toMatch(message);
});

test.each([
  ['pools: [{name: a, addresses: 192.0.2.16/28}]', undefined],
  ['pools: [{name: a}]', "pools[0].provider: is missing: add it, or list the pool's own `addresses`"],
  ['pools: [{name: a, addresses: 192.0.2.16/28, minFree: 2}]', 'pools[0].minFree: needs a provider'],
  ['providers: {lan: {ranges: 192.0.2.16/28, exlude: 192.0.2.17}}', 'unknown key "exlude"'],
])('%s: %s', (text, mistake) => {
  const read = () => readConfigFile(text, 'test', {});
  if (mistake) expect(read).toThrow(mistake);
  else expect(read().pools).toHaveLength(1);
});
