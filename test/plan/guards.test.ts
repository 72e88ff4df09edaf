// States that a real cluster refuses or is slow to reach, planned from objects in memory.
import { expect, test } from 'vitest';
import { formatRange, parseRange } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import { initialState } from '../../src/providers/state.ts';
import { emptyRecord, LEDGER_CAPACITY } from '../../src/ledger/types.ts';
import { carvedRecord } from '../../src/ledger/records.ts';
import { planInMemory } from './in-memory.ts';

const HOUR = 3_600_000;
const config = readConfig(
  { providers: { lan: { ranges: ['10.0.0.0/16', 'fd00::/64'] } }, pools: [{ name: 'main', provider: 'lan' }] },
  'test',
  {},
);
const facts = initialState('lan', config.providers.get('lan')!);

const block = (cidr: string, more = {}) => ({ ...carvedRecord(parseRange(cidr)!, facts, 0), ...more });
const pool = (name: string, ...addresses: string[]) => ({
  metadata: { name, labels: name === 'main' ? { 'app.kubernetes.io/managed-by': 'poolsync' } : {} },
  spec: { addresses },
});
const service = (ip?: string) => ({
  metadata: { namespace: 'default', name: 'web', uid: 'web' },
  spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'] },
  status: { loadBalancer: { ingress: ip ? [{ ip }] : [] } },
});

/** Two hours after every timer began. */
function planFor(objects: Record<string, object[]>, blocks, name = 'main') {
  const records = (resource) => (objects[resource.plural] ?? []).map((object) => resource.read(object, undefined, 0));
  const entries = blocks.filter(({ state }) => state !== 'withdrawn').map(({ cidr }) => cidr);
  return planInMemory(config, records, {
    isFresh: true,
    ledger: [{ ...emptyRecord(name), entries, blocks }],
    now: 2 * HOUR,
  });
}
const typesOf = ({ actions }) => actions.map(({ type }) => type);

test.for([
  ['is empty', []],
  ['is malformed', ['192.0.2.0/33']],
  ['overlaps itself', ['192.0.2.0/30', '192.0.2.2/32']],
])('while another pool %s, MetalLB keeps its old config, so nothing comes or goes', ([, addresses]) => {
  const blocks = [block('10.0.0.0/30', { timer: 0 }), block('10.0.0.4/30', { state: 'withdrawn', timer: 0 })];
  const main = pool('main', '10.0.0.0/30');
  const broken = pool('other', ...addresses);
  expect(typesOf(planFor({ ipaddresspools: [main] }, blocks))).toEqual(['withdraw', 'released']);

  const frozen = planFor({ ipaddresspools: [main, broken] }, blocks);
  expect(typesOf(frozen)).toEqual([]);
  expect(frozen.ledger[0]!.blocks[1]!.timer, 'the grace starts again').toBeUndefined();

  const waiting = service();
  waiting.metadata['annotations'] = { 'metallb.io/address-pool': 'main' };
  const refused = planFor({ ipaddresspools: [broken], services: [waiting] }, []);
  expect([typesOf(refused), refused.waiting]).toMatchObject([[], [{ reason: 'InvalidPool' }]]);
});

test.for([
  [32, '10.0.0.21/32'],
  [28, '10.0.0.16/28'],
])('of a lost block, under aggregationLength %i, %s stays for its holder', ([aggregationLength, remains]) => {
  const objects = {
    ipaddresspools: [pool('main', '10.0.0.0/27')],
    bgpadvertisements: [{ metadata: { name: 'all' }, spec: { aggregationLength } }],
    services: [service('10.0.0.21')],
  };
  const { changes } = planFor(objects, [block('10.0.0.0/27', { state: 'gone' })]);
  expect(changes[0]!.steps[0]!.write['body']).toContainEqual({ op: 'add', path: '/spec/addresses', value: [remains] });
});

test('a full ledger orders nothing more, and says so', () => {
  const elsewhere = (count: number) => Array.from({ length: count }, (_, n) => block(`10.1.${n >> 8}.${n & 255}/32`));
  const last = planFor({ services: [service()] }, elsewhere(LEDGER_CAPACITY - 1), 'old');
  expect(last.ledger[1]!.entries.map(formatRange)).toEqual(['10.0.0.1-10.0.0.3']);
  const full = planFor({ services: [service()] }, elsewhere(LEDGER_CAPACITY), 'old');
  expect([typesOf(full), full.waiting]).toMatchObject([[], [{ reason: 'LedgerFull' }]]);
});

test('a Service gets no second fixed address to compete for a first that another is about to take', () => {
  const asking = (name: string, addresses: string, clusterIPs: string[]) => ({
    metadata: { namespace: 'default', name, uid: name, annotations: { 'metallb.io/loadBalancerIPs': addresses } },
    spec: { type: 'LoadBalancer', clusterIPs, ipFamilyPolicy: clusterIPs[1] ? 'RequireDualStack' : 'SingleStack' },
  });
  const dual = asking('dual', '10.0.0.1,fd00::1', ['10.96.0.9', 'fd00:96::9']);
  const planWith = (...services) =>
    planFor({ ipaddresspools: [pool('main', '10.0.0.0/30')], services }, [block('10.0.0.0/30')]);
  expect(planWith(dual).actions).toMatchObject([{ type: 'order', subject: 'fd00::1/128 from lan' }]);

  const contested = planWith(dual, asking('single', '10.0.0.1', ['10.96.0.10']));
  expect(contested.actions).toEqual([]);
  expect(contested.waiting[0]).toMatchObject({ service: { name: 'dual' }, reason: 'AddressTaken' });
});
