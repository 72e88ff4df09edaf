import * as z from 'zod';
import {
  type Block,
  type Environment,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
  type RecordedBlock,
} from '../contract.ts';
import { requiredAtStart } from '../credentials.ts';
import { path, preparing, StatusError, unlessStatus } from '../http.ts';
import { ownerTags, withOwner } from '../tags.ts';
import {
  type IpBlock,
  ipBlockSchema,
  isAssignedElsewhere,
  networkOf,
  type Tag,
  taggable,
  tagsOf,
  toBlock,
  toTag,
} from './ip-block.ts';
import { Session } from './session.ts';
import type { Settings } from './settings.ts';

const BLOCKS = '/ips/v1/ip-blocks';
const TAGS = '/tag-manager/v1/tags';
const BLOCKS_PER_NETWORK = 10;
const LISTED_WITHIN_MS = 120_000;
/** phoenixNAP's API description does not say which status a missing block gets. */
const PERHAPS_MISSING = [400, 404];

const networkSchema = z.object({
  location: z.string().toUpperCase(),
  status: z.string().nullish(),
  ipBlocks: z.array(z.object({ id: z.string(), cidr: z.string().nullish() })),
});

type Network = z.output<typeof networkSchema>;

export class PhoenixNapApi implements ProviderApi {
  readonly #settings: Settings;
  readonly #session: Session;
  /** Orders that take a place on the network but may not be listed yet, and until when to count them. */
  readonly #recentOrders = new Map<string, number>();
  #recorded: () => readonly RecordedBlock[] = () => [];

  constructor(settings: Settings, environment: Environment) {
    this.#settings = settings;
    this.#session = new Session(settings, environment);
  }

  requireCredentials(): void {
    requiredAtStart(() => this.#session.clientAuthorization());
  }

  expect(recorded: () => readonly RecordedBlock[]): void {
    this.#recorded = recorded;
  }

  /**
   * No URL or reply names an account, and with another account's client every block would read as gone while it is still
   * billed. So a client counts only if a recorded block was last seen with it, or is listed for it now.
   */
  async list(_adoptTags: unknown, signal: AbortSignal): Promise<Block[]> {
    const { clientHash, origin } = await this.#session.client(signal);
    const blocks = await this.#session.call({ method: 'GET', path: BLOCKS, reply: z.array(ipBlockSchema) }, signal);
    if ((await this.#session.client(signal)).clientHash !== clientHash)
      throw new ProviderError('unavailable', 'phoenixNAP: the client ID changed during a listing');
    const recorded = this.#recorded();
    const isShown = ({ id, tokenHash }: RecordedBlock): boolean =>
      tokenHash === clientHash || blocks.some((block) => block.id === id);
    if (recorded.length > 0 && !recorded.some(isShown)) {
      const problem = "the client shows none of the ledger's blocks, so it is another account's";
      throw new ProviderError('credentials', `phoenixNAP: ${problem} (check ${origin})`);
    }
    return blocks.map((block) => ({ ...toBlock(block, this.#settings), tokenHash: clientHash }));
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const block = await this.#read(id, signal);
    return block && this.#toBlock(block, signal);
  }

  async order({ owner, size }: Order, signal: AbortSignal): Promise<Block> {
    const { location, publicNetworkID } = this.#settings;
    const network = await this.#readNetwork(publicNetworkID, signal);
    const listed = await this.list([], signal);
    const { clientHash } = await this.#session.client(signal);
    // No `await` between counting and taking a place, so that parallel orders see each other.
    const problem = this.#whyNotOrder(network, listed);
    if (problem) throw new ProviderError(problem.fault, `${problem.message}: ${problem.fix}`);
    this.#recentOrders.set(owner.order, Infinity);
    try {
      const tags = [...ownerTags(taggable(owner)), `network=${publicNetworkID}`].map(toTag);
      await preparing(this.#defineTags(tags, signal));
      const body = { location, cidrBlockSize: `/${32 - Math.log2(size)}`, description: 'Managed by poolsync', tags };
      const call = { method: 'POST', path: BLOCKS, body, reply: ipBlockSchema, faults: { 406: 'exhausted' } } as const;
      return { ...toBlock(await this.#session.call(call, signal), this.#settings), tokenHash: clientHash };
    } catch (error) {
      if ((error as ProviderError).fault !== 'unclear') this.#recentOrders.delete(owner.order);
      throw error;
    } finally {
      if (this.#recentOrders.has(owner.order))
        this.#recentOrders.set(owner.order, performance.now() + LISTED_WITHIN_MS);
    }
  }

  async attach({ id }: Block, signal: AbortSignal): Promise<Block> {
    const block = this.#unlessElsewhere(await this.#readExisting(id, signal));
    if (block.status === 'unassigned' || block.status === 'error assigning') {
      await this.#changeNetwork(block, { method: 'POST', path: '/ip-blocks', body: { id } }, signal);
    }
    return this.#toBlock(block, signal);
  }

  async release({ id, owner }: Block, signal: AbortSignal): Promise<'released' | 'detaching'> {
    const block = await this.#read(id, signal);
    if (block !== undefined) {
      const { status, assignedResourceId } = this.#unlessElsewhere(block);
      if (status === 'creating' || status === 'assigning' || status === 'unassigning') return 'detaching';
      if (status !== 'unassigned' && assignedResourceId) {
        // Without `force`, phoenixNAP refuses while a server uses one of the addresses.
        await this.#changeNetwork(block, { method: 'DELETE', path: path`/ip-blocks/${id}` }, signal);
        return 'detaching';
      }
      try {
        await this.#session.call({ method: 'DELETE', path: BLOCKS + path`/${id}`, reply: z.unknown() }, signal);
      } catch (error) {
        if ((error as ProviderError).fault !== 'refused' || (await this.#read(id, signal))) throw error;
      }
    }
    this.#recentOrders.delete(owner?.order ?? '');
    return 'released';
  }

  async retag({ id }: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const body = withOwner(tagsOf(await this.#readExisting(id, signal)), taggable(owner)).map(toTag);
    await this.#session.call({ method: 'PUT', path: BLOCKS + path`/${id}/tags`, body, reply: z.unknown() }, signal);
  }

  async warnings(_addressesInUse: number, signal: AbortSignal): Promise<ProviderWarning[]> {
    const network = await this.#readNetwork(this.#settings.publicNetworkID, signal);
    const problem = this.#whyNotOrder(network, await this.list([], signal));
    return problem ? [{ message: problem.message, fix: problem.fix }] : [];
  }

  async #toBlock(block: IpBlock, signal: AbortSignal): Promise<Block> {
    return { ...toBlock(block, this.#settings), tokenHash: (await this.#session.client(signal)).clientHash };
  }

  /** Why a new block could not join the network, and so must not be bought. */
  #whyNotOrder(network: Network, listed: Block[]): (ProviderWarning & { fault: 'refused' | 'exhausted' }) | undefined {
    const name = `phoenixNAP: public network ${this.#settings.publicNetworkID}`;
    if (network.location !== this.#settings.location) {
      const message = `${name} is in ${network.location}, not ${this.#settings.location}`;
      return { fault: 'refused', message, fix: 'change location or publicNetworkID' };
    }
    const bought = listed.filter((block) => block.owner && block.local);
    const places = new Set(
      [...network.ipBlocks.filter(({ cidr }) => !cidr?.includes(':')), ...bought].map(({ id }) => id),
    );
    for (const [order, until] of this.#recentOrders) {
      if (until < performance.now()) this.#recentOrders.delete(order);
      else if (!bought.some(({ owner }) => owner?.order === order)) places.add(order);
    }
    if (places.size < BLOCKS_PER_NETWORK) return undefined;
    const message = `${name} has no room beyond its ${BLOCKS_PER_NETWORK} IPv4 blocks`;
    return { fault: 'exhausted', message, fix: 'free a block, or add a provider with another network' };
  }

  /** A block can carry only tags whose names the account already has. */
  async #defineTags(tags: Tag[], signal: AbortSignal): Promise<void> {
    const reply = z.array(z.object({ name: z.string() }));
    const defined = await this.#session.call({ method: 'GET', path: TAGS, reply }, signal);
    for (const { name } of tags.filter((tag) => !defined.some((known) => known.name === tag.name))) {
      const body = { name, isBillingTag: false };
      await unlessStatus([409], this.#session.call({ method: 'POST', path: TAGS, body, reply: z.unknown() }, signal));
    }
  }

  /** A network takes one change at a time. A conflict while it is busy only means "later". */
  async #changeNetwork(
    block: IpBlock,
    change: { method: 'POST' | 'DELETE'; path: string; body?: unknown },
    signal: AbortSignal,
  ): Promise<void> {
    const network = networkOf(block, this.#settings);
    try {
      await this.#session.call({ ...change, path: networkPath(network) + change.path, reply: z.unknown() }, signal);
    } catch (error) {
      const conflict = error instanceof StatusError && error.status === 409;
      if (!conflict || (await this.#readNetwork(network, signal)).status !== 'BUSY') throw error;
    }
  }

  #readNetwork(id: string, signal: AbortSignal): Promise<Network> {
    return this.#session.call({ method: 'GET', path: networkPath(id), reply: networkSchema }, signal);
  }

  /** A block is gone only if the list agrees and the network can be read, which shows that the account is the right one. */
  async #read(id: string, signal: AbortSignal): Promise<IpBlock | undefined> {
    const call = { method: 'GET', path: BLOCKS + path`/${id}`, reply: ipBlockSchema } as const;
    const block = await unlessStatus(PERHAPS_MISSING, this.#session.call(call, signal));
    if (block !== undefined) return block;
    const { ipBlocks } = await this.#readNetwork(this.#settings.publicNetworkID, signal);
    if (![...ipBlocks, ...(await this.list([], signal))].some((listed) => listed.id === id)) return undefined;
    throw new ProviderError('unavailable', `phoenixNAP: block ${id} is listed, yet cannot be read`);
  }

  async #readExisting(id: string, signal: AbortSignal): Promise<IpBlock> {
    const block = await this.#read(id, signal);
    if (block === undefined) throw new ProviderError('refused', `phoenixNAP: block ${id} is gone`);
    return block;
  }

  #unlessElsewhere(block: IpBlock): IpBlock {
    if (!isAssignedElsewhere(block, this.#settings)) return block;
    const problem = `block ${block.id} is assigned to a server or another network: unassign it there first`;
    throw new ProviderError('refused', `phoenixNAP: ${problem}`);
  }
}

function networkPath(id: string): string {
  return path`/networks/v1/public-networks/${id}`;
}
