// What happens in the demo. Every address and block that it prints is read back from the cluster.
import assert from 'node:assert/strict';
import type { Cluster } from '../support/cluster.ts';
import type { EquinixMetalSimulator } from '../support/providers/equinix-metal.ts';
import { allowGivingBack } from '../support/stable-addresses.ts';
import { eventually } from '../support/wait.ts';
import { createBoard } from './board.ts';
import { exampleConfig, examplePath, exampleText } from './examples.ts';
import { kubectl } from './kubectl.ts';

/** Three of the examples in one config, with a release that takes seconds instead of an hour. */
export function configFor(target: string, metal: EquinixMetalSimulator) {
  const examples = ['static', 'openstack', 'equinix-metal'].map(exampleConfig);
  const providers = Object.assign({}, ...examples.map((example) => example.providers));
  providers.metal.baseURL = metal.url;
  const [lan, internal, paid] = examples.map(({ pools }) => pools[0]);
  // kube-vip chooses a pool by namespace, and Cilium by a selector. Neither has MetalLB's settings.
  const forNamespace = (name: string, { provider, keep, maxAddresses }: typeof lan) => {
    return { name, provider, keep, maxAddresses };
  };
  const selecting = (namespace: string, pool: typeof lan) => {
    const matchLabels = { 'io.kubernetes.service.namespace': namespace };
    return { ...forNamespace(pool.name, pool), serviceSelector: { matchLabels } };
  };
  const pools = {
    metallb: [lan, internal, paid],
    'kube-vip': [forNamespace('default', lan), forNamespace('openstack', internal), forNamespace('global', paid)],
    cilium: [selecting('default', lan), selecting('openstack', internal), selecting('shop', paid)],
  }[target]!;
  pools[0].remember = '24h';
  pools[2].releaseAfter = '2s';
  return { providers, pools, releaseGrace: '1s' };
}

export async function play(cluster: Cluster, config: Record<string, unknown>, metal: EquinixMetalSimulator) {
  const board = createBoard();

  async function poolsync(args: string[]) {
    const { code, stdout, stderr } = await cluster.cli(args, { config });
    assert.equal(code, 0, stderr);
    return stdout;
  }
  const status = async () => JSON.parse(await poolsync(['status', '-o', 'json']));
  const apply = (manifests: string, namespace = 'default') =>
    kubectl(cluster, ['apply', '--namespace', namespace, '-f', '-'], manifests);
  async function showOnceServed(...services: string[]) {
    for (const name of services) await cluster.waitForAddresses(name);
    board.show(await status());
  }
  const reservations = () => `Reservations at Equinix Metal: ${metal.blocks().length}`;

  board.step('A Service appears. There is no pool yet, so poolsync makes one from a static range.');
  await apply(exampleText('static/service.yaml'));
  await showOnceServed('web');

  board.step('Four more appear. Three fit, and the pool grows for the last.');
  const more = ['api', 'db', 'git', 'mail'];
  for (const name of more) {
    await cluster.createService(name);
    await cluster.waitForAddresses(name);
  }
  await showOnceServed();

  board.step('The last is deleted, another comes, and the last is installed again. Its address has waited.');
  await allowGivingBack(cluster);
  await cluster.deleteService('mail');
  await eventually(async () =>
    assert(
      (await cluster.events()).some(({ reason }) => reason === 'Narrowed'),
      'not narrowed',
    ),
  );
  await cluster.createService('chat');
  await showOnceServed('chat');
  await cluster.createService('mail');
  const isReturned = ({ reason }: { reason: string }) => reason === 'AddressReturned';
  board.note(await eventually(async () => (await cluster.events('mail')).find(isReturned).message));

  board.step('Two Services share a fixed address, on ports 5000 and 9292. That one address is all they take.');
  await cluster.createNamespace('openstack');
  const manifests = Object.entries({ keystone: 5000, glance: 9292 }).map(([name, port]) => {
    const flags = `--name ${name} --port ${port} --selector service=${name} --target ${cluster.target}`;
    return poolsync(['expose', examplePath(`openstack/${name}.yaml`), ...flags.split(' ')]);
  });
  await apply((await Promise.all(manifests)).join(''), 'openstack');
  await showOnceServed('openstack/keystone-internal', 'openstack/glance-internal');

  board.step('A Service needs a public address. poolsync orders a block from Equinix Metal.');
  await cluster.createNamespace('shop');
  await apply(exampleText('equinix-metal/service.yaml'), 'shop');
  await showOnceServed('shop/shop');
  board.note(reservations());

  if (cluster.target !== 'kube-vip') {
    board.step('A Service asks for an address that cannot be had. Nothing is ordered, and an Event says why.');
    await cluster.createService('typo', { spec: { loadBalancerIP: '192.168.7.230' } });
    board.note(await eventually(async () => (await cluster.events('typo'))[0].message));
  }

  board.step('The shop is deleted. Its block goes back once idle: after an hour by default, seconds here.');
  await cluster.deleteService('shop/shop');
  await eventually(async () =>
    assert(
      (await cluster.events()).some(({ reason }) => reason === 'Released'),
      'not released',
    ),
  );
  await showOnceServed();
  board.note(reservations());
}
