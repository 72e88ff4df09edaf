// `poolsync provider check` on a sound plug-in, and on ones that each break one rule.
import { describe, expect, onTestFinished, test } from 'vitest';
import { webhook } from '../../src/providers/webhook/index.ts';
import { prepareCheck } from '../../src/providers/webhook/check/check.ts';
import { RULES } from '../../src/providers/webhook/check/rules.ts';
import type { Json } from '../support/api.ts';
import { runPoolsync, startPoolsync } from '../support/poolsync.ts';
import { type PlugInControls, startPlugIn } from '../support/providers/plug-in.ts';
import { createProvider, OWNER, signal } from './contract.ts';

type PlugIn = Awaited<ReturnType<typeof startPlugIn>>;

/** It holds a block of a real cluster, which no check may touch. */
async function started(controls: Partial<PlugInControls> = {}) {
  const plugIn = await startPlugIn();
  onTestFinished(plugIn.stop);
  const live = structuredClone(plugIn.add({ cidr: '198.18.0.128/30', owner: OWNER }));
  Object.assign(plugIn.controls, controls);
  return { ...plugIn, live, held: () => [...plugIn.blocks.values()] };
}

async function check(plugIn: PlugIn) {
  const prepared = await prepareCheck(createProvider(webhook, plugIn.settings, plugIn.env).api.client);
  const results = await prepared.run(0, signal);
  const named = (result: string) => results.filter((each) => each.result === result).map(({ rule }) => rule);
  return { stakes: prepared.stakes, results, broken: named('broken'), untried: named('untried') };
}

/** Tampers with the calls that match, such as `GET /v1/blocks/ID`. */
const on = (call: string, tamper: PlugInControls['tamper']): Partial<PlugInControls> => ({
  tamper: (request, answer) =>
    `${request.method} ${request.path.replace(/(?<=blocks\/)[^/]+/, 'ID')}` === call
      ? tamper!(request, answer)
      : answer(),
});
const withReply = (call: string, change: (body) => unknown) =>
  on(call, (_, answer) => {
    const [status, body] = answer();
    return [status, change(body)];
  });
const bare404 = (call: string) =>
  on(call, (_, answer) => {
    try {
      return answer();
    } catch {
      return [404];
    }
  });

const FAULTY: [rule: string, what: string, (plugIn: PlugIn) => Partial<PlugInControls>][] = [
  [
    'offer',
    'offers prefix lengths',
    () => ({ offer: { families: [{ family: 4, smallestBlock: 30, largestBlock: 24 }] } }),
  ],
  ['list', 'lists a bare array', () => withReply('GET /v1/blocks', ({ blocks }) => blocks)],
  ['token', 'lets everybody in', () => ({ token: '' })],
  ['order', 'ignores the size', () => ({ misread: (order) => ({ ...order, size: 1 }) })],
  ['order', 'ignores the family', () => ({ misread: (order) => ({ ...order, family: 4 }) })],
  ['order', 'answers 200', () => on('POST /v1/blocks', (_, answer) => [200, answer()[1]])],
  ['order', 'crashes after the work', () => on('POST /v1/blocks', (_, answer) => (answer(), [500]))],
  ['order', "hands out a cluster's block", ({ blocks }) => on('POST /v1/blocks', () => [201, [...blocks.values()][0]])],
  [
    'apart',
    'has no lock',
    () => ({ misstore: (block) => ({ ...block, cidr: block.cidr.replace(/0\.\d+\//, '0.0/') }) }),
  ],
  [
    'usable',
    'keeps addresses back',
    () => ({ misstore: (block) => ({ ...block, usable: [block.cidr.split('/')[0]] }) }),
  ],
  ['owner', 'drops the owner', () => ({ misstore: (block) => ({ ...block, owner: undefined }) })],
  [
    'owner',
    'drops further keys',
    () => ({ misstore: (block) => ({ ...block, owner: { ...block.owner, note: undefined } }) }),
  ],
  ...[undefined, { ...OWNER, pool: 'default' }].map((stored): (typeof FAULTY)[number] => [
    'read',
    `echoes the owner, but stores ${stored ? 'another' : 'none'}`,
    ({ blocks }) =>
      on('POST /v1/blocks', (_, answer) => {
        const [status, block] = structuredClone(answer()) as [number, Json];
        blocks.get(block.id).owner = stored && { ...block.owner, pool: stored.pool };
        return [status, block];
      }),
  ]),
  ['apart', 'overwrites a block with the next', () => ({ misstore: (block) => ({ ...block, id: 'one' }) })],
  ['read', 'reads without the owner', () => withReply('GET /v1/blocks/ID', (block) => ({ ...block, owner: null }))],
  ['listed', 'lists only one page', () => withReply('GET /v1/blocks', ({ blocks }) => ({ blocks }))],
  [
    'set-owner',
    'only echoes a new owner',
    ({ blocks }) =>
      on('PUT /v1/blocks/ID/owner', ({ path, body }) => [
        200,
        { ...blocks.get(decodeURIComponent(path.split('/')[3]!)), owner: body },
      ]),
  ],
  ['taken', 'ignores cidr', () => ({ misread: (order) => ({ ...order, cidr: undefined }) })],
  ['fixed', 'ignores cidr', () => ({ misread: (order) => ({ ...order, cidr: undefined }) })],
  [
    'stable',
    'moves a block when another changes',
    ({ blocks }) =>
      on('PUT /v1/blocks/ID/owner', (_, answer) => {
        const other = [...blocks.values()].findLast(({ cidr }) => cidr.endsWith('/31'));
        other.cidr = '198.18.0.200/31';
        return answer();
      }),
  ],
  ['release', 'answers a bare 404', () => bare404('GET /v1/blocks/ID')],
  ['release-again', 'answers a bare 404', () => bare404('DELETE /v1/blocks/ID')],
  [
    'unlisted',
    'lists for ever',
    ({ blocks }) => {
      const ever = new Map();
      return on(
        'GET /v1/blocks',
        () => (blocks.forEach((block, id) => ever.set(id, block)), [200, { blocks: [...ever.values()] }]),
      );
    },
  ],
  ['avoid', 'ignores avoid', () => ({ misread: (order) => ({ ...order, avoid: [] }) })],
  ['new-id', 'names blocks by address', () => ({ misstore: (block) => ({ ...block, id: block.cidr }) })],
  [
    'account',
    'has a random account',
    () => withReply('GET /v1/offer', (offer) => ({ ...offer, account: String(Math.random()) })),
  ],
];

describe('the rules', () => {
  test('a sound plug-in keeps all, within the stakes that were named', async () => {
    const plugIn = await started();
    const { results, stakes } = await check(plugIn);
    expect(results.filter(({ result }) => result !== 'ok')).toEqual([]);
    expect(plugIn.orders()).toHaveLength(stakes!.mostBlocks);
    expect(plugIn.held()).toEqual([plugIn.live]);
  });

  test('each has a faulty plug-in', () => {
    expect(new Set(FAULTY.map(([rule]) => rule))).toEqual(new Set(['offer', ...RULES.map(({ name }) => name)]));
  });

  test.each(FAULTY)('%s is broken by a plug-in that %s, and nothing is left', async (rule, _, spoil) => {
    const plugIn = await started();
    Object.assign(plugIn.controls, spoil(plugIn));
    expect((await check(plugIn)).broken.slice(0, rule === 'fixed' ? 2 : 1)).toContain(rule);
    expect(plugIn.held()).toEqual([plugIn.live]);
  });

  test('blocks that a plug-in will not release are named', async () => {
    const { results, broken } = await check(await started(on('DELETE /v1/blocks/ID', () => [204])));
    expect(broken).toEqual(['release', 'clean-up']);
    expect(results.at(-1)!.detail).toContain('block lab/2? may be left');
  });

  test('a plug-in that calls every block gone, and keeps them, is not taken to have released them', async () => {
    const gone = [404, { fault: 'gone', message: 'No such block' }] as const;
    const tamper = ({ path }, answer) => (path.startsWith('/v1/blocks/lab') ? gone : answer());
    const { results, broken } = await check(await started({ tamper }));
    expect(broken).toEqual(expect.arrayContaining(['read', 'clean-up']));
    expect(results.at(-1)!.detail).toContain('block lab/2? is still listed');
  });

  test('a plug-in that gives two blocks one id is caught, and the one that is left is named', async () => {
    const plugIn = await started();
    const alias = (block) => (block.id === 'lab/3?' ? { ...block, id: 'lab/2?' } : block);
    plugIn.controls.tamper = (_, answer) => {
      const [status, body] = answer() as [number, Json];
      return [status, body?.blocks ? { ...body, blocks: body.blocks.map(alias) } : body && alias(body)];
    };
    expect((await check(plugIn)).broken).toEqual(['apart', 'clean-up']);
  });

  test.each([{ outOfStock: true }, { state: 'pending' }, { state: 'denied' }] as const)(
    'with %j no rule is broken, but the check has not passed',
    async (controls) => {
      const plugIn = await started(controls);
      expect(await check(plugIn)).toMatchObject({ broken: [], untried: expect.arrayContaining(['order']) });
      expect(plugIn.held()).toEqual([plugIn.live]);
    },
  );
});

describe('the command', () => {
  test('orders nothing without consent, and needs no cluster', async () => {
    const { url, env, orders } = await started({ offer: { billed: true } });
    const unasked = await runPoolsync(['provider', 'check', url], { env });
    expect(unasked).toMatchObject({ code: 2, stderr: expect.stringMatching(/7 real blocks.*cost money[^]*--yes/) });
    expect(orders()).toEqual([]);
    const { code, stdout } = await runPoolsync(['provider', 'check', url, '--yes', '-o', 'json'], { env });
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 0, passed: true });
  });

  test('finds the plug-in in the config, and exits 1 with the rule that it breaks', async () => {
    const { settings, env } = await started({ misread: (order) => ({ ...order, avoid: [] }) });
    const config = { providers: { lan: { ranges: '192.0.2.0/24' }, lab: settings } };
    const { code, stdout } = await runPoolsync(['provider', 'check', '-y'], { config, env });
    expect(stdout).toMatch(/broken +avoid .*\n +But: it chose 198\.18\.0\.0\/32/);
    expect(code).toBe(1);
    expect(await runPoolsync(['provider', 'check', 'lan'], { config })).toMatchObject({ code: 2 });
  });

  test('cleans up when it is interrupted during an order', async () => {
    const plugIn = await started();
    const held = plugIn.holdNextCreate();
    const running = startPoolsync(['provider', 'check', plugIn.url, '--yes'], { env: plugIn.env });
    await held.arrived;
    process.kill(running.pid, 'SIGINT');
    await expect.poll(running.output, { timeout: 15_000 }).toContain('releasing what was ordered');
    held.release();
    expect((await running.exited).code).toBe(1);
    expect(plugIn.held()).toEqual([plugIn.live]);
  });
});
