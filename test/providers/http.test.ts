import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import * as z from 'zod';
import { HttpClient, type HttpOptions, path } from '../../src/providers/http.ts';
import { startConnectProxy } from '../support/connect-proxy.ts';
import { serve } from '../support/providers/loopback.ts';
import { makeCertificate } from '../support/providers/tls.ts';
import { failureOf, signal } from './contract.ts';

const SECRET = 'hush/hush+0123456789';

function caller(baseURL: string, options: Partial<HttpOptions> = {}) {
  const authorize = () => ({ headers: { 'X-Key': SECRET }, secrets: [SECRET], origin: 'THE_KEY' });
  const client = new HttpClient({ name: 'Example', baseURL, authorize, ...options });
  return (method: 'GET' | 'POST' | 'DELETE', stop = signal) =>
    client.call({ method, path: '/things', reply: z.object({ id: z.string() }) }, stop);
}

async function against(answer: (response: ServerResponse, count: number) => unknown, options?: Partial<HttpOptions>) {
  const requests: IncomingMessage[] = [];
  const server = await serve((request, response) => answer(response, requests.push(request)));
  onTestFinished(server.stop);
  return { call: caller(server.url, options), requests };
}

test.each([
  ['GET', 500, 'unavailable', 3],
  ['GET', 429, 'unavailable', 1],
  ['GET', 404, 'refused', 1],
  ['GET', 401, 'credentials', 1],
  ['GET', 302, 'refused', 1],
  ['GET', 200, 'unavailable', 1],
  ['POST', 201, 'unclear', 1],
  ['POST', 303, 'unclear', 1],
  ['POST', 307, 'refused', 1],
  ['POST', 403, 'credentials', 1],
  ['POST', 408, 'unclear', 1],
  ['POST', 422, 'refused', 1],
  ['POST', 429, 'unavailable', 1],
  ['POST', 503, 'unclear', 1],
  ['DELETE', 500, 'unclear', 1],
] as const)('%s answered by a %d page is %s after %d requests', async (method, status, fault, count) => {
  const { call, requests } = await against((response) => response.writeHead(status, { Location: '/' }).end('<html>'));
  expect((await failureOf(call(method))).fault).toBe(fault);
  expect(requests).toHaveLength(count);
});

test('a read survives a cut connection and a 502, and connections are reused', async () => {
  const { call, requests } = await against((response, count) =>
    count === 1 ? response.destroy() : response.writeHead(count === 2 ? 502 : 200).end('\uFEFF{"id":"a"}'),
  );
  expect(await call('GET')).toEqual({ id: 'a' });
  await call('POST');
  expect(new Set(requests.slice(1).map(({ socket }) => socket)).size).toBe(1);
});

test.each([
  ['7', 7000, 7000],
  [new Date(Date.now() + 600_000).toUTCString(), 300_000, 600_000],
  [new Date(0).toUTCString(), 0, 0],
  ['999999999', 3_600_000, 3_600_000],
])('Retry-After is passed on, not retried (%#)', async (header, least, most) => {
  const { call, requests } = await against((response) => response.writeHead(503, { 'Retry-After': header }).end());
  const { retryAfterMs } = await failureOf(call('GET'));
  expect(retryAfterMs).toBeGreaterThanOrEqual(least);
  expect(retryAfterMs).toBeLessThanOrEqual(most);
  expect(requests).toHaveLength(1);
});

test.each([
  [{ errors: ['one', 'two\nlines'] }, 'one; two lines'],
  [{ message: 'bad', validationErrors: ['size'] }, 'bad; size'],
  [[{ prefix: ['duplicate'] }], 'prefix: duplicate'],
  [{ error: `no ${SECRET} or ${encodeURIComponent(SECRET)}` }, 'no [hidden] or [hidden]'],
  [{ detail: 'x'.repeat(195) + SECRET }, `${'x'.repeat(195)}[hidd...`],
])("the provider's message is one short line with no credential (%#)", async (body, said) => {
  const { call } = await against((response) => response.writeHead(400).end(JSON.stringify(body).replace('/', '\\/')));
  expect((await failureOf(call('POST'))).message).toBe(`Example: POST /things answered 400: ${said}`);
});

test.each([
  ['never starts', () => {}],
  ['never ends', (response: ServerResponse) => response.writeHead(201).write('{')],
])('a reply that %s meets the deadline', async (_, answer) => {
  const { call } = await against(answer, { deadlineMs: 100 });
  expect(await failureOf(call('POST'))).toMatchObject({ fault: 'unclear', message: expect.stringContaining('0.1 s') });
  expect((await failureOf(call('GET'))).fault).toBe('unavailable');
});

test('a reply that is cut short is unclear', async () => {
  const { call } = await against((response) => response.writeHead(201).write('{', () => response.destroy()));
  expect((await failureOf(call('POST'))).fault).toBe('unclear');
});

test('a reply past the size limit is refused, however well it packs', async () => {
  const packed = gzipSync(`{"id":"${'a'.repeat(33 * 2 ** 20)}"}`);
  const { call } = await against((response) => response.writeHead(201, { 'Content-Encoding': 'gzip' }).end(packed));
  expect((await failureOf(call('POST'))).fault).toBe('unclear');
});

test('an abort ends the retries', async () => {
  const stop = new AbortController();
  const { call, requests } = await against((response) => response.writeHead(500).end(() => stop.abort()));
  expect((await failureOf(call('GET', stop.signal))).fault).toBe('unavailable');
  expect(requests).toHaveLength(1);
});

test('a private CA is trusted only when given, and only a failed handshake proves that nothing was sent', async () => {
  const { key, cert } = await makeCertificate('127.0.0.1');
  let count = 0;
  const server = createServer({ key, cert }, (_, response) =>
    ++count > 1 ? response.destroy() : response.end('{"id":"a"}'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  expect((await failureOf(caller(url)('POST'))).fault).toBe('unavailable');
  const trusting = caller(url, { ca: () => cert });
  expect(await trusting('POST')).toEqual({ id: 'a' });
  expect((await failureOf(trusting('POST'))).fault).toBe('unclear');
});

async function useProxy(...behaviour: Parameters<typeof startConnectProxy>) {
  const proxy = await startConnectProxy(...behaviour);
  vi.stubEnv('https_proxy', proxy.url).stubEnv('no_proxy', '').stubEnv('NO_PROXY', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  return proxy;
}

test.each([
  [403, 'the proxy answered 403'],
  [404, 'the proxy answered 404'],
  [407, 'the proxy answered 407'],
  [503, 'the proxy answered 503'],
  [204, 'the proxy answered 204'],
  ['hang', 'no reply within'],
] as const)("an order for which a proxy's tunnel gives %s was never sent", async (behaviour, cause) => {
  await useProxy(behaviour);
  const deadlineMs = behaviour === 'hang' ? 100 : undefined;
  const error = await failureOf(caller('https://api.invalid', { deadlineMs })('POST'));
  expect(error).toMatchObject({ fault: 'unavailable', message: expect.stringContaining(cause) });
  // With a status, an adapter would take a 404 for a block that is gone.
  expect(error).not.toHaveProperty('status');
});

test("through a tunnel, the provider's own 403 and 503 keep their meaning", async () => {
  const { key, cert } = await makeCertificate('api.invalid');
  const statuses = [403, 503];
  const server = createServer({ key, cert }, (_, response) => response.writeHead(statuses.shift()!).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxy = await useProxy(url);
  const call = caller('https://api.invalid', { ca: () => cert });
  expect((await failureOf(call('POST'))).fault).toBe('credentials');
  expect((await failureOf(call('POST'))).fault).toBe('unclear');
  expect(proxy.asked).toContain('api.invalid:443');
});

test('a value stays within its path segment', () => {
  expect(path`/ips/${'../a?b#c'}/tags`).toBe('/ips/..%2Fa%3Fb%23c/tags');
});
