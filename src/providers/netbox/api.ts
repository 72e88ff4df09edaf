import type { Range } from '../../addresses/range.ts';
import {
  type Block,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
} from '../contract.ts';
import { requiredAtStart } from '../credentials.ts';
import type { HttpClient } from '../http.ts';
import { reserve, resume, type Scope } from './reserve.ts';
import { NetBoxClient } from './client.ts';
import { adoptable, blockOf, ownerIn, type Prefix, replaceOwner } from './records.ts';

interface Options extends Scope {
  readonly exclude: readonly Range[];
  readonly http: HttpClient;
  /** Throws a ProviderError. */
  readonly readCredentials: () => void;
}

export class NetBoxApi implements ProviderApi {
  readonly #options: Options;
  #lastOrder: Promise<unknown> = Promise.resolve();

  constructor(options: Options) {
    this.#options = options;
  }

  requireCredentials(): void {
    requiredAtStart(this.#options.readCredentials);
  }

  async list(adoptTags: readonly (readonly string[])[], signal: AbortSignal): Promise<Block[]> {
    const netbox = this.#connect(signal);
    const vrf = await netbox.idOf('vrf', this.#options.vrf);
    const prefixes = await netbox.owned();
    for (const slugs of adoptTags) if (slugs.length > 0) prefixes.push(...(await netbox.tagged(slugs)));
    const blocks: Block[] = [];
    for (const prefix of new Map(prefixes.map((found) => [found.id, found])).values()) {
      blocks.push(await this.#toBlock(netbox, prefix, vrf));
    }
    return blocks;
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const netbox = this.#connect(signal);
    const prefix = await netbox.read(id);
    return prefix && this.#toBlock(netbox, prefix, await netbox.idOf('vrf', this.#options.vrf));
  }

  /** One at a time, or our own orders would all choose the same gap. */
  order(order: Order, signal: AbortSignal): Promise<Block> {
    const block = this.#lastOrder.then(() => reserve(this.#connect(signal), this.#options, order));
    this.#lastOrder = block.catch(() => undefined);
    return block;
  }

  attach(block: Block, signal: AbortSignal): Promise<Block> {
    return block.state === 'unattached' ? resume(this.#connect(signal), this.#options, block) : Promise.resolve(block);
  }

  async release(block: Block, signal: AbortSignal): Promise<'released'> {
    await this.#connect(signal).delete(block.id);
    return 'released';
  }

  async retag(block: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const netbox = this.#connect(signal);
    const prefix = await netbox.read(block.id);
    if (prefix === undefined) throw new ProviderError('refused', `NetBox no longer has the prefix with id ${block.id}`);
    await netbox.update(block.id, { description: replaceOwner(prefix.description, owner) });
  }

  async warnings(_addressesInUse: number, signal: AbortSignal): Promise<ProviderWarning[]> {
    const netbox = this.#connect(signal);
    const warnings: ProviderWarning[] = [];
    const noting = (fix: string) => (error: unknown) => {
      if (!(error instanceof ProviderError) || (error.fault !== 'refused' && error.fault !== 'credentials'))
        throw error;
      warnings.push({ message: error.message, fix });
    };
    const { parents, vrf, tenant } = this.#options;
    await netbox.idOf('tenant', tenant).catch(noting('Create the tenant in NetBox, or correct `tenant`.'));
    const vrfId = await netbox.idOf('vrf', vrf);
    for (const cidr of parents) {
      const parent = await netbox
        .parent(cidr, vrfId)
        .catch(noting('Create the prefix in NetBox, or correct `parents`.'));
      if (parent)
        await netbox.surroundings(cidr, parent).catch(noting('Let the token view IP addresses and IP ranges.'));
    }
    return warnings;
  }

  #connect(signal: AbortSignal): NetBoxClient {
    return new NetBoxClient(this.#options.http, signal);
  }

  /** A block that poolsync ordered was free when checked, so what is recorded in it later describes its use. */
  async #toBlock(netbox: NetBoxClient, prefix: Prefix, vrf: number | undefined): Promise<Block> {
    if (ownerIn(prefix.description)) return blockOf(prefix, vrf);
    const { parents, exclude } = this.#options;
    return blockOf(prefix, vrf, adoptable(prefix, await netbox.surroundings(prefix.prefix, prefix), parents, exclude));
  }
}
