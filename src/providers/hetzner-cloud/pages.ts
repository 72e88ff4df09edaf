import * as z from 'zod';
import { ProviderError } from '../contract.ts';
import type { Call } from '../http.ts';
import { PagedList } from '../reply-limits.ts';

const PER_PAGE = 50;
/** Of all tries together. Fewer than other providers get, since each page is taken from the allowance that moves need. */
const MOST_PAGES = 100;
const TRIES = 3;

const meta = z.object({ pagination: z.object({ next_page: z.int().nullable(), total_entries: z.int().nullish() }) });

type Send = <Reply>(call: Call<Reply>) => Promise<Reply>;

/** A delete between two pages moves an item onto the page that has been read, so a list whose total changes is read again. */
export async function listAll<Item>(
  send: Send,
  kind: 'floating_ips' | 'locations' | 'servers',
  item: z.ZodType<Item>,
): Promise<Item[]> {
  const reply = z.object({ meta, [kind]: z.array(item) });
  let pages = 0;
  for (let tries = 0; tries < TRIES; tries++) {
    const items: Item[] = [];
    const totals = new Set<unknown>();
    const pageOf = new PagedList();
    for (let page: number | null = 1; page !== null;) {
      if (pages++ === MOST_PAGES)
        throw new ProviderError('unavailable', `Hetzner Cloud: the pages of ${kind} do not end`);
      const query = { sort: 'id:asc', per_page: PER_PAGE, page };
      const body = await send({ method: 'GET', path: `/${kind}`, query, reply, pageOf });
      const { pagination } = body.meta as z.output<typeof meta>;
      items.push(...(body[kind] as Item[]));
      totals.add(pagination.total_entries);
      page = pagination.next_page;
    }
    if (totals.size === 1) return items;
  }
  throw new ProviderError('unavailable', `Hetzner Cloud: the ${kind} kept changing while they were listed`);
}
