// NetBox's REST API, as far as poolsync uses it.
import * as z from 'zod';
import { familyOf } from '../../addresses/address.ts';
import { formatRange, overlaps, type Range, single } from '../../addresses/range.ts';
import { ProviderError } from '../contract.ts';
import { type Call, type HttpClient, path, StatusError } from '../http.ts';
import { PagedList } from '../reply-limits.ts';
import { USAGE_TAG } from '../tags.ts';
import {
  addressRecord,
  namedRecord,
  ownerIn,
  type Prefix,
  prefixRecord,
  rangeRecord,
  type Surroundings,
} from './records.ts';

const PREFIXES = '/ipam/prefixes/';
const SURELY_NOT_A_FULL_PAGE = 10;

const NAMED = {
  vrf: { at: '/ipam/vrfs/', filters: ['name__ie', 'rd'], fix: 'give the name or route distinguisher of one VRF' },
  tenant: { at: '/tenancy/tenants/', filters: ['slug__ie', 'name__ie'], fix: 'give the slug or name of one tenant' },
};

type Query = Call<unknown>['query'];

/** Undefined if NetBox answers with `status` and says `words`. The status alone could be a proxy's. */
async function unlessAnswer<T>(status: number, words: RegExp, call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof StatusError && error.status === status && words.test(error.message)) return undefined;
    throw error;
  }
}

function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  return unlessAnswer(404, /answered 404: (No Prefix matches|Not found\.)/, call);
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
      this.#all('/ipam/ip-addresses/', addressRecord, { ...table, parent: cidr }),
      // No filter finds a range that lies partly inside a prefix.
      this.#all('/ipam/ip-ranges/', rangeRecord, { ...table, family: familyOf(range.first) }),
    ]);
    const hosts = [
      ...addresses.map(({ address }) => single(address)),
      ...ranges.map((record) => ({ first: record.start_address, last: record.end_address })),
    ];
    return { prefixes: [...above, ...inside], hosts: hosts.filter((host) => overlaps(host, range)) };
  }

  read(id: string | number): Promise<Prefix | undefined> {
    return unlessGone(this.#call({ method: 'GET', path: path`/ipam/prefixes/${id}/`, reply: prefixRecord }));
  }

  create(body: object): Promise<Prefix> {
    return this.#call({ method: 'POST', path: PREFIXES, body, reply: prefixRecord });
  }

  update(id: string | number, body: object): Promise<Prefix> {
    return this.#call({ method: 'PATCH', path: path`/ipam/prefixes/${id}/`, body, reply: prefixRecord });
  }

  async delete(id: string | number): Promise<void> {
    const send = async (): Promise<true> => {
      await unlessGone(this.#call({ method: 'DELETE', path: path`/ipam/prefixes/${id}/`, reply: z.unknown() }));
      return true;
    };
    // Two overlapping prefixes that are deleted at once lock each other's rows, and PostgreSQL rolls one back.
    if (!(await unlessAnswer(500, /deadlock detected/, send()))) await send();
  }

  #call<Reply>(call: Call<Reply>): Promise<Reply> {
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
      const query = { ...filters, fields, ordering: 'id', id__gt: lastId(), limit: 1000 };
      const { next, results } = await this.#call({ method: 'GET', path: at, query, reply, pageOf });
      for (const item of results) {
        if (item.id <= lastId()) throw new ProviderError('unavailable', `NetBox did not list ${at} in order of id`);
        items.push(item);
      }
      if (results.length === 0 || (next === null && results.length <= SURELY_NOT_A_FULL_PAGE)) return items;
    }
  }
}
