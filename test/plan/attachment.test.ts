// Blocks that their provider does not attach, planned from records in memory. test/e2e/announcing.test.ts plays them out.
import { expect, test } from 'vitest';
import { parseRange } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import { recordOf } from '../../src/ledger/records.ts';
import { emptyRecord } from '../../src/ledger/types.ts';
import { initialState } from '../../src/providers/state.ts';
import type { Json } from '../support/api.ts';
import { OURS, pool, service } from '../support/check-context.ts';
import { planInMemory } from './in-memory.ts';

const MINUTE = 60_000;
const USABLE = '198.19.0.2-198.19.0.6';
const WAITING = service('web', { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'] });

/** The pool `main` has had one block since time 0, and its provider shows that as unattached. */
function planFor({ minutes = 1, isRefused = false, settings = {}, record = {}, objects = [], direct = true }: Json) {
  const now = minutes * MINUTE;
  const pnap = { type: 'phoenixnap', location: 'PHX', publicNetworkID: '60473c2509268bc77fd06d29' };
  const pools = [
    { name: 'main', provider: 'pnap', releaseAfter: '5m', ...settings },
    { name: 'next', provider: 'lan' },
  ];
  const config = readConfig({ providers: { pnap, lan: { ranges: ['192.0.2.0/24'] } }, pools }, 'test', {});
  const [paid, lan] = [...config.providers].map(([name, provider]) => initialState(name, provider));
  const owner = record.kind === 'adopted' ? undefined : { cluster: 'cluster', pool: 'main', order: 'first' };
  const usable = [parseRange(USABLE)!];
  const cidr = parseRange('198.19.0.0/29');
  const block = { id: 'b', state: 'unattached', cidr, usable, owner, tags: ['lb'], local: true } as const;
  const refusal = { reason: 'ProviderRefused', message: 'The network is full.', fix: '', until: now + 1 } as const;
  const provider = {
    ...paid!,
    listing: { at: now, adoptTags: [['lb']] },
    observed: new Map([['b', { block, at: now, direct, isCertain: true }]]),
    attachingSince: new Map(isRefused ? [['b', 0]] : []),
    backoffs: new Map(isRefused ? [['b', refusal]] : []),
  };
  const blocks = [{ ...recordOf(block, paid!, { family: 4, size: 8 }, 0), ...record }];
  const ledger = [{ ...emptyRecord('main'), blocks, entries: record.state === 'active' ? usable : [] }];
  const records = (resource: Json) =>
    objects.filter(({ kind }: Json) => kind === resource.kind).map((each: Json) => resource.read(each, undefined, 0));
  const plan = planInMemory(config, records, { isFresh: true, ledger, now, providers: [provider, lan!] });
  return {
    state: plan.ledger[0]!.blocks[0]!.state,
    grown: plan.actions.filter(({ type }) => type === 'order').map((action) => action.pool),
    calls: plan.calls.map(({ type }) => type),
    reasons: plan.conditions.map(({ reason }) => reason),
  };
}

test.for<[string, Json, Json]>([
  ['is counted on at first', {}, { grown: [], reasons: [] }],
  ['is not once it is refused', { isRefused: true }, { grown: ['next'], reasons: ['ProviderRefused'] }],
  ['nor after ten minutes', { minutes: 10 }, { grown: ['next'], reasons: ['BlockUnattached'] }],
  [
    'nor is it taken back once withdrawn',
    { isRefused: true, record: { state: 'withdrawn' } },
    { grown: ['next'], state: 'withdrawn' },
  ],
])('an unattached block %s', ([, scene, expected]) => {
  expect(planFor({ ...scene, objects: [WAITING] })).toMatchObject(expected);
});

test.for<[string, Json, string]>([
  ['after releaseAfter', {}, 'withdrawn'],
  ['not before', { minutes: 4 }, 'unattached'],
  ['not while a Service waits', { objects: [WAITING] }, 'unattached'],
  ['not while minFree would buy the next', { settings: { minFree: 1 } }, 'unattached'],
  ['not from a paused pool', { settings: { paused: true } }, 'unattached'],
  ['not with releaseAfter: never', { settings: { releaseAfter: 'never' } }, 'unattached'],
])('a refused block is given up %s', ([, scene, state]) => {
  expect(planFor({ minutes: 6, isRefused: true, record: { timer: 0 }, ...scene }).state).toBe(state);
});

test.for<[string, Json, Json]>([
  ['only a list says so', { direct: false }, { calls: ['read'], reasons: [] }],
  ['a read confirms it', {}, { calls: ['attach'], reasons: ['BlockDetached'] }],
  [
    'it is adopted',
    { record: { kind: 'adopted' }, settings: { adoptTags: ['lb'] } },
    { calls: [], reasons: ['BlockDetached'] },
  ],
])('an active block is detached, and %s', ([, scene, expected]) => {
  const record = { state: 'active', ...scene.record };
  expect(planFor({ ...scene, record, objects: [pool('main', [USABLE], OURS)] })).toMatchObject({
    state: 'active',
    ...expected,
  });
});
