import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../../src/addresses/address.ts';
import { parseRange } from '../../../src/addresses/range.ts';
import { keyOf, planRelease, takeSnapshot } from '../../../src/plan/on-request.ts';
import { findBlock, listBlocks } from '../../../src/commands/blocks/listed-blocks.ts';
import { refusals } from '../../../src/commands/blocks/refusals.ts';
import { outcomeOf } from '../../../src/commands/blocks/carry-out.ts';
import { transfers } from '../../../src/commands/blocks/transfers.ts';
import { ledgerRef } from '../../../src/ledger/store.ts';
import { initialState } from '../../../src/providers/state.ts';
import { emptyRecord } from '../../../src/ledger/types.ts';
import { carvedRecord } from '../../../src/ledger/records.ts';
import { configMap, KUBE_VIP, OURS, pool, contextOf, service } from '../../support/check-context.ts';
import type { Json } from '../../support/api.ts';

const [A, B] = ['192.0.2.0/30', '192.0.2.4/30'];
const NOW = 10_000;

/** The pool `old` has carved A and B; `record` changes B's record. */
function world(objects: Json[], { document = {}, record = {}, settings }: Json = {}) {
  const { config, observation } = contextOf(document, objects);
  const provider = initialState('lan', config.providers.get('lan')!);
  const [first, second] = [A, B].map((cidr) => carvedRecord(parseRange(cidr)!, provider, 0));
  const snapshot = takeSnapshot({
    config: { ...config, releaseGrace: 1000 },
    observation,
    cluster: { id: 'here', families: [4] },
    isFresh: true,
    ledger: [
      {
        ...emptyRecord('old'),
        blocks: [first, { ...second, ...record }],
        entries: [A, B].map((cidr) => parseRange(cidr)!),
        created: true,
        settings,
      },
    ],
    ledgerRef: ledgerRef('any', undefined),
    providers: [provider],
    unwritable: new Map(),
    memory: undefined,
    now: NOW,
    newOrderId: () => 'new',
  });
  const items = listBlocks([provider], snapshot);
  return {
    snapshot,
    items,
    refusals: (controller: Json = 'stopped') =>
      refusals(items, { cluster: 'here', providers: [provider], snapshot, controller }),
    step: ({ items: chosen = items.slice(1), hasBegun = false }: Json = {}) => {
      const plan = planRelease(snapshot, { blocks: new Set(chosen.map(keyOf)), hasBegun });
      return { ...plan, outcomes: chosen.flatMap((item: Json) => outcomeOf(snapshot, plan, item) ?? []) };
    },
  };
}
const writesOf = ({ changes }: Json) => changes.flatMap(({ steps }: Json) => steps.map(({ write }: Json) => write));
const ours = pool('old', [A, B], OURS);
const withdrawn = { record: { state: 'withdrawn', timer: 0 } };

describe('refusals', () => {
  const keeper = { document: { pools: [{ name: 'new', provider: 'lan', keep: ['192.0.2.5'] }] } };
  test.each<[string, Json[], Json]>([
    ['in use by default/web', [ours, service('web', { type: 'ClusterIP', externalIPs: ['192.0.2.5'] })], {}],
    ['under `keep` in pool new', [ours], keeper],
    ['listed by hand in pool theirs', [pool('old', [A], OURS), pool('theirs', ['192.0.2.6/32'])], {}],
    ['adopted', [ours], { record: { kind: 'adopted' } }],
    ['no longer configured', [ours], { record: { kind: 'ordered', source: 'https://gone.example' } }],
  ])('%s', (reason, objects, options) => {
    expect(world(objects, options).refusals()).toEqual([undefined, expect.stringContaining(reason)]);
  });

  test("the user's pool keeps its first block, unless it has an entry of their own", () => {
    expect(world([pool('old', [A, B])]).refusals()).toEqual([expect.stringContaining('never empties'), undefined]);
    expect(world([pool('old', ['10.0.0.0/30', A, B])]).refusals()).toEqual([undefined, undefined]);
  });

  test('a pool with a mistyped annotation is not taken for a leftover', () => {
    const mistyped = pool('old', [A, B], { ...OURS, annotations: { 'poolsync.io/kep': '192.0.2.5' } });
    expect(world([mistyped]).refusals()[1]).toContain('disabled');
  });

  test('a running controller stands in the way only of what it publishes', () => {
    const managed = { document: { pools: [{ name: 'old', provider: 'lan' }] }, ...withdrawn };
    expect(world([ours], managed).refusals({ holder: 'it' })).toEqual([
      expect.stringContaining('publishes'),
      undefined,
    ]);
  });
});

describe('a pass of a release', () => {
  test('takes the entry out and nothing else, however long ago the block was withdrawn', () => {
    const step = world([pool('old', ['10.0.0.1 - 10.0.0.2', A, B], OURS, { autoAssign: false })], withdrawn).step();
    expect(writesOf(step)[0].body.slice(2)).toEqual([
      { op: 'add', path: '/spec/addresses', value: ['10.0.0.1 - 10.0.0.2', A] },
    ]);
    expect([writesOf(step).length, step.outcomes.length, step.ledger[0]!.blocks[1]!.timer]).toEqual([1, 0, undefined]);
  });

  test('counts the grace from when the entry is seen to be gone', () => {
    const out = [pool('old', [A], OURS)];
    expect(world(out).step()).toMatchObject({ requeueAt: NOW + 1000, outcomes: [] });
    const { outcomes, ledger } = world(out, withdrawn).step();
    expect(outcomes).toMatchObject([{ result: 'released' }]);
    expect(ledger).toMatchObject([{ blocks: [{ id: A }], entries: [parseRange(A)] }]);
  });

  test('takes a block that has lost its owner off the books, and deletes nothing', () => {
    const record = { kind: 'ordered', state: 'gone', dispute: 'owner' };
    const { ledger, calls } = world([pool('old', [A], OURS)], { record }).step();
    expect([ledger[0]!.blocks.map(({ id }) => id), calls]).toEqual([[A], []]);
  });

  test("lifts a removed pool's keep for the block that is asked for, and for no other", () => {
    const keep = ['192.0.2.1', '192.0.2.5'].map(parseAddress);
    const settings = {
      provider: 'lan',
      releaseAfter: 0,
      keep,
      adoptTags: [],
      paused: false,
      declared: true,
      target: {},
    };
    const removed = world([ours], { settings });
    expect(removed.refusals()).toEqual([undefined, undefined]);
    expect(removed.step().ledger).toMatchObject([
      { blocks: [{}, { state: 'withdrawn' }], settings: { keep: [keep[0]] } },
    ]);
  });

  test('gives way to a controller that has put the block back', () => {
    const step = world([ours]).step({ hasBegun: true });
    expect([...step.outcomes, ...writesOf(step)]).toMatchObject([{ result: 'kept' }]);
  });

  test('does not recreate a leftover pool with made-up settings', () => {
    const step = world([service('web', { type: 'LoadBalancer', loadBalancerIP: '192.0.2.5' })], withdrawn).step({
      hasBegun: true,
    });
    expect([...step.outcomes, ...writesOf(step)]).toMatchObject([{ result: 'kept' }]);
    expect(step.ledger[0]!.blocks[1]!.state).toBe('active');
  });

  test("removes kube-vip's key with its last block, and fails on a key that it cannot edit", () => {
    const document = KUBE_VIP;
    const sound = world([configMap({ 'range-old': '192.0.2.0-192.0.2.3,192.0.2.4-192.0.2.7' })], { document });
    expect(writesOf(sound.step({ items: sound.items }))[0].body.data).toEqual({ 'range-old': null });
    const malformed = world([configMap({ 'cidr-old': `${B}, oops` })], { document, ...withdrawn }).step();
    expect(malformed.outcomes).toMatchObject([{ result: 'failed' }]);
    expect(malformed.ledger[0]!.blocks).toHaveLength(2);
  });
});

test('a block is named whole, and by one name', () => {
  const { items } = world([ours]);
  expect(findBlock(items, ' 192.0.2.4 - 192.0.2.7 ', 'here').id).toBe(B);
  expect(() => findBlock(items, '192.0.2.5', 'here')).toThrow('only part of a block');
  expect(() =>
    findBlock(
      items.map((item) => ({ ...item, id: '7' })),
      '7',
      'here',
    ),
  ).toThrow('several blocks');
});

test('a take-over keeps to the cap, and knows only the pools that the lost cluster had', () => {
  const { snapshot, items } = world([], { document: { pools: [{ name: 'new', provider: 'lan', maxAddresses: 4 }] } });
  expect(transfers(snapshot, items, ['old=new'])).toMatchObject([
    { to: 'new', isRefused: false },
    { isRefused: true, reason: expect.stringContaining('maxAddresses') },
  ]);
  expect(() => transfers(snapshot, items, ['olde'])).toThrow('use one of: old');
  expect(() => transfers(snapshot, items, ['old=Not A Name'])).toThrow('Kubernetes name');
});
