import { expect, test } from 'vitest';
import { proxyFor } from '../../src/kube/proxy.ts';

const HTTPS_PROXY = 'http://proxy.example:3128';
const login = (server: string, cluster = {}) => ({ context: 'test', cluster: { server, ...cluster }, user: {} });

test.each([
  ['api.corp.example', '', true],
  ['api.corp.example', '*', false],
  ['api.corp.example', 'other.example, CORP.example', false],
  ['api.corp.example', '*.corp.example', false],
  ['corp.example', '.corp.example', true],
  ['mycorp.example', 'corp.example', true],
  ['corp.example', 'corp.example:443', false],
  ['corp.example:6443', 'corp.example:443', true],
  ['192.0.2.7:6443', '192.0.2.0/24', false],
  ['192.0.2.7:6443', '198.51.100.0/24,2.7', true],
  ['[2001:db8::7]', '2001:db8:0::7', false],
  ['[2001:db8::7]:6443', '[2001:db8::7]:6443', false],
  ['localhost:6443', '', false],
  ['127.0.0.2:6443', '', false],
  ['[::1]:6443', '', false],
])('%s with NO_PROXY="%s" goes through the proxy: %s', (host, NO_PROXY, isProxied) => {
  expect(proxyFor(login(`https://${host}`), { HTTPS_PROXY, NO_PROXY })?.origin).toBe(
    isProxied ? HTTPS_PROXY : undefined,
  );
});

test("a pod's proxy is for its providers, and not for its API server", () => {
  expect(proxyFor({ ...login('https://192.0.2.1'), context: undefined }, { HTTPS_PROXY })).toBeUndefined();
});

test('a proxy that is no URL is named, but not quoted', () => {
  expect(() => proxyFor(login('https://api.example'), { HTTPS_PROXY: 'ftp://me:s3cret@x' })).toThrow(
    /^HTTPS_PROXY is no proxy's URL(?!.*s3cret)/,
  );
});
