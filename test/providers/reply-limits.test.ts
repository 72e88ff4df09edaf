import type { ServerResponse } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { readConfig } from '../../src/config/config.ts';
import { HttpClient } from '../../src/providers/http.ts';
import { PagedList } from '../../src/providers/reply-limits.ts';
import { serve } from '../support/providers/loopback.ts';
import { failureOf, signal } from './contract.ts';

async function serving(answer: (response: ServerResponse, count: number) => unknown) {
  let count = 0;
  const server = await serve((_, response) => answer(response, ++count));
  onTestFinished(server.stop);
  const authorize = () => ({ headers: {}, secrets: [], origin: '' });
  return { url: server.url, client: new HttpClient({ name: 'Example', baseURL: server.url, authorize }) };
}

const listOf = (count: number, item: string) => `{"items":[${Array(count).fill(item).join()}]}`;
const reply = z.object({ items: z.array(z.object({ id: z.string() })) });

test.each([
  ['9 MiB of text', listOf(1, `{"id":"${'a'.repeat(9 * 2 ** 20)}"}`), 'more than 8 MiB'],
  ['8 MB of empty records', listOf(2_600_000, '{}'), 'more than 300000 JSON values'],
  ['a million levels of nesting', '['.repeat(1e6), 'more than 300000 JSON values'],
  ['too many good records', listOf(20_001, '{"id":"a"}'), 'more than 20000 records'],
])('%s is refused, and leaves a write in doubt', async (_, body, limit) => {
  const { client } = await serving((response) => response.end(body));
  const failure = (method) => failureOf(client.call({ method, path: '/', reply }, signal));
  expect(await failure('GET')).toMatchObject({ fault: 'unavailable', message: expect.stringContaining(limit) });
  expect((await failure('POST')).fault).toBe('unclear');
});

test('checking stops at the first bad record', async () => {
  const { client } = await serving((response) => response.end(listOf(20_000, '{}')));
  let checked = 0;
  const counting = z.object({
    items: z.array(z.preprocess((item) => (checked++, item), z.object({ id: z.string() }))),
  });
  const { message } = await failureOf(client.call({ method: 'GET', path: '/', reply: counting }, signal));
  expect([message, checked]).toEqual(['Example: GET / answered 200 with an unreadable items.0.id', 1]);
});

test('8 MB of errors are not read, and the status decides', async () => {
  const { client } = await serving((response) => response.writeHead(422).end(listOf(2e6, '"e"')));
  const failure = await failureOf(client.call({ method: 'POST', path: '/', reply }, signal));
  expect(failure).toMatchObject({ fault: 'refused', message: 'Example: POST / answered 422' });
});

test.each([
  [listOf(0, ''), 501, '500 pages'],
  [listOf(1000, '{"id":"a"}'), 21, '20000 records'],
  [listOf(1, `{"id":"${'a'.repeat(4 * 2 ** 20)}"}`), 8, '32 MiB'],
])('the pages of one list add up (%#)', (body, pages, limit) => {
  const list = new PagedList();
  const outcomes = Array.from({ length: pages }, () => list.add(body, JSON.parse(body)));
  expect(outcomes.filter(Boolean)).toEqual([`a list of more than ${limit}`]);
});

const thousandAfter = (page: number) => Array.from({ length: 1000 }, (_, n) => page * 1000 + n);

test.each([
  {
    settings: (url) => ({ type: 'equinix-metal', baseURL: url, projectID: crypto.randomUUID(), metro: 'da' }),
    page: (n) => ({ ip_addresses: thousandAfter(n).map((id) => ({ id: `r${id}` })), meta: { next: {} } }),
  },
  {
    settings: (url) => ({ type: 'netbox', url, parents: '10.0.0.0/16' }),
    page: (n) => ({
      next: 'more',
      results: thousandAfter(n).map((id) => ({
        id,
        prefix: '10.0.0.0/16',
        status: { value: 'container' },
        vrf: null,
        description: '',
        comments: '',
        tags: [],
        is_pool: false,
      })),
    }),
  },
])('endless paging ends in a refusal (%#)', async ({ settings, page }) => {
  const { url } = await serving((response, count) => response.end(JSON.stringify(page(count))));
  const { providers } = readConfig({ providers: { p: settings(url) } }, '', { METAL_API_KEY: 'k', NETBOX_TOKEN: 't' });
  const failure = await failureOf(providers.get('p')!.api!.list([], signal));
  expect(failure).toMatchObject({ fault: 'unavailable', message: expect.stringContaining('more than 20000 records') });
});
