// One seeded history of Services that are installed again and again under `remember` and `reservations`, among faults.
import { formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { readConfig } from '../../src/config/config.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { Json } from '../support/api.ts';
import { Balanced } from './balanced.ts';
import { CHANCES, type Outage } from './stage.ts';
import { Vendor } from './vendor.ts';

const MINUTE = 60_000;
const STEPS = 40;
const MARK = 'poolsync.io/requested';
const RESERVED: Record<string, string> = { dns: '10.0.0.18', mail: '10.0.0.21' };
/** `ingress` has a reservation without an address. */
const REGULARS = [...Object.keys(RESERVED), 'ingress', 'web', 'api', 'db'];
const CILIUM_RACE = 'a newcomer took an address as it entered a Cilium pool';

class StableWorld extends Balanced {
  readonly target = this.pick(['metallb', 'metallb', 'kube-vip', 'cilium']);
  readonly vendor = new Vendor(this.clock);
  readonly settings = { maxAddresses: this.pick([8, 64]), blockSize: this.pick([1, 4]), minFree: this.pick([0, 0, 2]) };
  readonly audit = {
    write: (write: Write) => this.#write(write),
    order: () => {},
    touch: () => undefined,
    release: () => undefined,
    fail: (message: string) => void (this.failure ??= message),
  };
  failure: string | undefined;
  writes = 0;
  strangers = 0;
  /** The reserved addresses that poolsync has put into the pool for a Service that still waits for them. */
  readonly #exposed = new Set<string>();
  /** The UIDs of the Services that asked for a reserved address before it entered the pool. */
  readonly #earlyRivals = new Set<string>();
  #holders = new Set<string>();
  /** A Service that got an address as it left the pool may be given it again, since poolsync never evicts a holder. */
  readonly #everHeld = new Set<string>();

  config() {
    const reservations = ['ingress', ...Object.keys(RESERVED)].map((name) => ({
      service: `default/${name}`,
      address: RESERVED[name],
    }));
    const pool = {
      name: 'global',
      provider: 'lan',
      releaseAfter: '10s',
      remember: '5m',
      reservations,
      ...this.settings,
    };
    const document = {
      target: { type: this.target },
      providers: { lan: { ranges: '10.0.0.16-10.0.0.127' } },
      pools: [pool],
      releaseGrace: '10s',
    };
    return readConfig(document, 'the simulation', {});
  }

  planned() {}

  get services() {
    return this.store.list('services');
  }

  addressOf(name: string) {
    const service = this.store.get('services', name);
    return (service && this.heldBy(service).map(formatAddress).join()) || undefined;
  }

  create(name: string, ip?: string) {
    if (this.store.get('services', name)) return;
    const metadata = {
      name,
      namespace: 'default',
      creationTimestamp: new Date(this.clock.now).toISOString(),
      labels: ip && { asks: ip },
    };
    const spec = {
      type: 'LoadBalancer',
      clusterIPs: ['10.96.0.9'],
      ipFamilies: ['IPv4'],
      ports: [{ port: 80 }],
      loadBalancerIP: ip,
    };
    this.store.put('services', { metadata, spec });
  }

  servicesChanged() {
    const holders = new Set<string>();
    for (const [owner, address] of Object.entries(RESERVED)) {
      for (const { metadata } of this.services.filter((each) => this.addressOf(each.metadata.name) === address)) {
        holders.add(`${metadata.uid} ${address}`);
        if (metadata.name === owner || this.#everHeld.has(`${metadata.uid} ${address}`)) continue;
        this.#everHeld.add(`${metadata.uid} ${address}`);
        const isOurDoing =
          this.#exposed.has(address) && (!metadata.labels?.asks || this.#earlyRivals.has(metadata.uid));
        // Cilium cannot close a pool to a Service that is created in the instant in which the address enters it.
        if (isOurDoing && this.target === 'cilium') this.note(CILIUM_RACE);
        else if (isOurDoing) this.audit.fail(`${metadata.name} was given ${address}, which is reserved for ${owner}`);
        else this.note('a reserved address was taken while nothing could keep it');
      }
      // From here on it is like any address whose Service has gone: open until poolsync has taken it out.
      if ([...holders].some((each) => each.endsWith(address)) || !this.store.get('services', owner))
        this.#exposed.delete(address);
    }
    this.#holders = holders;
  }

  #write(write: Write) {
    const before = new RangeSet(this.entries());
    const service = write.kind.plural === 'services' ? this.store.get('services', write.name) : undefined;
    this.store.write(write);
    this.writes++;
    if (service && !JSON.stringify(write).includes('nudge') && !REGULARS.includes(write.name))
      this.audit.fail(`wrote to ${write.name}`);
    const after = new RangeSet(this.entries());
    for (const [owner, address] of Object.entries(RESERVED)) {
      const value = parseAddress(address)!;
      if (!after.has(value)) this.#exposed.delete(address);
      if (before.has(value) || !after.has(value) || [...this.#holders].some((each) => each.endsWith(address))) continue;
      if (!this.store.get('services', owner)) continue;
      this.#exposed.add(address);
      // A request that poolsync cannot have seen yet is one that comes just as the owner's does.
      for (const { metadata } of this.services)
        if (metadata.labels?.asks === address && Date.parse(metadata.creationTimestamp) < this.clock.now - MINUTE)
          this.#earlyRivals.add(metadata.uid);
    }
  }

  /** Once the faults have stopped. */
  expectSettled() {
    const { fail } = this.audit;
    const asked = this.services.map(({ metadata }) => metadata.labels?.asks);
    const held = this.services.map(({ metadata }) => this.addressOf(metadata.name));
    const [pool] = this.ledger();
    const isCapped = pool.blocks.reduce((sum: number, { size }: Json) => sum + size, 0) >= this.settings.maxAddresses;
    const idle = (pool.remembered ?? []).filter(
      ({ by, address }: Json) => by === 'remember' && ![...held, ...asked].includes(address),
    );
    const isReserved = ({ address }: Json) =>
      pool.remembered.some((each: Json) => each.by === 'reservation' && each.address === address);
    for (const { metadata } of this.services) {
      const { name, annotations, labels } = metadata;
      if (this.target !== 'kube-vip' && Object.keys(annotations ?? {}).some((key) => key === MARK || /ips$/i.test(key)))
        fail(`left a request on ${name}`);
      if (!labels?.asks && !this.addressOf(name) && !isCapped) fail(`${name} still waits`);
      if (!labels?.asks && !this.addressOf(name) && !idle.every(isReserved)) fail(`${name} waits because of a memory`);
      // On Cilium, an address stays out of a full pool while others wait, who would take it.
      const isBlocked =
        this.target === 'cilium' &&
        this.services.some((each) => each.metadata.name !== name && !this.addressOf(each.metadata.name));
      if (RESERVED[name] && !isBlocked && ![...held, ...asked].includes(RESERVED[name]))
        fail(`${name} lacks its reserved address, which is free`);
    }
  }
}

const outage = (name: Outage) => (world: StableWorld) =>
  world.outages.set(name, world.clock.now + world.random(MINUTE));
const remove = (world: StableWorld, name = world.pick(world.services)?.metadata.name) =>
  world.store.delete('services', name);

const EVENTS: [weight: number, name: string, happen: (world: StableWorld) => unknown][] = [
  [10, 'a regular comes', (world) => world.create(world.pick(REGULARS))],
  [3, 'all regulars come', (world) => REGULARS.forEach((name) => world.create(name))],
  [8, 'a stranger comes', (world) => world.create(`stranger-${++world.strangers}`)],
  [10, 'a Service goes', (world) => remove(world)],
  [3, 'all Services go', (world) => world.services.forEach(({ metadata }) => remove(world, metadata.name))],
  [
    4,
    'a regular is replaced at once',
    (world, name = world.pick(REGULARS)) => (remove(world, name), world.create(name)),
  ],
  [
    2,
    'a stranger asks for an address',
    (world) => world.create(`stranger-${++world.strangers}`, `10.0.0.${16 + world.random(6)}`),
  ],
  [3, 'a process is killed', (world) => world.replicas.forEach((replica) => world.crash(replica))],
  [
    1,
    'a second would-be leader',
    (world) => {
      const second = world.startReplica();
      world.clock.after(world.random(MINUTE), () => world.crash(second));
    },
  ],
  [
    2,
    'a watch hangs',
    (world) =>
      world.replicas.forEach(({ hungUntil }) =>
        hungUntil.set(
          'services',
          Math.max(hungUntil.get('services') ?? 0, 0) > world.clock.now
            ? hungUntil.get('services')!
            : world.clock.now + world.random(20_000),
        ),
      ),
  ],
  [1, 'the ledger is deleted', (world) => world.store.delete('configmaps', 'poolsync-ledger')],
  [
    3,
    'an old ledger comes',
    (world) => {
      if (world.backups.length === 0) return;
      if (world.random(2)) world.replicas.forEach((replica) => world.crash(replica));
      world.store.put('configmaps', {
        metadata: { name: 'poolsync-ledger' },
        data: { 'ledger.json': world.pick(world.backups) },
      });
    },
  ],
  [1, 'the webhook is down', outage('webhook down')],
  [1, 'the allocator is down', outage('allocator down')],
];
const DECK = EVENTS.flatMap(([weight, ...event]) => Array.from({ length: weight }, () => event));

/** Resolves to what happened, by kind. */
export async function runStableHistory(seed: number) {
  const world = new StableWorld(seed);
  const { clock, random, audit } = world;
  const check = () => {
    if (world.failure) throw new Error(world.failure);
  };
  const advance = (ms: number) => clock.advance(ms, check);
  try {
    for (const name of CHANCES) world.chances.set(name, world.pick([0, 2, 10]));
    world.startReplica();
    for (let step = 0; step < STEPS; step++) {
      await advance(world.pick([20, 300, 3000, 8000, 20_000]) * (random(100) / 50));
      const [name, happen] = world.pick(DECK);
      world.note(name);
      happen(world);
    }

    world.note('the faults stop');
    world.chances.clear();
    await advance(3 * MINUTE);
    world.expectSettled();
    await advance(7 * MINUTE);
    const { writes } = world;
    await advance(2 * MINUTE);
    if (world.writes > writes) audit.fail('it keeps writing');

    world.note('the regulars are installed again, after a restart and among strangers');
    for (const { metadata } of world.services) if (!REGULARS.includes(metadata.name)) remove(world, metadata.name);
    for (const name of REGULARS) world.create(name);
    await advance(MINUTE);
    const before = REGULARS.map((name) => world.addressOf(name)).join();
    const races = world.counts.get(CILIUM_RACE);
    // A reservation that waits for another holder gets its address now. After a restore, that may be so for `ingress` too.
    const isInOrder = (world.ledger()[0].remembered as Json[]).every(
      ({ by, service, address }) => by !== 'reservation' || world.addressOf(service.split('/')[1]) === address,
    );
    for (const name of REGULARS) remove(world, name);
    await advance(15_000);
    for (const replica of world.replicas) world.crash(replica);
    for (const name of ['late-1', ...REGULARS.toReversed(), 'late-2']) {
      world.create(name);
      await advance(random(3000));
    }
    await advance(MINUTE);
    const after = REGULARS.map((name) => world.addressOf(name)).join();
    // At the cap, the strangers may be given what is only remembered.
    if (after !== before && isInOrder && world.settings.maxAddresses > 8 && world.counts.get(CILIUM_RACE) === races)
      audit.fail(`the regulars had ${before}, and now have ${after}`);
    world.expectSettled();
    check();
  } catch (error) {
    const lines = [
      `seed ${seed}: ${(error as Error).message}`,
      JSON.stringify({ target: world.target, ...world.settings }),
      ...world.log.slice(-Number(process.env.HISTORY_LINES ?? 25)),
      JSON.stringify(
        world.services.map(({ metadata: { name, labels } }) => [name, world.addressOf(name), labels?.asks].join(' ')),
      ),
      JSON.stringify(world.ledger()[0]?.remembered),
      `Repeat it with: npm run simulate -- --focus stable --seeds ${seed}`,
    ];
    throw new Error(lines.join('\n'), { cause: error });
  }
  return world.counts;
}
