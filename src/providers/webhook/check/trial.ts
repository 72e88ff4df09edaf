// One run of `poolsync provider check`: orders blocks under an owner of its own, and sees to it that none is left.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RangeSet } from '../../../addresses/range-set.ts';
import { formatDuration } from '../../../core/durations.ts';
import { messageOf } from '../../../core/errors.ts';
import { type Order, ProviderError } from '../../contract.ts';
import type { PlugInClient } from '../client.ts';
import { type BlockMessage, orderMessage } from '../protocol.ts';

const POLL_MS = 250;
/** An interrupt ends the check between calls. A cancelled order might leave a block whose id nobody knows. */
export const UNCANCELLED = new AbortController().signal;

export type Wish = Pick<Order, 'family' | 'size' | 'at'> & Partial<Pick<Order, 'avoid'>>;

/** An order, and the block that it brought. */
export interface Sample {
  readonly order: Order;
  readonly block: BlockMessage;
}

/** The plug-in broke no rule, but the check cannot go on. */
export class Inconclusive extends Error {}

export class Trial {
  readonly client: PlugInClient;
  readonly cluster = randomUUID();
  /** What the plug-in held before the first order. None of these is ever changed. */
  earlier: readonly BlockMessage[] = [];
  /** The id of every reply to an order, repeats included. */
  readonly answeredIds: string[] = [];

  readonly #waitMs: number;
  readonly #interrupt: AbortSignal;
  /** By order id: orders that may have made a block whose id is not known. */
  readonly #unclear = new Set<string>();
  readonly #toRelease = new Set<string>();
  #orders = 0;

  constructor(client: PlugInClient, waitMs: number, interrupt: AbortSignal) {
    this.client = client;
    this.#waitMs = waitMs;
    this.#interrupt = interrupt;
  }

  /** The owner has a further key, and text that needs escaping, since a plug-in must store it whole. */
  newOwner(): Order['owner'] & { note: string } {
    const order = `${this.cluster.slice(0, 8)}n${++this.#orders}`;
    return { cluster: this.cluster, pool: 'provider-check', order, note: 'kept "whole" & naïve' };
  }

  /** Orders a block, and waits until it is ready. */
  async order(wish: Wish): Promise<Sample> {
    this.requireNoInterrupt();
    const order = { avoid: new RangeSet(), ...wish, owner: this.newOwner() };
    let block = await this.client.order(orderMessage(order), UNCANCELLED).catch((error: unknown) => {
      if (error instanceof ProviderError && error.fault === 'unclear') this.#unclear.add(order.owner.order);
      throw error;
    });
    const { id, owner } = block;
    this.answeredIds.push(id);
    const isAnothers = owner !== undefined && owner.cluster !== this.cluster && owner.order !== order.owner.order;
    if (this.#wasThere(id) || isAnothers) throw new Error(`an order was answered with somebody else's block, ${id}`);
    this.#toRelease.add(id);

    const isDecided = async (): Promise<boolean> => {
      if (block.state === 'pending') block = await this.read(id);
      return block.state !== 'pending';
    };
    if (!(await this.within(isDecided)) || block.state === 'denied') {
      const hint = block.state === 'pending' ? ` after ${this.wait}: raise --wait` : '';
      throw new Inconclusive(`block ${id} is ${block.state}${hint}`);
    }
    return { order, block };
  }

  async read(id: string): Promise<BlockMessage> {
    const block = await this.client.get(id, UNCANCELLED);
    if (!block) throw new Error(`block ${id} is gone, though it was not released`);
    return block;
  }

  async release(id: string): Promise<void> {
    await this.client.delete(id, UNCANCELLED);
    if (await this.client.get(id, UNCANCELLED)) throw new Error(`block ${id} can still be read after its DELETE`);
    this.#toRelease.delete(id);
  }

  get wait(): string {
    return formatDuration(this.#waitMs);
  }

  /** Whether `holds` comes true in the time that a listing may lag. */
  async within(holds: () => Promise<boolean>): Promise<boolean> {
    const deadline = performance.now() + this.#waitMs;
    while (!(await holds())) {
      if (performance.now() >= deadline) return false;
      this.requireNoInterrupt();
      await sleep(POLL_MS);
    }
    return true;
  }

  requireNoInterrupt(): void {
    if (this.#interrupt.aborted) throw new Inconclusive('it was interrupted');
  }

  /** Releases all that the check has made, and returns what went wrong with that. */
  async cleanUp(): Promise<string[]> {
    if (this.#orders === 0) return [];
    const problems: string[] = [];
    await this.within(() => this.#findOwnBlocks()).catch((error: unknown) => {
      problems.push(`blocks were not looked for to the end: ${messageOf(error)}`);
    });
    for (const id of this.#toRelease) {
      await this.release(id).catch((error: unknown) => problems.push(`block ${id} may be left: ${messageOf(error)}`));
    }
    if (problems.length > 0) return problems;
    // A plug-in may call a block gone that it still holds, and bills.
    let left: string[] = [];
    const haveLeft = async (): Promise<boolean> => {
      const listed = await this.client.list(UNCANCELLED);
      left = listed.map(({ id }) => id).filter((id) => this.answeredIds.includes(id) && !this.#wasThere(id));
      return left.length === 0;
    };
    // After an interrupt nobody waits for a listing that lags.
    if (!this.#interrupt.aborted) await this.within(haveLeft).catch(() => undefined);
    return left.map((id) => `block ${id} is still listed`);
  }

  /** Returns whether every order is accounted for. */
  async #findOwnBlocks(): Promise<boolean> {
    for (const { id, owner } of await this.client.list(UNCANCELLED)) {
      if (owner?.cluster !== this.cluster || this.#wasThere(id)) continue;
      this.#toRelease.add(id);
      this.#unclear.delete(owner.order);
    }
    return this.#unclear.size === 0;
  }

  #wasThere(id: string): boolean {
    return this.earlier.some((block) => block.id === id);
  }
}
