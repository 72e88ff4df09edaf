import * as z from 'zod';
import {
  type Block,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
  type RecordedBlock,
  type Writes,
} from '../contract.ts';
import { requiredAtStart } from '../credentials.ts';
import { path } from '../http.ts';
import { ownerOf, ownerTags, withOwner } from '../tags.ts';
import { hasCode, unlessCode } from './errors.ts';
import { FLOATING_IPS, type FloatingIp, oneFloatingIp, tagsOf, toBlock, toLabels } from './floating-ip.ts';
import { listAll } from './pages.ts';
import type { Connection, Session } from './session.ts';
import type { Settings } from './settings.ts';

/** A write to it shows whether the token may write, and changes nothing. */
const NO_SUCH_FLOATING_IP = `${FLOATING_IPS}/${Number.MAX_SAFE_INTEGER}`;

const serverSchema = z.object({
  id: z.int(),
  name: z.string().toLowerCase(),
  public_net: z.object({ ipv4: z.unknown() }),
});

export class HetznerApi implements ProviderApi {
  readonly #settings: Settings;
  readonly #session: Session;

  constructor(settings: Settings, session: Session) {
    this.#settings = settings;
    this.#session = session;
  }

  requireCredentials(): void {
    requiredAtStart(() => this.#session.readToken());
  }

  expect(recorded: () => readonly RecordedBlock[]): void {
    this.#session.recorded = recorded;
  }

  /** The whole project, since a selector for each set of adoptTags would cost a call each. */
  async list(_adoptTags: unknown, signal: AbortSignal): Promise<Block[]> {
    this.#session.allowance.requireSpareToList();
    const connection = await this.#session.connect(signal);
    return (await connection.floatingIps(signal)).map((each) => this.#toBlock(each, connection));
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const connection = await this.#connectIfSpare(signal);
    const floatingIp = await connection.floatingIp(id, signal);
    return floatingIp && this.#toBlock(floatingIp, connection);
  }

  async order({ owner }: Order, signal: AbortSignal): Promise<Block> {
    const connection = await this.#connectIfSpare(signal);
    const body = {
      type: 'ipv4',
      home_location: this.#settings.location,
      // Names are unique in a project, so a copy of this request that arrives late buys nothing.
      name: `poolsync-${owner.order}`,
      description: 'Managed by poolsync',
      labels: toLabels(ownerTags(owner)),
    };
    const call = { method: 'POST', path: FLOATING_IPS, body, reply: oneFloatingIp } as const;
    return this.#toBlock(await connection.call(call, signal), connection);
  }

  async release({ id }: Block, signal: AbortSignal): Promise<'released' | 'detaching'> {
    const connection = await this.#connectIfSpare(signal);
    const floatingIp = await connection.floatingIp(id, signal);
    if (floatingIp === undefined) return 'released';
    // Checked first, so that a protected address is not unassigned either.
    if (floatingIp.protection.delete) {
      const problem = `floating IP ${floatingIp.ip} has delete protection: turn that off, or list the address under keep`;
      throw new ProviderError('refused', `Hetzner Cloud: ${problem}`);
    }
    if (floatingIp.server !== null) {
      await connection.unassign(id, signal);
      return 'detaching';
    }
    try {
      const call = { method: 'DELETE', path: FLOATING_IPS + path`/${id}`, reply: z.unknown() } as const;
      await unlessCode(['not_found'], connection.call(call, signal));
      return 'released';
    } catch (error) {
      if (hasCode(error, 'locked', 'must_be_unassigned')) return 'detaching';
      throw error;
    }
  }

  async retag({ id }: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const connection = await this.#connectIfSpare(signal);
    const floatingIp = await connection.floatingIp(id, signal);
    if (floatingIp === undefined) throw new ProviderError('refused', `Hetzner Cloud: floating IP ${id} is gone`);
    const body = { labels: toLabels(withOwner(tagsOf(floatingIp), owner)) };
    await connection.call({ method: 'PUT', path: FLOATING_IPS + path`/${id}`, body, reply: z.unknown() }, signal);
  }

  async missingRights(writes: Writes, signal: AbortSignal): Promise<ProviderWarning[]> {
    const connection = await this.#session.connect(signal);
    const missing: ProviderWarning[] = [];
    try {
      const probe = { method: 'PUT', path: NO_SUCH_FLOATING_IP, body: {}, reply: z.unknown() } as const;
      await unlessCode(['not_found'], connection.call(probe, signal));
    } catch (error) {
      if (!hasCode(error, 'token_readonly', 'forbidden')) throw error;
      missing.push({ message: 'its token is read-only.', fix: 'Make a token with Read & Write permission.' });
    }
    if (writes !== 'order') return missing;
    const { location } = this.#settings;
    const known = await listAll((call) => connection.call(call, signal), 'locations', z.object({ name: z.string() }));
    if (!known.some(({ name }) => name === location)) {
      const fix = `Set location to one of ${known.map(({ name }) => name).join(', ')}.`;
      missing.push({ message: `Hetzner Cloud has no location ${location}.`, fix });
    }
    return missing;
  }

  async warnings(
    _addressesInUse: number,
    signal: AbortSignal,
    nodes: readonly string[] = [],
  ): Promise<ProviderWarning[]> {
    const connection = await this.#session.connect(signal);
    const recorded = new Set(this.#session.recorded().map(({ id }) => id));
    const blocked = (await connection.floatingIps(signal))
      .filter((each) => each.blocked && (recorded.has(String(each.id)) || ownerOf(tagsOf(each))))
      .map(({ ip }) => ({
        message: `Hetzner has blocked floating IP ${ip}, so no traffic reaches it.`,
        fix: "Ask Hetzner's support to unblock it.",
      }));
    const servers = await listAll((call) => connection.call(call, signal), 'servers', serverSchema);
    const wanted = new Set(nodes.map((node) => this.#settings.servers[node]?.toLowerCase() ?? node));
    const cutOff = servers
      .filter(({ id, name }) => nodes.length === 0 || wanted.has(name) || wanted.has(String(id)))
      .flatMap(({ name, public_net: { ipv4 } }) => (ipv4 === null ? name : []));
    if (cutOff.length === 0) return blocked;
    const message = `A floating IP cannot be reached on a server without a public IPv4 address: ${cutOff.join(', ')}.`;
    return [...blocked, { message, fix: 'If that is a node, give it a Primary IPv4, or keep it from announcing.' }];
  }

  #connectIfSpare(signal: AbortSignal): Promise<Connection> {
    this.#session.allowance.requireSpare();
    return this.#session.connect(signal);
  }

  #toBlock(floatingIp: FloatingIp, { tokenHash }: Connection): Block {
    return toBlock(floatingIp, this.#settings.location, tokenHash);
  }
}
