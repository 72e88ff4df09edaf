import { expect, test } from 'vitest';
import { single } from '../../../src/addresses/range.ts';
import { RangeSet } from '../../../src/addresses/range-set.ts';
import { readConfig } from '../../../src/config/config.ts';
import { emptyRecord } from '../../../src/ledger/types.ts';
import { ClaimLimits } from '../../../src/plan/grow/claim-limits.ts';
import { planInMemory } from '../in-memory.ts';

/** Namespace `noisy` has had `claimed` blocks got for it. The first are in use, and the last have been released. */
function refusalFor({ claimed = 0, inUse = 0, released = 0, billed = false, ledgerRoom = 1000, namespace = 'noisy' }) {
  const cidrs = Array.from({ length: claimed }, (_, n) => single(BigInt(2 * n + 1)));
  const context = {
    memory: { claims: cidrs.map((cidr) => ({ cidr, namespace: 'noisy' })) },
    mentioned: new RangeSet(cidrs.slice(0, inUse)),
  };
  const blocks = cidrs.slice(0, claimed - released).map((cidr) => ({ cidr }));
  const inventory = { pools: new Map(), unmanaged: [{ ...emptyRecord('main'), blocks }] };
  return new ClaimLimits(context, inventory).whyNot(namespace, { policy: { offer: { billed } } }, ledgerRoom)?.message;
}

test.for([
  [{ claimed: 256 }, 'Namespace noisy has left 256 or more'],
  [{ claimed: 16, billed: true }, 'Namespace noisy has left 16 or more'],
  [{ ledgerRoom: 100 }, "The last 100 of the ledger's 2500 places"],
] as const)('%j gets no new fixed address', ([state, message]) => {
  expect(refusalFor(state)).toContain(message);
});

test.for([
  { claimed: 255 },
  { claimed: 15, billed: true },
  { claimed: 16, billed: true, inUse: 1 },
  { claimed: 16, billed: true, released: 1 },
  { claimed: 16, billed: true, namespace: 'shop' },
  { ledgerRoom: 101 },
])('%j gets one', (state) => {
  expect(refusalFor(state)).toBeUndefined();
});

/** At time 0, Services of namespace `noisy` got fixed addresses and left. Returns what is ordered for a newcomer at `now`. */
function afterAbandoning(count: number, now: number, { namespace = 'noisy', isShown = false } = {}) {
  const config = readConfig(
    { providers: { lan: { ranges: '10.0.0.0/16' } }, pools: [{ name: 'main', provider: 'lan' }] },
    'test',
    {},
  );
  const service = (namespace: string, ip: string, isShown = false) => ({
    metadata: { namespace, name: ip, uid: ip },
    spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], loadBalancerIP: isShown ? undefined : ip },
    status: { loadBalancer: { ingress: isShown ? [{ ip }] : [] } },
  });
  const recordsOf = (services) => (resource) =>
    resource.plural === 'services' ? services.map((each) => resource.read(each, undefined, 0)) : [];
  const earlier = Array.from({ length: count }, (_, n) => service('noisy', `10.0.1.${2 * n + 1}`));
  const { ledger, memory } = planInMemory(config, recordsOf(earlier), { isFresh: true, ledger: [], now: 0 });
  const newcomer = service(namespace, '10.0.2.1', isShown);
  const { actions, requeueAt } = planInMemory(config, recordsOf([newcomer]), { isFresh: true, ledger, memory, now });
  return { ordered: actions.filter(({ type }) => type === 'order').map(({ subject }) => subject), requeueAt };
}

test('a namespace that has left 16 fixed addresses unused waits 5 s for its next', () => {
  expect(afterAbandoning(16, 4999)).toEqual({ ordered: [], requeueAt: 5000 });
});

test.for([
  ['after those 5 s', 16, 5000, {}],
  ['with fewer unused', 15, 1, {}],
  ['in another namespace', 16, 1, { namespace: 'shop' }],
  ['if it shows the address already', 16, 1, { isShown: true }],
] as const)('a Service does not wait %s', ([, count, now, newcomer]) => {
  expect(afterAbandoning(count, now, newcomer).ordered).toEqual(['10.0.2.1/32 from lan']);
});
