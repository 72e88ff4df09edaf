// NetBox's REST API, as far as poolsync uses it.
import * as z from 'zod';
import { type Address, type Family, familyOf, formatAddress } from '../../addresses/address.ts';
import { formatRange, overlaps, type Range, single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { unlessError } from '../../core/errors.ts';
import { ProviderError } from '../contract.ts';
import { type Call, type HttpClient, path, StatusError } from '../http.ts';
import { PagedList } from '../reply-limits.ts';
import { USAGE_TAG } from '../tags.ts';
import { COVER_PHRASE, coveredPrefix, type Entry } from './inside.ts';
import {
  addressRecord,
  availableAddresses,
  availablePrefixes,
  namedRecord,
  ownerIn,
  type Prefix,
  prefixRecord,
  rangeRecord,
  type Surroundings,
} from './records.ts';

const PREFIXES = '/ipam/prefixes/';
const RANGES = '/ipam/ip-ranges/';
export const KINDS = {
  prefix: { at: PREFIXES, type: 'ipam.prefix' },
  'IP range': { at: RANGES, type: 'ipam.iprange' },
};
export type Kind = keyof typeof KINDS;

/** Keeps a query within the 4 KB that NetBox's web server reads of a request line. */
const MOST_FILTER_VALUES = 40;
export const SURELY_NOT_A_FULL_PAGE = 10;
const LARGEST_PAGE = 1000;

function bySlug(at: string): { at: string; filters: string[]; fix: string } {
  return { at, filters: ['slug__ie', 'name__ie'], fix: 'give the slug or name of exactly one' };
}

const NAMED = {
  vrf: { at: '/ipam/vrfs/', filters: ['name__ie', 'rd'], fix: 'give the name or route distinguisher of one VRF' },
  tenant: bySlug('/tenancy/tenants/'),
  role: bySlug('/ipam/roles/'),
  region: bySlug('/dcim/regions/'),
  'site-group': bySlug('/dcim/site-groups/'),
  site: bySlug('/dcim/sites/'),
  location: bySlug('/dcim/locations/'),
};

type Query = Call<unknown>['query'];

/** Undefined if NetBox answers with `status` and says `words`. The status alone could be a proxy's. */
function unlessAnswer<T>(status: number, words: RegExp, call: Promise<T>): Promise<T | undefined> {
  return unlessError(
    (error) => error instanceof StatusError && error.status === status && words.test(error.message),
    call,
  );
}

export function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  return unlessAnswer(404, /answered 404: (No \w+ matches|Not found\.)/, call);
}

/** Undefined if NetBox turns a write down because another record has the very same prefix. */
export function unlessTwin<T>(call: Promise<T>): Promise<T | undefined> {
  return unlessAnswer(400, /answered 400: prefix: Duplicate prefix/, call);
}

/** The calls of one operation, which share its signal. */
export class NetBoxClient {
  readonly #http: HttpClient;
  readonly signal: AbortSignal;

  constructor(http: HttpClient, signal: AbortSignal) {
    this.#http = http;
    this.signal = signal;
  }

  async idOf(key: keyof typeof NAMED, name: string | undefined): Promise<number | undefined> {
    if (name === undefined) return undefined;
    const { at, filters, fix } = NAMED[key];
    for (const filter of filters) {
      const [match, ...others] = await this.#all(at, namedRecord, { [filter]: name });
      if (others.length > 0) throw new ProviderError('refused', `NetBox has more than one ${key} "${name}": ${fix}`);
      if (match) return match.id;
    }
    throw new ProviderError('refused', `NetBox has no ${key} "${name}" that the token may view: ${fix}`);
  }

  async parent(cidr: Range, vrf: number | undefined): Promise<Prefix> {
    const prefix = formatRange(cidr);
    const [match, ...others] = await this.#all(PREFIXES, prefixRecord, { prefix, vrf_id: vrf ?? 'null' });
    if (match && others.length === 0) return match;
    const table = vrf === undefined ? 'the global table' : 'the configured VRF';
    const problem = match ? `more than one prefix ${prefix}` : `no prefix ${prefix} that the token may view`;
    throw new ProviderError('refused', `NetBox has ${problem} in ${table}: check parents and vrf`);
  }

  async owned(): Promise<Prefix[]> {
    const found = await this.#all(PREFIXES, prefixRecord, { description__ic: USAGE_TAG });
    return found.filter(({ description }) => ownerIn(description));
  }

  /** NetBox answers 400 for a tag that nobody has made yet. */
  async tagged(slugs: readonly string[]): Promise<Prefix[]> {
    return (await unlessAnswer(400, /answered 400: tag: /, this.#all(PREFIXES, prefixRecord, { tag: slugs }))) ?? [];
  }

  /** The records that touch `range`, in the routing table of `home`. */
  async surroundings(range: Range, home: Prefix): Promise<Surroundings> {
    // NetBox counts the records of every VRF as children of a container in the global table.
    const table = { vrf_id: home.vrf?.id ?? (home.status.value === 'container' ? undefined : 'null') };
    const cidr = formatRange(range);
    const [above, inside, addresses, ranges] = await Promise.all([
      this.#all(PREFIXES, prefixRecord, { ...table, contains: cidr }),
      this.#all(PREFIXES, prefixRecord, { ...table, within: cidr }),
      this.addresses([range], table),
      this.ranges(familyOf(range.first), table),
    ]);
    const hosts = [...addresses, ...ranges].map((host) => host.range);
    return { prefixes: [...above, ...inside], hosts: hosts.filter((host) => overlaps(host, range)) };
  }

  /** One page of the first addresses that NetBox would give out. Unlike a list, this counts what the token may not view. */
  async freeAddresses({ id }: Prefix): Promise<Address[]> {
    const call = { method: 'GET', path: path`/ipam/prefixes/${id}/available-ips/`, reply: availableAddresses } as const;
    return (await this.call({ ...call, query: { limit: LARGEST_PAGE } })).map(({ address }) => address);
  }

  /** What no child prefix takes, even one that the token may not view. */
  async freeOfPrefixes({ id }: Prefix): Promise<RangeSet> {
    const at = path`/ipam/prefixes/${id}/available-prefixes/`;
    const free = await this.call({ method: 'GET', path: at, reply: availablePrefixes });
    return new RangeSet(free.map(({ prefix }) => prefix));
  }

  prefixesIn(cidr: Range, table: Query): Promise<Prefix[]> {
    return this.#all(PREFIXES, prefixRecord, { ...table, within_include: formatRange(cidr) });
  }

  async addresses(cidrs: readonly Range[], table: Query): Promise<Entry[]> {
    const found: Entry[] = [];
    for (let start = 0; start < cidrs.length; start += MOST_FILTER_VALUES) {
      const parent = cidrs.slice(start, start + MOST_FILTER_VALUES).map(formatRange);
      for (const { id, address, created } of await this.#all('/ipam/ip-addresses/', addressRecord, {
        ...table,
        parent,
      })) {
        found.push({
          id,
          name: `IP address ${formatAddress(address)} (id ${id})`,
          range: single(address),
          since: created,
        });
      }
    }
    return found;
  }

  /** All of them, since no filter finds a range that lies partly inside a prefix. */
  ranges(family: Family, table: Query): Promise<Entry[]> {
    return this.#ranges({ ...table, family });
  }

  /** The ranges that hide this prefix, or any. */
  async covers(prefix?: string): Promise<Entry[]> {
    const found = await this.#ranges({ description__ic: `${COVER_PHRASE} ${prefix ?? ''}`.trim() });
    return found.filter(({ hides }) => hides !== undefined && (prefix === undefined || String(hides) === prefix));
  }

  async #ranges(filters: Query): Promise<Entry[]> {
    return (await this.#all(RANGES, rangeRecord, filters)).map((record) => {
      const { id, description, created } = record;
      const range = { first: record.start_address, last: record.end_address };
      return {
        id,
        name: `IP range ${formatRange(range)} (id ${id})`,
        range,
        since: created,
        hides: coveredPrefix(description),
        isPopulated: record.mark_populated,
      };
    });
  }

  async createRange(body: object): Promise<void> {
    await this.call({ method: 'POST', path: RANGES, body, reply: namedRecord });
  }

  read(id: string | number): Promise<Prefix | undefined> {
    return unlessGone(this.call({ method: 'GET', path: path`/ipam/prefixes/${id}/`, reply: prefixRecord }));
  }

  create(body: object): Promise<Prefix> {
    return this.call({ method: 'POST', path: PREFIXES, body, reply: prefixRecord });
  }

  update(id: string | number, body: object): Promise<Prefix> {
    return this.call({ method: 'PATCH', path: path`/ipam/prefixes/${id}/`, body, reply: prefixRecord });
  }

  async delete(kind: Kind, id: string | number): Promise<void> {
    const at = KINDS[kind].at + path`${id}/`;
    const send = async (): Promise<true> => {
      if (await unlessGone(this.call({ method: 'DELETE', path: at, reply: z.unknown() }).then(() => true))) return true;
      // NetBox answers 404 too for a record that a constraint on the delete permission leaves out.
      if (!(await unlessGone(this.call({ method: 'GET', path: at, reply: namedRecord })))) return true;
      const fix = "a constraint on the token's delete permission leaves it out";
      throw new ProviderError(
        'refused',
        `NetBox answered 404 to the delete of ${kind} ${id}, but still has it: ${fix}`,
      );
    };
    // Two overlapping prefixes that are deleted at once lock each other's rows, and PostgreSQL rolls one back.
    if (!(await unlessAnswer(500, /deadlock detected/, send()))) await send();
  }

  call<Reply>(call: Call<Reply>): Promise<Reply> {
    return this.#http.call(call, this.signal);
  }

  /**
   * Pages by id, because an offset skips a record when an earlier one is deleted. A page that may be full never
   * ends the list: `next` comes from a count that NetBox takes before it reads the page.
   */
  async #all<Item extends { id: number }>(
    at: string,
    record: z.ZodType<Item> & Pick<z.ZodObject, 'shape'>,
    filters: Query,
  ): Promise<Item[]> {
    const reply = z.object({ next: z.string().nullable(), results: z.array(record) });
    const fields = Object.keys(record.shape).join();
    const items: Item[] = [];
    const pageOf = new PagedList();
    const lastId = (): number => items.at(-1)?.id ?? 0;
    for (;;) {
      const query = { ...filters, fields, ordering: 'id', id__gt: lastId(), limit: LARGEST_PAGE };
      const { next, results } = await this.call({ method: 'GET', path: at, query, reply, pageOf });
      for (const item of results) {
        if (item.id <= lastId()) throw new ProviderError('unavailable', `NetBox did not list ${at} in order of id`);
        items.push(item);
      }
      if (results.length === 0 || (next === null && results.length <= SURELY_NOT_A_FULL_PAGE)) return items;
    }
  }
}
