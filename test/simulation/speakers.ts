// Nodes that announce addresses and die, a provider that delivers each address to one server, and what must hold of moves.
import { type Address, formatAddress } from '../../src/addresses/address.ts';
import { type Block, ProviderError, type Router } from '../../src/providers/contract.ts';
import type { Json } from '../support/api.ts';
import { Replica } from './replica.ts';
import type { World } from './world.ts';

const NODES = ['node-a', 'node-b', 'node-c'];
const STATUSES = 'servicel2statuses';
/** Longer than any watch hangs here, so poolsync may still be acting on an announcement this old. */
const MEMORY_MS = 90_000;
/** A watch, a call and an action, each at its slowest. */
const FAILOVER_MS = 2500;
const LEASE_MS = 15_000;
const DEADLINE_MS = 5000;
const NODE_LABEL = 'metallb.io/node';

const serverOf = (node: string) => `server-of-${node}`;

export class Speakers {
  #world: World;
  #dead = new Set<string>();
  #announcers = new Map<Address, string>();
  /** By Service and server: when the cluster last showed such an announcement. Infinity while it does. */
  #shownUntil = new Map<string, number>();
  /** By address: the Services that have held it. */
  #holdersEver = new Map<Address, Set<string>>();
  #locked = new Set<string>();
  #outcomes = new Map<string, boolean>();
  #assigns = 0;
  #moves = 0;
  #isNextAssignLate = false;
  #count = 0;

  constructor(world: World) {
    this.#world = world;
  }

  servicesChanged() {
    for (const { service, address } of this.#holders())
      this.#holdersEver.set(address, (this.#holdersEver.get(address) ?? new Set<string>()).add(service.metadata.name));
    this.#world.clock.after(1 + this.#world.random(100), () => this.#announce());
  }

  /** One of those that announce, if any does. Its statuses stay until they are taken over. The one that died before comes back, and clears its own. */
  killNode() {
    this.#dead.clear();
    this.#withdraw();
    this.#dead = new Set([this.#world.pick([...this.#announcers.values()]) ?? NODES[0]!]);
    this.#announce();
  }

  startStandby() {
    if (this.#world.standbys.size === 0)
      this.#world.standbys.add(Object.assign(new Replica(this.#world), { isStandby: true }));
  }

  /** Nobody leads until the Lease has run out. */
  killNodeWithLeader() {
    const world = this.#world;
    for (const replica of world.replicas) replica.isAlive = false;
    world.replicas.clear();
    world.clock.after(LEASE_MS, () => world.replicas.size === 0 && world.startReplica());
    this.killNode();
  }

  /** It gets no answer, and is carried out well after its sender has given up. */
  delayNextAssign() {
    this.#isNextAssignLate = true;
  }

  /** The old announcer withdraws a moment before the new one begins. */
  handOver() {
    for (const [address, node] of this.#announcers) this.#announcers.set(address, this.#elect(node));
    this.#withdraw();
    this.servicesChanged();
  }

  flap() {
    for (let turn = 0; turn < 30; turn++) this.#world.clock.after(turn * 150, () => this.handOver());
  }

  assignByHand() {
    const { vendor } = this.#world;
    const block = this.#world.pick(this.#followed());
    if (block) vendor.set({ ...block, server: this.#world.pick([undefined, ...NODES.map(serverOf)]) });
  }

  router(replica: Replica): Router {
    const { vendor, audit, clock, random } = this.#world;
    const judge = (id: string, server: string) => {
      this.#assigns++;
      const block = audit.touch(id);
      if (!block) throw new ProviderError('refused', 'no such block');
      const wasShown = (service: string) => (this.#shownUntil.get(`${service} ${server}`) ?? 0) > clock.now - MEMORY_MS;
      if (![...(this.#holdersEver.get(block.cidr!.first) ?? [])].some(wasShown))
        audit.fail(`moved ${id} to ${server}, which does not announce it`);
    };
    const start = (id: string, server: string) => {
      if (this.#locked.has(id)) return { outcome: 'blocked' } as const;
      const [ticket, fails] = [String(++this.#moves), this.#world.chance('rate limit')];
      this.#locked.add(id);
      clock.after(random(1000), () => {
        this.#locked.delete(id);
        this.#outcomes.set(ticket, !fails);
        if (!fails && vendor.blocks.has(id)) vendor.set({ ...vendor.blocks.get(id)!, server });
      });
      return { outcome: 'accepted', ticket } as const;
    };
    const failed = new ProviderError('unavailable', 'the action failed');
    return {
      spare: 1,
      servers: () => replica.callProvider(false, () => new Map(NODES.map((node) => [node, serverOf(node)]))),
      blocks: () => replica.callProvider(false, () => vendor.list()),
      move: async (id, server) => {
        if (!this.#isNextAssignLate) return replica.callProvider(true, () => (judge(id, server), start(id, server)));
        this.#isNextAssignLate = false;
        judge(id, server);
        clock.after(DEADLINE_MS + 4000 + random(15_000), () => start(id, server));
        await clock.sleep(DEADLINE_MS);
        throw new ProviderError('unclear', 'no answer');
      },
      ended: (tickets) =>
        replica.callProvider(false, () => {
          const ended = tickets.filter((ticket) => this.#outcomes.has(ticket));
          return new Map(ended.map((ticket) => [ticket, this.#outcomes.get(ticket) ? undefined : failed]));
        }),
    };
  }

  /** Once the faults have stopped. Each kind of change then costs each replica one assign an address, and little time. */
  async expectFollowing(advance: (ms: number) => Promise<void>) {
    const world = this.#world;
    this.#expectInPlace('after the faults');
    // A listing that lags shows the old server again, and so costs a second move.
    world.vendor.listLagMs = 0;
    this.#isNextAssignLate = false;
    this.startStandby();
    for (const change of ['killNode', 'handOver', 'killNodeWithLeader'] as const) {
      await advance(20_000);
      const [before, assigns] = [new Map(this.#announcers), this.#assigns];
      world.note(`in calm: ${change}`);
      this[change]();
      await advance(FAILOVER_MS);
      if (this.#followed().length <= 20) this.#expectInPlace(`${FAILOVER_MS} ms after ${change}`);
      await advance(20_000);
      const due = this.#followed().filter(({ cidr }) => before.get(cidr!.first) !== this.#announcers.get(cidr!.first));
      const [made, most] = [this.#assigns - assigns, due.length * (change === 'killNodeWithLeader' ? 1 : 2)];
      if (made > most) throw new Error(`sent ${made} assigns for ${due.length} addresses`);
    }

    world.note('in calm: a late assign is overtaken');
    this.delayNextAssign();
    this.handOver();
    await advance(2000);
    this.handOver();
    await advance(50_000);
    this.#expectInPlace('30 s after a late assign');
    await advance(150_000);
  }

  #expectInPlace(when: string) {
    for (const { cidr, server } of this.#followed()) {
      const node = this.#announcers.get(cidr!.first)!;
      if (server !== serverOf(node))
        throw new Error(`${when}, ${formatAddress(cidr!.first)} is at ${server}, and ${node} announces it`);
    }
  }

  #followed(): Block[] {
    const { vendor, adoptable, edits, blindSpots } = this.#world;
    // Once the pool has another provider, and no adoptTags, only the ledger knows that this block was adopted.
    const isForgotten = edits.provider !== 'vendor' && blindSpots.ledgerLostAt > -Infinity;
    const adopted = isForgotten ? undefined : vendor.blocks.get(adoptable ?? '');
    const blocks = [...this.#world.ourBlocks(), adopted];
    return blocks.filter((block) => block !== undefined).filter(({ cidr }) => this.#announcers.has(cidr!.first));
  }

  #elect(not?: string) {
    return this.#world.pick(NODES.filter((node) => !this.#dead.has(node) && node !== not));
  }

  /** A dual-stack Service is announced by the node of its first address. */
  #holders(): { service: Json; address: Address }[] {
    const world = this.#world;
    return world.store.list('services').flatMap((service) =>
      world
        .heldBy(service)
        .slice(0, 1)
        .map((address) => ({ service, address })),
    );
  }

  #withdraw() {
    const { store } = this.#world;
    const nodes = new Map(
      this.#holders().map(({ service, address }) => [service.metadata.name, this.#announcers.get(address)]),
    );
    for (const { metadata, status } of store.list(STATUSES)) {
      const node = metadata.labels[NODE_LABEL];
      if (!this.#dead.has(node) && nodes.get(status.serviceName) !== node) store.delete(STATUSES, metadata.name);
    }
  }

  #announce() {
    const { store, target, clock } = this.#world;
    const [holders, before] = [this.#holders(), this.#announcers];
    this.#announcers = new Map();
    for (const { address } of holders) {
      const node = this.#announcers.get(address) ?? before.get(address);
      this.#announcers.set(address, node && !this.#dead.has(node) ? node : this.#elect());
    }
    this.#withdraw();
    for (const [key, until] of this.#shownUntil) this.#shownUntil.set(key, Math.min(until, clock.now));
    // A Lease or an annotation goes on naming its node after the Service has lost its address.
    for (const { metadata } of store.list('services')) {
      const lease = store.get('leases', `cilium-l2announce-${metadata.namespace}-${metadata.name}`);
      const node = lease?.spec.holderIdentity ?? metadata.annotations['kube-vip.io/vipHost'];
      if (node) this.#shownUntil.set(`${metadata.name} ${serverOf(node)}`, Infinity);
    }
    for (const { service, address } of holders) {
      const { name, namespace, annotations } = service.metadata;
      const node = this.#announcers.get(address)!;
      const old = store.list(STATUSES).find(({ status }) => status.serviceName === name);
      this.#shownUntil.set(`${name} ${serverOf(node)}`, Infinity);
      if (target === 'kube-vip' && annotations['kube-vip.io/vipHost'] !== node)
        store.merge('services', name, { metadata: { annotations: { 'kube-vip.io/vipHost': node } } });
      const lease = `cilium-l2announce-${namespace}-${name}`;
      if (target === 'cilium' && store.get('leases', lease)?.spec.holderIdentity !== node)
        store.put('leases', {
          metadata: store.get('leases', lease)?.metadata ?? { name: lease },
          spec: { holderIdentity: node },
        });
      if (target !== 'metallb' || old?.metadata.labels[NODE_LABEL] === node) continue;
      const labels = { [NODE_LABEL]: node };
      // Of a dead node's status, MetalLB 0.15 changes only the label. 0.16 replaces it.
      if (old && this.#world.random(2)) store.merge(STATUSES, old.metadata.name, { metadata: { labels } });
      else {
        if (old) store.delete(STATUSES, old.metadata.name);
        const status = { node, serviceName: name, serviceNamespace: namespace };
        store.put(STATUSES, { metadata: { name: `l2-${++this.#count}`, labels }, status });
      }
    }
  }
}
