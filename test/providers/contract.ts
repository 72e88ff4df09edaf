// What the controller relies on in every provider that has an API.
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { covers, overlaps, sizeOf } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { UsageError } from '../../src/core/errors.ts';
import {
  type Block,
  type Environment,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderType,
} from '../../src/providers/contract.ts';
import { startProxy } from '../support/providers/proxy.ts';

/** A provider's server, set up afresh for each test, with room for four IPv4 blocks of the suite's `size`. */
export interface Fixture {
  readonly type: ProviderType;
  /** The server's loopback URL. */
  readonly url: string;
  /** The provider's section of a config, for reaching the server through `url`. */
  settings(url: string): unknown;
  readonly env: Environment;
  /** Well-formed credentials that the server turns down. */
  readonly wrongEnv: Environment;
  /** Whether only the server knows that it wants a credential. */
  readonly isCredentialOptional?: boolean;
  /** Whether a request is the one that creates a block. */
  isCreate(method: string, path: string): boolean;
  /** Leaves no block to be had. */
  exhaust(): unknown;
  /** Makes the server say a definite no to the next order, for another reason than lack of room. */
  refuse(): unknown;
  /** Makes a block as somebody else would, and returns its id and its tags as `adoptTags` names them. */
  addForeign(): Promise<{ id: string; tags: string[] }> | { id: string; tags: string[] };
  /** Puts a tag of somebody else's on a block, and returns it as `Block.tags` shows it. */
  addTag(id: string): Promise<string> | string;
  stop(): unknown;
}

export const signal = new AbortController().signal;
export const OWNER: Owner = { cluster: '6f1c2a9e-0d4b-4c57-9a3e-8b7f5d2c1e00', pool: 'edge.v1-a', order: 'k3x9a1' };

export function orderOf(size: number, owner: Partial<Owner> = {}): Order {
  return { owner: { ...OWNER, ...owner }, family: 4, size, avoid: new RangeSet() };
}

export function createProvider(type: ProviderType, settings: unknown, env: Environment) {
  const provider = type.create(type.settings.parse(settings), env);
  return { ...provider, api: provider.api! };
}

export async function failureOf(call: Promise<unknown>): Promise<ProviderError> {
  const outcome = await call.catch((error: unknown) => error);
  expect(outcome).toBeInstanceOf(ProviderError);
  expect((outcome as ProviderError).message).toMatch(/^.{1,500}$/);
  expect((outcome as ProviderError).cause).toBeUndefined();
  return outcome as ProviderError;
}

export async function attachFully(api: ProviderApi, ordered: Block): Promise<Block> {
  let block = ordered;
  for (let step = 0; step < 10 && block.state === 'unattached'; step++) block = await api.attach!(block, signal);
  return block;
}

export async function releaseFully(api: ProviderApi, block: Block) {
  let outcome = 'detaching';
  for (let step = 0; step < 10 && outcome === 'detaching'; step++) outcome = await api.release(block, signal);
  return outcome;
}

export function providerContract(name: string, start: () => Promise<Fixture>, size = 8) {
  describe(`${name} keeps the provider contract`, () => {
    let fixture: Fixture;
    let proxy: Awaited<ReturnType<typeof startProxy>>;
    let api: ProviderApi;
    const connect = (env: Environment) => createProvider(fixture.type, fixture.settings(proxy.url), env);
    const owned = async () => (await api.list([], signal)).filter((block) => block.owner?.cluster === OWNER.cluster);
    const creates = () => proxy.requests.filter(({ method, path }) => fixture.isCreate(method, path));

    beforeEach(async () => {
      fixture = await start();
      proxy = await startProxy(fixture.url);
      api = connect(fixture.env).api;
    });
    afterEach(async () => {
      await proxy.stop();
      await fixture.stop();
    });

    test('is created without credentials or requests, and names a missing credential', async () => {
      const bare = connect({});
      expect(bare.source).toBe(connect(fixture.env).source);
      if (!fixture.isCredentialOptional) expect(() => bare.api.requireCredentials()).toThrow(UsageError);
      api.requireCredentials();
      expect(proxy.requests).toEqual([]);
      expect((await failureOf(bare.api.list([], signal))).fault).toBe('credentials');
      expect(proxy.requests).toHaveLength(fixture.isCredentialOptional ? 1 : 0);
    });

    test('an order becomes a ready block of the size offered, which a direct read confirms', async () => {
      const block = await attachFully(api, await api.order(orderOf(size), signal));
      expect(block).toMatchObject({ state: 'ready', owner: OWNER, local: true });
      expect(sizeOf(block.cidr!)).toBe(BigInt(size));
      expect(block.usable.every((range) => covers(block.cidr!, range))).toBe(true);
      expect(new RangeSet(block.usable).size).toBe(BigInt(size - connect({}).offer.reservedPerBlock));
      expect(await api.get(block.id, signal)).toEqual(block);
      if (api.attach) expect(await api.attach(block, signal)).toEqual(block);
    });

    test("lists every cluster's blocks with their owners", async () => {
      const orders = [orderOf(size), orderOf(size, { cluster: '0a0a0a0a-0d4b-4c57-9a3e-8b7f5d2c1e00', order: 'b2' })];
      const blocks = await Promise.all(orders.map(async (order) => attachFully(api, await api.order(order, signal))));
      expect(blocks.map((block) => block.owner)).toEqual(orders.map((order) => order.owner));
      expect(overlaps(blocks[0]!.cidr!, blocks[1]!.cidr!)).toBe(false);
      expect(await api.list([], signal)).toEqual(expect.arrayContaining(blocks));
    });

    test("lists somebody else's block by its tags, with no owner", async () => {
      const { id, tags } = await fixture.addForeign();
      const block = (await api.list([tags], signal)).find((listed) => listed.id === id);
      expect(block?.tags).toEqual(expect.arrayContaining(tags));
      expect(block?.owner).toBeUndefined();
    });

    test.each(['lost', 'unreadable', 'error'] as const)(
      'an order with a spoilt reply (%s) is unclear, sent once, and found by its tag',
      async (damage) => {
        proxy.spoilNext(fixture.isCreate, damage);
        expect((await failureOf(api.order(orderOf(size), signal))).fault).toBe('unclear');
        expect(creates()).toHaveLength(1);
        expect((await owned()).map((block) => block.owner)).toEqual([OWNER]);
      },
    );

    test.each([
      ['exhausted', 'exhaust'],
      ['refused', 'refuse'],
    ] as const)('an order that is %s says so and leaves nothing', async (fault, cause) => {
      await fixture[cause]();
      expect((await failureOf(api.order(orderOf(size), signal))).fault).toBe(fault);
      expect(await owned()).toEqual([]);
    });

    test('a wrong credential fails every call, is never quoted, and makes no block look gone', async () => {
      const block = await api.order(orderOf(size), signal);
      const wrong = connect(fixture.wrongEnv).api;
      for (const call of [
        () => wrong.list([], signal),
        () => wrong.get(block.id, signal),
        () => wrong.order(orderOf(size), signal),
        () => wrong.retag(block, OWNER, signal),
        () => wrong.release(block, signal),
      ]) {
        const { fault, message } = await failureOf(call());
        expect(fault).toBe('credentials');
        for (const secret of Object.values(fixture.wrongEnv)) expect(message).not.toContain(secret);
      }
      expect(await owned()).toHaveLength(1);
    });

    test('an order to a server that is down is unavailable', async () => {
      await proxy.stop();
      expect((await failureOf(api.order(orderOf(size), signal))).fault).toBe('unavailable');
    });

    test('sends nothing once aborted', async () => {
      expect((await failureOf(api.order(orderOf(size), AbortSignal.abort()))).fault).toBe('unavailable');
      expect(proxy.requests).toEqual([]);
    });

    test('retagging replaces the owner and keeps a tag added since the block was read', async () => {
      const block = await api.order(orderOf(size), signal);
      const tag = await fixture.addTag(block.id);
      const owner = { cluster: '1b1b1b1b-0d4b-4c57-9a3e-8b7f5d2c1e00', pool: 'other', order: 'z9' };
      await api.retag(block, owner, signal);
      expect(await api.get(block.id, signal)).toMatchObject({ owner, tags: expect.arrayContaining([tag]) });
    });

    test('a block can be released twice, and takes no other with it', async () => {
      const block = await attachFully(api, await api.order(orderOf(size), signal));
      const kept = await api.order(orderOf(size, { order: 'kept' }), signal);
      expect(await releaseFully(api, block)).toBe('released');
      expect(await api.release(block, signal)).toBe('released');
      expect(await api.get(block.id, signal)).toBeUndefined();
      expect((await owned()).map(({ id }) => id)).toEqual([kept.id]);
    });
  });
}
