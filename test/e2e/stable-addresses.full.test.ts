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

  if (target === 'metallb') {
    expect(await output('usage', '-o', 'csv')).toMatch(
      /^default,dns,.*,reserved,\n[^]*^default,web,.*,remembered,\d.*Z$/m,
    );
  }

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

test('a reservation that cannot be met fails the commands, and changes nothing', { timeout: 300_000 }, async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  await allowGivingBack(cluster);
  const reserve = (name: string, address?: string) => ({ service: name, address });
  const reserving = (...lists: object[][]) => ({
    ...config,
    pools: lists.map((reservations, n) => ({ name: `pool-${n}`, provider: 'lan', reservations })),
  });
  for (const [bad, message] of [
    [reserving([reserve('default/a', '198.51.100.1')]), /198.51.100.1, for default.a, is not under addresses nor in/],
    [reserving([reserve('default/a')], [reserve('default/a')]), /default.a is reserved in pool pool-0 too/],
    [reserving([reserve('pihole')]), /"pihole" is not a Service's namespace and name/],
  ] as const) {
    for (const command of ['validate', 'run'])
      expect(await cluster.cli([command], { config: bad })).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(message),
      });
  }
  expect(await cluster.writes()).toEqual([]);

  await cluster.createPool('other', ['203.0.113.0/30']);
  for (const name of ['a', 'b']) await cluster.createService(name);
  for (const name of ['a', 'b']) await cluster.waitForAddresses(name, PATIENT);
  const clashing = { config: reserving(['default/a', 'default/b'].map((name) => reserve(name, '192.0.2.29'))) };
  const said = /BadReservation.*192.0.2.29 is reserved for default.a, default.b, which cannot share it/;
  expect(await cluster.cli(['validate'], clashing)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('192.0.2.29 is reserved for default/a and default/b'),
  });
  expect(await cluster.cli(['plan'], clashing)).toMatchObject({ code: 2, stdout: expect.stringMatching(said) });
  expect(await cluster.cli(['doctor'], clashing)).toMatchObject({ code: 1, stdout: expect.stringMatching(said) });
  await cluster.cli(['run', '--once'], clashing);
  expect(JSON.stringify(await cluster.writes())).not.toContain('services');
});
