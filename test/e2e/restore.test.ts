// What happens to a living install from outside: a bad edit, a restore, a second install.
import { expect, test } from 'vitest';
import { waitForEvent } from '../support/supply.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const fixture = useCommands();
const PUBLIC = { name: 'public', provider: 'metal', blockSize: 1, releaseAfter: '0' };
const deletes = () => fixture.providerWrites().filter(({ method }) => method === 'DELETE');

test('after a bad edit the last good config stays in force, and nothing is released', async () => {
  const { cluster } = fixture;
  const good = fixture.config([PUBLIC]);
  const poolsync = await fixture.start(good);
  poolsync.setConfig(fixture.config([{ ...PUBLIC, minfree: 1 }]));
  expect((await waitForEvent(cluster, 'BadConfig')).message).toMatch(/write it as "minFree" \(line \d+\)/);
  expect((await poolsync.get('/readyz')).status).toBe(200);
  expect((await poolsync.get('/metrics')).body).toMatch(/"BadConfig".* 1$/m);

  await cluster.createService('web');
  await cluster.waitForAddresses('web');
  await cluster.deleteService('web');
  poolsync.setConfig({ ...good, target: { namespace: 'metalb-system' } });
  await eventually(() => expect(poolsync.output()).toMatch(/not in force: target: .*metalb-system/));
  expect(deletes()).toEqual([]);
  expect(await cluster.pool('public')).toBeDefined();

  poolsync.setConfig(good);
  await eventually(() => expect(deletes()).toHaveLength(1));
  expect((await poolsync.get('/metrics')).body).not.toMatch(/"BadConfig".* 1$/m);
  expect(poolsync.logs.filter(({ msg }) => msg === 'controller started')).toHaveLength(1);
});
