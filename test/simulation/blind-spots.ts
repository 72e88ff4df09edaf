// The billed blocks that no program could know of. Only these are left out when an order is held against the bill.
import { overlaps } from '../../src/addresses/range.ts';
import { type Block, type ProviderApi, UncheckedBlock } from '../../src/providers/contract.ts';
import type { Replica } from './replica.ts';
import type { World } from './world.ts';

interface Purchase {
  readonly at: number;
  readonly buyer: Replica;
  isAnswered?: boolean;
  /** The plug-in keeps nothing by which the block could be found. */
  readonly isNameless: boolean;
  readonly isMisnamed: boolean;
}

export class BlindSpots {
  /** When the ledger was last deleted, or put back from a backup. */
  ledgerLostAt = -Infinity;
  #world: World;
  /** By order. */
  #purchases = new Map<string, Purchase>();
  /** The orders that a listing has shown to each process, with their pool. */
  #shown = new WeakMap<Replica, Set<string>>();

  constructor(world: World) {
    this.#world = world;
  }

  bought(order: string, buyer: Replica) {
    const lie = this.#world.liar?.told.get(order)?.lie ?? '';
    const [isNameless, isMisnamed] = [lie.endsWith('owner'), lie.endsWith('pool')];
    this.#purchases.set(order, { at: this.#world.clock.now, buyer, isNameless, isMisnamed });
  }

  /** Notes what `api` tells this process. */
  watching(api: ProviderApi, replica: Replica): ProviderApi {
    const shown = new Set<string>();
    this.#shown.set(replica, shown);
    return {
      ...api,
      order: async (order, signal) => {
        const answered = () => (this.#purchases.get(order.owner.order)!.isAnswered = true);
        const block = await api.order(order, signal).catch((error) => {
          if (error instanceof UncheckedBlock) answered();
          throw error;
        });
        answered();
        return block;
      },
      list: async (tags, signal) => {
        const blocks = await api.list(tags, signal);
        // An order that is on its way by now was planned without this listing.
        this.#world.clock.after(1000, () => {
          for (const { owner } of blocks) if (owner?.pool === this.#world.paidPool) shown.add(owner.order);
        });
        return blocks;
      },
    };
  }

  hides({ id, cidr, owner }: Block, replica: Replica) {
    const world = this.#world;
    const purchase = this.#purchases.get(owner!.order);
    if (!purchase || this.#shown.get(replica)?.has(owner!.order)) return false;
    const { at, buyer, isAnswered, isNameless, isMisnamed } = purchase;
    // The order is in the ledger a moment before the provider has it.
    const isRecordLost = this.ledgerLostAt > at - 1000;
    if (isRecordLost && (isNameless || isMisnamed)) return true;
    if (isNameless) return !isAnswered || (!buyer.isAlive && !world.backups.some((text) => text.includes(`"${id}"`)));
    return isRecordLost && buyer !== replica && !world.entries().some((entry) => overlaps(entry, cidr!));
  }
}
