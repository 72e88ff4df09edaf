import { describe, expect, onTestFinished, test } from 'vitest';
import { formatRange } from '../../src/addresses/range.ts';
import { webhook } from '../../src/providers/webhook/index.ts';
import { blockOf, checkedTogether, offerMessage, offerOf } from '../../src/providers/webhook/protocol.ts';
import { serve } from '../support/providers/loopback.ts';
import { checkExchange, type PlugInControls, startPlugIn } from '../support/providers/plug-in.ts';
import { createProvider, failureOf, orderOf, providerContract, signal } from './contract.ts';

providerContract('A plug-in', async () => {
  const plugIn = await startPlugIn();
  return {
    type: webhook,
    url: plugIn.url,
    settings: (url) => ({ type: 'webhook', url }),
    env: plugIn.env,
    wrongEnv: { WEBHOOK_TOKEN: 'not-the-secret' },
    isCredentialOptional: true,
    isCreate: (method) => method === 'POST',
    exhaust: () => (plugIn.controls.outOfStock = true),
    refuse: () => plugIn.fail({ status: 400, times: 1, only: ({ isCreate }) => isCreate }),
    addForeign: () => plugIn.add({ cidr: '198.18.0.64/29', tags: ['lb'] }),
    addTag: (id) => (plugIn.blocks.get(id).tags = ['audited'])[0],
    stop: plugIn.stop,
  };
});

async function connect(controls: Partial<PlugInControls> = {}) {
  const plugIn = await startPlugIn(controls);
  onTestFinished(plugIn.stop);
  return { ...plugIn, api: createProvider(webhook, plugIn.settings, plugIn.env).api };
}

async function answering(status: number, body: unknown, env = {}) {
  const server = await serve((_, response) => response.writeHead(status).end(JSON.stringify(body)));
  onTestFinished(server.stop);
  return createProvider(webhook, { type: 'webhook', url: server.url }, env).api;
}

const BLOCK = { id: 'b', state: 'ready', cidr: '192.0.2.4/30' } as const;
const OFFER = { account: 'lab', billed: true, families: [{ family: 4, smallestBlock: 1, largestBlock: 8 }] };

describe('failures', () => {
  test.each([
    [404, undefined, 'unavailable', 'unclear'],
    [404, { detail: 'Not Found' }, 'unavailable', 'unclear'],
    [400, { fault: 'nonsense' }, 'unavailable', 'unclear'],
    [401, undefined, 'credentials', 'unclear'],
    [500, { fault: 'gone' }, 'unavailable', 'unclear'],
    [202, {}, 'unavailable', 'unclear'],
    [302, undefined, 'unavailable', 'unclear'],
    [500, { fault: 'refused', message: 'no' }, 'refused', 'refused'],
    [400, { fault: 'unavailable', message: 'later' }, 'unavailable', 'unavailable'],
  ])('%i with %j is %s for a read and %s for a write, and never gone', async (status, body, ofRead, ofWrite) => {
    const api = await answering(status, body);
    expect((await failureOf(api.get('b', signal))).fault).toBe(ofRead);
    expect((await failureOf(api.order(orderOf(4), signal))).fault).toBe(ofWrite);
    expect((await failureOf(api.release(blockOf(BLOCK), signal))).fault).toBe(ofWrite);
  });

  test("carry the plug-in's message and wait, without the token", async () => {
    const body = { fault: 'unavailable', message: 'Busy with s3cret', retryAfterSeconds: 1e9 };
    const api = await answering(429, body, { WEBHOOK_TOKEN: 's3cret' });
    expect(await failureOf(api.list([], signal))).toMatchObject({
      message: expect.stringContaining('Busy with [hidden]'),
      retryAfterMs: 3_600_000,
    });
  });

  test('a listing that never ends, or a read of another block, is no answer', async () => {
    expect((await failureOf((await answering(200, { blocks: [], next: 'a' })).list([], signal))).message).toContain(
      'pages',
    );
    expect((await failureOf((await answering(200, BLOCK)).get('a', signal))).message).toContain('another block');
  });
});

describe('blocks', () => {
  test.each([
    [{ cidr: undefined }, 'its cidr is missing'],
    [{ cidr: '192.0.2.5/30' }, 'first address'],
    [{ cidr: '192.0.2.4-192.0.2.7' }, 'not a CIDR'],
    [{ usable: ['192.0.2.5-192.0.2.8'] }, 'not all within'],
    [{ usable: ['::1'] }, 'not all within'],
    [{ usable: [] }, 'no usable address'],
  ])('%j is a flaw', (fields, words) => {
    expect(blockOf({ ...BLOCK, ...fields })).toMatchObject({ flaw: expect.stringContaining(words), usable: [] });
  });

  test('usable ranges are merged', () => {
    const { usable } = blockOf({ ...BLOCK, usable: ['192.0.2.6/31', '192.0.2.5', '192.0.2.6'] });
    expect(usable.map(formatRange)).toEqual(['192.0.2.5-192.0.2.7']);
  });

  test('every block that overlaps another is marked, and no other', () => {
    const cidrs = ['10.0.0.12/30', '10.0.0.0/28', '10.0.0.16/30', '10.0.0.1/32', '::a00:0/124'];
    const blocks = checkedTogether(cidrs.map((cidr) => blockOf({ ...BLOCK, id: cidr, cidr })));
    expect(blocks.map(({ flaw }) => flaw !== undefined)).toEqual([true, true, false, true, false]);
  });

  test('a released block that is still listed does not count against its successor', async () => {
    const { api, controls } = await connect();
    const stale = { id: 'old', state: 'ready', cidr: '198.18.0.0/30' };
    controls.tamper = ({ method, path }, answer) => {
      const [status, body] = answer();
      return [status, `${method} ${path}` === 'GET /v1/blocks' ? { blocks: [stale, ...body.blocks] } : body];
    };
    expect(await api.order(orderOf(4), signal)).not.toHaveProperty('flaw');
  });

  test('an order resolves to the owner that was stored, and not to the one that was echoed', async () => {
    const { api, controls, blocks } = await connect();
    controls.tamper = ({ isCreate }, answer) => {
      const reply = structuredClone(answer());
      if (isCreate) for (const block of blocks.values()) delete block.owner;
      return reply;
    };
    expect((await api.order(orderOf(4), signal)).owner).toBeUndefined();
  });
});

describe('the offer', () => {
  const family = (fields: object) => ({ families: [{ ...OFFER.families[0], ...fields }] });

  test.each([
    { account: '' },
    { billed: 'yes' },
    family({ family: '4' }),
    family({ smallestBlock: 0 }),
    { ranges: ['x'] },
  ])('%j is refused by poolsync and by the OpenAPI file alike', (fields) => {
    const reply = { ...OFFER, ...fields };
    const exchange = { method: 'GET', path: '/v1/offer', query: new URLSearchParams(), body: undefined, status: 200 };
    expect(offerMessage.safeParse(reply).success).toBe(false);
    expect(checkExchange({ ...exchange, reply })).toHaveLength(1);
    expect(checkExchange({ ...exchange, reply: OFFER })).toEqual([]);
  });

  test('sizes are kept by family, up to what a pool orders', () => {
    const families = [...OFFER.families, { family: 6, smallestBlock: 256, largestBlock: 2 ** 64 }];
    expect(offerOf(offerMessage.parse({ ...OFFER, families, ranges: null })).sizesByFamily).toEqual({
      4: { smallestBlock: 1, largestBlock: 8 },
      6: { smallestBlock: 256, largestBlock: 65_536 },
    });
  });
});
