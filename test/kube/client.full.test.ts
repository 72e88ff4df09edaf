import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { UsageError } from '../../src/core/errors.ts';
import { connect, pathOf } from '../../src/kube/client.ts';
import { CONFIG_MAP, KubeError, NAMESPACE } from '../../src/kube/cluster.ts';
import { startConnectProxy } from '../support/connect-proxy.ts';
import type { ControlPlane } from '../support/control-plane.ts';
import { hang, isAny, isWrite, loseReply, refuse, reset } from '../support/fault-proxy.ts';
import { freePort } from '../support/wait.ts';
import { clientFor, useCluster } from './setup.ts';

const setup = useCluster();
const DEFAULT = pathOf(NAMESPACE, undefined, 'default');
const found = { metadata: { name: 'default' } };

function save(cluster: ControlPlane, name: string, content: string) {
  writeFileSync(join(cluster.dir, name), content);
  return join(cluster.dir, name);
}

function kubeconfigText(cluster: ControlPlane, user: object, server: object = {}) {
  return stringify({
    'current-context': 'test',
    clusters: [{ name: 'test', cluster: { server: cluster.url, 'certificate-authority': cluster.caFile, ...server } }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  });
}

const plugin = (script: string) => ({ exec: { command: process.execPath, args: ['-e', script] } });

describe('kubeconfig', () => {
  test('without a cluster, or with an unknown context, the error gives the fix', async () => {
    const { cluster } = await setup();
    expect(() => connect({ context: 'prod' })).toThrow(/"prod": choose a context with --context \(test\)/);
    vi.stubEnv('KUBECONFIG', '').stubEnv('HOME', cluster.dir).stubEnv('KUBERNETES_SERVICE_HOST', '');
    expect(() => connect({})).toThrow(UsageError);
    expect(() => connect({})).toThrow(/no cluster is configured .* set KUBECONFIG/);
  });

  test('of several files the first wins, and a missing one is skipped', async () => {
    const { cluster, proxy } = await setup();
    const saved = save(cluster, 'bom', `\ufeff${readFileSync(cluster.kubeconfig, 'utf8').replaceAll('\n', '\r\n')}`);
    const client = clientFor([join(cluster.dir, 'absent'), saved, proxy.kubeconfig].join(':'));
    expect(client.server).toBe(cluster.url);
    expect(await client.get(DEFAULT)).toMatchObject(found);
  });

  test('errors quote neither a broken file nor the output of a plugin', async () => {
    const { cluster } = await setup();
    const broken = save(cluster, 'broken', 'users:\n- user:\n    token: s3cret\n   name: [');
    expect(() => clientFor(broken)).toThrow(/^cannot read the kubeconfig (?!.*s3cret)/s);
    const client = clientFor(save(cluster, 'chatty', kubeconfigText(cluster, plugin('console.log("s3cret")'))));
    await expect(client.get(DEFAULT)).rejects.toThrow(/^(?!.*s3cret).*the exec plugin printed no JSON/s);
  });

  test.each(['token', 'tokenFile', 'exec'])('a rotated %s is read again after a 401', async (source) => {
    const { cluster } = await setup();
    const issue = (token: string) => {
      save(cluster, 'token', `${token}\n`);
      const credential = JSON.stringify({ status: { token, expirationTimestamp: '2999-01-01T00:00:00Z' } });
      const user = {
        token: { token },
        tokenFile: { tokenFile: 'token' },
        exec: plugin(`console.log(${JSON.stringify(credential)})`),
      }[source]!;
      return save(cluster, 'rotating', kubeconfigText(cluster, user));
    };
    const client = clientFor(issue('expired'));
    await expect(client.get(DEFAULT)).rejects.toThrow(/refused the credentials.*renew the token/);
    issue(cluster.token);
    expect(await client.get(DEFAULT)).toMatchObject(found);
  });

  test('one tunnel through a proxy serves many requests', async () => {
    const { cluster } = await setup();
    const proxy = await startConnectProxy(cluster.url);
    const via = { 'proxy-url': proxy.url };
    const client = clientFor(save(cluster, 'proxied', kubeconfigText(cluster, { token: cluster.token }, via)));
    for (let count = 0; count < 3; count++) expect(await client.get(DEFAULT)).toMatchObject(found);
    expect(proxy.asked).toHaveLength(1);
  });

  test("a proxy's refusal names the proxy, and not its password", async () => {
    const { cluster } = await setup();
    const proxy = await startConnectProxy(403);
    const via = { 'proxy-url': proxy.url.replace('//', '//me:s3cret@') };
    const client = clientFor(save(cluster, 'barred', kubeconfigText(cluster, { token: cluster.token }, via)));
    await expect(client.get(DEFAULT)).rejects.toThrow(/^(?!.*s3cret).* through the proxy 127.*403.*the proxy allows/);
  });

  test('a slow login is outside the deadline, and requests share it and the one after a 401', async () => {
    const { cluster } = await setup();
    const runs = save(cluster, 'runs', '');
    const slow = plugin(`
      const token = fs.readFileSync('${runs}', 'utf8') ? '${cluster.token}' : 'revoked';
      fs.appendFileSync('${runs}', '.');
      setTimeout(() => console.log(JSON.stringify({ status: { token } })), token === 'revoked' ? 2100 : 0);`);
    const client = clientFor(save(cluster, 'slow', kubeconfigText(cluster, slow)), { deadlineMs: 2000 });
    expect(await Promise.all([1, 2, 3].map(() => client.get(DEFAULT)))).toMatchObject([found, found, found]);
    expect(readFileSync(runs, 'utf8')).toBe('..');
  });

  test('a plugin that hangs with no terminal is ended', async () => {
    const { cluster } = await setup();
    const client = clientFor(save(cluster, 'hung', kubeconfigText(cluster, plugin('setInterval(() => {}, 1000)'))));
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const refused = expect(client.get(DEFAULT)).rejects.toThrow(/the exec plugin .* took over 30 s/);
    await vi.advanceTimersByTimeAsync(30_000);
    await refused;
  });

  test.each([
    ['2000-01-01T00:00:00Z', '..'],
    [undefined, '.'],
  ])('a credential that expires at %s is asked for again only if that has passed', async (expiry, expected) => {
    const { cluster } = await setup();
    const runs = save(cluster, 'runs', '');
    const reply = JSON.stringify({ status: { token: cluster.token, expirationTimestamp: expiry } });
    const user = plugin(`fs.appendFileSync('${runs}', '.'); console.log('${reply}')`);
    const client = clientFor(save(cluster, 'expiring', kubeconfigText(cluster, user)));
    await client.get(DEFAULT);
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 3_600_000);
    await client.get(DEFAULT).finally(() => clock.mockRestore());
    expect(readFileSync(runs, 'utf8')).toBe(expected);
  });

  test.each(['files', 'a plugin'])(
    'a client certificate from %s is presented, under a URL with a path',
    async (source) => {
      const { cluster } = await setup();
      const keyFile = cluster.keyFile;
      const tls = { cert: readFileSync(cluster.caFile), key: readFileSync(keyFile) };
      const server = createTlsServer({ ...tls, requestCert: true, rejectUnauthorized: false }, (request, response) => {
        const { subject } = (request.socket as TLSSocket).getPeerCertificate();
        response.end(JSON.stringify({ path: request.url, subject }));
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void server.close());
      const status = { clientCertificateData: String(tls.cert), clientKeyData: String(tls.key) };
      const user =
        source === 'files'
          ? { 'client-certificate': cluster.caFile, 'client-key': keyFile }
          : plugin(`console.log(JSON.stringify(${JSON.stringify({ status })}))`);
      const at = { server: `https://127.0.0.1:${(server.address() as AddressInfo).port}/k8s/c-1` };
      const client = clientFor(save(cluster, 'certified', kubeconfigText(cluster, user, at)));
      expect(await client.get('/version')).toEqual({ path: '/k8s/c-1/version', subject: { CN: expect.any(String) } });
    },
  );
});

describe('requests', () => {
  test('names stay names', () => {
    expect(pathOf(CONFIG_MAP, 'a b', 'c/d?e')).toBe('/api/v1/namespaces/a%20b/configmaps/c%2Fd%3Fe');
    for (const name of ['', '.', '..']) expect(() => pathOf(CONFIG_MAP, 'a', name)).toThrow(KubeError);
  });

  test('every verb works, as poolsync, over one connection', async () => {
    const { client, proxy, maps, mapsPath, create, merge, remove } = await setup();
    const created = await client.write(create('a'));
    expect(created.metadata?.managedFields).toMatchObject([{ manager: 'poolsync' }]);
    await client.write(merge('a', '2'));
    const body = [{ op: 'test', path: '/data/value', value: '1' }] as const;
    await expect(client.write({ ...create('a'), verb: 'patch', body })).rejects.toMatchObject({ status: 422 });
    await expect(client.write({ ...create('b'), body: { dat: {} } })).rejects.toThrow(/unknown field "dat"/);
    expect(await client.list(maps)).toEqual(['a=2']);
    await expect(client.write(remove('a', { uid: 'other' }))).rejects.toMatchObject({ status: 409 });
    await client.write(remove('a', { uid: created.metadata?.uid }));
    expect(await client.get(`${mapsPath}/a`)).toBeUndefined();
    const review = { spec: { resourceAttributes: { verb: 'list', resource: 'services' } } };
    expect(await client.post('/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', review)).toMatchObject({
      status: { allowed: true },
    });
    expect(new Set(proxy.seen.map(({ headers }) => headers['user-agent']))).toEqual(new Set(['poolsync']));
    expect(proxy.connections()).toBe(1);
  });

  test('failures name their fix', async () => {
    const { cluster, client, maps } = await setup();
    const unknown = { ...maps, apiVersion: 'metallb.io/v1beta1', kind: 'IPAddressPool', plural: 'ipaddresspools' };
    await expect(client.list(unknown)).rejects.toThrow(/the CRD for IPAddressPool .* is not installed/);
    const powerless = clientFor(cluster.writeKubeconfig(cluster.poolsyncToken));
    await expect(powerless.list(maps)).rejects.toThrow(/grant "list" on "configmaps"/);
    const nowhere = clientFor(cluster.writeKubeconfig('x', `https://me:s3cret@127.0.0.1:${await freePort()}`));
    await expect(nowhere.list(maps)).rejects.toThrow(/from https:\/\/127.*ECONNREFUSED.*check that the cluster is up/);
  });

  test("a webhook's refusal is passed on as it is", async () => {
    const { client, proxy, namespace, create } = await setup();
    const message = 'admission webhook "pools" denied the request:\nranges overlap';
    proxy.inject(isWrite, (response) => response.writeHead(403).end(JSON.stringify({ message })));
    await expect(client.write(create('a'))).rejects.toMatchObject({
      message: `cannot create ConfigMap ${namespace}/a: ${message.replace('\n', ' ')}`,
    });
  });

  test('an expired page token starts the list over, a limited number of times', async () => {
    const { client, proxy, maps, put } = await setup({ pageSize: 2 });
    for (const name of 'abcde') await put(name);
    proxy.inject(({ url }) => url.searchParams.has('continue'), refuse(410));
    expect(await client.list(maps)).toEqual(['a=1', 'b=1', 'c=1', 'd=1', 'e=1']);
    proxy.inject(({ url }) => url.searchParams.has('continue'), refuse(410), Infinity);
    await expect(client.list(maps)).rejects.toMatchObject({ status: 410 });
  });

  test.for([429, 503])(
    'a read that meets %i waits as the server asks, beyond its deadline, ten times',
    async (code) => {
      const { client, proxy } = await setup({ deadlineMs: 900 });
      proxy.inject(isAny, refuse(code, { 'Retry-After': code === 429 ? '4' : '1' }));
      const began = performance.now();
      expect(await client.get(DEFAULT)).toMatchObject(found);
      expect(performance.now() - began).toBeGreaterThan(code === 429 ? 3990 : 990);
      proxy.inject(isAny, refuse(code, { 'Retry-After': '0' }), 11);
      await expect(client.get(DEFAULT)).rejects.toMatchObject({ status: code });
      expect(proxy.seen).toHaveLength(13);
    },
  );

  test('a write is sent again only after a short 429', async () => {
    const { client, proxy, create } = await setup();
    proxy.inject(isAny, refuse(429, { 'Retry-After': '0' }));
    await client.write(create('a'));
    proxy.inject(isAny, refuse(429, { 'Retry-After': '30' }));
    await expect(client.write(create('b'))).rejects.toMatchObject({ status: 429, retryAfterMs: 30_000 });
    proxy.inject(isAny, refuse(503, { 'Retry-After': '0' }));
    await expect(client.write(create('b'))).rejects.toMatchObject({ status: 503 });
    expect(proxy.seen).toHaveLength(4);
  });

  test('when a kept connection closes, a read is repeated and a write is not', async () => {
    const { client, proxy, maps, create } = await setup();
    await client.get(DEFAULT);
    proxy.inject(isAny, reset);
    expect(await client.get(DEFAULT)).toMatchObject(found);
    proxy.inject(isWrite, loseReply);
    await expect(client.write(create('a'))).rejects.toMatchObject({ status: undefined });
    expect(proxy.seen.filter(isWrite)).toHaveLength(1);
    expect(await client.list(maps)).toEqual(['a=1']);
  });

  test('the deadline covers headers and body, and an aborted write is not sent', async () => {
    const { client, proxy, create } = await setup({ deadlineMs: 300 });
    proxy.inject(isAny, hang);
    await expect(client.get(DEFAULT)).rejects.toThrow(/timed out after 0.3 s/);
    proxy.inject(isAny, (response) => response.write('{'));
    await expect(client.get(DEFAULT)).rejects.toThrow(/timed out after 0.3 s/);
    await expect(client.write(create('a'), AbortSignal.abort())).rejects.toThrow(/cancelled/);
    expect(proxy.seen.filter(isWrite)).toEqual([]);
  });
});
