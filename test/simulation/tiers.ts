// A history for promises 12 and 13: a preferred pool with another behind it, a kept address, and Services that are
// reinstalled. What may be on offer follows from the Services' past, not from anything that poolsync believes.
import { type Address, formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { readConfig } from '../../src/config/config.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import type { Json } from '../support/api.ts';
import { DEMAND_MEMORY_MS, INSTANT_MS, mentionsOf } from './audit.ts';
import { Balanced } from './balanced.ts';
import { CHANCES, type Outage } from './stage.ts';
import { Vendor } from './vendor.ts';

const STEPS = 30;
const MINUTE = 60_000;
const RELEASE_AFTER_MS = 30 * MINUTE;
const KEPT = '10.0.0.66';
/** The first is kept. The others are among the first that Services get by chance, or lie beyond them. */
const FIXED = [KEPT, '10.0.0.65', '10.0.0.70', '10.0.0.101'];

class Tiers extends Balanced {
  readonly vendor = new Vendor(this.clock);
  readonly target = this.pick(['metallb', 'metallb', 'kube-vip']);
  /** The namespace whose pool is carved from static ranges. The other's is bought. */
  readonly carved = this.pick(['inner', 'outer']);
  readonly settings = { minFree: this.pick([0, 0, 3]), blockSize: this.pick([1, 4]) };
  readonly audit = {
    write: (write: Write) => this.#write(write),
    order: () => {},
    touch: (id: string) => this.vendor.blocks.get(id),
    release: (id: string) => this.vendor.blocks.get(id),
    fail: (message: string) => void (this.failure ??= message),
  };
  failure: string | undefined;
  /** While nothing is in poolsync's way, and it has had time to take out what was freed. */
  isCalm = false;
  #count = 0;
  /** When each address was last asked for, and since when its Service had held it by then. */
  #requests = new Map<Address, { lastAt: number; heldSince: number }>();
  #outerWaiting: { until: number; count: number }[] = [];
  /** By Service and address. */
  #servedAt = new Map<string, number>();
  /** Infinity while it is held. */
  #heldUntil = new Map<Address, number>();

  config(api: ProviderApi) {
    const pool = (name: string, namespace: string) => ({
      name,
      ...(namespace === this.carved ? { provider: 'lan', keep: [KEPT] } : { provider: 'vendor', maxAddresses: 1024 }),
      ...(name === 'inner' && this.target === 'metallb' && { serviceAllocation: { namespaces: ['inner'] } }),
      ...this.settings,
      releaseAfter: `${RELEASE_AFTER_MS}ms`,
    });
    const document = {
      target: { type: this.target },
      providers: { lan: { ranges: '10.0.0.64-10.0.0.254' }, vendor: { ranges: '198.18.0.0/15' } },
      pools: [pool('global', 'outer'), pool('inner', 'inner')],
      orderWindow: '20s',
    };
    const config = readConfig(document, 'the simulation', {});
    const vendor = { source: 'vendor', offer: this.vendor.offer, api };
    return { ...config, providers: new Map([...config.providers, ['vendor', vendor]]) };
  }

  planned() {}

  add(namespace: string, ip?: string) {
    const name = ip ?? `${namespace}-${++this.#count}`;
    const annotation = this.target === 'metallb' ? 'metallb.io/loadBalancerIPs' : 'kube-vip.io/loadbalancerIPs';
    const spec = { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'], ports: [{ port: 80 }] };
    this.store.put('services', { metadata: { name, namespace, annotations: ip && { [annotation]: ip } }, spec });
  }

  /** A Service that asks for an address is named after it. */
  reinstall(ip: string) {
    if (this.store.get('services', ip)) this.store.delete('services', ip);
    else if (!this.store.list('services').flatMap(mentionsOf).includes(parseAddress(ip)!)) this.add(this.carved, ip);
  }

  /** A short stay may pass unseen behind a watch that hangs. */
  isReserved(address: Address) {
    const { lastAt = 0, heldSince = Infinity } = this.#requests.get(address) ?? {};
    const isRemembered = lastAt - heldSince > DEMAND_MEMORY_MS && this.clock.now < lastAt + RELEASE_AFTER_MS;
    return formatAddress(address) === KEPT || isRemembered;
  }

  servicesChanged() {
    const { now } = this.clock;
    const services = this.store.list('services');
    this.#noteRequests();
    const waiting = services.filter((each) => each.metadata.namespace === 'outer' && this.heldBy(each).length === 0);
    if (this.#outerWaiting.length > 0) this.#outerWaiting.at(-1)!.until = now;
    this.#outerWaiting.push({ until: Infinity, count: waiting.length });

    const before = this.#servedAt;
    this.#servedAt = new Map();
    for (const [address, until] of this.#heldUntil) this.#heldUntil.set(address, Math.min(until, now));
    for (const service of services) {
      for (const address of this.heldBy(service)) {
        const key = `${service.metadata.uid} ${address}`;
        this.#servedAt.set(key, before.get(key) ?? now);
        this.#heldUntil.set(address, Infinity);
        if (!before.has(key) && !FIXED.includes(service.metadata.name)) this.#landed(service, address);
      }
    }
  }

  #noteRequests() {
    const { now } = this.clock;
    for (const ip of FIXED) {
      const [service, address] = [this.store.get('services', ip), parseAddress(ip)!];
      const earlier = this.#requests.get(address);
      if (earlier?.lastAt === Infinity && !service) earlier.lastAt = now;
      if (!service) continue;
      const since = earlier?.lastAt === Infinity ? earlier.heldSince : Infinity;
      const heldSince = this.heldBy(service).length > 0 ? Math.min(since, now) : Infinity;
      this.#requests.set(address, { lastAt: Infinity, heldSince });
    }
  }

  /** Under faults an address may be slow to leave its pool, and MetalLB gives it to anybody meanwhile. */
  #landed({ metadata: { name, namespace } }: Json, address: Address) {
    const hasSpilled = namespace === 'inner' && !this.#isOf('inner', address);
    if (!hasSpilled && !this.isReserved(address)) return;
    const text = `${name} ${hasSpilled ? 'spilled to' : 'took the reserved'} ${formatAddress(address)}`;
    if (this.isCalm || (hasSpilled && this.target === 'kube-vip')) this.audit.fail(text);
    this.note(text, 'landings before an address could leave');
    this.#requests.delete(address);
  }

  #isOf(namespace: string, address: Address) {
    return formatAddress(address).startsWith('10.') === (namespace === this.carved);
  }

  #write(write: Write) {
    const { now } = this.clock;
    const before = new RangeSet(this.entries());
    const wereServed = this.store.list('services').filter((each) => this.heldBy(each).some((a) => before.has(a)));
    this.store.write(write);
    const after = new RangeSet(this.entries());
    const mentioned = this.store.list('services').flatMap(mentionsOf);
    const wasAskedFor = (address: Address) => (this.#requests.get(address)?.lastAt ?? 0) > now - DEMAND_MEMORY_MS;
    const added = after
      .without(before)
      .ranges.flatMap(({ first, last }) =>
        Array.from({ length: Number(last - first) + 1 }, (_, offset) => first + BigInt(offset)),
      );
    // A held address is put back, and its holder may leave while that write is under way, or behind a watch that hangs.
    const unseenMs = write.verb === 'create' ? DEMAND_MEMORY_MS : INSTANT_MS;
    const wasHeld = (address: Address) => (this.#heldUntil.get(address) ?? 0) > now - unseenMs;
    const open = added.filter((each) => !mentioned.includes(each) && !wasAskedFor(each) && !wasHeld(each));
    for (const address of open.filter((each) => this.isReserved(each)))
      this.audit.fail(`offered the reserved ${formatAddress(address)}`);

    if (this.target === 'kube-vip') {
      const { data = {} } = this.store.get('configmaps', 'kubevip') ?? {};
      if ('range-global' in data && !('range-inner' in data)) this.audit.fail('left inner to the global key');
      return;
    }
    const peak = Math.max(
      0,
      ...this.#outerWaiting.flatMap((each) => (each.until > now - DEMAND_MEMORY_MS ? each.count : [])),
    );
    const behind = open.filter((address) => this.#isOf('outer', address)).length;
    if (behind > peak) this.audit.fail(`offered ${behind} addresses behind inner, for ${peak} Services`);
    const admitted = this.store.get('ipaddresspools', 'global')?.spec.serviceAllocation?.namespaces;
    if (admitted && write.name === 'global') this.note('a pool is fenced');
    for (const service of wereServed) {
      const [address] = this.heldBy(service) as [Address];
      const isFencedOut = admitted && this.#isOf('outer', address) && !admitted.includes(service.metadata.namespace);
      const isSettled = this.#servedAt.get(`${service.metadata.uid} ${address}`)! < now - INSTANT_MS;
      if (isSettled && (isFencedOut || !after.has(address)))
        this.audit.fail(`evicted the settled ${service.metadata.name}`);
    }
  }
}

const outage = (name: Outage) => (world: Tiers) => world.outages.set(name, world.clock.now + world.random(MINUTE));
const burst = (namespace: string) => (world: Tiers) => {
  for (let left = 1 + world.random(5); left > 0; left--) world.add(namespace);
};

const EVENTS: Record<string, [weight: number, happen: (world: Tiers) => unknown]> = {
  'Services come to the preferred pool': [4, burst('inner')],
  'Services come to the pool behind': [4, burst('outer')],
  'Services leave the tiers': [
    4,
    (world) => {
      const ordinary = world.store.list('services').filter(({ metadata }) => !FIXED.includes(metadata.name));
      for (const { metadata } of ordinary) if (world.random(2)) world.store.delete('services', metadata.name);
    },
  ],
  'a fixed Service is installed or uninstalled': [6, (world) => world.reinstall(world.pick(FIXED))],
  'a process is killed': [1, (world) => world.replicas.forEach((replica) => world.crash(replica))],
  'a watch hangs': [
    1,
    (world) => {
      const plural = world.pick(['services', 'ipaddresspools']);
      for (const { hungUntil } of world.replicas)
        if ((hungUntil.get(plural) ?? 0) < world.clock.now - 5000)
          hungUntil.set(plural, world.clock.now + world.random(50_000));
    },
  ],
  'a GitOps reset': [
    1,
    (world) => {
      world.store.delete('configmaps', 'kubevip');
      world.store.delete('ipaddresspools', world.pick(['global', 'inner']));
    },
  ],
  'the provider is down': [2, outage('provider down')],
  'the webhook is down': [1, outage('webhook down')],
};
const DECK = Object.entries(EVENTS).flatMap(([name, [weight]]) => Array<string>(weight).fill(name));

/** Resolves to what happened, by kind. */
export async function runTieredHistory(seed: number) {
  const world = new Tiers(seed);
  const advance = (ms: number) =>
    world.clock.advance(ms, () => {
      if (world.failure) throw new Error(world.failure);
    });
  try {
    for (const name of CHANCES) world.chances.set(name, world.pick([0, 2, 10]));
    world.startReplica();
    for (let step = 0; step < STEPS; step++) {
      await advance(world.pick([20, 300, 3000, 20_000, 40_000]) * (world.random(100) / 50));
      const name = world.pick(DECK);
      world.note(name);
      EVENTS[name]![1](world);
    }

    world.note('the faults stop');
    world.chances.clear();
    await advance(3 * MINUTE);
    const uninstalled = FIXED.filter(
      (ip) => world.heldBy(world.store.get('services', ip) ?? { metadata: {} }).length > 0,
    );
    for (const ip of uninstalled) world.reinstall(ip);
    await advance(10_000);
    world.isCalm = true;
    for (const namespace of ['inner', 'outer', 'inner']) {
      burst(namespace)(world);
      await advance(10_000);
    }
    burst(world.carved)(world);
    for (const ip of uninstalled) world.reinstall(ip);
    await advance(MINUTE);
    const held = world.store.list('services').flatMap((each) => world.heldBy(each).map(formatAddress));
    for (const service of world.store.list('services')) {
      const { name } = service.metadata;
      if (world.heldBy(service).length === 0 && !held.includes(name)) throw new Error(`${name} still waits`);
    }
  } catch (error) {
    const lines = [
      `seed ${seed}, in tiers: ${(error as Error).message}`,
      JSON.stringify({ target: world.target, carved: world.carved, ...world.settings }),
      ...world.log.slice(-Number(process.env.HISTORY_LINES ?? 25)),
      `Repeat it with: npm run simulate -- --first ${seed} --histories 1 --focus tiers`,
    ];
    throw new Error(lines.join('\n'), { cause: error });
  }
  return world.counts;
}
