// A plug-in as a provider. What can be judged from its replies alone is judged here; the planner holds each block against
// its order, because only the ledger still knows that order after a restart.
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../core/errors.ts';
import {
  type Block,
  type Order,
  type Owner,
  type Provider,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
  UncheckedBlock,
} from '../contract.ts';
import { requiredAtStart } from '../credentials.ts';
import type { PlugInClient } from './client.ts';
import {
  blockOf,
  checkedAgainst,
  checkedTogether,
  isSameOwner,
  LARGEST_BLOCK,
  offerOf,
  orderMessage,
} from './protocol.ts';

/** The plug-in's account follows. Its URL does not, so that it may move. */
export const SOURCE_PREFIX = 'webhook ';

const MOST_SUSPECTS = 32;

export class WebhookApi implements ProviderApi {
  readonly client: PlugInClient;
  #lastListing: readonly Block[] = [];

  constructor(client: PlugInClient) {
    this.client = client;
  }

  requireCredentials(): void {
    const { token, ca } = this.client.connection;
    requiredAtStart(() => [token(), ca?.()]);
  }

  async describe(signal: AbortSignal): Promise<Pick<Provider, 'source' | 'offer'>> {
    const offer = await this.client.offer(signal);
    return { source: SOURCE_PREFIX + offer.account, offer: offerOf(offer) };
  }

  async list(_adoptTags: unknown, signal: AbortSignal): Promise<Block[]> {
    const listed = (await this.client.list(signal)).map(blockOf);
    // A listing that lags may show a released block beside the one that has its addresses now.
    const suspects = checkedTogether(listed).filter(({ flaw }, index) => flaw !== listed[index]?.flaw);
    const gone = new Set<string>();
    for (const { id } of suspects.slice(0, MOST_SUSPECTS)) if (!(await this.client.get(id, signal))) gone.add(id);
    const blocks = checkedTogether(listed.filter(({ id }) => !gone.has(id)));
    this.#lastListing = blocks;
    return blocks;
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const message = await this.client.get(id, signal);
    if (!message) return undefined;
    const block = blockOf(message);
    // An overlap with the last listing may be with a block that has been released since.
    const seemsApart = checkedAgainst(this.#lastListing, block) === block;
    return seemsApart ? block : checkedAgainst(await this.list([], signal), block);
  }

  /** Resolves to the block as the plug-in has stored it, which may not be what it echoes. */
  async order(order: Order, signal: AbortSignal): Promise<Block> {
    const block = blockOf(await this.client.order(orderMessage(order), signal));
    if (!isSameOwner(block.owner, order.owner)) return block;
    try {
      // Only a new listing has the blocks that other clusters got a moment ago.
      const others = await this.list([], signal);
      if (others.some(({ id, owner }) => id === block.id && isSameOwner(owner, order.owner)))
        return checkedAgainst(others, block);
      const stored = await this.client.get(block.id, signal);
      // Listed without our owner, it would never be found again.
      const read = stored
        ? blockOf(stored)
        : others.find(({ id, cidr }) => id === block.id && isDeepStrictEqual(cidr, block.cidr));
      if (!read) throw new Error('it is not listed, and reads as gone');
      // With other addresses, it is an earlier block of the same id.
      return checkedAgainst(others, isDeepStrictEqual(read.cidr, block.cidr) ? read : block);
    } catch (error) {
      throw new UncheckedBlock(block.id, messageOf(error));
    }
  }

  async release({ id }: Block, signal: AbortSignal): Promise<'released'> {
    await this.client.delete(id, signal);
    return 'released';
  }

  async retag({ id }: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const changed = await this.client.setOwner(id, owner, signal);
    if (changed.id === id && isSameOwner(changed.owner, owner)) return;
    throw new ProviderError('unclear', `plug-in: block ${id} does not show the owner that it was just given`);
  }

  async warnings(_addressesInUse: number, signal: AbortSignal): Promise<ProviderWarning[]> {
    const { families } = await this.client.offer(signal);
    return families
      .filter(({ smallestBlock }) => smallestBlock > LARGEST_BLOCK)
      .map(({ family }) => ({
        message: `no IPv${family} block can be ordered, as its smallest has more than ${LARGEST_BLOCK} addresses.`,
        fix: 'Have the plug-in offer smaller blocks.',
      }));
  }
}
