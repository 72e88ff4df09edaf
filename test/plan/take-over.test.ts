import { beforeEach, describe, expect, test } from 'vitest';
import { Site } from './site.ts';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const BY_HELM = { labels: { [MANAGED_BY]: 'Helm' } };
const [USED, UNUSED] = ['192.0.2.10-192.0.2.10', '192.0.2.20-192.0.2.22'];

let site: Site;
const manager = () => site.object.metadata.labels?.[MANAGED_BY];
const heldBackFor = (text: string) => [expect.stringMatching(new RegExp(`^SettingHeldBack: .*${text}`))];

describe.for(['metallb', 'kube-vip'] as const)('on %s', (target) => {
  beforeEach(() => void (site = new Site(target)));

  test('it waits until the config lists each entry in use, and then drops the others', async () => {
    site.putPool([USED, UNUSED], BY_HELM);
    const { uid } = site.object.metadata;
    await site.serve('holder');
    await site.configure({ takeOver: true });
    expect([manager(), site.listed.length, site.problems]).toEqual([
      'Helm',
      2,
      heldBackFor('addresses: \\[192.0.2.10/32\\]'),
    ]);
    await site.configure({ takeOver: true, addresses: [USED] });
    expect([manager(), site.object.metadata.uid, site.listed, site.problems]).toEqual([
      'poolsync',
      uid,
      ['192.0.2.10/32'],
      [],
    ]);
    expect(await site.serve('newcomer')).toMatch(/^10\.0\.0\./);
  });

  test('blocks that poolsync wrote to an annotated pool need not be listed', async () => {
    site.putPool([USED], { annotations: { 'poolsync.io/provider': 'lan' } });
    await site.configure([]);
    await site.serve('holder');
    await site.serve('second');
    await site.configure({ takeOver: true, addresses: [USED] });
    expect([manager(), site.listed, site.problems]).toEqual([
      'poolsync',
      ['192.0.2.10/32', target === 'metallb' ? '10.0.0.1-10.0.0.3' : '10.0.0.0/30'],
      [],
    ]);
  });

  test('an entry that is written by hand afterwards stays', async () => {
    site.putPool([USED]);
    await site.configure({ takeOver: true, addresses: [USED] });
    site.putPool([USED, UNUSED], site.object.metadata);
    await site.pass(120);
    expect(site.listed).toEqual(['192.0.2.10/32', UNUSED]);
  });
});

describe('on MetalLB', () => {
  beforeEach(() => void (site = new Site('metallb')));

  test.for([
    [{ autoAssign: false }, 'autoAssign: false'],
    [{ avoidBuggyIPs: true }, 'avoidBuggyIPs: true'],
    [{ serviceAllocation: { namespaces: ['shop'] } }, 'serviceAllocation.namespaces'],
  ] as const)('it waits until the config has %j', async ([spec, text]) => {
    site.putPool([USED], { spec });
    const before = site.object;
    await site.configure({ takeOver: true, addresses: [USED], minFree: 4 });
    expect([site.object, site.problems]).toEqual([before, heldBackFor(text)]);
    await site.configure({ takeOver: true, addresses: [USED], ...spec });
    expect([manager(), site.object.spec]).toEqual(['poolsync', before.spec]);
  });

  test('it waits while an advertisement selects the pool by the label that would be replaced', async () => {
    site.putPool([USED], BY_HELM);
    const spec = { ipAddressPoolSelectors: [{ matchLabels: BY_HELM.labels }] };
    site.store.put('l2advertisements', { metadata: { name: 'chart' }, spec });
    await site.configure({ takeOver: true, addresses: [USED] });
    expect([manager(), site.problems]).toEqual(['Helm', heldBackFor('L2Advertisement chart')]);
  });

  test('an annotated pool goes on growing while it waits, and ignores addresses without takeOver', async () => {
    site.putPool([USED], { annotations: { 'poolsync.io/provider': 'lan', 'poolsync.io/advertise': 'l2' } });
    await site.serve('holder');
    await site.configure({ takeOver: true });
    expect([await site.serve('newcomer'), site.problems]).toEqual(['10.0.0.1', heldBackFor('takeOver')]);
    await site.configure({ addresses: [UNUSED] });
    expect([site.listed.length, site.problems]).toEqual([2, heldBackFor('not applied')]);
  });
});
