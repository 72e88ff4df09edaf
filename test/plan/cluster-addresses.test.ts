// `static` gives no Service an address that the cluster, its network or another install uses.
import { describe, expect, test } from 'vitest';
import { NODES } from '../../src/kube/nodes.ts';
import { Store } from '../../src/kube/store.ts';
import type { Json } from '../support/api.ts';
import { Site } from './site.ts';

const LAN = { ranges: '172.17.0.192/28' };
const node = (name: string, address: string, more: Json = {}) => ({
  metadata: { name },
  status: {
    addresses: [
      { type: 'InternalIP', address },
      { type: 'Hostname', address: name },
    ],
    ...more,
  },
});
const kubeVip = (address: string) => ({
  containers: [
    {
      name: 'kube-vip',
      env: [
        { name: 'cp_enable', value: 'true' },
        { name: 'address', value: address },
      ],
    },
  ],
});
const hosts = (addresses: (string | undefined)[]) =>
  addresses.map((each) => Number(each?.split('.')[3])).sort((a, b) => a - b);

async function serveMany(site: Site, count: number, prefix = 'web') {
  const addresses: (string | undefined)[] = [];
  for (let index = 0; index < count; index++) addresses.push(await site.serve(`${prefix}-${index}`));
  return hosts(addresses);
}

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  test('a whole /24 gives neither .0 nor .255', async () => {
    const site = new Site(target);
    await site.configure({}, { ranges: '192.168.1.0/24', exclude: '192.168.1.4-192.168.1.251' });
    expect(await serveMany(site, 6)).toEqual([1, 2, 3, 252, 253, 254]);
    expect(await site.serve('seventh')).toBeUndefined();
    expect(site.problems).toContainEqual(expect.stringMatching(/^Exhausted/));
  });

  test("the addresses of a Node, the API server and kube-vip's control plane are skipped", async () => {
    const site = new Site(target);
    const system = { namespace: 'kube-system' };
    site.store.put('nodes', node('a', '172.17.0.193'));
    site.store.put('endpointslices', {
      metadata: { name: 'kubernetes' },
      endpoints: [{ addresses: ['172.17.0.198'] }],
    });
    site.store.put('pods', { metadata: { name: 'kube-vip-a', ...system }, spec: kubeVip('172.17.0.200') });
    const template = { spec: kubeVip('172.17.0.207') };
    site.store.put('daemonsets', { metadata: { name: 'kube-vip', ...system }, spec: { template } });
    await site.configure({}, LAN);
    expect(await serveMany(site, 12)).toEqual([192, 194, 195, 196, 197, 199, 201, 202, 203, 204, 205, 206]);
  });

  test('when Nodes come later, a holder stays, and an idle address leaves the pool until its Node has gone', async () => {
    const site = new Site(target);
    await site.configure({ maxAddresses: 4 }, LAN);
    expect(await site.serve('holder')).toBe('172.17.0.192');
    for (const host of [192, 193]) site.store.put('nodes', node(`node-${host}`, `172.17.0.${host}`));
    await site.pass(5);
    expect(await serveMany(site, 2)).toEqual([194, 195]);
    site.store.delete('nodes', 'node-193');
    expect([await site.serve('last'), site.addressOf('holder')]).toEqual(['172.17.0.193', '172.17.0.192']);
  });

  test("a Service that asks for a Node's address gets it", async () => {
    const site = new Site(target);
    site.store.put('nodes', node('only', '172.17.0.193'));
    await site.configure({}, LAN);
    expect(await site.serve('ingress', { ip: '172.17.0.193' })).toBe('172.17.0.193');
  });
});

test('a Service that shows an address that ends in .0 keeps it, and nobody gets it afterwards', async () => {
  const site = new Site('metallb');
  site.outages.set('allocator down', site.clock.now + 20_000);
  await site.serve('holder');
  site.store.merge('services', 'holder', { status: { loadBalancer: { ingress: [{ ip: '192.168.1.0' }] } } });
  await site.configure({}, { ranges: '192.168.1.0/24' });
  await site.pass(30);
  expect([site.addressOf('holder'), site.listed]).toEqual(['192.168.1.0', ['192.168.1.0/32']]);
  await site.remove('holder');
  expect(await site.serve('newcomer')).toBe('192.168.1.4');
});

test("a Node's status update is no change, unless its addresses or readiness are", () => {
  const store = new Store(NODES);
  let version = 0;
  const update = (address: string, status: string) => {
    const object: Json = node('a', address, { conditions: [{ type: 'Ready', status, lastHeartbeatTime: version }] });
    object.metadata.resourceVersion = String(++version);
    return store.event({ type: 'MODIFIED', object });
  };
  const changes = [
    update('10.0.0.1', 'True'),
    update('10.0.0.1', 'True'),
    update('10.0.0.2', 'True'),
    update('10.0.0.2', 'Unknown'),
  ];
  expect(changes).toEqual([true, false, true, true]);
});

test.for(['192.168.1.0', '192.168.1.255'])('a Service that asks for %s gets it', async (ip) => {
  const site = new Site('metallb');
  await site.configure({}, { ranges: '192.168.1.0/24' });
  expect([await site.serve('any'), await site.serve('fixed', { ip })]).toEqual(['192.168.1.1', ip]);
});
