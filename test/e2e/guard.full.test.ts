// A pool's manifest is written again, with the real kubectl, after poolsync has added to the pool.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { kubectl } from '../install/pod.ts';
import type { Json } from '../support/api.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { kustomize, objectsIn, repositoryPath } from '../support/manifests.ts';
import { entriesOf } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';

const CONFIG = { providers: { lan: { type: 'static', ranges: ['172.17.0.192/26', 'fd00:17::/64'] } } };
const OWN = '192.168.1.200-192.168.1.201';
const TERRAFORM = ['apply', '--server-side', '--force-conflicts', '--field-manager=Terraform'];
const REFUSAL = /Forbidden.*addresses that poolsync added.*172\.17\.0\.192/s;
const EIGHT = [...'abcdefgh'];

let cluster: Cluster;

function manifest(entries = [OWN], annotations: Json = { 'poolsync.io/provider': 'lan' }) {
  const { target, namespace } = cluster;
  if (target === 'metallb') {
    const metadata = { name: 'global', namespace, annotations };
    return { apiVersion: 'metallb.io/v1beta1', kind: 'IPAddressPool', metadata, spec: { addresses: entries } };
  }
  const metadata = { name: 'kubevip', namespace, annotations };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'range-global': entries.join() } };
}

function write(command: string[], object: Json = manifest()) {
  const file = join(cluster.dir, 'pool.yaml');
  writeFileSync(file, typeof object === 'string' ? object : stringify(object));
  return kubectl(cluster, [...command, '--validate=false', '-f', file]);
}

/** The API server takes a second to load a policy. */
const expectGuard = (object = manifest()) =>
  eventually(async () => {
    const path = `${await cluster.api.pathOf(object)}?dryRun=All`;
    const attempt = cluster.api.patch(path, { spec: object.spec, data: object.data });
    await expect(attempt).rejects.toMatchObject({ status: 403 });
  });

const installGuard = () =>
  cluster.api.apply(kustomize(cluster.kubectl, cluster.target).filter(({ kind }) => kind.startsWith('Validating')));

async function serve(names: string[]) {
  for (const name of names) await cluster.createService(name);
  return Promise.all(names.map((name) => cluster.waitForAddresses(name, { timeoutMs: 45_000 })));
}

describe.for(['metallb', 'kube-vip'] as const)('on %s', { timeout: 180_000 }, (target) => {
  beforeEach(async () => void (cluster = await startCluster({ target })));
  afterEach(() => cluster.stop());

  test('under the guard an applied pool grows, and no way of writing it again takes our entries out', async () => {
    await installGuard();
    await write(['apply']);
    await cluster.poolsync(CONFIG);
    await serve(EIGHT.slice(0, 3));
    await serve(EIGHT.slice(3));
    const [addresses, entries] = [await Promise.all(EIGHT.map(cluster.addressesOf)), await entriesOf(cluster)];
    await expectGuard();

    for (const command of [['apply'], ['apply', '--force'], TERRAFORM, ['replace']])
      await expect(write(command), command.join(' ')).rejects.toThrow(REFUSAL);
    await expect(write(['replace'], manifest(entries.slice(0, -1))), 'an older export').rejects.toThrow(/Forbidden/);
    expect(await entriesOf(cluster)).toEqual(entries);
    expect(await Promise.all(EIGHT.map(cluster.addressesOf))).toEqual(addresses);

    // A person may still change their own entries, overrule the guard, and delete the pool.
    const edited = ['192.168.1.200-192.168.1.209', ...entries.slice(1)];
    await write(['apply'], manifest(edited));
    expect(await entriesOf(cluster)).toEqual(edited);
    await write(['replace', '--field-manager=poolsync', '--dry-run=server']);
    await cluster.api.delete(await cluster.api.pathOf(manifest()));
  });

  test('it covers a declared pool, of either family, and lets poolsync take its own entries out', async () => {
    await installGuard();
    const pools = [{ name: 'global', provider: 'lan', releaseAfter: '0s' }];
    await cluster.poolsync({ ...CONFIG, pools, releaseGrace: '100ms' });
    await serve(['four']);
    await cluster.createService('six', { families: ['IPv6'] });
    await cluster.waitForAddresses('six', { timeoutMs: 45_000 });
    const [four, six] = await entriesOf(cluster);
    await expectGuard();
    await expect(write(['replace'], manifest([four!], {}))).rejects.toThrow(/Forbidden.*fd00:17::/s);
    await cluster.deleteService('four');
    await eventually(async () => expect(await entriesOf(cluster)).toEqual([six]));
  });

  test.for([['apply'], TERRAFORM, ['create']])(
    'without the guard, a pool made by %j does not grow until the command in its message has been run',
    async (command) => {
      await write(command);
      await cluster.poolsync(CONFIG);
      await serve(['a', 'b']);
      await cluster.createService('c');
      const { message } = await eventually(
        async () => {
          const { waiting } = JSON.parse((await cluster.cli(['status', '-o', 'json'], { config: CONFIG })).stdout);
          expect(waiting).toMatchObject([{ service: 'default/c', cause: 'Unguarded' }]);
          return waiting[0];
        },
        { timeoutMs: 45_000 },
      );
      expect(await entriesOf(cluster)).toEqual([OWN]);

      const args = /poolsync (guard .*) \| kubectl apply -f -$/.exec(message)![1]!.split(' ');
      await write(['apply'], (await cluster.cli(args, { config: undefined })).stdout);
      expect(await cluster.waitForAddresses('c', { timeoutMs: 45_000 })).toEqual(['172.17.0.192']);
      await expectGuard();
    },
  );

  test.runIf(target === 'metallb')('the example may be applied twice', async () => {
    const text = readFileSync(repositoryPath('examples/annotated-pool/pool.yaml'), 'utf8');
    await installGuard();
    await write(['apply'], text);
    await cluster.poolsync(
      readFileSync(repositoryPath('examples/annotated-pool/poolsync.yaml'), 'utf8') + 'listen: 127.0.0.1:0\n',
    );
    const addresses = await serve(EIGHT);
    await expectGuard(objectsIn(text)[0]);
    await expect(write(['apply'], text)).rejects.toThrow(/addresses that poolsync added/);
    expect(await Promise.all(EIGHT.map(cluster.addressesOf))).toEqual(addresses);
  });
});
