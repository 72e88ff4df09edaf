// Ledgers that are older than the pools or came from another cluster, planned in memory.
import { describe, expect, test } from 'vitest';
import { formatRange, parseRange } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import { actionsOf } from '../../src/controller/dry-run.ts';
import { carvedRecord, recordOf } from '../../src/ledger/records.ts';
import { emptyRecord } from '../../src/ledger/types.ts';
import { orderIdFor } from '../../src/providers/order-id.ts';
import { initialState } from '../../src/providers/state.ts';
import { planInMemory } from './in-memory.ts';

const NOW = 3_600_000;
const CIDR = '198.51.100.0/29';
const pnap = { type: 'phoenixnap', location: 'PHX', publicNetworkID: 'network' };
const config = readConfig(
  {
    providers: { lan: { ranges: ['10.0.0.0/24'] }, paid: pnap },
    pools: [
      { name: 'lan', provider: 'lan', autoAssign: false },
      { name: 'paid', provider: 'paid' },
    ],
  },
  'test',
  {},
);
const stateOf = (name: string) => ({ ...initialState(name, config.providers.get(name)!), ledgerLoadedAt: NOW - 1000 });

const granted = (cluster = 'cluster', order = 'order') => {
  const cidr = parseRange(CIDR)!;
  return {
    id: 'id',
    state: 'ready',
    cidr,
    usable: [cidr],
    owner: { cluster, pool: 'paid', order },
    tags: [],
    local: true,
  };
};
const paidRecord = (more = {}) => ({ ...recordOf(granted(), stateOf('paid'), { family: 4, size: 8 }, 0), ...more });
const carved = (cidr: string) => carvedRecord(parseRange(cidr)!, stateOf('lan'), 0);
const record = (name: string, ...blocks) => ({ ...emptyRecord(name), blocks, entries: blocks.map(({ cidr }) => cidr) });
const pool = (name: string, addresses: string[], note?: object) => ({
  metadata: {
    name,
    labels: { 'app.kubernetes.io/managed-by': 'poolsync' },
    annotations: note && { 'applied.poolsync.io/entries': JSON.stringify({ [name]: note }) },
  },
  spec: { addresses, autoAssign: name === 'paid' },
});
const service = (name: string, ip?: string) => ({
  metadata: { namespace: 'default', name, uid: name },
  spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'] },
  status: { loadBalancer: { ingress: ip ? [{ ip }] : [] } },
});
const FULL = Array.from({ length: 9 }, (_, host) => service(`s${host}`, host < 8 ? `198.51.100.${host}` : undefined));
const listed = (block) => ({ block, at: NOW, direct: false, isCertain: false });
const read = (block) => ({ block, at: NOW, direct: true, isCertain: true });

function planFor({ ledger, pools = [], services = [], observed = undefined, paid = {}, displaced = undefined }) {
  const objects = { ipaddresspools: pools, services };
  const records = (resource) => (objects[resource.plural] ?? []).map((object) => resource.read(object, undefined, 0));
  const provider = { listing: { at: NOW, adoptTags: [] }, observed: new Map(observed && [['id', observed]]), ...paid };
  const providers = [stateOf('lan'), { ...stateOf('paid'), ...provider }];
  const plan = planInMemory(config, records, { isFresh: true, now: NOW, ledger, providers, displaced });
  return {
    actions: actionsOf(plan).flatMap(({ type }) => (type === 'create' ? [] : type)),
    calls: plan.calls.map(({ type }) => type),
    reasons: plan.conditions.map(({ reason }) => reason),
    blocks: plan.ledger.flatMap(({ name, blocks }) => blocks.map(({ cidr }) => `${name} ${formatRange(cidr!)}`)),
    entries: plan.ledger.flatMap(({ entries }) => entries.map(formatRange)),
    writes: JSON.stringify(plan.changes),
    poolWrites: plan.changes.filter(({ pools }) => pools.length > 0).length,
  };
}

describe('a block that is in the ledger and not in its pool', () => {
  const ledger = [record('paid', paidRecord())];
  const outage = { reason: 'ProviderFailing', message: '', fix: '', until: Infinity };
  test.for([
    ['waits for the first listing', { paid: { listing: undefined } }, { actions: [], calls: ['list'] }],
    ['waits while the provider fails', { paid: { listing: undefined, outage } }, { actions: [] }],
    ['is read, since a listing may lag', { observed: listed(granted()) }, { actions: [], calls: ['read'] }],
    ['is published once it has been read', { observed: read(granted()) }, { actions: ['restore'] }],
    ['is forgotten if it is gone', { observed: read(undefined) }, { actions: ['lose'], blocks: [] }],
  ])('%s', ([, state, expected]) => expect(planFor({ ledger, ...state })).toMatchObject(expected));
});

test.for(['releasing', 'unattached', 'pending'])(
  'a block that was %s at the time of the backup evicts nobody',
  (state) => {
    const ledger = [record('paid', paidRecord({ state }))];
    const { writes } = planFor({
      ledger,
      pools: [pool('paid', [CIDR])],
      services: [FULL[0]],
      paid: { listing: undefined },
    });
    expect(writes).toContain('"value":["198.51.100.0/32"]');
  },
);

// The pool `lan` has moved to static ranges since.
test.for(['paid', 'lan'])(
  '%s, restored with a block that has gone, loses it once a list would have shown it',
  (name) => {
    const state = { ledger: [], pools: [pool(name, [CIDR], { granted: [CIDR] })] };
    expect(planFor(state).actions).toEqual([]);
    expect(planFor({ ...state, paid: { ledgerLoadedAt: NOW - config.orderWindow } }).actions).toEqual([
      'lose',
      'narrow',
      'delete',
    ]);
  },
);

test("a provider's entry that the ledger lacks stays noted when static ranges add to its pool", () => {
  const waiting = {
    ...service('web'),
    metadata: { ...service('web').metadata, annotations: { 'metallb.io/address-pool': 'lan' } },
  };
  const state = {
    ledger: [],
    pools: [pool('lan', [CIDR], { granted: [CIDR] })],
    services: [...FULL.slice(0, 8), waiting],
  };
  const notes = planFor(state).writes.replaceAll('\\', '');
  expect(notes).toMatch(/"lan":\{"carved":\[[^\]]+\],"granted":\["198.51.100.0\/29"\]\}/);
});

test.for([
  ['ours if the note has it', { granted: [CIDR] }, [CIDR]],
  ['hand-written if not', {}, []],
])('the entry of an adopted block, which the ledger has yet to list, is %s', ([, note, entries]) => {
  const ledger = [{ ...record('paid', paidRecord({ kind: 'adopted' })), entries: [] }];
  const state = { ledger, pools: [pool('paid', [CIDR], note)], paid: { listing: undefined } };
  expect(planFor(state).entries).toEqual(entries);
});

describe('no order is placed while the provider may not list yet', () => {
  const state = { ledger: [], pools: [pool('paid', [CIDR], { granted: [CIDR] })], services: FULL };
  test('a block whose entry is noted as ours', () => {
    expect(planFor(state).calls).not.toContain('order');
    expect(planFor({ ...state, paid: { ledgerLoadedAt: NOW - config.orderWindow } }).calls).toContain('order');
  });

  test('an order that the replaced ledger had', () => {
    const intent = { order: 'order', provider: 'paid', source: paidRecord().source, since: NOW, family: 4, size: 8 };
    const displaced = [{ ...emptyRecord('paid'), intents: [intent] }];
    expect(planFor({ ledger: [], services: [service('web')], displaced }).calls).not.toContain('order');
    expect(planFor({ ledger: [], services: [service('web')] }).calls).toContain('order');
  });
});

describe('carved blocks go by the note on the pool', () => {
  const [A, B] = ['10.0.0.0/30', '10.0.0.4/30'];
  const old = [record('lan', carved(A))];
  test.for([
    ['one that is noted is found again', old, [pool('lan', [A, B], { carved: [A, B] })], [`lan ${A}`, `lan ${B}`]],
    ['an entry that is not stays hand-written', undefined, [pool('lan', [A, B], { carved: [A] })], [`lan ${A}`]],
    ['one that we took out is forgotten', old, [pool('lan', [B], { carved: [B] })], [`lan ${B}`]],
    ['one whose pool has gone, and that nobody misses, is forgotten', old, [], []],
    ['one that was wiped is kept', old, [pool('lan', [B], { carved: [A] })], [`lan ${A}`]],
    ['one that another pool has by now is not doubled', old, [pool('paid', [A], { carved: [A] })], [`paid ${A}`]],
    ['a pool of 0.1.0 has none', undefined, [pool('lan', [A])], [`lan ${A}`]],
  ])('%s', ([, ledger, pools, blocks]) => expect(planFor({ ledger, pools }).blocks).toEqual(blocks));
});

describe("a block with another cluster's tags", () => {
  const state = { ledger: [record('paid', paidRecord())], pools: [pool('paid', [CIDR])], services: FULL };
  const observed = read(granted('old'));

  test.for([
    ['with the ledger', state.ledger],
    ['without it', undefined],
  ])('stops orders after a restore %s', ([, ledger]) => {
    expect(planFor({ ...state, ledger, observed })).toMatchObject({ actions: [], reasons: ['TakeOverNeeded'] });
  });

  test('is lost if it was seen to be ours, or was ordered here', () => {
    expect(planFor({ ...state, observed: { ...observed, formerCluster: 'cluster' } }).actions).toContain('lose');
    const order = orderIdFor({ cluster: 'cluster', namespace: 'metallb-system' }, 'abc');
    expect(planFor({ ...state, ledger: [record('paid', paidRecord({ order }))], observed }).actions).toContain('lose');
  });
});

test('a block of 0.1.0 that serves a Service of another class is left to the other install', () => {
  const held = service('web', '198.51.100.1');
  const anothers = { ...held, spec: { ...held.spec, loadBalancerClass: 'other' } };
  const state = { ledger: undefined, observed: read(granted()) };
  expect(planFor({ ...state, services: [held] }).blocks).toEqual([`paid ${CIDR}`]);
  expect(planFor({ ...state, services: [anothers] }).blocks).toEqual([]);
});

describe('a phoenixNAP account that has left the config', () => {
  const state = { ledger: [record('paid', paidRecord({ provider: 'former' }))], pools: [pool('paid', [CIDR])] };
  test('is missing, and no other account is asked about its blocks', () => {
    expect(planFor(state)).toMatchObject({ calls: [], reasons: ['ProviderMissing'], blocks: [`paid ${CIDR}`] });
  });

  test('has only been renamed if another lists them', () => {
    expect(planFor({ ...state, observed: listed(granted()) })).toMatchObject({ actions: [], reasons: [] });
  });
});
