import { familyOf } from '../../addresses/address.ts';
import { covers, formatRange, type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { distinctBy } from '../../core/collections.ts';
import {
  type Block,
  type MissingRight,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
  type Writes,
} from '../contract.ts';
import { requiredAtStart } from '../credentials.ts';
import { type HttpClient, unlessStatus } from '../http.ts';
import { LIFT_CONSTRAINT, reserve, resume, type Scope, siteFields } from './reserve.ts';
import { NetBoxClient } from './client.ts';
import { coverFor, intrudersIn } from './inside.ts';
import { adoptable, blockOf, edgesOf, isChecked, ownerIn, type Prefix, replaceOwner } from './records.ts';
import { missingRights } from './rights.ts';

interface Options extends Scope {
  readonly exclude: readonly Range[];
  readonly http: HttpClient;
  /** Throws a ProviderError. */
  readonly readCredentials: () => void;
}

export class NetBoxApi implements ProviderApi {
  readonly #options: Options;
  readonly #isHiding: boolean;
  #lastOrder: Promise<unknown> = Promise.resolve();
  /** By block id: why it could not be hidden. */
  readonly #refusals = new Map<string, ProviderWarning>();

  constructor(options: Options) {
    this.#options = options;
    this.#isHiding = options.hideAddresses ?? true;
  }

  requireCredentials(): void {
    requiredAtStart(this.#options.readCredentials);
  }

  async list(adoptTags: readonly (readonly string[])[], signal: AbortSignal): Promise<Block[]> {
    const netbox = this.#connect(signal);
    const vrf = await netbox.idOf('vrf', this.#options.vrf);
    const prefixes = await netbox.owned();
    for (const slugs of adoptTags) if (slugs.length > 0) prefixes.push(...(await netbox.tagged(slugs)));
    return this.#toBlocks(
      netbox,
      distinctBy(prefixes, ({ id }) => id),
      vrf,
    );
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const netbox = this.#connect(signal);
    const prefix = await netbox.read(id);
    return prefix && (await this.#toBlocks(netbox, [prefix], await netbox.idOf('vrf', this.#options.vrf)))[0];
  }

  /** One at a time, or our own orders would all choose the same gap. */
  order(order: Order, signal: AbortSignal): Promise<Block> {
    const block = this.#lastOrder.then(() => reserve(this.#connect(signal), this.#options, order));
    this.#lastOrder = block.catch(() => undefined);
    return block.then((made) => (this.#isHiding ? { ...made, needsAttach: true } : made));
  }

  async attach(block: Block, signal: AbortSignal): Promise<Block | undefined> {
    const netbox = this.#connect(signal);
    const checked = block.state === 'unattached' ? await resume(netbox, this.#options, block) : block;
    if (checked.state !== 'ready' || !this.#isHiding) return checked;
    await this.#hide(netbox, block.id);
    const now = await this.get(block.id, signal);
    return now && { ...now, needsAttach: undefined };
  }

  /** The range goes first, since nothing would lead to it afterwards. It may be from when `hideAddresses` was on. */
  async release({ id }: Block, signal: AbortSignal): Promise<'released'> {
    const netbox = this.#connect(signal);
    for (const cover of (await ifVisible(netbox.covers(id))) ?? []) await netbox.delete('IP range', cover.id);
    await netbox.delete('prefix', id);
    this.#refusals.delete(id);
    return 'released';
  }

  async retag(block: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const netbox = this.#connect(signal);
    const prefix = await netbox.read(block.id);
    if (prefix === undefined) throw new ProviderError('refused', `NetBox no longer has the prefix with id ${block.id}`);
    await netbox.update(block.id, { description: replaceOwner(prefix.description, owner) });
  }

  missingRights(writes: Writes, signal: AbortSignal): Promise<MissingRight[]> {
    return missingRights(this.#connect(signal), writes, this.#options.hideAddresses);
  }

  async warnings(_addressesInUse: number, signal: AbortSignal): Promise<ProviderWarning[]> {
    const netbox = this.#connect(signal);
    const warnings: ProviderWarning[] = [];
    const noting = (fix: string) => (error: unknown) => {
      warnings.push({ message: refusalIn(error), fix });
    };
    const { parents, vrf } = this.#options;
    await siteFields(netbox, this.#options).catch(
      noting('Create it in NetBox and let the token view it, or correct `tenant`, `role` or `scope`.'),
    );
    const vrfId = await netbox.idOf('vrf', vrf);
    for (const cidr of parents) {
      const parent = await netbox
        .parent(cidr, vrfId)
        .catch(noting('Create the prefix in NetBox, or correct `parents`.'));
      const unseen =
        parent && (await unseenIn(netbox, parent).catch(noting('Let the token view IP addresses and IP ranges.')));
      if (!unseen) continue;
      const message = `NetBox has records at ${formatRange(unseen)} that the token may not view, so no block can be had there.`;
      warnings.push({ message, fix: LIFT_CONSTRAINT });
    }
    const ranges = (await ifVisible(netbox.covers())) ?? [];
    const owned = new Set(ranges.length > 0 ? (await netbox.owned()).map(({ id }) => id) : []);
    for (const { name } of ranges.filter(({ hides = 0 }) => !owned.has(hides))) {
      warnings.push({ message: `${name} hides a block that is gone.`, fix: 'Delete it in NetBox.' });
    }
    return warnings;
  }

  #connect(signal: AbortSignal): NetBoxClient {
    return new NetBoxClient(this.#options.http, signal);
  }

  /** A refusal is only noted, because the block works without the range. */
  async #hide(netbox: NetBoxClient, id: string): Promise<void> {
    const { status, customFields } = this.#options.hidingRange ?? {};
    const prefix = await netbox.read(id);
    if (prefix === undefined || !ownerIn(prefix.description)) return;
    try {
      if ((await netbox.covers(id)).length === 0)
        await netbox.createRange({ ...coverFor(prefix), status, custom_fields: customFields });
      const unmarked = (await netbox.covers(id)).find(({ isPopulated }) => !isPopulated);
      if (!unmarked) this.#refusals.delete(id);
      else
        this.#refusals.set(id, {
          message: `${formatRange(prefix.prefix)} is in use, but NetBox still takes records in it: its ${unmarked.name} is not marked as populated.`,
          fix: 'Mark it, which needs NetBox 4.3, or set hideAddresses: false.',
        });
    } catch (error) {
      this.#refusals.set(id, {
        message: `${formatRange(prefix.prefix)} is in use, but not hidden from "first available IP". ${refusalIn(error)}`,
        fix: 'Let the token add and delete IP ranges, give hidingRange what NetBox asks for, remove what is in the way, or set hideAddresses: false. poolsync tries again at each resync.',
      });
    }
  }

  async #toBlocks(netbox: NetBoxClient, prefixes: readonly Prefix[], vrf: number | undefined): Promise<Block[]> {
    const { parents, exclude, statuses } = this.#options;
    const blocks = new Map(prefixes.map((prefix) => [prefix, blockOf(prefix, vrf, statuses.deprecated)]));
    const amend = (prefix: Prefix, fields: Partial<Block>): void => {
      blocks.set(prefix, { ...(blocks.get(prefix) as Block), ...fields });
    };
    for (const prefix of prefixes.filter(({ description }) => !ownerIn(description))) {
      amend(prefix, { usable: adoptable(prefix, await netbox.surroundings(prefix.prefix, prefix), parents, exclude) });
    }
    const ordered = prefixes.filter((each) => ownerIn(each.description) && isChecked(each) && each.vrf?.id === vrf);
    for (const parent of parents) {
      const inParent = ordered.filter(({ prefix }) => covers(parent, prefix));
      for (const [prefix, fields] of await this.#lookInside(netbox, parent, inParent, vrf)) amend(prefix, fields);
    }
    return [...blocks.values()];
  }

  /** Three lists serve all the blocks of one parent. */
  async #lookInside(
    netbox: NetBoxClient,
    parent: Range,
    blocks: readonly Prefix[],
    vrf: number | undefined,
  ): Promise<[Prefix, Partial<Block>][]> {
    const [first, second] = blocks;
    if (!first) return [];
    const table = { vrf_id: vrf ?? 'null' };
    const [addresses = [], ranges = [], prefixes] = await Promise.all([
      ifVisible(
        netbox.addresses(
          blocks.map(({ prefix }) => prefix),
          table,
        ),
      ),
      ifVisible(netbox.ranges(familyOf(parent.first), table)),
      netbox.prefixesIn(second ? parent : first.prefix, table),
    ]);
    const hosts = [...addresses, ...ranges];
    const hidden = new Set(ranges.filter(({ isPopulated }) => isPopulated).map(({ hides }) => hides));
    return blocks.map((block) => {
      const intruders = intrudersIn(block, hosts, prefixes);
      const isExposed = this.#isHiding && !hidden.has(block.id);
      const exposure = isExposed && ({ needsAttach: true, refusal: this.#refusals.get(String(block.id)) } as const);
      return [block, { ...(intruders.length > 0 && { intruders }), ...exposure }];
    });
  }
}

/** The first addresses that NetBox does not offer, though the token sees no record of them. */
async function unseenIn(netbox: NetBoxClient, parent: Prefix): Promise<Range | undefined> {
  const { hosts } = await netbox.surroundings(parent.prefix, parent);
  const free = await netbox.freeAddresses(parent);
  const explained = new RangeSet([...hosts, ...free.map(single), ...edgesOf(parent.prefix)]);
  const last = free.at(-1);
  return last === undefined ? undefined : explained.outside({ first: parent.prefix.first, last })[0];
}

/** A token that may view only prefixes can still list and release. `doctor` tells what it misses. */
function ifVisible<T>(call: Promise<T>): Promise<T | undefined> {
  return unlessStatus([403], call);
}

/** The message of a definite no. Any other error is thrown again. */
function refusalIn(error: unknown): string {
  if (error instanceof ProviderError && (error.fault === 'refused' || error.fault === 'credentials'))
    return error.message;
  throw error;
}
