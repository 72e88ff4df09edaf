// One seeded history: churn and faults for some minutes, then calm, in which poolsync must settle and go quiet.
import { formatAddress } from '../../src/addresses/address.ts';
import { overlaps } from '../../src/addresses/range.ts';
import type { Block } from '../../src/providers/contract.ts';
import type { Json } from '../support/api.ts';
import { CHANCES, type Outage } from './stage.ts';
import { SecondInstall } from './second-install.ts';
import type { Speakers } from './speakers.ts';
import { EDIT_EVENTS } from './edits.ts';
import { LIES } from './liar.ts';
import { ORDER_WINDOW_MS, World } from './world.ts';
import { runTieredHistory } from './tiers.ts';

const STEPS = 40;
const MINUTE = 60_000;

let serviceCount = 0;

function addService(world: World, { isPaid = world.random(4) > 0, fixed = undefined as string | undefined } = {}) {
  const isDual = !isPaid && !fixed && world.random(4) === 0;
  const annotations: Json = {};
  if (isPaid && !fixed) annotations['metallb.io/address-pool'] = world.paidPool;
  if (world.random(5) === 0)
    annotations[world.target === 'cilium' ? 'lbipam.cilium.io/sharing-key' : 'metallb.io/allow-shared-ip'] = 'shared';
  world.store.put('services', {
    metadata: { name: `service-${++serviceCount}`, namespace: isPaid ? 'paid' : 'default', annotations },
    spec: {
      type: 'LoadBalancer',
      clusterIPs: isDual ? ['10.96.0.9', 'fd00:96::9'] : ['10.96.0.9'],
      ipFamilies: isDual ? ['IPv4', 'IPv6'] : ['IPv4'],
      ipFamilyPolicy: isDual ? world.pick(['RequireDualStack', 'PreferDualStack']) : 'SingleStack',
      ports: [{ port: 80 + world.random(3), protocol: 'TCP' }],
      loadBalancerIP: fixed,
    },
  });
}

function deleteServices(world: World, count: number) {
  for (let left = count; left > 0 && world.store.list('services').length > 0; left--) {
    world.store.delete('services', world.pick(world.store.list('services')).metadata.name);
  }
}

/** One that is out of the pool if there is any, since that is where a mistake would cost most. */
function someBlock(world: World) {
  const blocks = world.ourBlocks().filter(({ state }) => state === 'ready');
  const unlisted = blocks.filter(({ cidr }) => !world.entries().some((entry) => overlaps(entry, cidr!)));
  return world.pick(unlisted.length > 0 ? unlisted : blocks);
}

/** Until a plug-in has shown a block as ours, a new owner cannot be told from a lie. Orders then wait for a person. */
function isInDoubt({ liar, backups }: World, { id, owner }: Block) {
  return liar && (liar.hasLiedAbout.has(owner!.order) || !backups.at(-1)?.includes(`"${id}"`));
}

function hangWatch(world: World, plural: string) {
  for (const replica of [...world.replicas, ...world.standbys]) {
    if ((replica.hungUntil.get(plural) ?? 0) < world.clock.now - 5000)
      replica.hungUntil.set(plural, world.clock.now + world.random(55_000));
  }
}

function decideReservations(world: World, mayDeny: boolean) {
  const { vendor } = world;
  for (const block of world.ourBlocks()) {
    if (block.state === 'denied') vendor.remove(block.id);
    if (block.state !== 'pending') continue;
    vendor.set({
      ...block,
      state: mayDeny && world.random(3) === 0 ? 'denied' : vendor.attaches ? 'unattached' : 'ready',
    });
  }
}

/** Only the ledger knows the settings of a pool that has left the config, so without those it stays as it is. */
function putBackForgottenPools(world: World) {
  const { removed } = world.edits;
  const forgotten = [...removed].filter(
    ([, since]) => world.liar || world.blindSpots.ledgerLostAt > since - 2 * MINUTE,
  );
  for (const [pool] of forgotten) removed.delete(pool);
  if (forgotten.length > 0) world.reload();
}

function restoreLedger(world: World) {
  if (world.backups.length === 0) return;
  world.note('the ledger is put back from a backup');
  world.blindSpots.ledgerLostAt = world.clock.now;
  world.store.put('configmaps', {
    metadata: { name: 'poolsync-ledger' },
    data: { 'ledger.json': world.pick(world.backups) },
  });
}

const outage = (name: Outage) => (world: World) => world.outages.set(name, world.clock.now + world.random(MINUTE));

const EVENTS: Record<string, [weight: number, happen: (world: World) => unknown]> = {
  'a Service comes': [10, (world) => addService(world)],
  'a burst of Services': [3, (world) => Array.from({ length: 2 + world.random(6) }, () => addService(world))],
  'some Services go': [8, (world) => deleteServices(world, 1 + world.random(5))],
  'all Services go': [4, (world) => deleteServices(world, Infinity)],
  'a Service asks for an address of ours': [
    4,
    (world) => {
      const block = someBlock(world);
      if (world.random(2)) hangWatch(world, 'services');
      if (block) addService(world, { isPaid: true, fixed: formatAddress(block.usable[0]!.first) });
    },
  ],
  'a Service asks for a static address': [
    2,
    (world) => addService(world, { isPaid: false, fixed: `10.0.1.${64 + world.random(8)}` }),
  ],
  'a watch hangs': [
    3,
    (world) => hangWatch(world, world.pick(['services', 'services', world.poolPlural, 'configmaps'])),
  ],
  'the watches break': [1, (world) => world.replicas.forEach((replica) => replica.breakWatches(world.random(20_000)))],
  'a process is killed': [1, (world) => world.replicas.forEach((replica) => world.crash(replica))],
  'a second would-be leader': [
    2,
    (world) => {
      if (world.replicas.size !== 1) return;
      const [first] = world.replicas;
      const second = world.startReplica();
      world.clock.after(world.random(MINUTE), () => world.crash(world.pick([first!, second])));
    },
  ],
  'a GitOps reset': [2, (world) => world.resetPool()],
  'the ledger is deleted': [
    1,
    (world) => {
      world.blindSpots.ledgerLostAt = world.clock.now;
      world.store.delete('configmaps', 'poolsync-ledger');
    },
  ],
  'an old ledger comes with a restart': [
    2,
    (world) => {
      for (const replica of world.replicas) world.crash(replica);
      restoreLedger(world);
    },
  ],
  'an old ledger comes at any moment': [2, restoreLedger],
  'a bad edit': [
    2,
    (world) => {
      world.setBadEdit(true);
      if (world.random(5) > 0) world.clock.after(world.random(MINUTE), () => world.setBadEdit(false));
    },
  ],
  'a second install': [2, (world) => (world.secondInstall ??= new SecondInstall(world)).restart()],
  'another cluster takes a block over': [
    1,
    (world) => {
      const block = someBlock(world);
      // No provider has a conditional delete, so nothing protects a block whose tags change between the read and the delete.
      if (
        block &&
        !isInDoubt(world, block) &&
        world.callsUnderWay === 0 &&
        !world.ledger().some(({ blocks }) => blocks.some(({ state }: Json) => state === 'releasing'))
      ) {
        world.vendor.set({ ...block, owner: { ...block.owner!, cluster: 'another-cluster' } });
      }
    },
  ],
  'a block vanishes': [1, (world) => someBlock(world) && world.vendor.remove(someBlock(world).id)],
  'orders need approval': [1, (world) => (world.vendor.needsApproval = !world.vendor.needsApproval)],
  'reservations are decided': [3, (world) => decideReservations(world, true)],
  'the provider is down': [1, outage('provider down')],
  'the provider is out of stock': [1, outage('out of stock')],
  'the webhook is down': [1, outage('webhook down')],
  'the allocator is down': [1, outage('allocator down')],
};
const PLUG_IN_EVENTS: typeof EVENTS = {
  'the plug-in begins to lie': [4, (world) => world.note(`it ${(world.liar!.lie = world.pick(LIES))}`)],
  'the plug-in is mended': [2, (world) => world.liar!.mend()],
  'a block gets other addresses': [
    1,
    (world) => someBlock(world) && world.audit.moved(world.liar!.move(someBlock(world))),
  ],
};
const deckOf = (events: typeof EVENTS) =>
  Object.entries(events).flatMap(([name, [weight, happen]]) =>
    Array.from({ length: weight }, () => ({ name, happen })),
  );
const CHURN = ['a Service comes', 'some Services go', 'all Services go'];

/** Where addresses follow their announcers, one of these comes with every other event. */
const NODE_EVENTS: Record<string, (speakers: Speakers, world: World) => unknown> = {
  'a node dies': (speakers) => speakers.killNode(),
  'a node dies with the leader': (speakers) => speakers.killNodeWithLeader(),
  'a standby starts': (speakers) => speakers.startStandby(),
  'an assign is carried out late': (speakers) => speakers.delayNextAssign(),
  'other nodes take over': (speakers) => speakers.handOver(),
  'the announcers flap': (speakers) => speakers.flap(),
  'an address is assigned by hand': (speakers) => speakers.assignByHand(),
  'the watch of announcers hangs': (_, world) =>
    hangWatch(world, world.target === 'cilium' ? 'leases' : 'servicel2statuses'),
};

/**
 * Resolves to what happened, by kind. Rejects with the seed and the history's end if a promise is broken. With `focus`,
 * only those events happen, beside Services that come and go. Every third seed also has a history in tiers, which the
 * focus `tiers` runs alone.
 */
export async function runHistory(seed: number, focus?: string[]) {
  if (focus?.includes('tiers')) return runTieredHistory(seed);
  const counts = await runMainHistory(seed, focus);
  if (!focus && seed % 3 === 0)
    for (const [kind, count] of await runTieredHistory(seed)) counts.set(kind, (counts.get(kind) ?? 0) + count);
  return counts;
}

async function runMainHistory(seed: number, focus?: string[]) {
  serviceCount = 0;
  const world = new World(seed);
  // Each edit restarts poolsync, so odd seeds go without, for the faults that need a long run.
  const events = { ...EVENTS, ...(seed % 2 === 0 && EDIT_EVENTS), ...(world.liar && PLUG_IN_EVENTS) };
  const inFocus = (name: string) => (events[name] ? { name, happen: events[name][1] } : []);
  const deck = focus ? [...CHURN, ...focus].flatMap(inFocus) : deckOf(events);
  const { clock, audit, drains, random, vendor } = world;
  const advance = (ms: number) => clock.advance(ms, () => audit.check());
  try {
    for (const name of CHANCES) world.chances.set(name, world.pick([0, 2, 10]));
    vendor.listLagMs = world.pick([0, 2000, ORDER_WINDOW_MS - 2000]);
    world.startReplica();
    for (let step = 0; step < STEPS; step++) {
      await advance(world.pick([20, 300, 3000, 8000, 20_000]) * (random(100) / 50));
      const { name, happen } = world.pick(deck);
      world.note(name);
      happen(world);
      if (world.speakers && random(2)) {
        const [event, befall] = world.pick(Object.entries(NODE_EVENTS));
        world.note(event);
        befall(world.speakers, world);
      }
    }

    world.note('the faults stop');
    world.chances.clear();
    world.ambush = undefined;
    world.liar?.mend();
    putBackForgottenPools(world);
    vendor.needsApproval = false;
    for (let round = 0; round < 2; round++) {
      await advance(MINUTE);
      decideReservations(world, false);
    }
    await advance(8 * MINUTE);
    audit.expectServed();
    await world.speakers?.expectFollowing(advance);
    await expectQuiet(world, advance);

    world.note('Services come to the drained pools');
    drains.expectDrained();
    drains.isCalm = true;
    for (const isPaid of [true, false, true, false]) addService(world, { isPaid });
    await advance(MINUTE);
    drains.isCalm = false;

    world.note('every Service goes');
    world.setBadEdit(false);
    deleteServices(world, Infinity);
    await advance(3 * MINUTE);
    audit.expectOnlyHeadroom();
    drains.expectHandedBack();
    await expectQuiet(world, advance);
  } catch (error) {
    const setting = JSON.stringify({
      target: world.target,
      ...world.settings,
      ...world.edits,
      removed: [...world.edits.removed.keys()],
      annotated: world.isAnnotated,
      attaches: vendor.attaches,
      lag: vendor.listLagMs,
    });
    const ledger = JSON.stringify(world.ledger());
    const lines = [
      `seed ${seed}: ${(error as Error).message}`,
      setting,
      ...world.log.slice(-Number(process.env.HISTORY_LINES ?? 25)),
      ledger,
    ];
    throw new Error(`${lines.join('\n')}\nRepeat it with: npm run simulate -- --first ${seed} --histories 1`, {
      cause: error,
    });
  }
  return new Map([
    ...world.counts,
    ['passes', world.passes],
    ['writes', audit.writes],
    ['withdrawal races', audit.races],
  ]);
}

async function expectQuiet(world: World, advance: (ms: number) => Promise<void>) {
  const before = { writes: world.audit.writes, calls: world.providerCalls, passes: world.passes };
  await advance(2 * MINUTE);
  if (world.audit.writes > before.writes) throw new Error('it keeps writing');
  if (world.providerCalls > before.calls + 3) throw new Error('it calls the provider more than once a resync');
  if (world.passes > before.passes + 20) throw new Error('it keeps planning');
}
