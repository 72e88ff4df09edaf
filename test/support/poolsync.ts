// Runs the built program as a user would, cut off from this user's cluster, credentials and proxies.
import assert from 'node:assert/strict';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import type { Json } from './api.ts';
import { scratchDir, startProcess } from './processes.ts';

/** An object is written as YAML, with a free loopback port to listen on. Text and bytes are written as they are. */
export type Config = Record<string, unknown> | string | Uint8Array;

export interface PoolsyncOptions {
  /** Without one, no `--config` is passed. */
  config?: Config;
  /** The whole environment but for PATH, HOME and KUBECONFIG; the last two lead to an empty folder. */
  env?: Record<string, string | undefined>;
  stdin?: string;
  /** Another build than this checkout's. */
  build?: string;
}

export function programPath() {
  const path = resolve(process.env.POOLSYNC_BIN || fileURLToPath(new URL('../../dist/poolsync.js', import.meta.url)));
  if (!existsSync(path)) throw new Error(`${path} does not exist: run \`npm run build\`, or set POOLSYNC_BIN`);
  return path;
}

function parseLogLine(line: string): Json[] {
  try {
    return line.startsWith('{') ? [JSON.parse(line)] : [];
  } catch {
    return [];
  }
}

export type Poolsync = ReturnType<typeof startPoolsync>;

export function startPoolsync(args: string[] = ['run'], { config, env, stdin, build }: PoolsyncOptions = {}) {
  const path = build ?? programPath();
  const home = scratchDir('home');
  const configFile = join(home.path, 'config.yaml');

  /** Replaces the file in one step, as the kubelet does. */
  function setConfig(next: Config) {
    const verbatim = typeof next === 'string' || next instanceof Uint8Array;
    writeFileSync(`${configFile}.new`, verbatim ? next : stringify({ listen: '127.0.0.1:0', ...next }));
    renameSync(`${configFile}.new`, configFile);
  }
  if (config !== undefined) setConfig(config);

  const program = startProcess(
    process.execPath,
    [path, ...args, ...(config === undefined ? [] : ['--config', configFile])],
    { env: { PATH: process.env.PATH, HOME: home.path, KUBECONFIG: join(home.path, 'no-cluster'), ...env } },
  );
  program.child.stdin.end(stdin);
  const printed = { stdout: '', stderr: '' };
  const logs: Json[] = [];
  program.child.stdout.on('data', (text) => (printed.stdout += text));
  program.child.stderr.on('data', (text) => (printed.stderr += text));
  createInterface({ input: program.child.stdout }).on('line', (line) => logs.push(...parseLogLine(line)));

  const exited = program.exited.then((exit) => {
    home.remove();
    return { ...exit, ...printed };
  });
  const logged = (msg: string) => logs.findLast((line) => line.msg === msg);

  /** Waits for a log line with this `msg`, and returns it. */
  async function waitForLog(msg: string, timeoutMs = 30_000) {
    await program.until(`log "${msg}"`, () => assert(logged(msg), 'not logged yet'), timeoutMs);
    return logged(msg);
  }

  return {
    pid: program.child.pid!,
    configFile,
    /** The JSON lines of stdout so far. */
    logs,
    output: () => printed.stdout + printed.stderr,
    waitForLog,
    /** Resolves once it leads and has synced. */
    ready: (timeoutMs?: number) => waitForLog('controller started', timeoutMs),
    /** Undefined until it listens. */
    get port(): number | undefined {
      return logged('listening')?.port;
    },
    /** GETs /healthz, /readyz or /metrics. */
    async get(endpoint: string) {
      const response = await fetch(`http://127.0.0.1:${(await waitForLog('listening')).port}${endpoint}`);
      return { status: response.status, body: await response.text() };
    },
    setConfig,
    stop: () => program.stop().then(() => exited),
    kill: () => program.kill().then(() => exited),
    exited,
  };
}

export const runPoolsync = (args: string[], options?: PoolsyncOptions) => startPoolsync(args, options).exited;
