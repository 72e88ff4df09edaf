// One rule for every provider's credential.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readConfig } from '../../src/config/config.ts';
import { PROVIDER_TYPES } from '../../src/providers/registry.ts';
import { failureOf, signal } from '../providers/contract.ts';
import { serve } from '../support/providers/loopback.ts';

const PNAP = { type: 'phoenixnap', location: 'PHX', publicNetworkID: 'n' };
const AT: Record<string, (url: string) => object> = {
  'equinix-metal': (baseURL) => ({ type: 'equinix-metal', projectID: 'p', metro: 'da', baseURL }),
  'hetzner-cloud': (baseURL) => ({ type: 'hetzner-cloud', project: 'p', location: 'fsn1', baseURL }),
  netbox: (url) => ({ type: 'netbox', parents: '192.0.2.0/24', url }),
  phoenixnap: (url) => ({ ...PNAP, baseURL: url, tokenURL: url }),
  webhook: (url) => ({ type: 'webhook', url }),
};
const VARIABLES = ['METAL_API_KEY', 'HCLOUD_TOKEN', 'NETBOX_TOKEN', 'PNAP_CLIENT_ID', 'PNAP_CLIENT_SECRET'];
const ENV = Object.fromEntries([...VARIABLES, 'WEBHOOK_TOKEN'].map((name) => [name, 's3cret']));
const read = (providers: object, env = ENV) => readConfig({ providers }, 'test', env);

test('every provider with an API is tried', () => {
  expect([...Object.keys(AT), 'static'].sort()).toEqual(PROVIDER_TYPES.map(({ type }) => type).sort());
});

describe.for(Object.entries(AT))('the credential of %s', ([, at]) => {
  test.for(['http://api.invalid', 'http://192.0.2.1', 'http://127.0.0.1.example', 'http://localhost.example'])(
    'goes to %s only if the config says so',
    (url) => {
      expect(() => read({ a: at(url) })).toThrow(/providers.a: .*in the clear.*allowCleartextToken/);
      read({ a: { ...at(url), allowCleartextToken: true } });
    },
  );

  test.for(['https://api.invalid', 'http://127.0.0.2:1', 'http://LOCALHOST:1', 'http://[::1]:1'])(
    'may go to %s',
    (url) => expect(read({ a: at(url) }).providers.size).toBe(1),
  );

  test('goes from a variable to one endpoint', () => {
    const [a, b] = [at('https://api.invalid/a'), at('https://api.invalid/b')];
    expect(() => read({ a, b })).toThrow(/providers.b: \w+ is sent to provider a already.*its own \w+File/);
    read({ a, b: a });
    read({ a, b }, {});
  });

  // 0.0.0.0 leads to the test's own server too, but does not count as loopback.
  test.for(['127.0.0.1', '0.0.0.0'])('passes no proxy in the clear on its way to %s', async (host) => {
    const reached: string[] = [];
    const [proxy, server] = await Promise.all(
      ['proxy', 'server'].map((name) => serve((_, response) => (reached.push(name), response.writeHead(401).end()))),
    );
    vi.stubEnv('http_proxy', proxy!.url).stubEnv('no_proxy', '').stubEnv('NO_PROXY', '');
    onTestFinished(async () => void (vi.unstubAllEnvs(), await proxy!.stop(), await server!.stop()));
    const { providers } = read({ a: { ...at(server!.url.replace('127.0.0.1', host)), allowCleartextToken: true } });
    await failureOf(providers.get('a')!.api!.list([], signal));
    expect(new Set(reached)).toEqual(new Set(['server']));
  });
});

test("phoenixNAP's login is held to the rule on its own", () => {
  expect(() => read({ a: { ...PNAP, tokenURL: 'http://api.invalid' } }, {})).toThrow('in the clear');
});

test('a plug-in needs TLS only for a token, and two may each have a file', () => {
  const [a, b] = [AT.webhook!('http://a.invalid'), AT.webhook!('https://b.invalid')];
  read({ a }, { WEBHOOK_TOKEN: ' ' });
  expect(() => read({ a: { ...a, tokenFile: 'f' } }, {})).toThrow('in the clear');
  read({ a: AT.webhook!('https://a.invalid'), b: { ...b, tokenFile: 'f' } });
});
