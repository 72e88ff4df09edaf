// Holds poolsync to what draining promises: no settled Service moves, no new one lands in a draining block, and every
// drained block is handed back. What should drain follows from the config, not from the ledger.
import { type Address, formatAddress } from '../../src/addresses/address.ts';
import { contains, formatRange, parseRange, type Range } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import type { Json } from '../support/api.ts';
import { DEMAND_MEMORY_MS, INSTANT_MS, mentionsOf } from './audit.ts';
import { isOfPaidPool } from './edits.ts';
import type { World } from './world.ts';

interface Holding {
  readonly since: number;
  /** Somebody else has taken the address out of its pool, or poolsync did in the instant in which it was given. */
  isForfeit: boolean;
}

export class DrainAudit {
  /** While nothing is in poolsync's way, and every draining address has had time to leave. */
  isCalm = false;
  #world: World;
  /** By Service UID. */
  #holdings = new Map<string, Map<Address, Holding>>();
  #mentioned = new Set<Address>();
  #lastMentionedAt = new Map<Address, number>();

  constructor(world: World) {
    this.#world = world;
  }

  servicesChanged() {
    const world = this.#world;
    const { now } = world.clock;
    const services = world.store.list('services');
    const before = this.#holdings;
    const heldBefore = new Set([...before.values()].flatMap((each) => [...each.keys()]));
    this.#holdings = new Map();
    for (const service of services) {
      const { uid, name } = service.metadata;
      const [had, held] = [before.get(uid) ?? new Map<Address, Holding>(), world.heldBy(service)];
      for (const [address, { since, isForfeit }] of had) {
        if (!held.includes(address) && !isForfeit && since <= now - INSTANT_MS)
          world.audit.fail(`moved the settled Service ${name} from ${formatAddress(address)}`);
      }
      for (const address of held.filter((each) => !had.has(each) && this.#mustDrain(each))) {
        const isException = service.spec.loadBalancerIP || heldBefore.has(address) || !this.isCalm;
        if (isException) world.note(`${name} lands on ${formatAddress(address)}`, 'landings by an exception');
        else world.audit.fail(`the new Service ${name} landed on the draining ${formatAddress(address)}`);
      }
      const holdingOf = (address: Address) => had.get(address) ?? { since: now, isForfeit: false };
      this.#holdings.set(uid, new Map(held.map((address) => [address, holdingOf(address)])));
    }
    for (const address of this.#mentioned) this.#lastMentionedAt.set(address, now);
    this.#mentioned = new Set(services.flatMap(mentionsOf));
  }

  /** `Audit.write` has already failed if poolsync took an address from a settled Service. */
  poolsChanged() {
    const listed = new RangeSet(this.#world.entries());
    for (const [address, holding] of [...this.#holdings.values()].flatMap((each) => [...each]))
      holding.isForfeit ||= this.#world.target !== 'kube-vip' && !listed.has(address);
  }

  /** Under faults a draining address may be slow to leave, but none is offered anew unless a Service has asked for it. */
  published(added: Range[]) {
    const { clock, audit, edits } = this.#world;
    for (const address of added.flatMap(addressesIn).filter((each) => edits.isRetired(each))) {
      const askedAt = this.#mentioned.has(address) ? clock.now : (this.#lastMentionedAt.get(address) ?? 0);
      if (askedAt < clock.now - DEMAND_MEMORY_MS) audit.fail(`offered the retired ${formatAddress(address)}`);
    }
  }

  expectDrained() {
    const world = this.#world;
    for (const address of world.entries().flatMap(addressesIn)) {
      if (this.#mustDrain(address) && !this.#mentioned.has(address))
        world.audit.fail(`still offers the draining ${formatAddress(address)}`);
    }
    world.audit.check();
  }

  /** Once every Service is gone. */
  expectHandedBack() {
    const { audit } = this.#world;
    const billed = this.#world.ourBlocks();
    const recorded = this.#world
      .ledger()
      .flatMap(({ blocks }) => blocks.flatMap(({ cidr }: Json) => parseRange(cidr ?? '') ?? []));
    for (const cidr of [...billed.map((block) => block.cidr), ...recorded]) {
      if (addressesIn(cidr).every((address) => this.#mustDrain(address)))
        audit.fail(`never handed back the drained ${formatRange(cidr)}`);
    }
    this.expectDrained();
  }

  #mustDrain(address: Address) {
    const { edits, handWritten, vendor, adoptable, audit } = this.#world;
    if (contains(handWritten, address)) return false;
    if (edits.isRetired(address)) return true;
    const isAdopted = adoptable !== undefined && contains(vendor.blocks.get(adoptable)!.cidr!, address);
    return edits.isMisfit(address) && !isAdopted && !(isOfPaidPool(address) && audit.isCapped());
  }
}

function addressesIn({ first, last }: Range): Address[] {
  return Array.from({ length: Number(last - first) + 1 }, (_, offset) => first + BigInt(offset));
}
