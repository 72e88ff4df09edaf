// Seeded property tests of the parsers that read what other people write: annotations, Services and providers' replies.
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, onTestFinished, test } from 'vitest';
import { formatAddress, parseAddress } from '../src/addresses/address.ts';
import { formatRange, overlaps, parseRange } from '../src/addresses/range.ts';
import { indexOverlaps } from '../src/addresses/range-index.ts';
import { annotationFor, readAnnotations } from '../src/config/annotations.ts';
import { readConfig } from '../src/config/config.ts';
import { ANNOTATABLE } from '../src/config/pool.ts';
import { headroomFor } from '../src/core/headroom.ts';
import { ProviderError } from '../src/providers/contract.ts';
import { ADDRESS_ANNOTATIONS } from '../src/targets/registry.ts';
import { occupiedBy, type Service } from '../src/targets/service.ts';
import { planInMemory } from './plan/in-memory.ts';
import type { Json } from './support/api.ts';
import { scattered } from './support/hoarding.ts';
import { serve } from './support/providers/loopback.ts';

const SEEDED = { seed: 20_240_611, numRuns: 150 };

const address = fc.oneof(
  fc.ipV4(),
  fc.ipV6(),
  fc.nat(7).map((n) => `10.0.0.${n}`),
);
const word = fc.oneof(
  address,
  fc.ipV4Extended(),
  fc.string({ unit: 'binary', maxLength: 6 }),
  fc.constantFrom('', '::', '0.0.0.0', '::ffff:10.0.0.1', 'fe80::1%eth0', '/0', '/33', '25%', '1e9', '-1', '1h30m'),
  fc.constantFrom('true', 'never', 'lan', '__proto__', '{', '[', '&a [*a]', '!!binary', '\uFEFF', '{a: {a: {a: 1}}}'),
);
const separator = fc.constantFrom(',', ', ', ';', '-', '/', '\r\n', '","', '');
const oddText = fc.tuple(fc.array(word, { maxLength: 4 }), separator).map(([words, between]) => words.join(between));
const longText = fc.constantFrom(scattered(2000).join(), 'a'.repeat(40_000), ','.repeat(40_000), '['.repeat(40_000));
const anyText = fc.oneof({ arbitrary: oddText, weight: 6 }, { arbitrary: longText, weight: 1 });
const annotationsOf = (names: readonly string[]) => fc.dictionary(fc.constantFrom(...names), anyText, { maxKeys: 4 });

test('an address reads and prints as the library has it', () => {
  const isSame = (text: string) => formatAddress(parseAddress(text)!) === ipaddr.process(text).toString();
  fc.assert(fc.property(address, isSame), SEEDED);
});

test('a range is refused, or is one that prints and reads back the same', () => {
  const readsBack = (text: string) => {
    const range = parseRange(text);
    if (range) expect(parseRange(formatRange(range))).toEqual(range);
  };
  fc.assert(fc.property(anyText, readsBack), SEEDED);
});

test('the index of ranges finds just those that overlap', () => {
  const range = fc
    .tuple(fc.bigInt(0n, 60n), fc.bigInt(0n, 20n))
    .map(([first, more]) => ({ first, last: first + more }));
  const findsThem = (ranges, asked) => {
    const found = indexOverlaps(ranges.keys(), (index) => ranges[index]!)(asked);
    expect(new Set(found)).toEqual(new Set(ranges.flatMap((each, index) => (overlaps(each, asked) ? index : []))));
  };
  fc.assert(fc.property(fc.array(range), range, findsThem), SEEDED);
});

test("each of a pool's annotations gives a setting, or a short error that names it", () => {
  const isAccountedFor = (key: string, text: string) => {
    const { settings, errors } = readAnnotations({ [annotationFor(key)]: text });
    if (errors.length === 0) return void expect(Object.keys(settings)).toEqual([key]);
    expect([settings, errors]).toEqual([{}, [expect.stringContaining(annotationFor(key))]]);
    expect(errors[0]!.length).toBeLessThan(5000);
  };
  fc.assert(fc.property(fc.constantFrom(...Object.keys(ANNOTATABLE)), anyText, isAccountedFor), {
    ...SEEDED,
    numRuns: 500,
  });
});

test.for([
  ['25%', '25%'],
  [' 12.5 % ', '12.5%'],
  ['0%', 0],
  ['3', 3],
  ['1001%', undefined],
  ['-5%', undefined],
  ['0.25', undefined],
])('min-free %j is %j', ([typed, minFree]) => {
  const { settings, errors } = readAnnotations({ 'poolsync.io/min-free': typed as string });
  expect(settings.minFree).toBe(minFree);
  expect(errors).toEqual(minFree === undefined ? [expect.stringContaining('such as 25%')] : []);
});

test('a pool that has shrunk as far as its share allows orders nothing for one more Service', () => {
  const hasMargin = (percent: number, used: number) =>
    headroomFor(`${percent}%`, () => used).toKeep - 1 >= headroomFor(`${percent}%`, () => used + 1).least;
  fc.assert(fc.property(fc.integer({ min: 1, max: 1000 }), fc.integer({ min: 1, max: 5000 }), hasMargin), SEEDED);
});

const addressList = fc.oneof(fc.array(address, { maxLength: 3 }), fc.constant(scattered(500)));
const SERVICE_ANNOTATIONS = ['metallb.io/address-pool', 'metallb.io/allow-shared-ip', 'poolsync.io/nudge'];
const oddService = fc.record({
  metadata: fc.record({
    annotations: annotationsOf([...ADDRESS_ANNOTATIONS, ...SERVICE_ANNOTATIONS]),
    labels: fc.constantFrom<Json>(
      {},
      { implementation: 'kube-vip' },
      Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`l${n}`, 'x'])),
    ),
  }),
  spec: fc.record({
    type: fc.constantFrom('LoadBalancer', 'ClusterIP'),
    clusterIPs: fc.constantFrom(['10.96.0.9'], ['10.96.0.9', 'fd00::9'], ['None']),
    ports: fc.constantFrom(1, 5000).map((length) => Array.from({ length }, (_, port) => ({ port }))),
    loadBalancerIP: fc.option(anyText, { nil: undefined, freq: 2 }),
    externalIPs: addressList,
  }),
  status: addressList.map((list) => ({ loadBalancer: { ingress: list.map((ip) => ({ ip })) } })),
});

test.for(['metallb', 'kube-vip'])(
  'whatever a Service holds, %s keeps little of it and buys one block at most',
  (type) => {
    const document = { providers: { lan: { ranges: '10.0.0.0/24' } }, pools: [{ name: 'global', provider: 'lan' }] };
    const config = readConfig({ target: { type }, ...document }, 'test', {});
    const resource = config.target.resources.find(({ kind }) => kind === 'Service')!;
    const isBounded = (object: Json) => {
      const service = resource.read(object, undefined, 0) as Service;
      expect(service.mentioned.length).toBeLessThanOrEqual(3 * 16 + 2);
      expect(service.mentioned).toEqual(expect.arrayContaining([...service.held, ...occupiedBy(service)]));
      expect(JSON.stringify(service, (_, value) => (typeof value === 'bigint' ? 0 : value)).length).toBeLessThan(8000);
      const plan = planInMemory(config, (each) => (each === resource ? [service] : []), {
        isFresh: true,
        ledger: [],
        now: 0,
      });
      expect(plan.actions.length).toBeLessThanOrEqual(1);
      for (const { message } of [...plan.waiting, ...plan.conditions]) expect(message.length).toBeLessThan(2000);
    };
    fc.assert(fc.property(oddService, isBounded), SEEDED);
  },
);

/** `sound` with one value, at any depth, replaced. */
function damaged(sound: Json): fc.Arbitrary<Json> {
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 1 }), oddText, fc.constantFrom(-1, 0, 33, 129, 1e300, 0.5, undefined));
  if (typeof sound !== 'object' || sound === null || Object.keys(sound).length === 0) return odd;
  const within = Object.keys(sound).map((key) =>
    damaged(sound[key]).map((value) => Object.assign(Array.isArray(sound) ? [] : {}, sound, { [key]: value })),
  );
  return fc.oneof({ arbitrary: odd, weight: 1 }, { arbitrary: fc.oneof(...within), weight: 12 });
}

const TAGS = ['usage=poolsync', 'cluster=c', 'pool=main', 'order=o'];

test.for<[string, (url: string) => Json, Json]>([
  [
    'equinix-metal',
    (baseURL) => ({ baseURL, projectID: crypto.randomUUID(), metro: 'da' }),
    {
      ip_addresses: [
        {
          id: 'r',
          type: 'public_ipv4',
          state: 'created',
          address_family: 4,
          network: '192.0.2.0',
          cidr: 30,
          tags: TAGS,
          metro: { code: 'da' },
        },
      ],
    },
  ],
  [
    'webhook',
    (url) => ({ url }),
    {
      ...{ account: 'a', billed: true, families: [{ family: 4, smallestBlock: 1, largestBlock: 8 }] },
      blocks: [
        {
          id: 'b',
          state: 'ready',
          cidr: '192.0.2.0/30',
          usable: ['192.0.2.1-192.0.2.2'],
          owner: { cluster: 'c', pool: 'main', order: 'o' },
        },
      ],
    },
  ],
])('a damaged listing from %s gives sound blocks, or a fault with a short message', async ([type, settings, sound]) => {
  let reply = sound;
  const server = await serve((_, response) => response.end(JSON.stringify(reply)));
  onTestFinished(server.stop);
  const { providers } = readConfig({ providers: { p: { type, ...settings(server.url) } } }, '', { METAL_API_KEY: 'k' });
  const list = () => providers.get('p')!.api!.list([], new AbortController().signal);
  expect(await list()).toHaveLength(1);

  const isHandled = async (next: Json) => {
    reply = next;
    const outcome = await list().catch((error: unknown) => error);
    if (outcome instanceof ProviderError) return void expect(outcome.message.length).toBeLessThan(1000);
    expect(outcome).toBeInstanceOf(Array);
    for (const { id, cidr } of outcome as Json[]) {
      expect(typeof id).toBe('string');
      if (cidr) expect(parseRange(formatRange(cidr))).toEqual(cidr);
    }
  };
  await fc.assert(fc.asyncProperty(damaged(sound), isHandled), SEEDED);
});
