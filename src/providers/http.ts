// The HTTP client that all providers share. It turns every failure into one of five faults.
import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';
import axios, { type AxiosError, type AxiosInstance, type AxiosResponse } from 'axios';
import axiosRetry from 'axios-retry';
import type * as z from 'zod';
import { backoffMs } from '../core/backoff.ts';
import { messageOf, unlessError } from '../core/errors.ts';
import { type Fault, ProviderError } from './contract.ts';
import { isLoopback } from './credentials.ts';
import { LARGEST_REPLY_BYTES, LONGEST_ERROR_BODY, PagedList, whyTooDense } from './reply-limits.ts';

const DEADLINE_MS = 30_000;
export const LONGEST_RETRY_AFTER_MS = 3_600_000;
const LONGEST_QUOTE = 200;
const MOST_SENTENCES = 10;
const PROXY_LOGIN_REQUIRED = 407;
/** zod would otherwise describe every bad record of a long list, at a kilobyte each. */
const FIRST_MISTAKE_ONLY: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

export interface Authorization {
  readonly headers: Readonly<Record<string, string>>;
  /** Struck from every message, since servers echo what they were sent. */
  readonly secrets: readonly string[];
  /** Where the credential came from, for the message when it is turned down. */
  readonly origin: string;
}

export interface HttpOptions {
  /** The provider's name in messages. */
  readonly name: string;
  readonly baseURL: string;
  /** Asked before each call, so that a credential may rotate. Rejects with a ProviderError. */
  readonly authorize: (signal: AbortSignal) => Authorization | Promise<Authorization>;
  /** PEM certificates to trust in place of the usual ones. Asked once, at the first call; throws a ProviderError. */
  readonly ca?: () => string;
  /** For one call with all its retries. */
  readonly deadlineMs?: number;
  /** For an API whose error bodies say more than their statuses. Undefined leaves it to the status. */
  readonly faultIn?: (body: unknown) => Fault | undefined;
  /** Is shown the headers of every reply, by their lower-case names. */
  readonly onReply?: (headers: Readonly<Record<string, unknown>>) => void;
}

export interface Call<Reply> {
  readonly method: 'GET' | 'OPTIONS' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Below the base URL. Build it with `path`. */
  readonly path: string;
  /** A list repeats its key. */
  readonly query?: Readonly<Record<string, string | number | readonly string[] | undefined>>;
  /** Sent as JSON; URLSearchParams as a form. */
  readonly body?: unknown;
  /** The only 2xx status that counts as success, where another could mean "not done yet". */
  readonly status?: number;
  /** What a 2xx reply holds. `z.unknown()` takes any, also an empty one. */
  readonly reply: z.ZodType<Reply>;
  /** Statuses with a meaning of their own on this call. */
  readonly faults?: Readonly<Record<number, Fault>>;
  /** For a page: the list that it adds to. That is what ends endless paging. */
  readonly pageOf?: PagedList;
}

/** The server answered, with a status other than 2xx. */
export class StatusError extends ProviderError {
  readonly status: number;
  readonly #body: unknown;

  constructor(status: number, fault: Fault, message: string, retryAfterMs?: number, body?: unknown) {
    super(fault, message, retryAfterMs);
    this.status = status;
    this.#body = body;
  }

  /** The body itself stays private, so that no log shows a credential that the server echoed. */
  read<T>(schema: z.ZodType<T>): T | undefined {
    return schema.safeParse(this.#body).data;
  }
}

/** Undefined if the server answers with one of `statuses`. */
export function unlessStatus<T>(statuses: readonly number[], call: Promise<T>): Promise<T | undefined> {
  return unlessError((error) => error instanceof StatusError && statuses.includes(error.status), call);
}

/** For a write that only prepares an order: whatever became of it, no block was made. */
export async function preparing<T>(call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (!(error instanceof ProviderError && error.fault === 'unclear')) throw error;
    throw new ProviderError('unavailable', error.message, error.retryAfterMs);
  }
}

/** A template tag that keeps each value within its own segment. */
export function path(fixed: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/** JSON over HTTP. Every failure is a ProviderError, and only reads are ever repeated. */
export class HttpClient {
  readonly #options: HttpOptions;
  #axios: AxiosInstance | undefined;

  constructor(options: HttpOptions) {
    this.#options = options;
  }

  async call<Reply>(call: Call<Reply>, signal: AbortSignal): Promise<Reply> {
    const { name, baseURL, authorize, ca, faultIn, onReply, deadlineMs = DEADLINE_MS } = this.#options;
    const what = `${name}: ${call.method} ${call.path || baseURL}`;
    const inDoubt = call.method === 'GET' || call.method === 'OPTIONS' ? 'unavailable' : 'unclear';
    const pastLimit = (excess: string): ProviderError =>
      new ProviderError(inDoubt, `${what} answered with ${excess}, which is past poolsync's limit`);
    const { headers, secrets, origin } = await authorize(signal);
    if (signal.aborted) throw new ProviderError('unavailable', `${what} was cancelled`);
    this.#axios ??= createAxios(ca?.());

    // A proxy has a loopback of its own, and reads all that is not sent over TLS.
    const isDirect = isLoopback(baseURL) || (baseURL.startsWith('http:') && secrets.length > 0);
    const deadline = AbortSignal.timeout(deadlineMs);
    const connection = new Connection();
    /** Whatever its status, such an answer says nothing about the provider's token or blocks. */
    const refuseIfFromProxy = (answer: AxiosResponse | undefined): void => {
      if (answer === undefined || (connection.wasOpen && answer.status !== PROXY_LOGIN_REQUIRED)) return;
      const message = `${what} was not sent: the proxy answered ${answer.status} for ${new URL(baseURL).host}`;
      throw new ProviderError('unavailable', `${message} (allow that host there, or check HTTPS_PROXY and NO_PROXY)`);
    };
    let response: AxiosResponse<string>;
    try {
      response = await this.#axios.request({
        method: call.method,
        url: baseURL + call.path,
        params: call.query,
        data: call.body,
        headers,
        transport: connection,
        ...(isDirect && { proxy: false }),
        signal: AbortSignal.any([signal, deadline]),
      });
    } catch (thrown) {
      const error = thrown as AxiosError<string>;
      refuseIfFromProxy(error.response);
      if (error.message.startsWith('maxContentLength'))
        throw pastLimit(`more than ${LARGEST_REPLY_BYTES / 2 ** 20} MiB`);
      if (error.response === undefined || error.response.status < 300) {
        const why = deadline.aborted
          ? `no reply within ${deadlineMs / 1000} s`
          : quote(messageOf(error) || String(error.code), secrets);
        const fault = connection.wasOpen ? inDoubt : 'unavailable';
        throw new ProviderError(fault, `${what} failed at ${new URL(baseURL).host}: ${why}`);
      }
      const { status, data } = error.response;
      onReply?.(error.response.headers);
      const body = data.length > LONGEST_ERROR_BODY ? undefined : parseJson(data);
      const fault = call.faults?.[status] ?? faultIn?.(body) ?? faultOf(status, inDoubt);
      const said = quote(textsOf(body).join('; '), secrets);
      const fix =
        fault === 'credentials' ? ` (check ${origin})` : status < 400 ? ' (a redirect: check the configured URL)' : '';
      const message = `${what} answered ${status}${said && `: ${said}`}${fix}`;
      throw new StatusError(status, fault, message, retryAfterMs(error.response.headers['retry-after']), body);
    }

    refuseIfFromProxy(response);
    onReply?.(response.headers);
    if (call.status !== undefined && response.status !== call.status)
      throw new ProviderError(inDoubt, `${what} answered ${response.status} instead of ${call.status}`);
    const density = whyTooDense(response.data);
    if (density) throw pastLimit(density);
    const body = parseJson(response.data);
    const excess = (call.pageOf ?? new PagedList()).add(response.data, body);
    if (excess) throw pastLimit(excess);
    const reply = call.reply.safeParse(body, FIRST_MISTAKE_ONLY);
    if (reply.success) return reply.data;
    const place = quote(reply.error.issues[0]?.path.join('.') ?? '', secrets);
    throw new ProviderError(inDoubt, `${what} answered ${response.status} with an unreadable ${place || 'reply'}`);
  }
}

/** A transport for one axios call, which sees whether the request can have left this process. */
class Connection {
  /** False while there is no name, connection, proxy's tunnel or TLS handshake. Until then nothing is sent. */
  wasOpen = false;

  request(options: RequestOptions, onResponse: (response: IncomingMessage) => void): ClientRequest {
    const isSecure = options.protocol === 'https:';
    this.wasOpen = false;
    return (isSecure ? https : http).request(options, onResponse).once('socket', (socket) => {
      // A proxy's refusal of a tunnel is played back on a plain socket, as if the provider had answered.
      this.wasOpen = isSecure ? socket instanceof TLSSocket && Boolean(socket.getPeerFinished()) : !socket.connecting;
      if (!this.wasOpen) socket.once(isSecure ? 'secureConnect' : 'connect', () => (this.wasOpen = true));
    });
  }
}

function createAxios(ca: string | undefined): AxiosInstance {
  // Idle connections close before a server's usual 5 s, since a write sent on a dying one has an unclear outcome.
  const reuse = { keepAlive: true, timeout: 4000 };
  const instance = axios.create({
    httpAgent: new http.Agent(reuse),
    httpsAgent: new https.Agent({ ...reuse, ca }),
    headers: { Accept: 'application/json', 'User-Agent': 'poolsync' },
    paramsSerializer: { indexes: null },
    responseType: 'text',
    maxContentLength: LARGEST_REPLY_BYTES,
    // A redirect would carry the credential to another host.
    maxRedirects: 0,
  });
  axiosRetry(instance, {
    retries: 2,
    retryDelay: (failures) => backoffMs(failures, { firstMs: 100, longestMs: 200 }),
    retryCondition: ({ config, response, code }) =>
      config?.method === 'get' &&
      (response === undefined
        ? code === 'ECONNRESET' || code === 'ECONNREFUSED'
        : response.status >= 500 && response.headers['retry-after'] === undefined),
  });
  return instance;
}

function faultOf(status: number, inDoubt: Fault): Fault {
  if (status === 401 || status === 403) return 'credentials';
  if (status === 429) return 'unavailable';
  // "See other" may point at what a write has just made.
  return status >= 500 || status === 408 || status === 303 ? inDoubt : 'refused';
}

function retryAfterMs(header: unknown): number | undefined {
  if (typeof header !== 'string') return undefined;
  const wait = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(wait) ? undefined : Math.min(Math.max(wait, 0), LONGEST_RETRY_AFTER_MS);
}

function parseJson(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

/** The sentences in an error body, each behind the field that it is about. */
function textsOf(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return [value];
  if (typeof value !== 'object' || value === null || depth > 4) return [];
  return Object.entries(value).flatMap(([key, item]) => {
    const label = /^(\d+|errors?|error_description|message|detail|validationErrors)$/.test(key) ? '' : `${key}: `;
    return textsOf(item, depth + 1)
      .slice(0, MOST_SENTENCES)
      .map((text) => label + text);
  });
}

/** Secrets go before the cut, which could otherwise leave half of one. */
function quote(text: string, secrets: readonly string[]): string {
  const line = secrets
    .flatMap((secret) => [secret, encodeURIComponent(secret)])
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text)
    .replace(/[\s\p{C}]+/gu, ' ')
    .trim();
  return line.length > LONGEST_QUOTE ? `${line.slice(0, LONGEST_QUOTE)}...` : line;
}
