// A reinstall under `remember` and a reservation, with the shipped rights. test/plan/stable-addresses.test.ts has the cases.
import { expect, onTestFinished, test } from 'vitest';
import { startCluster } from '../support/cluster.ts';
import { allowGivingBack } from '../support/stable-addresses.ts';
import { eventually } from '../support/wait.ts';

const config = {
  providers: { lan: { type: 'static', ranges: ['192.0.2.16/28'] } },
  pools: [
    {
      name: 'global',
      provider: 'lan',
      remember: '1h',
      reservations: [{ service: 'default/dns', address: '192.0.2.29' }],
    },
  ],
};
const PATIENT = { timeoutMs: 60_000 };

test.for(['metallb', 'kube-vip', 'cilium'] as const)('on %s', { timeout: 300_000 }, async (target) => {
  const cluster = await startCluster({ target });
  onTestFinished(() => cluster.stop());
  const expectAddress = (name: string, address: string) =>
    eventually(async () => expect(await cluster.addressesOf(name)).toEqual([address]), PATIENT);
  const output = async (...args: string[]) => (await cluster.cli(args, { config })).stdout;

  if (target === 'metallb') expect(await output('doctor')).toMatch(/may not patch services[^]*patchServices/);
  onTestFinished(await allowGivingBack(cluster));
  await cluster.poolsync(config);
  await cluster.createService('web');
  const [first] = await cluster.waitForAddresses('web', PATIENT);
  await eventually(async () =>
    expect((await cluster.configMap('poolsync-ledger')).data['ledger.json']).toContain('web'),
  );
  await cluster.deleteService('web');
  await eventually(
    async () => expect((await cluster.events()).map(({ reason }) => reason)).toContain('Narrowed'),
    PATIENT,
  );
  await cluster.createService('stranger');
  expect(await cluster.waitForAddresses('stranger', PATIENT)).not.toContain(first);

  for (const command of target === 'metallb' ? ['status', 'plan', 'usage'] : ['status'])
    expect(await output(command)).toMatch(
      /dns\W+reserved[^]*web\W+remembered for 5\dm|web +remembered for 5\dm[^]*dns +reserved/,
    );

  await Promise.all(['web', 'dns'].map((name) => cluster.createService(name)));
  await expectAddress('web', first!);
  await expectAddress('dns', '192.0.2.29');
  for (const name of ['web', 'dns']) {
    await eventually(
      async () => expect((await cluster.events(name)).map(({ reason }) => reason)).toEqual(['AddressReturned']),
      PATIENT,
    );
    const keys = Object.keys((await cluster.service(name)).metadata.annotations ?? {});
    if (target !== 'kube-vip') expect(keys.filter((key) => key !== 'metallb.io/ip-allocated-from-pool')).toEqual([]);
  }
});
