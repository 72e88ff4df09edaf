// Gives each kubeconfig to the real kubectl and to poolsync, and compares who the API server takes them for.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import type { Json } from '../support/api.ts';
import { startConnectProxy } from '../support/connect-proxy.ts';
import { startControlPlane, type ControlPlane } from '../support/control-plane.ts';
import { programPath } from '../support/poolsync.ts';
import { startProcess } from '../support/processes.ts';
import { freePort } from '../support/wait.ts';
import { clientFor } from './setup.ts';

let cluster: ControlPlane;
beforeAll(async () => void (cluster = await startControlPlane()));
afterAll(() => cluster.stop());
beforeEach(async ({ skip }) => {
  skip(Number((await cluster.api.get('/version')).minor) < 28, 'SelfSubjectReview came with Kubernetes 1.28');
});

const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
const V1 = 'client.authentication.k8s.io/v1';

interface Case {
  /** By path. Those whose names start with `config` make up KUBECONFIG. */
  files: Record<string, string | Buffer | object>;
  env?: Record<string, string>;
  context?: string;
}

const ca = () => readFileSync(cluster.caFile);
const admin = () => ({ token: cluster.token });
const other = () => ({ token: cluster.poolsyncToken });
const kubeconfig = (user: object = admin(), server: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'test',
  clusters: [{ name: 'test', cluster: { server: cluster.url, 'certificate-authority': cluster.caFile, ...server } }],
  users: [{ name: 'test', user }],
  contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
});
const only = (...parts: Parameters<typeof kubeconfig>): Case => ({ files: { config: kubeconfig(...parts) } });
const withMore = (list: 'clusters' | 'users' | 'contexts', ...entries: object[]): Case => ({
  files: { config: { ...kubeconfig(), [list]: [...entries, ...kubeconfig()[list]] } },
});

/** A plugin that runs `script`, and then prints the token in $TOKEN. */
const plugin = (script = '', apiVersion = V1) =>
  `#!/bin/sh -e\n${script}\nprintf '{"apiVersion":"${apiVersion}","kind":"ExecCredential","status":{"token":"%s"}}' "$TOKEN"\n`;
const exec = (more: object = {}) => ({
  exec: {
    apiVersion: V1,
    command: './login',
    interactiveMode: 'Never',
    env: [{ name: 'TOKEN', value: cluster.token }],
    ...more,
  },
});

function save({ files }: Case) {
  const folder = mkdtempSync(join(cluster.dir, 'case-'));
  const paths = Object.entries(files).map(([name, content]) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    const isText = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(path, isText ? content : stringify(content), { mode: 0o700 });
    return path;
  });
  return { folder, KUBECONFIG: paths.filter((path) => /\/config[^/]*$/.test(path)).join(':') };
}

async function whoAmI(given: Case) {
  const { folder, KUBECONFIG } = save(given);
  // Without a cluster, kubectl would try localhost:8080.
  const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG, KUBERNETES_MASTER: cluster.url, ...given.env };
  const args = ['create', '--raw', REVIEWS, '-f', '-', ...(given.context ? ['--context', given.context] : [])];
  const running = promisify(execFile)(cluster.kubectl, args, { env });
  running.child.stdin!.on('error', () => {}).end(JSON.stringify(REVIEW));
  const outcome = (reply: Promise<Json>) => reply.then(({ status }) => status.userInfo).catch((error: Error) => error);
  const kubectl = await outcome(running.then(({ stdout }) => JSON.parse(stdout)));

  for (const name of ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY']) vi.stubEnv(name, '').stubEnv(name.toLowerCase(), '');
  for (const [name, value] of Object.entries(given.env ?? {})) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const ask = async () => clientFor(KUBECONFIG, { context: given.context }).post(REVIEWS, REVIEW);
  return { kubectl, poolsync: await outcome(ask()), folder };
}

async function expectSameUser(given: Case) {
  const { kubectl, poolsync, folder } = await whoAmI(given);
  expect(kubectl).toEqual(expect.objectContaining({ username: expect.any(String) }));
  expect(poolsync).toEqual(kubectl);
  return folder;
}

async function kubectlProxy() {
  const port = await freePort();
  const proxy = startProcess(cluster.kubectl, [`--kubeconfig=${cluster.kubeconfig}`, 'proxy', `--port=${port}`]);
  onTestFinished(async () => void (await proxy.kill()));
  await proxy.until('listen', () => expect(proxy.output()).toContain('Starting to serve'));
  return `127.0.0.1:${port}`;
}

test.for<[string, () => Case | Promise<Case>]>([
  ['an unrelated context whose cluster is empty', () => withMore('contexts', { name: 'x', context: { cluster: '' } })],
  ['an unrelated cluster with no server', () => withMore('clusters', { name: 'x', cluster: {} }, { name: 'z' })],
  ['an unrelated user whose files are gone', () => withMore('users', { name: 'x', user: { tokenFile: 'gone' } })],
  ['empty files', () => ({ files: { config1: '', config2: '# nothing\n', config3: kubeconfig() } })],
  ['null lists', () => ({ files: { config1: 'clusters: null\ncurrent-context: ""\n', config2: kubeconfig() } })],
  ['a name in two files', () => ({ files: { config1: kubeconfig(other()), config2: kubeconfig() } })],
  [
    'paths relative to each of two files',
    () => ({
      files: {
        'a/config': { users: kubeconfig({ tokenFile: 'token' }).users },
        'a/token': `${cluster.poolsyncToken}\n`,
        'b/config': kubeconfig(admin(), { 'certificate-authority': '../ca.crt' }),
        'ca.crt': ca(),
      },
    }),
  ],
  [
    '--context, and no current one',
    () => ({ files: { config: { ...kubeconfig(), 'current-context': '' } }, context: 'test' }),
  ],
  ['JSON with tabs', () => ({ files: { config: JSON.stringify(kubeconfig(), null, '\t') } })],
  ['UTF-16', () => ({ files: { config: Buffer.from(`\ufeff${stringify(kubeconfig())}`, 'utf16le') } })],
  ['a key twice', () => ({ files: { config: `current-context: old\n${stringify(kubeconfig())}` } })],
  ['a second document', () => ({ files: { config: `${stringify(kubeconfig())}---\ncurrent-context: x\n` } })],
  [
    '`yes` for true',
    () => {
      const insecure = kubeconfig(admin(), { 'certificate-authority': '', 'insecure-skip-tls-verify': 'YES' });
      return { files: { config: stringify(insecure).replace('YES', 'yes') } };
    },
  ],
  [
    'a CA as data',
    () => only(admin(), { 'certificate-authority': null, 'certificate-authority-data': ca().toString('base64') }),
  ],
  [
    "the system's CAs",
    () => ({ ...only(admin(), { 'certificate-authority': '' }), env: { SSL_CERT_FILE: cluster.caFile } }),
  ],
  [
    'a CA that is no root',
    () => ({
      files: {
        config: kubeconfig(admin(), { 'certificate-authority': 'leaf.crt' }),
        'leaf.crt': ca()
          .toString()
          .replace(/(?<=END CERTIFICATE-----\n).*/s, ''),
      },
    }),
  ],
  ['a server with a slash', () => only(admin(), { server: `${cluster.url}/` })],
  [
    'token and tokenFile',
    () => ({ files: { config: kubeconfig({ ...admin(), tokenFile: 'token' }), token: cluster.poolsyncToken } }),
  ],
  ['token, and a tokenFile that is gone', () => only({ ...admin(), tokenFile: 'gone' })],
  [
    'impersonation',
    () =>
      only({
        ...admin(),
        as: 'zoë',
        'as-groups': ['net, ops', 'system:masters'],
        'as-user-extra': { 'example.com/scope': ['a', 'b'] },
      }),
  ],
  ['as-uid', () => only({ ...admin(), as: 'jo', 'as-uid': '7' })],
  ['kubectl proxy', async () => only({}, { server: `http://${await kubectlProxy()}`, 'certificate-authority': '' })],
  ['kubectl proxy, whose token is not sent', async () => only(other(), { server: `http://${await kubectlProxy()}` })],
  ['a server with no scheme', async () => only({}, { server: await kubectlProxy(), 'certificate-authority': '' })],
  [
    'a plugin beside the file',
    () => ({ files: { config: kubeconfig(exec({ command: 'bin/login' })), 'bin/login': plugin() } }),
  ],
  [
    'a v1beta1 plugin on the PATH',
    () => {
      const args = ['-c', plugin('', `${V1}beta1`)];
      return only(exec({ apiVersion: `${V1}beta1`, command: 'sh', args, interactiveMode: undefined }));
    },
  ],
  ['a token beside a plugin that is gone', () => only({ ...other(), ...exec() })],
])('both accept %s', async ([, make]) => void (await expectSameUser(await make())));

test.for<[string, () => Case, RegExp]>([
  ['an unknown context', () => ({ ...only(), context: 'prod' }), /"prod": choose a context with --context \(test\)/],
  ['a file that is no kubeconfig', () => ({ files: { config: 'clusters: 5' } }), /the file has no valid clusters/],
  ['one group that is no list', () => only({ ...admin(), 'as-groups': 'ops' }), /user "test" has no valid as-groups/],
  ['an unknown CA', () => only(admin(), { 'certificate-authority': '' }), /self.signed certificate/],
  ['another tls-server-name', () => only(admin(), { 'tls-server-name': 'other.example' }), /other\.example/],
  [
    'a plugin that is missing',
    () => only(exec({ installHint: 'Get it from IT' })),
    /login was not found: Get it from IT/,
  ],
  ['a plugin that must prompt, with no terminal', () => only(exec({ interactiveMode: 'Always' })), /no terminal/],
  [
    'a plugin that fails',
    () => ({ files: { config: kubeconfig(exec()), login: plugin('echo session expired >&2; exit 3') } }),
    /exit code 3: session expired/,
  ],
  [
    'a plugin with no token',
    () => ({ files: { config: kubeconfig(exec()), login: plugin('TOKEN=') } }),
    /neither a token/,
  ],
])('both refuse %s', async ([, make, cause]) => {
  const { kubectl, poolsync } = await whoAmI(make());
  expect(kubectl).toBeInstanceOf(Error);
  expect(poolsync.message).toMatch(cause);
});

test('both tell a plugin the same in KUBERNETES_EXEC_INFO', async () => {
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'prod' } }];
  const config = kubeconfig(exec({ provideClusterInfo: true }), { extensions, 'tls-server-name': 'kubernetes' });
  const login = plugin('printf "%s\\n" "$KUBERNETES_EXEC_INFO" >>"$0.log"');
  const log = readFileSync(join(await expectSameUser({ files: { config, login } }), 'login.log'), 'utf8');
  const told = log.split('\n').filter(Boolean);
  expect(told).toHaveLength(2);
  expect(JSON.parse(told[1]!)).toEqual(JSON.parse(told[0]!));
});

// kubectl uses no proxy for a loopback address. 0.0.0.0 is none, yet leads to this machine.
test.for<[string, string, (proxy: string) => Record<string, string>, number]>([
  ['HTTPS_PROXY', '0.0.0.0', (proxy) => ({ HTTPS_PROXY: proxy }), 2],
  ['https_proxy with no scheme', '0.0.0.0', (proxy) => ({ https_proxy: new URL(proxy).host }), 2],
  ['HTTP_PROXY', '0.0.0.0', (proxy) => ({ HTTP_PROXY: proxy }), 0],
  ['a CIDR in NO_PROXY', '0.0.0.0', (proxy) => ({ HTTPS_PROXY: proxy, NO_PROXY: 'x.example, 0.0.0.0/8' }), 0],
  ['HTTPS_PROXY', '127.0.0.1', (proxy) => ({ HTTPS_PROXY: proxy }), 0],
])('with %s, both take the same route to %s', async ([, host, variables, tunnels]) => {
  const proxy = await startConnectProxy(cluster.url);
  const server = { server: cluster.url.replace('127.0.0.1', host), 'tls-server-name': 'kubernetes' };
  await expectSameUser({ ...only(admin(), server), env: variables(proxy.url) });
  expect(proxy.asked).toHaveLength(tunnels);
});

test("both leave it to a SOCKS proxy to look up the server's name", async () => {
  const names: string[] = [];
  const socks = createServer(async (client) => {
    client.on('error', () => {});
    await once(client, 'data');
    client.write(Buffer.from([5, 0]));
    const [request] = await once(client, 'data');
    names.push(request[3] === 3 ? request.subarray(5, -2).toString() : 'an address');
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    pipeline(client, connect(Number(new URL(cluster.url).port), '127.0.0.1'), client, () => {});
  });
  await once(socks.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void socks.close());
  const server = cluster.url.replace('127.0.0.1', 'localhost');
  const proxy = `socks5://127.0.0.1:${(socks.address() as AddressInfo).port}`;
  await expectSameUser(only(admin(), { server, 'tls-server-name': 'kubernetes', 'proxy-url': proxy }));
  expect(names).toEqual(['localhost', 'localhost']);
});

// util-linux's `script` supplies the terminal.
test.runIf(process.platform === 'linux')('at a terminal, both let a plugin prompt, once', async () => {
  const login = plugin('test -t 0; printf "Token: " >&2; read -r TOKEN');
  const config = kubeconfig(exec({ interactiveMode: 'Always', env: [] }));
  const pools = { target: { type: 'kube-vip' }, providers: { lan: { ranges: ['192.0.2.0/24'] } } };
  const { folder } = save({ files: { config, login, 'poolsync.yaml': pools } });
  for (const command of [
    `"${cluster.kubectl}" get --raw /api/v1/services`,
    `"${process.execPath}" "${programPath()}" plan --config poolsync.yaml`,
  ]) {
    const terminal = spawn('script', ['-qec', `${command} --kubeconfig config`, '/dev/null'], {
      cwd: folder,
      env: { PATH: process.env.PATH, HOME: folder },
    });
    let screen = '';
    terminal.stdout.on('data', (text) => {
      screen += text;
      if (screen.endsWith('Token: ')) terminal.stdin.write(`${cluster.token}\n`);
    });
    expect((await once(terminal, 'close'))[0], screen).toBe(0);
    expect(screen.match(/Token: /g)).toHaveLength(1);
  }
});
