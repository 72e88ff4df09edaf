import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startProcess } from '../support/processes.ts';

function startDemo(...args: string[]) {
  const main = fileURLToPath(new URL('main.ts', import.meta.url));
  const demo = startProcess(process.execPath, ['--import', 'tsx', main, ...args], { env: process.env });
  onTestFinished(() => void demo.kill());
  return demo;
}

function expectWholeStory(output: string) {
  expect(output).toMatch(/^Stand-ins: .*Equinix Metal's API/m);
  expect(output).toMatch(/\+ 192\.168\.1\.224\/30 +192\.168\.1\.224 +web\n/);
  expect(output).toMatch(/\+ 192\.168\.1\.228\/30 +192\.168\.1\.228 +mail\n/);
  expect(output).toMatch(/192\.168\.1\.229 +chat\n.*gave back 192\.168\.1\.228 for default\/mail/);
  expect(output).toMatch(/\+ 172\.17\.0\.202\/32 +172\.17\.0\.202 +glance-internal, keystone-internal\n/);
  expect(output).toMatch(/\+ 198\.18\.0\.0\/30 .* shop\n.*: 1\n[^]*- 198\.18\.0\.0\/30\n.*: 0\n/);
}

test('the demo tells its story on one screen, and ends', { timeout: 180_000 }, async () => {
  const demo = startDemo();
  expect(await demo.exited, demo.output()).toMatchObject({ code: 0 });
  expectWholeStory(demo.output());
  const lines = demo.output().split('\n');
  expect(lines.length).toBeLessThan(50);
  expect(lines.filter((line) => line.length > 100)).toEqual([]);
});

test('with --keep, on kube-vip, it runs until Ctrl-C and then cleans up', { timeout: 180_000 }, async () => {
  const demo = startDemo('--keep', '--target', 'kube-vip');
  await demo.until('finish its story', () => assert.match(demo.output(), /status --config/), 170_000);
  expectWholeStory(demo.output());
  const [, KUBECONFIG] = /KUBECONFIG=(.*)/.exec(demo.output());
  const kubectl = startProcess(/kubectl=(.*)/.exec(demo.output())[1], ['get', '--raw', '/readyz'], {
    env: { KUBECONFIG },
  });
  expect(await kubectl.exited, kubectl.output()).toMatchObject({ code: 0 });
  const [, server] = /server: (.*)/.exec(await readFile(KUBECONFIG, 'utf8'));

  demo.child.kill('SIGINT');
  expect(await demo.exited).toMatchObject({ code: 130 });
  expect(existsSync(KUBECONFIG)).toBe(false);
  // A guard ends the API server just after the demo has gone.
  await expect.poll(() => fetch(server).catch(({ cause }) => cause.code), { timeout: 10_000 }).toBe('ECONNREFUSED');
});
