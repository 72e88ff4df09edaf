// The mover on a virtual clock, with a provider that answers after 300 ms and takes a second for each move.
import { expect, test } from 'vitest';
import { Mover } from '../../../src/controller/mover.ts';
import type { Runtime } from '../../../src/controller/runtime.ts';
import type { Condition } from '../../../src/core/condition.ts';
import { type Block, type Provider, ProviderError } from '../../../src/providers/contract.ts';
import { initialState, type ObservedBlock } from '../../../src/providers/state.ts';
import { Clock } from '../../simulation/clock.ts';

const SERVICE = { apiVersion: 'v1', kind: 'Service', namespace: 'default', name: 'web' };
const HOUR = 3_600_000;

/** `count` addresses, at the node `a` that announces them. Servers have their nodes' names. */
async function site(count = 1, { isListed = true } = {}) {
  const clock = new Clock();
  const blocks = Array.from({ length: count }, (_, n) => ({ id: String(n), address: BigInt(n + 1), pool: 'public' }));
  const observed = new Map<string, ObservedBlock>();
  const provider = { ...initialState('cloud', {} as Provider), observed };
  const state = {
    nodes: ['a'],
    failure: undefined as ProviderError | undefined,
    conditions: [] as readonly Condition[],
  };
  const calls: { type: string; at: number; server?: string }[] = [];
  async function call<T>(type: string, result: () => T, server?: string) {
    calls.push({ type, at: clock.now, server });
    await clock.sleep(300);
    if (state.failure && type === 'move') throw state.failure;
    return result();
  }
  const router = {
    isRationed: false,
    servers: () => call('servers', () => new Map(['a', 'b', 'c'].map((node) => [node, node]))),
    move: (_id: string, server: string) => call('move', () => String(clock.now + 1000), server),
    hasFinished: (ticket: string) => call('poll', () => clock.now >= Number(ticket)),
  };
  let cancel = () => {};
  function step() {
    cancel();
    const announced =
      state.nodes.length > 0
        ? blocks.map(({ address }) => [address, { nodes: state.nodes, service: SERVICE }] as const)
        : [];
    const { requeueAt, conditions } = mover.step(blocks, new Map(announced));
    state.conditions = conditions;
    if (requeueAt < Infinity) cancel = clock.after(requeueAt - clock.now, step);
  }
  const runtime = { now: () => clock.now, signal: () => undefined, wake: () => clock.after(0, step) };
  const mover = new Mover(provider, router, runtime as unknown as Runtime, { acted() {}, called() {} });
  const wait = (ms: number) => clock.advance(ms, () => {});
  function list(server: string) {
    for (const { id } of blocks) observed.set(id, { block: { server } as Block, at: clock.now } as ObservedBlock);
    provider.listing = { at: clock.now, adoptTags: [] };
    step();
  }
  if (isListed) list('a');
  else step();
  await wait(2000);
  const start = clock.now;
  calls.length = 0;
  return {
    ...{ state, router, calls, wait, list },
    announce: (...nodes: string[]) => ((state.nodes = nodes), step()),
    /** Such as "b at 0". */
    moves: () => calls.filter(({ type }) => type === 'move').map(({ server, at }) => `${server} at ${at - start}`),
    reasons: () => state.conditions.map(({ reason }) => reason),
  };
}

test.for([
  { when: 'a new announcer', turns: [['b']], moves: ['b at 0'] },
  { when: "a new announcer beside a dead node's status", turns: [['b', 'a']], moves: ['b at 0'] },
  { when: 'silence', turns: [[], ['a']], moves: [] },
  { when: 'a failback', turns: [['b'], ['a']], moves: ['b at 0', 'a at 500'] },
  {
    when: "a handover past a dead node's status",
    turns: [['b', 'a'], ['a'], ['c', 'a']],
    moves: ['b at 0', 'c at 1000'],
  },
  { when: 'a second announcer that withdraws', turns: [['b', 'a'], ['a']], moves: ['b at 0', 'a at 1500'] },
  {
    when: "a pause beside a dead node's status",
    turns: [['b', 'a'], ['a'], ['a'], ['a'], ['b', 'a']],
    moves: ['b at 0', 'a at 1500', 'b at 2000'],
  },
  {
    when: 'a tug of war',
    turns: [
      ['b', 'a'],
      ['a', 'b'],
      ['b', 'a'],
      ['a', 'b'],
    ],
    moves: ['b at 0', 'a at 11500'],
  },
])('$when makes the moves $moves', async ({ turns, moves }) => {
  const cloud = await site();
  for (const nodes of turns) {
    cloud.announce(...nodes);
    await cloud.wait(500);
  }
  await cloud.wait(60_000);
  expect(cloud.moves()).toEqual(moves);
});

test('an announcer that keeps changing is reported, and followed once it has settled and calls are to be had', async () => {
  const cloud = await site();
  for (let turn = 0; turn < 600; turn++) {
    cloud.announce(turn % 2 ? 'a' : 'b');
    await cloud.wait(100);
  }
  cloud.announce('c');
  cloud.router.isRationed = true;
  await cloud.wait(15_000);
  expect(cloud.moves().length).toBeLessThan(5);
  expect(cloud.reasons()).toEqual(['AnnouncerFlapping']);
  cloud.router.isRationed = false;
  await cloud.wait(10_000);
  expect([cloud.moves().at(-1), cloud.reasons()]).toEqual(['c at 80000', []]);
});

test('a lock is waited out briefly and in silence', async () => {
  const cloud = await site();
  cloud.state.failure = new ProviderError('unavailable', 'locked');
  cloud.announce('b');
  await cloud.wait(1900);
  expect(cloud.reasons()).toEqual([]);
  cloud.state.failure = undefined;
  await cloud.wait(60_000);
  expect(cloud.moves()).toEqual(['b at 0', 'b at 500', 'b at 1000', 'b at 1550', 'b at 2238']);
});

test('50 moves that keep failing are reported, stay within the rate limit, and all go on when one does', async () => {
  const cloud = await site(50);
  cloud.state.failure = new ProviderError('unavailable', 'maintenance');
  cloud.announce('b');
  await cloud.wait(HOUR);
  expect(cloud.reasons()).toEqual(Array(50).fill('MoveFailed'));
  expect(cloud.calls.length).toBeLessThan(2400);
  cloud.state.failure = undefined;
  while (cloud.reasons().length === 50) await cloud.wait(1000);
  await cloud.wait(10_000);
  expect(cloud.reasons()).toEqual([]);
});

test('a move whose reply was lost is not taken for undone when the announcer goes back', async () => {
  const cloud = await site();
  cloud.state.failure = new ProviderError('unclear', 'no reply');
  cloud.announce('b');
  await cloud.wait(400);
  cloud.state.failure = undefined;
  cloud.announce('a');
  await cloud.wait(60_000);
  expect(cloud.moves()).toEqual(['b at 0', 'a at 400']);
});

test('a new leader whose listing hangs moves at a change at once, and otherwise after a while', async () => {
  const [changed, unchanged] = [await site(1, { isListed: false }), await site(1, { isListed: false })];
  changed.announce('b');
  for (const cloud of [changed, unchanged]) await cloud.wait(60_000);
  expect([changed.moves(), unchanged.moves()]).toEqual([['b at 0'], ['a at 3000']]);
});

test.for([
  ['settled', 'a', 1, []],
  ['with an unknown node', 'nameless', 13, ['NoServer']],
] as const)('%s, an hour of resyncs adds few calls', async ([, node, calls, reasons]) => {
  const cloud = await site();
  cloud.announce(node);
  for (let resync = 0; resync < 12; resync++) {
    await cloud.wait(HOUR / 12);
    cloud.list('a');
  }
  expect(cloud.calls.map(({ type }) => type)).toEqual(Array(calls).fill('servers'));
  expect(cloud.reasons()).toEqual(reasons);
});

test('with few calls left, a move is made and not polled', async () => {
  const cloud = await site();
  cloud.router.isRationed = true;
  cloud.announce('b');
  await cloud.wait(60_000);
  expect(cloud.calls.map(({ type }) => type)).toEqual(['move']);
});
