// The built program with a plug-in that is sound, absent or faulty.
import { expect, onTestFinished, test } from 'vitest';
import { serve as listen } from '../support/providers/loopback.ts';
import { type PlugInControls, startPlugIn } from '../support/providers/plug-in.ts';
import { eventually, freePort } from '../support/wait.ts';
import {
  aMoment,
  asking,
  cluster,
  entries,
  expectEntries,
  LAN_IPV4,
  runOnce,
  serve,
  served,
  useCluster,
  warning,
} from './metallb-fixture.ts';

useCluster();

async function usePlugIn(controls: Partial<PlugInControls> = {}, pool = {}) {
  const plugIn = await startPlugIn(controls);
  onTestFinished(plugIn.stop);
  const config = {
    providers: { lab: plugIn.settings, lan: LAN_IPV4 },
    pools: [
      { name: 'main', provider: 'lab', releaseAfter: '0', ...pool },
      { name: 'other', provider: 'lan', autoAssign: false },
    ],
    releaseGrace: '200ms',
    resync: '* * * * * *',
  };
  const { env } = plugIn;
  return {
    ...plugIn,
    config,
    start: (more = {}) => cluster.poolsync(config, { env: { ...env, ...more } }),
    cli: (...args: string[]) => cluster.cli(args, { config, env }),
  };
}

test("orders follow the plug-in's offer, a slow and lost reply holds up no other pool and buys nothing twice, and idle blocks go back", async () => {
  const families = [{ family: 4, smallestBlock: 8, largestBlock: 8 }];
  const plugIn = await usePlugIn({ offer: { families } });
  const proxied: unknown[] = [];
  const proxy = await listen((request, response) => response.writeHead(502).end(String(proxied.push(request.url))));
  onTestFinished(proxy.stop);
  plugIn.spoilNextCreate();
  const slow = plugIn.holdNextCreate();
  const poolsync = await plugIn.start({ HTTP_PROXY: proxy.url, POOLSYNC_LOG_LEVEL: 'debug' });
  await cluster.createService('web');
  await slow.arrived;
  expect(await serve('meanwhile', asking({ pool: 'other' }))).toHaveLength(1);
  slow.release();
  expect(await served('web')).toEqual(['198.18.0.0']);
  expect(await serve('fixed', asking({ ip: '198.18.0.77' }))).toEqual(['198.18.0.77']);
  expect(plugIn.orders()).toMatchObject([
    { size: 8 },
    { size: 8, cidr: '198.18.0.72/29', avoid: expect.arrayContaining(['198.18.0.0/29']) },
  ]);

  for (const name of ['web', 'fixed']) await cluster.deleteService(name);
  await eventually(() => expect(plugIn.blocks.size).toBe(0));
  expect(poolsync.output()).not.toContain(plugIn.env.WEBHOOK_TOKEN);
  expect(proxied).toEqual([]);
});

test('a plug-in that is away at the start stops only its own pool, and loses nothing', async () => {
  const plugIn = await usePlugIn({ offer: { billed: true } }, { blockSize: 1 });
  await cluster.createService('first');
  await runOnce(plugIn.config, plugIn.env);
  await served('first');

  plugIn.controls.tamper = () => [404];
  await plugIn.start();
  await cluster.createService('fixed', asking({ ip: '198.18.0.9' }));
  expect(await serve('elsewhere', asking({ pool: 'other' }))).toHaveLength(1);
  await warning('fixed', 'ProviderFailing');
  expect(await entries()).toEqual(['198.18.0.0/32']);

  plugIn.controls.tamper = undefined;
  expect(await served('fixed')).toEqual(['198.18.0.9']);
  const reasons = (await cluster.events()).map(({ reason }) => reason);
  for (const untrue of ['ProviderMissing', 'BlockLost', 'AddressUnobtainable']) expect(reasons).not.toContain(untrue);

  const outside = {
    ...plugIn.config,
    providers: { lab: { type: 'webhook', url: `http://127.0.0.1:${await freePort()}` }, lan: LAN_IPV4 },
  };
  const report = async (command: string) =>
    JSON.parse((await cluster.cli([command, '-o', 'json'], { config: outside })).stdout);
  await eventually(async () =>
    expect(await report('status')).toMatchObject({ problems: [], pools: [{ name: 'main', maxAddresses: 64 }, {}] }),
  );
  expect((await report('doctor')).checks).toContainEqual(
    expect.objectContaining({ check: 'providers', status: 'skipped' }),
  );
});

test.each([
  ['family', { misread: (order) => ({ ...order, family: 6 }) }, 'an order of IPv4'],
  ['size', { misread: (order) => ({ ...order, size: 64 }) }, 'an order of size 4'],
])(
  'a block of the wrong %s is never published, even after a restart, and can be released',
  async (_, controls, words) => {
    const plugIn = await usePlugIn(controls);
    const poolsync = await plugIn.start();
    await cluster.createService('web');
    expect(await warning('web', 'BlockRejected')).toContain(words);
    await poolsync.stop();
    await plugIn.cli('run', '--once');
    expect(await entries()).toBeUndefined();
    expect(plugIn.orders()).toHaveLength(1);

    plugIn.controls.misread = undefined;
    expect(await plugIn.cli('blocks', 'release', 'lab/1?', '--yes')).toMatchObject({ code: 0 });
    await runOnce(plugIn.config, plugIn.env);
    await expectEntries(['198.18.0.0/30']);
  },
);

test('a block for another owner is never published', async () => {
  const plugIn = await usePlugIn({ misstore: (block) => ({ ...block, owner: { ...block.owner, cluster: 'theirs' } }) });
  await plugIn.start();
  await cluster.createService('web');
  expect(await warning('main', 'BlockRejected')).toContain('does not have the owner that was sent');
  await aMoment();
  expect(await entries()).toBeUndefined();
  expect(plugIn.orders()).toHaveLength(1);
});

test("a block that overlaps another cluster's is used only once it is corrected", async () => {
  const plugIn = await usePlugIn();
  plugIn.add({ cidr: '198.18.0.64/28', owner: { cluster: 'theirs', pool: 'main', order: 'a' } });
  plugIn.controls.misstore = (block) => ({ ...block, cidr: '198.18.0.68/30' });
  await plugIn.start();
  await cluster.createService('web');
  expect(await warning('web', 'BlockRejected')).toContain('overlaps block lab/1?');
  expect(await entries()).toBeUndefined();

  plugIn.blocks.get('lab/2?').cidr = '198.18.0.4/30';
  expect(await served('web')).toEqual(['198.18.0.4']);
  plugIn.blocks.get('lab/2?').cidr = '198.18.0.8/30';
  expect(await warning('main', 'BlockContested')).toContain('198.18.0.8/30');
  await expectEntries(['198.18.0.4/32']);
});

test('a pending block is held to its order when it is granted', async () => {
  const plugIn = await usePlugIn({ state: 'pending' });
  await plugIn.start();
  await cluster.createService('fixed', asking({ ip: '198.18.0.9' }));
  await warning('main', 'AwaitingApproval');
  Object.assign(plugIn.blocks.get('lab/1?'), { state: 'ready', cidr: '198.18.0.10/32' });
  expect(await warning('main', 'BlockRejected')).toContain('an order of 198.18.0.9/32');
  expect(await entries()).toBeUndefined();
});
