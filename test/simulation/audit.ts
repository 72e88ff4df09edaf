// Holds poolsync to its promises, from the true state of the world rather than from anything that poolsync believes.
import { type Address, formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { contains, formatRange, overlaps, parseRange, type Range, sizeOf } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { Block, Order } from '../../src/providers/contract.ts';
import type { Json } from '../support/api.ts';
import { POOL_PLURALS } from './balanced.ts';
import { OFFICE } from './edits.ts';
import type { Replica } from './replica.ts';
import { CLUSTER_ID } from './stage.ts';
import type { World } from './world.ts';

/** Longer than any watch hangs here, so poolsync may still be acting on demand this old. */
export const DEMAND_MEMORY_MS = 90_000;
/** No step between a fresh list and the write that rests on it takes this long. */
export const INSTANT_MS = 3000;

export class Audit {
  writes = 0;
  /** Services that landed in a block between the fresh list and its withdrawal: the race that MetalLB leaves open. */
  races = 0;
  #world: World;
  #failure: string | undefined;
  #since = new Map<string, number>();
  #demand: { until: number; count: number }[] = [];
  /** When each address was last asked for, or Infinity while it is. */
  #askedUntil = new Map<Address, number>();
  #released: Range[] = [];
  /** By order: when its block was last on its way out, or Infinity while it is. */
  #leavingUntil = new Map<string, number>();
  #moved = new Set<string>();
  /** Every entry that has been in a pool. */
  #published: Range[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  fail(message: string) {
    this.#failure ??= message;
  }

  /** After every step. */
  check() {
    if (this.#failure) throw new Error(this.#failure);
  }

  servicesChanged() {
    const { clock, store } = this.#world;
    const services = store.list('services').filter(({ spec }) => spec.type === 'LoadBalancer');
    const keys = services.flatMap((service) => [
      ...mentionsOf(service).map((address) => keyOf(service, 'mentions', address)),
      ...this.#world.heldBy(service).map((address) => keyOf(service, 'holds', address)),
    ]);
    this.#since = new Map(keys.map((key) => [key, this.#since.get(key) ?? clock.now]));
    if (this.#demand.length > 0) this.#demand.at(-1)!.until = clock.now;
    this.#demand.push({ until: Infinity, count: services.length });
    for (const [address, until] of this.#askedUntil) this.#askedUntil.set(address, Math.min(until, clock.now));
    for (const { spec } of services)
      if (spec.loadBalancerIP) this.#askedUntil.set(parseAddress(spec.loadBalancerIP)!, Infinity);
  }

  moved({ id }: Block) {
    this.#moved.add(id);
  }

  write(write: Write, writer: Replica) {
    const world = this.#world;
    const before = world.entries();
    world.store.write(write);
    this.writes++;
    for (const { order, state } of write.name === 'poolsync-ledger'
      ? world.ledger().flatMap(({ blocks }) => blocks)
      : []) {
      if (state === 'releasing' || state === 'draining') this.#leavingUntil.set(order, Infinity);
      else if (state === 'active' && this.#leavingUntil.get(order) === Infinity)
        this.#leavingUntil.set(order, world.clock.now);
    }
    if (!POOL_PLURALS.includes(write.kind.plural) && write.name !== 'kubevip') return;
    const after = world.entries();

    if (after.some((a, index) => after.slice(index + 1).some((b) => overlaps(a, b)))) this.fail('wrote an overlap');
    if (world.store.list('ipaddresspools').some(({ spec }) => spec.addresses.length === 0)) this.fail('emptied a pool');
    if (has(before, world.handWritten.first) && !has(after, world.handWritten.first))
      this.fail("removed the user's entry");
    for (const entry of after.filter(({ first }) => !has(before, first))) {
      this.#published.push(entry);
      if (this.#released.some((range) => overlaps(range, entry)))
        this.fail(`published ${formatRange(entry)}, which it had released`);
      const block = [...world.vendor.blocks.values()].find(({ cidr }) => overlaps(cidr!, entry));
      if (block && world.neverOurs.has(block.id)) this.fail(`published somebody else's ${block.id}`);
    }
    const listed = new RangeSet(before);
    world.drains.published(after.flatMap((entry) => listed.outside(entry)));
    // kube-vip evicts nobody, and poolsync leaves out of its entries what kube-vip does not see.
    if (world.target === 'kube-vip') return;
    for (const service of world.store.list('services')) {
      for (const address of world.heldBy(service).filter((each) => has(before, each) && !has(after, each))) {
        const key = keyOf(service, 'holds', address);
        if (this.#isNew(key) && this.#since.get(key)! >= writer.listedAt) this.races++;
        else this.fail(`took ${formatAddress(address)} from the settled Service ${service.metadata.name}`);
      }
    }
  }

  order({ owner, size }: Order, buyer: Replica) {
    const { clock, settings, blindSpots, liar } = this.#world;
    const bought = this.#blocksOf(owner.pool).filter(({ state }) => state !== 'denied');
    const held = bought.filter((block) => !blindSpots.hides(block, buyer));
    if (held.length < bought.length) this.#world.note('an order beside a block that nobody could know of');
    blindSpots.bought(owner.order, buyer);
    if (bought.some((block) => block.owner!.order === owner.order)) this.fail(`sent ${owner.order} twice`);
    const billed = total(held.map(({ cidr }) => cidr!));
    if (billed + size > settings.maxAddresses) this.fail(`ordered ${size} on top of ${billed}, past maxAddresses`);

    // A block that drains, or that the provider may have been told to take back, cannot be counted on.
    const isLeaving = (block: Block) => (this.#leavingUntil.get(block.owner!.order) ?? 0) > clock.now - INSTANT_MS;
    // Nor can one of which the plug-in has lied, though it counts against the cap.
    const isSpoilt = (block: Block) => this.#moved.has(block.id) || liar?.hasLiedAbout.has(block.owner!.order);
    const ranges = held.filter((block) => !isLeaving(block) && !isSpoilt(block)).flatMap((block) => block.usable);
    // An address that was lately held by request waits for its Service, and is no room for others.
    const lately = clock.now - DEMAND_MEMORY_MS;
    const waiting = [...this.#askedUntil].filter(
      ([each, until]) => lately < until && until < Infinity && has(ranges, each),
    );
    const usable = total(ranges) - waiting.length;
    const peak = Math.max(
      0,
      ...this.#demand.filter(({ until }) => until > clock.now - DEMAND_MEMORY_MS).map(({ count }) => count),
    );
    if (usable >= peak + settings.minFree)
      this.fail(`bought twice: ordered ${size} with ${usable} in hand for ${peak} Services`);
  }

  touch(id: string) {
    const block = this.#world.vendor.blocks.get(id);
    if (block && this.#world.neverOurs.has(id)) this.fail(`touched somebody else's ${id}`);
    return block;
  }

  release(id: string) {
    const world = this.#world;
    const block = world.vendor.blocks.get(id);
    if (!block) return undefined;
    if (block.owner?.cluster !== CLUSTER_ID || world.neverOurs.has(id)) this.fail(`released ${id}, which is not ours`);
    if ((world.badEditSince ?? Infinity) < world.clock.now - INSTANT_MS) this.fail(`released ${id} after a bad edit`);
    for (const service of world.store.list('services')) {
      for (const address of mentionsOf(service).filter((each) => contains(block.cidr!, each))) {
        if (!this.#isNew(keyOf(service, 'mentions', address)))
          this.fail(`released ${id}, which ${service.metadata.name} uses`);
      }
    }
    if (world.entries().some((entry) => overlaps(entry, block.cidr!)))
      this.fail(`released ${id} while it is in a pool`);

    if (!world.vendor.attaches || block.state !== 'ready') this.#released.push(block.cidr!);
    return block;
  }

  /** Whether the paid pool has no room for another block. A carved one counts as it was published, while any of it is in use. */
  isCapped() {
    const { settings, vendor, paidPool, edits, store } = this.#world;
    const inUse = RangeSet.of(store.list('services').flatMap(mentionsOf)).with(this.#world.entries());
    const office = this.#published.filter((entry) => overlaps(entry, parseRange(OFFICE)!) && inUse.overlaps(entry));
    // The range's .0 is never published, and yet counts with its block.
    const { first } = parseRange(OFFICE)!;
    const carved = Number(new RangeSet(office).size) + Number(has(office, first + 1n));
    const smallest = edits.provider === 'vendor' ? vendor.offer.smallestBlock : 1;
    return total(this.#blocksOf(paidPool).map(({ cidr }) => cidr!)) + carved + smallest > settings.maxAddresses;
  }

  /** Once the faults have stopped and there has been time to settle. */
  expectServed() {
    const world = this.#world;
    const blocks = this.#blocksOf(world.paidPool);
    for (const service of world.store.list('services')) {
      const isOrdinary = service.spec.type === 'LoadBalancer' && !service.spec.loadBalancerIP;
      const isExcused =
        service.metadata.namespace === 'paid'
          ? this.isCapped() || world.edits.isClosed('paid')
          : world.edits.isClosed('lan');
      if (isOrdinary && !isExcused && world.heldBy(service).length === 0)
        this.fail(`${service.metadata.name} still waits`);
    }
    const recorded = world.ledger().flatMap((pool) => pool.blocks.map(({ id }: Json) => id));
    for (const { id } of blocks) if (!recorded.includes(id)) this.fail(`forgot ${id}`);
    const cidrs = world
      .ledger()
      .flatMap((pool) => pool.blocks.flatMap(({ cidr }: Json) => parseRange(cidr ?? '') ?? []));
    if (cidrs.some((a, index) => cidrs.slice(index + 1).some((b) => overlaps(a, b))))
      this.fail('recorded a block twice');
    this.check();
  }

  /** Once every Service is gone as well. */
  expectOnlyHeadroom() {
    const { settings, paidPool, vendor, adoptable } = this.#world;
    const sizes = this.#blocksOf(paidPool).map(({ usable }) => total(usable));
    if (sizes.some((size) => sizes.reduce((a, b) => a + b, 0) - size >= settings.minFree)) {
      this.fail(`leaked: holds blocks of ${sizes.join(', ')} for no Service and minFree ${settings.minFree}`);
    }
    const carved = this.#world.edits.provider === 'office' || this.isCapped() ? [parseRange(OFFICE)!] : [];
    const backed = [this.#world.handWritten, ...carved, ...[...vendor.blocks.values()].map(({ cidr }) => cidr!)];
    const stray = this.#world.entries().find((entry) => !has(backed, entry.first));
    if (stray) this.fail(`left ${formatRange(stray)} in its pool`);
    if (adoptable && !vendor.blocks.has(adoptable)) this.fail('released an adopted block');
    this.check();
  }

  #blocksOf(pool: string): Block[] {
    return this.#world.ourBlocks().filter(({ owner }) => owner!.pool === pool);
  }

  #isNew(key: string) {
    return this.#since.get(key)! > this.#world.clock.now - INSTANT_MS;
  }
}

const has = (ranges: Range[], address: Address) => ranges.some((range) => contains(range, address));
const total = (ranges: readonly Range[]) => ranges.reduce((sum, range) => sum + Number(sizeOf(range)), 0);
const keyOf = (service: Json, verb: string, address: Address) => `${service.metadata.uid} ${verb} ${address}`;

export function mentionsOf({ metadata, spec, status }: Json): Address[] {
  const texts = [
    spec.loadBalancerIP,
    ...(metadata.annotations?.['kube-vip.io/loadbalancerIPs']?.split(',') ?? []),
    ...(status?.loadBalancer?.ingress ?? []).map(({ ip }: Json) => ip),
  ];
  return texts.filter(Boolean).map((text) => parseAddress(text)!);
}
