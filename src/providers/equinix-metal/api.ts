import * as z from 'zod';
import {
  type Block,
  type Order,
  type Owner,
  type ProviderApi,
  ProviderError,
  type ProviderWarning,
} from '../contract.ts';
import { type Credential, requiredAtStart } from '../credentials.ts';
import { type Authorization, HttpClient, path, StatusError, unlessStatus } from '../http.ts';
import { PagedList } from '../reply-limits.ts';
import { ownerTags, withOwner } from '../tags.ts';
import { metroOf, orderedVlan, type Reservation, reservationSchema, toBlock } from './reservation.ts';
import type { Account } from './settings.ts';

const INCLUDE = { include: 'metro,metal_gateway' };
const PER_PAGE = 1000;
const MOST_READINGS = 4;
const DEFAULT_MAX_PREFIX = 10;
/** A project that the key cannot see answers like one that does not exist. */
const UNSEEN_PROJECT = { 404: 'credentials' } as const;

const count = z.number().nullish();
const pageSchema = z.object({
  ip_addresses: z.array(reservationSchema),
  meta: z.object({ total: count, last_page: count, next: z.unknown().optional() }).nullish(),
});
const vlansSchema = z.object({
  virtual_networks: z.array(z.object({ id: z.string(), vxlan: count, metro_code: z.string().toLowerCase().nullish() })),
});
const bgpSchema = z.object({ status: z.string().nullish(), max_prefix: count });

export class EquinixMetalApi implements ProviderApi {
  readonly #account: Account;
  readonly #readKey: () => Credential;
  readonly #project: string;
  readonly #http: HttpClient;

  constructor(account: Account, readKey: () => Credential) {
    this.#account = account;
    this.#readKey = readKey;
    this.#project = path`/projects/${account.projectID}`;
    this.#http = new HttpClient({
      name: 'Equinix Metal',
      baseURL: account.baseURL,
      authorize: () => this.#authorize(),
    });
  }

  requireCredentials(): void {
    requiredAtStart(() => this.#authorize());
  }

  async list(_adoptTags: unknown, signal: AbortSignal): Promise<Block[]> {
    return [...(await this.#listAll(signal)).values()].map((reservation) => toBlock(reservation, this.#account));
  }

  async get(id: string, signal: AbortSignal): Promise<Block | undefined> {
    const reservation = await this.#read(id, signal);
    return reservation && toBlock(reservation, this.#account);
  }

  async order({ owner, size }: Order, signal: AbortSignal): Promise<Block> {
    const { global, metro, facility, vlan } = this.#account;
    if (vlan !== undefined) await this.#findVlan(vlan, metro, signal);
    const body = {
      ...(global ? { type: 'global_ipv4' } : { type: 'public_ipv4', metro, facility }),
      quantity: size,
      tags: [...ownerTags(owner), ...(vlan === undefined ? [] : [`vlan=${vlan}`])],
      details: `poolsync: load balancer addresses for the pool ${owner.pool}`,
    };
    try {
      const call = { method: 'POST', path: `${this.#project}/ips`, query: INCLUDE, body } as const;
      return toBlock(await this.#http.call({ ...call, reply: reservationSchema }, signal), this.#account);
    } catch (error) {
      // The API has no error codes: only the wording tells lack of room from a bad request.
      const noRoom = /quota|capacity|not enough|insufficient|exhausted|out of stock|no .*available/i;
      if (!(error instanceof StatusError && error.status === 422 && noRoom.test(error.message))) throw error;
      throw new ProviderError('exhausted', error.message);
    }
  }

  async attach({ id }: Block, signal: AbortSignal): Promise<Block> {
    let reservation = await this.#readExisting(id, signal);
    const vlan = orderedVlan(reservation.tags ?? []);
    if (vlan !== undefined && !reservation.metal_gateway) {
      const network = await this.#findVlan(vlan, metroOf(reservation) ?? this.#account.metro, signal);
      const body = { virtual_network_id: network, ip_reservation_id: id };
      await this.#http.call(
        { method: 'POST', path: `${this.#project}/metal-gateways`, body, reply: z.unknown() },
        signal,
      );
      reservation = await this.#readExisting(id, signal);
    }
    return toBlock(reservation, this.#account);
  }

  async release({ id }: Block, signal: AbortSignal): Promise<'released' | 'detaching'> {
    const reservation = await this.#read(id, signal);
    if (reservation === undefined) return 'released';
    const { metal_gateway: gateway, assignments, tags } = reservation;
    if (assignments?.length) {
      throw new ProviderError('refused', `Equinix Metal: reservation ${id} is assigned to a server: unassign it first`);
    }
    if (!gateway) {
      if (await this.#delete(path`/ips/${id}`, signal)) return 'released';
      return (await this.#read(id, signal)) ? 'detaching' : 'released';
    }
    if (!gateway.id || orderedVlan(tags ?? []) !== gateway.vlan) {
      const problem = `reservation ${id} has a Metal Gateway that poolsync did not create: delete that first`;
      throw new ProviderError('refused', `Equinix Metal: ${problem}`);
    }
    if (gateway.state !== 'deleting') await this.#delete(path`/metal-gateways/${gateway.id}`, signal);
    return 'detaching';
  }

  async retag({ id }: Block, owner: Owner, signal: AbortSignal): Promise<void> {
    const body = { tags: withOwner((await this.#readExisting(id, signal)).tags ?? [], owner) };
    await this.#http.call({ method: 'PATCH', path: path`/ips/${id}`, body, reply: z.unknown() }, signal);
  }

  async warnings(addressesInUse: number, signal: AbortSignal): Promise<ProviderWarning[]> {
    if (this.#account.vlan !== undefined) return [];
    const call = { method: 'GET', path: `${this.#project}/bgp-config`, faults: UNSEEN_PROJECT } as const;
    const bgp = await this.#http.call({ ...call, reply: bgpSchema }, signal);
    if (bgp.status !== 'enabled') {
      const message = 'BGP is not enabled in the Equinix Metal project, so no traffic reaches its addresses';
      return [{ message, fix: 'enable BGP on the project and its servers, or set vlan for layer 2' }];
    }
    const limit = bgp.max_prefix ?? DEFAULT_MAX_PREFIX;
    if (addressesInUse < limit * 0.8) return [];
    return [
      {
        message: `Services hold ${addressesInUse} addresses, and a server that announces more than ${limit} routes (max_prefix) loses its BGP sessions`,
        fix: "have max_prefix raised, or announce whole blocks with the advertisement's aggregationLength",
      },
    ];
  }

  #authorize(): Authorization {
    if (this.#account.problem !== undefined) throw new ProviderError('credentials', this.#account.problem);
    const { value, origin } = this.#readKey();
    return { headers: { 'X-Auth-Token': value }, secrets: [value], origin: `${origin} and the project's ID` };
  }

  /** A deletion between two pages hides an entry, so a list of several pages counts only once it reads the same twice. */
  async #listAll(signal: AbortSignal): Promise<Map<string, Reservation>> {
    let previous: string | undefined;
    for (let reading = 0; reading < MOST_READINGS; reading++) {
      const { found, pages, complete } = await this.#readPages(signal);
      const ids = [...found.keys()].sort().join();
      if (complete && (pages === 1 || ids === previous)) return found;
      previous = ids;
    }
    throw new ProviderError('unavailable', 'Equinix Metal: the list of reservations is incomplete or keeps changing');
  }

  async #readPages(
    signal: AbortSignal,
  ): Promise<{ found: Map<string, Reservation>; pages: number; complete: boolean }> {
    const found = new Map<string, Reservation>();
    const pageOf = new PagedList();
    for (let page = 1; ; page++) {
      const query = { ...INCLUDE, per_page: PER_PAGE, page };
      const call = { method: 'GET', path: `${this.#project}/ips`, query, faults: UNSEEN_PROJECT } as const;
      const { ip_addresses: entries, meta } = await this.#http.call({ ...call, reply: pageSchema, pageOf }, signal);
      const before = found.size;
      for (const entry of entries) found.set(entry.id, entry);
      const more = Boolean(meta?.next) || page < (meta?.last_page ?? 0);
      if (more && found.size > before) continue;
      return { found, pages: page, complete: !more && found.size >= (meta?.total ?? 0) };
    }
  }

  /** A key for another project also gets a 404, so a reservation is gone only if the project's list agrees. */
  async #read(id: string, signal: AbortSignal): Promise<Reservation | undefined> {
    const call = { method: 'GET', path: path`/ips/${id}`, query: INCLUDE, reply: reservationSchema } as const;
    const reservation = await unlessStatus([404], this.#http.call(call, signal));
    if (reservation !== undefined || !(await this.#listAll(signal)).has(id)) return reservation;
    throw new ProviderError('unavailable', `Equinix Metal: reservation ${id} is listed, yet reading it answers 404`);
  }

  async #readExisting(id: string, signal: AbortSignal): Promise<Reservation> {
    const reservation = await this.#read(id, signal);
    if (reservation === undefined) throw new ProviderError('refused', `Equinix Metal: reservation ${id} is gone`);
    return reservation;
  }

  /** False after a 404. */
  async #delete(target: string, signal: AbortSignal): Promise<boolean> {
    const call = this.#http.call({ method: 'DELETE', path: target, reply: z.unknown().transform(() => true) }, signal);
    return (await unlessStatus([404], call)) ?? false;
  }

  async #findVlan(vlan: number, metro: string | undefined, signal: AbortSignal): Promise<string> {
    const call = { method: 'GET', path: `${this.#project}/virtual-networks`, faults: UNSEEN_PROJECT } as const;
    const { virtual_networks: networks } = await this.#http.call({ ...call, reply: vlansSchema }, signal);
    const network = networks.find(({ vxlan, metro_code }) => vxlan === vlan && metro_code === metro);
    if (network) return network.id;
    throw new ProviderError(
      'refused',
      `Equinix Metal: no VLAN ${vlan} in metro ${metro ?? ''}: create it, or change vlan`,
    );
  }
}
