// A plug-in in memory, written from the OpenAPI file and held to it. Tests spoil its replies through `tamper`.
import { fileURLToPath } from 'node:url';
import type { Json } from '../api.ts';
import { describedIn } from './description.ts';
import {
  type Controls,
  DEFAULT_CONTROLS,
  dotted,
  refuse,
  type Reply,
  type Request,
  type Route,
  startSimulator,
} from './simulator.ts';

export const checkExchange = describedIn(
  fileURLToPath(new URL('../../../docs/providers', import.meta.url)),
  ['webhook.openapi.yaml'],
  'Failure',
);

const FAULTS = { 400: 'refused', 401: 'credentials', 404: 'gone', 409: 'exhausted', 503: 'unavailable' };
const PAGE = 2;

export interface PlugInControls extends Controls {
  /** Over the default offer. */
  offer: Json;
  /** Empty lets everybody in. */
  token: string;
  /** The state of new blocks. */
  state: 'ready' | 'pending' | 'denied';
  /** Changes an order before it is carried out. */
  misread?: (order: Json) => Json;
  /** Changes a block before it is stored. */
  misstore?: (block: Json) => Json;
  /** Answers in a route's place. With it, replies are not held to the OpenAPI file. */
  tamper?: (request: Request, answer: () => Reply) => Reply;
}

/** IPv4 comes from 198.18.0.0/24 and IPv6 from 2001:db8::/120, so the last byte tells the addresses of a family apart. */
function bytesOf(text: string): { family: number; first: number; last: number } {
  const [from = '', to = from] = text.split('/')[0]!.split('-');
  const family = text.includes(':') ? 6 : 4;
  const byte = (address: string) =>
    family === 4 ? Number(address.split('.')[3]) : parseInt(`0${address.split(':').at(-1)}`, 16);
  const hostBits = text.includes('/') ? (family === 4 ? 32 : 128) - Number(text.split('/')[1]) : 0;
  return { family, first: byte(from), last: byte(to) + 2 ** hostBits - 1 };
}

export async function startPlugIn(given: Partial<PlugInControls> = {}) {
  const controls: PlugInControls = {
    ...DEFAULT_CONTROLS,
    offer: {},
    token: 'plug-in-secret',
    state: 'ready',
    ...given,
  };
  const blocks = new Map<string, Json>();
  let count = 0;
  const find = (id: string) => blocks.get(decodeURIComponent(id)) ?? refuse(404, 'No such block');

  function place({ family, size, cidr, avoid }: Json): string {
    const cidrs = [...blocks.values()].flatMap((block) => block.cidr ?? []);
    const taken = [...cidrs, ...avoid.filter((text: string) => /^(198\.18\.0\.|2001:db8::)/.test(text))].map(bytesOf);
    for (let first = 0; first < 256 && !controls.outOfStock; first += size) {
      if (cidr && bytesOf(cidr).first !== first) continue;
      if (taken.some((each) => each.family === family && each.first < first + size && first <= each.last)) continue;
      return family === 4
        ? `${dotted(0xc6120000 + first)}/${32 - Math.log2(size)}`
        : `2001:db8::${first.toString(16)}/${128 - Math.log2(size)}`;
    }
    return refuse(409, 'No room');
  }

  /** The id has characters that need escaping in a path. */
  function add(fields: Json): Json {
    const block = { id: `lab/${++count}?`, state: controls.state, ...fields };
    const stored = controls.misstore?.(block) ?? block;
    blocks.set(stored.id, stored);
    return stored;
  }

  const families = [4, 6].map((family) => ({ family, smallestBlock: 1, largestBlock: 64 }));
  const offer = { account: 'lab', billed: false, families, ranges: ['198.18.0.0/24', '2001:db8::/120'] };
  const routes: Route[] = [
    { on: 'GET /v1/offer', handle: () => [200, { ...offer, ...controls.offer }] },
    {
      on: 'GET /v1/blocks',
      handle: ({ query }) => {
        const later = [...blocks.values()].filter(({ id }) => id > (query.get('next') ?? ''));
        const page = later.sort((a, b) => (a.id < b.id ? -1 : 1)).slice(0, PAGE);
        return [200, { blocks: page, ...(later.length > PAGE && { next: page.at(-1).id }) }];
      },
    },
    {
      on: 'POST /v1/blocks',
      isCreate: true,
      handle: ({ body }) => {
        const order = controls.misread?.(body) ?? body;
        return [201, add({ cidr: place(order), owner: order.owner })];
      },
    },
    { on: 'GET /v1/blocks/*', handle: (_, id) => [200, find(id)] },
    { on: 'PUT /v1/blocks/*/owner', handle: ({ body }, id) => [200, Object.assign(find(id), { owner: body })] },
    { on: 'DELETE /v1/blocks/*', handle: (_, id) => (blocks.delete(find(id).id), [204]) },
  ];

  const simulator = await startSimulator({
    base: '',
    routes: routes.map((route) => ({
      ...route,
      described: () => !controls.tamper && !controls.misstore,
      handle: (request, ...ids) => {
        const answer = () => route.handle(request, ...ids);
        return controls.tamper?.(request, answer) ?? answer();
      },
    })),
    controls,
    isAuthorized: ({ authorization }) => !controls.token || authorization === `Bearer ${controls.token}`,
    errorBody: (message, status) => ({ fault: FAULTS[status] ?? 'unclear', message }),
    check: checkExchange,
  });
  return {
    ...simulator,
    controls,
    /** By id. Tests may change them. */
    blocks,
    add,
    settings: { type: 'webhook', url: simulator.url },
    env: { WEBHOOK_TOKEN: controls.token },
    orders: () => simulator.requests.filter(({ isCreate }) => isCreate).map(({ body }) => body),
  };
}
