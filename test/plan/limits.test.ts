// What one team's Services, or one pool's annotations, can cost the others. docs/limits.md has the numbers.
import { beforeEach, describe, expect, test } from 'vitest';
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import type { Json } from '../support/api.ts';
import { wholeSlash24 } from '../support/hoarding.ts';
import { Site } from './site.ts';

const LABELLED = { implementation: 'kube-vip' };
const UNTIL_RELEASE = 80;
const WHOLE_RANGE = wholeSlash24('10.0.0');

let site: Site;
const reasons = () => site.problems.map((problem) => problem.split(':')[0]);
const blocks = () => Object.keys(site.blocks);

function put(name: string, { namespace = 'default', annotations, labels, status, ...spec }: Json) {
  const usual = { type: 'ClusterIP', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'], ports: [{ port: 80 }] };
  const metadata = { name, namespace, annotations, labels, uid: name };
  site.store.put('services', { metadata, spec: { ...usual, ...spec }, status });
}

const ofAnotherClass = (more: Json) => ({ type: 'LoadBalancer', loadBalancerClass: 'example.com/other', ...more });

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeEach(() => void (site = new Site(target)));

  test.for<[string, (list: string[]) => Json]>([
    ['kube-vip.io/requestedIP', (list) => ({ annotations: { 'kube-vip.io/requestedIP': list.join() } })],
    ['lbipam.cilium.io/ips', (list) => ({ annotations: { 'lbipam.cilium.io/ips': list.join() } })],
    ['an annotation without its label', (list) => ({ annotations: { [KUBE_VIP_ADDRESSES]: list.join() } })],
    ['externalIPs', (list) => ({ externalIPs: list })],
    ["another class's request", (list) => ofAnotherClass({ annotations: { 'lbipam.cilium.io/ips': list.join() } })],
    ["another class's annotation", (list) => ofAnotherClass({ annotations: { [KUBE_VIP_ADDRESSES]: list.join() } })],
  ])('a whole range in %s starves nobody, and causes no order', async ([, listing]) => {
    put('hoarder', listing(WHOLE_RANGE.slice(16)));
    await site.configure({ minFree: 1 }, { ranges: '10.0.0.16/28' });
    expect(await site.serve('web', { namespace: 'shop' })).toMatch(/^10\.0\.0\./);
    expect(blocks()).toHaveLength(1);
  });

  test.for<[string, Json, boolean]>([
    ['its status', ofAnotherClass({ status: { loadBalancer: { ingress: [{ ip: '10.0.0.17' }] } } }), true],
    [
      'the 16th of its externalIPs',
      { externalIPs: [...wholeSlash24('10.9.9').slice(0, 15), '10.0.0.17', '::1'] },
      true,
    ],
    ['the 17th', { externalIPs: [...wholeSlash24('10.9.9').slice(0, 16), '10.0.0.17'] }, false],
    ['the request of another class', ofAnotherClass({ loadBalancerIP: '10.0.0.17' }), true],
    [
      'a request after one of the other family',
      ofAnotherClass({ annotations: { 'lbipam.cilium.io/ips': 'fd00::1, 10.0.0.17' } }),
      true,
    ],
    [
      'a request after one of its family',
      ofAnotherClass({ annotations: { 'lbipam.cilium.io/ips': '10.9.9.9,10.0.0.17' } }),
      false,
    ],
    ['the request of a ClusterIP Service', { annotations: { 'metallb.io/loadBalancerIPs': '10.0.0.17' } }, false],
    [
      'an annotation that kube-vip counts',
      { labels: LABELLED, annotations: { [KUBE_VIP_ADDRESSES]: '10.9.9.9,10.0.0.17' } },
      target === 'kube-vip',
    ],
  ])('an address in %s keeps its block, or does not', async ([, service, isKept]) => {
    await site.configure({}, { ranges: '10.0.0.16/28' });
    await site.serve('web');
    put('other', service);
    await site.remove('web');
    await site.pass(UNTIL_RELEASE);
    expect(blocks()).toEqual(isKept ? ['10.0.0.16/30'] : []);
  });

  test('a share keeps pace with the addresses in use, does not flap at its edge, and ends with them', async () => {
    await site.configure({ minFree: '25%', blockSize: 1, releaseAfter: '0s' }, { ranges: '10.0.0.16/28' });
    expect(blocks()).toEqual([]);
    const names = Array.from({ length: 8 }, (_, n) => `web-${n}`);
    for (const name of names) await site.serve(name);
    const owned = () =>
      site
        .ledger()
        .flatMap(({ blocks }) => blocks.filter(({ state }) => state === 'active').map(({ size }) => size))
        .reduce((sum, size) => sum + size, 0);
    expect(owned()).toBe(8 + 2);

    await site.serve('ninth');
    expect(owned()).toBe(9 + 3);
    for (let round = 0; round < 3; round++) {
      await site.remove('ninth');
      await site.pass(UNTIL_RELEASE);
      expect(owned()).toBe(9 + 3);
      await site.serve('ninth');
    }
    await site.remove('ninth', ...names.slice(2));
    await site.pass(UNTIL_RELEASE);
    expect(owned()).toBeLessThanOrEqual(2 + 2);
    await site.remove(...names.slice(0, 2));
    await site.pass(UNTIL_RELEASE);
    expect(blocks()).toEqual([]);
  });

  test("a provider's cap counts all its pools together", async () => {
    await site.configure([{ minFree: 4 }, { name: 'shop', minFree: 20 }], { ranges: '10.0.0.64/26', maxAddresses: 12 });
    expect(blocks()).toEqual(['10.0.0.64/30', '10.0.0.72/29']);
    expect(site.problems).toEqual([expect.stringMatching(/^CapReached: .* its provider lan is 12, for all pools/)]);
  });
});

test('where kube-vip itself counts an over-long list, the Service is named and nothing is bought for it', async () => {
  site = new Site('kube-vip');
  await site.configure({ minFree: 1 }, { ranges: '10.0.0.16-10.0.0.200' });
  put('hoarder', { labels: LABELLED, annotations: { [KUBE_VIP_ADDRESSES]: WHOLE_RANGE.slice(16).join() } });
  expect(await site.serve('web')).toBeUndefined();
  await site.pass(600);
  expect(blocks()).toEqual(['10.0.0.16/30']);
  expect(site.problems).toEqual([
    expect.stringMatching(/^ServiceTooLarge: It has more than 16 addresses in kube-vip.io\/loadbalancerIPs/),
    expect.stringMatching(/^AllocatorBlocked: .* default\/hoarder/),
  ]);
  await site.remove('hoarder');
  await site.pass(15);
  expect([site.addressOf('web'), site.problems]).toEqual(['10.0.0.16', []]);
});

describe('Services that keep changing their fixed address', () => {
  beforeEach(() => void (site = new Site('metallb')));

  /** They are replaced, since the site fails a test in which a Service moves. */
  async function askForNewAddresses(round: number) {
    for (let n = 0; n < 125; n++) {
      if (round > 0) site.store.delete('services', `restless-${round - 1}-${n}`);
      put(`restless-${round}-${n}`, {
        namespace: 'noisy',
        type: 'LoadBalancer',
        loadBalancerIP: `10.1.${round}.${2 * n + 1}`,
      });
    }
    // Long enough for the next batch of such a namespace.
    await site.pass(6);
  }

  test('are held up, while another namespace gets its own, until their old blocks are released', async () => {
    await site.configure({}, { ranges: '10.1.0.0/16' });
    for (let round = 0; round < 6; round++) await askForNewAddresses(round);
    expect(blocks()).toHaveLength(3 * 125);
    expect(new Set(reasons())).toContain('TooManyClaims');
    expect(await site.serve('web', { namespace: 'shop', ip: '10.1.200.1' })).toBe('10.1.200.1');
    await site.pass(UNTIL_RELEASE);
    expect(site.addressOf('restless-5-0')).toBe('10.1.5.1');
  });
});
