import { describe, expect, test } from 'vitest';
import { readAnnotations } from '../../src/config/annotations.ts';
import { impliedDocument, readConfig } from '../../src/config/config.ts';
import { readConfigFile } from '../../src/config/file.ts';
import { UsageError } from '../../src/core/errors.ts';

const read = (text: string, environment = {}) => readConfigFile(text, 'poolsync.yaml', environment);
const LAN = 'providers: {lan: {ranges: [192.0.2.0/24]}}\n';
const withPool = (settings: string) => `${LAN}pools: [{name: a, provider: lan, ${settings}}]`;

test('the defaults', () => {
  expect(read('')).toMatchObject({
    target: { type: 'metallb', namespace: 'metallb-system' },
    releaseGrace: 120_000,
    orderWindow: 120_000,
    resync: '*/5 * * * *',
    leaderElection: true,
    listen: { host: undefined, port: 9150 },
  });
  expect(read('target: {type: kube-vip}').target.namespace).toBe('kube-system');
});

test("with no config, CPEM's variables define a provider", () => {
  const environment = { METAL_API_KEY: 'key', METAL_PROJECT_ID: 'project', METAL_METRO_NAME: 'da' };
  expect([...readConfig(impliedDocument(environment), '', environment).providers.keys()]).toEqual(['equinix-metal']);
  expect(readConfig(impliedDocument({}), '', {}).providers.size).toBe(0);
});

test('a file as people save and type it reads as the clean one', () => {
  const clean = read(withPool('minFree: 2, releaseAfter: 90m, advertise: bgp, paused: true, keep: [192.0.2.9]'));
  const typed = [
    '\uFEFF---',
    'target:',
    '  type: MetalLB ',
    'providers:',
    '  lan:',
    '    type: Static',
    '    ranges: " 192.0.2.0 - 192.0.2.255"',
    '    exclude:',
    'pools:',
    '- name: "a "',
    '  provider: lan',
    '  minFree: "2"',
    '  releaseAfter: 1H 30m',
    '  advertise: BGP',
    '  paused: Yes',
    '  keep: 192.0.2.9',
  ];
  const config = read(typed.join('\r\n'));
  expect(config.pools).toEqual(clean.pools);
  expect(config.providers).toEqual(clean.providers);
  expect(config.pools[0]!.releaseAfter).toBe(5_400_000);
});

describe('the config is found', () => {
  const plain = withPool('minFree: 2');
  const secret = 'apiVersion: v1\nkind: Secret\nstringData: {token: hunter2}';
  const configMap = (name: string, key: string, text: string) =>
    `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata:\n  ${key}: |\n${text.replace(/^/gm, '    ')}`;
  const ours = configMap('poolsync', 'config.yaml', plain);

  test.for([
    ['before a closing ---', `${plain}\n---\n`],
    ['beside a Secret', `${secret}\n---\n${plain}`],
    ['in its ConfigMap', ours],
    ['among other ConfigMaps', `${configMap('coredns', 'config.yaml', 'a: 1')}\n---\n${ours}\n---\n${secret}`],
    ['in a List', `apiVersion: v1\nkind: List\nitems:\n-\n${ours.replace(/^/gm, '  ')}`],
  ])('%s', ([, text]) => expect(read(text).pools).toEqual(read(plain).pools));

  test("and a mistake in a ConfigMap has the manifest's line", () => {
    expect(() => read(ours.replace('minFree', 'minfree'))).toThrow('write it as "minFree" (line 7)');
  });
});

test('a CIDR with host bits is refused, with both of its readings', () => {
  expect(() => read('providers:\n  lan: {ranges: [10.0.0.0/24, 192.168.1.240/24]}')).toThrow(
    /providers.lan.ranges\[1\]: .* 192.168.1.0\/24 .* 192.168.1.240-192.168.1.254 .line 2.$/,
  );
});

test('text that looks like a number stays as it was typed', () => {
  const { pools } = read(withPool('labels: {release: 1.10, agent: 007, size: 1e3}, minFree: 02, blockSize: 8.0'));
  expect(pools[0]).toMatchObject({ labels: { release: '1.10', agent: '007', size: '1e3' }, minFree: 2, blockSize: 8 });
});

describe('an error names the file, the key and the fix', () => {
  test.for([
    [withPool('minfree: 1'), 'pools[0]: unknown key "minfree": write it as "minFree"'],
    ['relaseGrace: 1m', 'unknown key "relaseGrace": use one of: target, providers, pools, releaseGrace'],
    [withPool('blockSize: 29'), 'pools[0].blockSize: must be a power of two'],
    [withPool('blockSize: 16, maxBlockSize: 8'), 'pools[0].blockSize: must be at most 8, which is maxBlockSize'],
    [withPool('minFree: -1'), 'pools[0].minFree: must be a whole number from 0'],
    [withPool('releaseAfter: 90'), 'pools[0].releaseAfter: "90" is not "never" or a duration with a unit'],
    [withPool('keep: [192.0.2.0/30]'), 'pools[0].keep[0]: "192.0.2.0/30" is not an IP address'],
    [withPool('adoptTags: [lb]'), 'pools[0].adoptTags: provider lan has no tags'],
    [withPool('advertisement: {peers: [a]}'), 'pools[0].advertisement: peers needs advertise: bgp'],
    [withPool('serviceAllocation: {namespaces: [a, a]}'), 'pools[0].serviceAllocation.namespaces: lists an item twice'],
    [
      `target: {type: kube-vip}\n${withPool('autoAssign: false')}`,
      'pools[0].autoAssign: only MetalLB has this setting',
    ],
    [`${LAN}pools: [{name: a, provider: LAN}]`, 'pools[0].provider: unknown provider "LAN": write it as "lan"'],
    [`${LAN}pools: [{provider: lan}]`, 'pools[0].name: is missing'],
    [`${LAN}pools: [{name: a, provider: lan}, {name: a, provider: lan}]`, 'pools[1].name: "a" is declared twice'],
    ['providers: {lan: {type: aws}}', 'providers.lan.type: unknown type "aws": use one of: static'],
    ['providers: {lan: {ranges: [10.0.0.0/33]}}', 'providers.lan.ranges[0]: "10.0.0.0/33" is not a CIDR'],
    ...[
      ['192.0.2.20-192.0.2.10', 'it runs backwards, so write 192.0.2.10-192.0.2.20'],
      ['192.0.2.10\u2013192.0.2.20', 'it has a typographic dash'],
      ['192.0.2.10-20', 'write its last address in full'],
      ['192.0.2.10-fd00::1', 'one end is IPv4 and the other IPv6'],
    ].map(([range, cause]) => [
      `providers: {lan: {ranges: [${range}]}}`,
      `providers.lan.ranges[0]: "${range}" is not a CIDR, a first-last range or an address: ${cause}`,
    ]),
    [']'.repeat(250_000), 'is not valid YAML: too many closing brackets at line 1'],
    [Array.from({ length: 30_000 }, (_, key) => `k${key}:`).join('\n'), 'has more than 55,000 keys, values'],
    [Array.from({ length: 1001 }, (_, key) => `k${key}:`).join('\n'), 'has a mapping of more than 1,000 keys'],
    ['apiVersion: v1\nkind: Secret', 'holds manifests, but no config'],
    ['orderWindow: 0s', 'orderWindow: must be longer than 0'],
    ['resync: often', 'resync: "often" is not a cron schedule'],
    ['resync: "0 0 30 2 *"', 'resync: "0 0 30 2 *" is not a cron schedule'],
    ['listen: ":99999"', 'listen: ":99999" is not an address such as'],
    ['pools: []\npools: []', 'is not valid YAML: Map keys must be unique at line 2'],
    ['```yaml\npools: []\n```', 'line 1 is a Markdown code fence'],
    ['a: 1\n---\nb: 2', 'holds several YAML documents'],
    ['# pasted\rtarget:\r  type:\u00a0kube-vip', 'line 3 holds a no-break space'],
    ['p\0o\0', 'is not UTF-8 text'],
    [`# ${'x'.repeat(300_000)}`, 'is larger than 256 KiB'],
    [`a: ${'['.repeat(100)}${']'.repeat(100)}`, 'is nested more than 32 levels deep'],
  ])('%#', ([text, message]) => {
    expect(() => read(text)).toThrow(UsageError);
    expect(() => read(text)).toThrow(`poolsync.yaml: ${message}`);
  });

  test('and never quotes a password', () => {
    for (const text of [
      'providers: {ipam: {type: netbox, url: "https://me:hunter2@host"}}',
      'token: "hunter2\n  x: [',
    ]) {
      expect(() => read(text)).toThrow(expect.objectContaining({ message: expect.not.stringContaining('hunter2') }));
    }
  });
});

describe('annotations', () => {
  test('are the same settings in kebab case', () => {
    const { settings, allowGitOps, errors } = readAnnotations({
      'poolsync.io/provider': 'lan',
      'poolsync.io/min-free': ' 2',
      'poolsync.io/release-after': 'Never',
      'poolsync.io/adopt-tags': 'a, b=c,',
      'poolsync.io/keep': '["192.0.2.1"]',
      'poolsync.io/advertisement': '{interfaces: [eth1]}',
      'poolsync.io/allow-gitops': 'True',
    });
    expect({ allowGitOps, errors }).toEqual({ allowGitOps: true, errors: [] });
    expect(settings).toEqual({
      provider: 'lan',
      minFree: 2,
      releaseAfter: Infinity,
      adoptTags: ['a', 'b=c'],
      keep: [0xc0000201n],
      advertisement: { interfaces: ['eth1'] },
    });
  });

  test('name each mistake', () => {
    expect(readAnnotations({ 'poolsync.io/minFree': '2', 'poolsync.io/paused': 'maybe' }).errors).toEqual([
      'unknown annotation "poolsync.io/minFree": write it as "poolsync.io/min-free"',
      'poolsync.io/paused: must be true or false',
    ]);
  });
});

test.for([
  ['{type: hetzner-cloud, project: p, location: fsn1}', 'bgp', 'l2'],
  ['{type: equinix-metal}', 'l2', 'bgp'],
])('%s with advertise: %s would buy what no packet reaches', ([provider, useless, useful]) => {
  const config = (advertise) => read(`providers: {p: ${provider}}\npools: [{name: a, provider: p, ${advertise}}]`);
  expect(() => config(`advertise: ${useless}`)).toThrow(new RegExp(`advertise: no packet would arrive.*${useful}`));
  for (const advertise of [`advertise: ${useful}`, 'advertise: none', '']) config(advertise);
});

test('a VLAN at Equinix Metal may be announced by layer 2', () => {
  read('providers: {p: {type: equinix-metal, vlan: 1000}}\npools: [{name: a, provider: p, advertise: l2}]');
});

test("a section with another type's keys is told that its type is missing", () => {
  expect(() => read('providers: {p: {url: "https://a.invalid", parents: [192.0.2.0/24]}}')).toThrow(
    /`type` is missing.*add type: netbox/,
  );
  expect(() => read('providers: {p: {rangse: [192.0.2.0/24]}}')).toThrow('unknown key "rangse"');
});
