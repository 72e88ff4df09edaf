// Somebody applies an annotated pool's manifest again and again, while Services come and go and poolsync crashes.
// The guard is a stand-in here, which goes by the pool's note alone; test/e2e/guard.full.test.ts runs the real one.
import { expect, test } from 'vitest';
import { Site, type TargetType } from '../plan/site.ts';
import type { Json } from '../support/api.ts';

const OWN = '192.0.2.10-192.0.2.11';
const ANNOTATIONS = {
  'poolsync.io/provider': 'lan',
  'poolsync.io/block-size': '2',
  'poolsync.io/release-after': '5s',
  'kubectl.kubernetes.io/last-applied-configuration': '{}',
};

const entriesIn = ({ spec, data }: Json): string[] => spec?.addresses ?? data['range-global'].split(',');

async function play(seed: number, target: TargetType, isGuarded: boolean) {
  const site = new Site(target, seed);
  const { store, random } = site;
  if (isGuarded) {
    store.put('validatingadmissionpolicies', { metadata: { name: 'guard', labels: { 'poolsync.io/guards': target } } });
    const spec = { policyName: 'guard', validationActions: ['Deny'] };
    store.put('validatingadmissionpolicybindings', { metadata: { name: 'guard' }, spec });
  }
  site.putPool([OWN], { annotations: ANNOTATIONS });
  await site.configure([], { ranges: '10.0.0.64/26' });
  for (const fault of ['crash', 'kubernetes error', 'kubernetes reply lost']) site.chances.set(fault, 5);

  const exports = [[OWN]];
  const names: string[] = [];
  let refused = 0;
  for (let step = 0; step < 40; step++) {
    const draw = random(10);
    if (draw < 4) {
      names.push(`web-${step}`);
      const spec = { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'], ports: [{ port: 80 }] };
      store.put('services', { metadata: { name: names.at(-1), namespace: 'default' }, spec });
    } else if (draw < 6) store.delete('services', names.splice(random(names.length || 1), 1)[0] ?? '');
    else if (draw < 7) exports.push(entriesIn(site.object));
    else {
      // The manifest, or an export of the pool as it once was.
      const live = entriesIn(site.object);
      const entries = site.pick(exports).filter((entry) => live.includes(entry));
      const note: string = site.object.metadata.annotations['applied.poolsync.io/entries'] ?? '';
      const isNoted = (entry: string) => [...'/-'].some((mark) => note.includes(`"${entry.split(/[/-]/)[0]}${mark}`));
      const dropped = live.filter((entry) => !entries.includes(entry));
      if (isGuarded && dropped.some(isNoted)) refused++;
      else expect(dropped, [`seed ${seed}`, ...site.log].join('\n')).toEqual([]);
    }
    await site.pass(random(3) === 0 ? 10 : 0.1);
  }
  site.chances.clear();
  await site.pass(400);
  return { refused, waiting: names.filter((name) => !site.addressOf(name)), site };
}

const SEEDS = [1, 2, 3, 4, 5];

test.for(['metallb', 'kube-vip'] as const)(
  'on %s under the guard, each write that would drop an entry of ours is refused',
  async (target) => {
    for (const seed of SEEDS) {
      const { refused, waiting } = await play(seed, target, true);
      expect([refused > 0, waiting], `seed ${seed}`).toEqual([true, []]);
    }
  },
);

test.for(['metallb', 'kube-vip'] as const)(
  'on %s without it, there is nothing to drop, and each Service that waits is told why',
  async (target) => {
    for (const seed of SEEDS) {
      const { waiting, site } = await play(seed, target, false);
      expect(
        site.plan.waiting.map(({ reason }) => reason),
        `seed ${seed}`,
      ).toEqual(waiting.map(() => 'Unguarded'));
    }
  },
);
