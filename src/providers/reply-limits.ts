// What a provider's replies may cost. docs/limits.md lists these numbers.

/** After unpacking. */
export const LARGEST_REPLY_BYTES = 8 * 2 ** 20;
/** The body of a failure is only ever quoted from, so a longer one is not read. */
export const LONGEST_ERROR_BODY = 64 * 2 ** 10;

const MOST_VALUES = 300_000;
const MOST_RECORDS = 20_000;
const MOST_PAGES = 500;
const LONGEST_LISTING_BYTES = 32 * 2 ** 20;
const LONGEST_LISTING_MS = 300_000;

/** Bytes alone do not bound memory: 8 MB of `{},` parse into 150 MB. So values are counted before any is built. */
export function whyTooDense(body: string): string | undefined {
  const separator = /[,[{]/g;
  let values = 0;
  while (separator.test(body)) if (++values > MOST_VALUES) return `more than ${MOST_VALUES} JSON values`;
  return undefined;
}

/** Adds up the pages of one list. Make one for each reading of it, and give it to every page's call as `pageOf`. */
export class PagedList {
  readonly #startedAt = performance.now();
  #pages = 0;
  #bytes = 0;
  #records = 0;

  /** Returns the limit that this page takes the list past, if any. */
  add(body: string, page: unknown): string | undefined {
    this.#pages++;
    this.#bytes += Buffer.byteLength(body);
    this.#records += recordsIn(page);
    if (this.#records > MOST_RECORDS) return `a list of more than ${MOST_RECORDS} records`;
    if (this.#pages > MOST_PAGES) return `a list of more than ${MOST_PAGES} pages`;
    if (this.#bytes > LONGEST_LISTING_BYTES) return `a list of more than ${LONGEST_LISTING_BYTES / 2 ** 20} MiB`;
    const isSlow = performance.now() - this.#startedAt > LONGEST_LISTING_MS;
    return isSlow ? `a list that takes more than ${LONGEST_LISTING_MS / 60_000} minutes to read` : undefined;
  }
}

/** A page is a list, or an object with a list in one of its fields. */
function recordsIn(page: unknown): number {
  if (Array.isArray(page)) return page.length;
  const fields: unknown[] = typeof page === 'object' && page !== null ? Object.values(page) : [];
  return fields.reduce<number>((count, field) => count + (Array.isArray(field) ? field.length : 0), 0);
}
