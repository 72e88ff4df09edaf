// Doctor's look at what kube-vip's real daemon announces.
import { expect, onTestFinished, test } from 'vitest';
import type { Json } from '../support/api.ts';
import { eventually } from '../support/wait.ts';
import { ON_LINK, startSite } from './site.ts';

test('doctor finds the Service that came after the daemon had stopped', async () => {
  const site = await startSite({ target: 'kube-vip' });
  onTestFinished(site.stop);
  const config = { providers: { onLink: ON_LINK }, pools: [{ name: 'global', provider: 'onLink' }] };
  const announced = async () => {
    const { stdout } = await site.cluster.cli(['doctor', '-o', 'json'], { config, as: 'admin' });
    return JSON.parse(stdout).checks.filter(({ check }: Json) => check === 'announced');
  };
  await site.cluster.poolsync(config);
  await site.serve('early');
  await eventually(async () => expect(await announced()).toMatchObject([{ status: 'ok' }]));

  await site.daemons[0]!.kill();
  await site.deploy('late');
  await site.cluster.waitForAddresses('late');
  const message = expect.stringContaining('announced default/late,');
  expect(await announced()).toMatchObject([{ status: 'warning', message }]);
});
