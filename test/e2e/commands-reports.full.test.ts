import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };
import type { Json } from '../support/api.ts';
import { runPoolsync } from '../support/poolsync.ts';
import { useCommands } from './commands-fixture.ts';

const it = useCommands();
const PUBLIC = { name: 'public', provider: 'metal' };
const NO_KEY = { METAL_API_KEY: undefined };

const createServices = (count: number) =>
  Promise.all(Array.from({ length: count }, (_, index) => it.cluster.createService(`web-${index}`)));
const finding = (status: string, check: string, message: string, fix: string) => ({
  status,
  check,
  message: expect.stringContaining(message),
  fix: expect.stringContaining(fix),
});

describe('plan and run --dry-run', () => {
  test('write nothing, and name the orders that run then places', async () => {
    await createServices(11);
    const config = it.config([PUBLIC]);
    const plan = await it.json(['plan'], config);
    const dryRun = await it.cli(['run', '--dry-run', '--once'], config);
    expect([plan.code, dryRun.code]).toEqual([0, 0]);
    expect([await it.cluster.writes({ leases: true }), it.providerWrites()]).toEqual([[], []]);
    for (const { subject } of plan.actions) expect(dryRun.stdout).toContain(`would order ${subject}`);

    await it.settle(config);
    const sizes = plan.actions.map(({ subject }: Json) => parseInt(subject));
    expect(sizes).toEqual([8, 4]);
    expect(
      it.metal
        .blocks()
        .map(({ size }) => size)
        .sort(),
    ).toEqual(sizes.sort());
    expect((await it.json(['plan'], config)).actions).toEqual([]);
  });

  test('plan exits 1 when a provider does not answer, and 2 without a key', async () => {
    const config = it.config([{ ...PUBLIC, minFree: 1 }]);
    expect(await it.json(['plan'], config, { METAL_API_KEY: 'wrong' })).toMatchObject({
      code: 1,
      actions: [],
      stderr: expect.stringContaining('incomplete'),
    });
    expect(await it.cli(['plan'], config, NO_KEY)).toMatchObject({ code: 2, stdout: '' });
  });
});

describe('status', () => {
  test('shows use, holders, cost and the time until release, without credentials or colour', async () => {
    await it.settle(it.config([{ ...PUBLIC, minFree: 8, maxBlockSize: 4 }]));
    await it.cluster.createService('web');
    const [address] = await it.cluster.waitForAddresses('web');
    const config = it.config([PUBLIC]);
    await it.settle(config);
    const asked = it.metal.requests.length;

    const { code, stdout } = await it.cli(['status'], config, { ...NO_KEY, FORCE_COLOR: '1' });
    expect(code).toBe(0);
    expect(stdout).toContain('No controller is running');
    expect(stdout).toContain('Pool public (provider metal, 28.80 a month)');
    expect(stdout).toMatch(/█+░+ 1 of 8 used/);
    expect(stdout).toMatch(/published +- +default\/web/);
    expect(stdout).toMatch(/idle +in 59m/);
    expect(stdout).not.toContain('\u001b');
    const { pools } = await it.json(['status'], config, NO_KEY);
    expect(pools[0].blocks.flatMap(({ holders }: Json) => holders)).toEqual([{ service: 'default/web', address }]);
    expect(it.metal.requests).toHaveLength(asked);
  });

  test("tells of a provider's refusal, whether or not a Service waits", async () => {
    it.metal.controls.outOfStock = true;
    const config = it.config([{ ...PUBLIC, minFree: 1 }]);
    await it.settle(config);
    const refusal = { cause: 'ProviderExhausted', message: expect.stringContaining('Not enough addresses') };
    expect((await it.json(['status'], config, NO_KEY)).problems).toMatchObject([refusal]);
    await it.cluster.createService('web');
    await it.settle(config);
    expect((await it.json(['status'], config, NO_KEY)).waiting).toMatchObject([{ service: 'default/web', ...refusal }]);
  });

  test('forgets the refusal once the pool is removed', async () => {
    it.metal.controls.outOfStock = true;
    await it.settle(it.config([{ ...PUBLIC, minFree: 1 }]));
    await it.settle(it.config());
    expect(await it.json(['status'], it.config(), NO_KEY)).toMatchObject({ pools: [], problems: [] });
  });

  test('tells of blocks whose provider has been removed', async () => {
    await it.settle(it.config([{ ...PUBLIC, minFree: 1 }]));
    const config = { providers: { lan: { ranges: '192.0.2.0/24' } }, pools: [{ ...PUBLIC, provider: 'lan' }] };
    expect((await it.json(['status'], config, NO_KEY)).problems).toMatchObject([{ cause: 'ProviderMissing' }]);
  });

  test('finds its config in a ConfigMap or POOLSYNC_CONFIG, and its cluster by --context', async () => {
    await it.cluster.setConfigMap({ 'config.yaml': stringify(it.config([PUBLIC])) }, { name: 'poolsync' });
    const original = parse(readFileSync(it.cluster.poolsyncKubeconfig, 'utf8'));
    const KUBECONFIG = join(it.cluster.dir, 'no-current-context');
    writeFileSync(KUBECONFIG, stringify({ ...original, 'current-context': '' }));
    const source = 'configmap:metallb-system/poolsync';
    const context = ['--context', original['current-context']];
    const [byFlag, byVariable, unchosen] = await Promise.all([
      runPoolsync(['--config', source, 'status', ...context], { env: { KUBECONFIG } }),
      runPoolsync(['status', ...context], { env: { KUBECONFIG, POOLSYNC_CONFIG: source } }),
      runPoolsync(['status', '--config', source], { env: { KUBECONFIG } }),
    ]);
    for (const { stdout } of [byFlag, byVariable]) expect(stdout).toContain('Pool public');
    expect(unchosen).toMatchObject({ code: 2, stderr: expect.stringContaining('--context') });
    const validate = ['validate', '--config', source, '--kubeconfig', it.cluster.poolsyncKubeconfig];
    expect(await runPoolsync(validate, { env: { KUBECONFIG } })).toMatchObject({ code: 0 });
  });
});

describe('doctor', () => {
  test('passes a sound installation, and skips what its ServiceAccount may not see', async () => {
    const own = await it.json(['doctor'], it.config([PUBLIC]));
    expect(own.checks.filter(({ status }: Json) => status === 'warning' || status === 'failed')).toEqual([]);
    expect(own.checks).toContainEqual(finding('skipped', 'metallb', 'cannot list deployments', 'as a user who may'));
    const admin = await it.json(['doctor'], it.config([PUBLIC]), {}, 'admin');
    expect(admin).toMatchObject({ code: 0, summary: { skipped: 0 } });
    expect(admin.checks.map(({ message }: Json) => message)).toContain(
      'ServiceAccount metallb-system/poolsync has every right that `run` needs.',
    );
    const requests = await it.cluster.requests();
    expect(requests.filter(({ resource, code }) => resource === 'statefulsets' && code === 403)).toEqual([]);
    expect((await it.cluster.writes()).filter(({ resource }) => resource !== 'subjectaccessreviews')).toEqual([]);
  });

  test('names five mistakes, each with its fix', async () => {
    const { cluster } = it;
    const config = it.config([{ name: 'capped', provider: 'lan', maxAddresses: 0 }, PUBLIC]);
    const from = (pool: string) => ({ annotations: { 'metallb.io/address-pool': pool } });
    await cluster.createPool('mine', ['203.0.113.0/30'], {
      annotations: { 'poolsync.io/provider': 'lan', 'poolsync.io/minfree': '2' },
    });
    await cluster.createService('one-too-many', from('capped'));
    await cluster.createService('fixed', { ...from('public'), spec: { loadBalancerIP: '198.51.100.7' } });
    await cluster.api.apply({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: 'default', name: 'bare' },
    });

    const { code, checks } = await it.json(
      ['doctor', '--as', 'default/bare'],
      config,
      { METAL_API_KEY: 'wrong' },
      'admin',
    );
    expect(code).toBe(1);
    for (const expected of [
      finding('failed', 'providers', 'METAL_API_KEY', 'valid key'),
      finding(
        'failed',
        'rights',
        'default/bare may not list, watch services',
        'resources: [services], verbs: [list, watch]',
      ),
      finding('failed', 'pools', 'write it as "poolsync.io/min-free"', 'Correct the annotation'),
      finding('warning', 'services', 'default/one-too-many', 'Raise maxAddresses'),
      finding('warning', 'services', '198.51.100.7', 'Choose another address'),
    ])
      expect(checks).toContainEqual(expected);

    const status = await it.json(['status'], config, NO_KEY);
    expect(status.waiting.map(({ service }: Json) => service)).toEqual(['default/fixed', 'default/one-too-many']);
    expect(status.problems).toMatchObject([{ cause: 'BadAnnotation' }]);

    const bare = await it.json(['doctor'], config, { KUBECONFIG: await cluster.kubeconfigFor('default', 'bare') });
    expect(bare.checks).toContainEqual(finding('failed', 'rights', 'may not create, get, patch events', 'ClusterRole'));
    expect(bare.checks).toContainEqual(finding('skipped', 'pools', 'Not checked', 'as a user who may'));
  });

  test("finds the traps around MetalLB, and warns of Equinix Metal's max_prefix", async () => {
    const { cluster } = it;
    const config = it.config([PUBLIC]);
    await createServices(11);
    await it.settle(config);
    for (let index = 0; index < 11; index++) await cluster.waitForAddresses(`web-${index}`);
    await cluster.setConfigMap({ 'ledger.json': '{' }, { name: 'poolsync-ledger' });
    await cluster.createPool('default.old', ['127.0.0.1/32'], { labels: { 'cloud-provider': 'equinix-metal' } });
    const left = it.metal.seed({
      size: 1,
      tags: ['usage=cloud-provider-equinix-metal-auto', `cluster=${it.clusterId}`],
    });
    const workloads = [
      ['Deployment', 'metallb-system', 'controller', 'quay.io/metallb/controller:v0.13.12'],
      ['DaemonSet', 'kube-system', 'svclb-traefik', 'rancher/klipper-lb:v0.4.9'],
    ].map(([kind, namespace, name, image]) => ({
      apiVersion: 'apps/v1',
      kind,
      metadata: { namespace, name },
      spec: {
        selector: { matchLabels: { name } },
        template: { metadata: { labels: { name } }, spec: { containers: [{ name, image }] } },
      },
    }));
    await cluster.api.apply(...workloads);

    const { checks } = await it.json(['doctor'], config, {}, 'admin');
    for (const expected of [
      finding('warning', 'providers', 'Services hold 11 addresses', 'max_prefix'),
      finding('failed', 'metallb', '0.13.12', 'Upgrade'),
      finding('failed', 'servicelb', 'svclb-traefik', '--disable=servicelb'),
      finding('failed', 'api-server-address', '127.0.0.1 lies in pool default.old', 'Take it out'),
      finding('failed', 'ledger', 'corrupt', 'delete it'),
      finding('warning', 'advertisements', 'default.old', 'L2Advertisement'),
      finding('warning', 'cpem', 'default.old', 'Delete each'),
      finding('warning', 'cpem', left.cidr!, 'adoptTags'),
    ])
      expect(checks).toContainEqual(expected);
  });

  test('checks the providers without a cluster', async () => {
    const { code, checks } = await it.json(['doctor'], it.config([PUBLIC]), { KUBECONFIG: undefined });
    expect(code).toBe(1);
    expect(checks.map(({ check, status }: Json) => `${check} ${status}`)).toEqual([
      'config ok',
      'kubernetes failed',
      'providers ok',
      'providers ok',
      'pools skipped',
    ]);
  });
});

describe('the command line', () => {
  test('has a version, and help with examples', async () => {
    expect(await runPoolsync(['--version'])).toMatchObject({ code: 0, stdout: `${packageJson.version}\n` });
    const commands = ['', 'plan', 'status', 'doctor', 'blocks list', 'blocks release', 'blocks take-over'];
    const helps = await Promise.all(commands.map((command) => runPoolsync(`${command} --help`.trim().split(' '))));
    for (const help of helps) expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('Examples:') });
  });

  test.each([
    [['status', '-o', 'yaml'], 'table, json'],
    [['run', '--log-level', 'loud'], 'debug, info, warn, error'],
    [['doctor', '--as', 'poolsync'], 'NAMESPACE/NAME'],
    [['blocks', 'release'], 'say what to release'],
    [['blocks', 'release', '--cluster-id', ''], 'blocks list --all'],
    [['blocks', 'release', '--leftover', '--grace', '90'], 'with a unit'],
    [['blocks', 'release', '203.0.113.0/30'], 'no known block'],
  ])('%j is bad usage', async (args, message) => {
    expect(await it.cli(args, it.config())).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
