// One exchange with the API server: its deadline, the retries that are safe, and a clear error.
import { once, setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, UsageError } from '../core/errors.ts';
import { KubeError } from './cluster.ts';
import type { Credentials } from './credentials.ts';

export interface Request {
  /** The request in words, for an error that starts with "cannot", such as "list services". */
  readonly what: string;
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly signal?: AbortSignal;
  /** How long the body may take once the headers are in, if not the rest of the usual deadline. */
  readonly streamMs?: number;
  /** The cause and fix to give for a 404. */
  readonly ifMissing?: string;
}

const LONGEST_RETRY_AFTER_MS = 60_000;
/** How a read waits for a server that is overloaded, as client-go does. */
const PATIENT = { retries: 10, longestWaitMs: LONGEST_RETRY_AFTER_MS };
/** A write must not land long after it was decided, and a watch must not pass for current while it is refused. */
const IMPATIENT = { retries: 3, longestWaitMs: 3000 };

export class Transport {
  /** Without any user name or password. */
  readonly server: string;
  readonly #url: URL;
  readonly #credentials: Credentials;
  readonly #deadlineMs: number;
  readonly #closed = new AbortController();

  constructor(credentials: Credentials, deadlineMs: number) {
    this.#credentials = credentials;
    this.#deadlineMs = deadlineMs;
    this.#url = new URL(credentials.server);
    this.server = this.#url.origin + this.#url.pathname.replace(/\/$/, '');
  }

  async send<T>(request: Request, consume: (response: IncomingMessage) => Promise<T>): Promise<T> {
    const exchange = new AbortController();
    const cancel = (): void => exchange.abort(new KubeError('cancelled'));
    const expireIn = (ms: number): NodeJS.Timeout =>
      setTimeout(() => {
        exchange.abort(new Error(`timed out after ${ms / 1000} s`));
        // A fault that made this connection time out has probably broken the idle ones too.
        this.#credentials.closeIdleSockets();
      }, ms);
    // AbortSignal.any would leak on signals that live as long as the process.
    const signals = request.signal ? [this.#closed.signal, request.signal] : [this.#closed.signal];
    setMaxListeners(0, ...signals);
    for (const signal of signals) signal.addEventListener('abort', cancel);
    let timer: NodeJS.Timeout | undefined;
    try {
      if (signals.some((signal) => signal.aborted)) throw new KubeError('cancelled');
      // Neither a login, which requests share, nor a proxy that hangs heeds the signal.
      const aborted = once(exchange.signal, 'abort').then(() => Promise.reject(new Error('aborted')));
      const logIn = async (): Promise<RequestOptions> => {
        // The time that somebody takes to answer a plugin's prompt is not the API server's.
        clearTimeout(timer);
        const options = await this.#credentials.options();
        exchange.signal.throwIfAborted();
        timer = expireIn(this.#deadlineMs);
        return options;
      };
      const pause = async (ms: number): Promise<void> => {
        // Nor is the time that the server has asked for.
        clearTimeout(timer);
        await sleep(ms, undefined, { signal: exchange.signal });
      };
      const response = await Promise.race([this.#accepted(request, logIn, pause, exchange.signal), aborted]);
      if (request.streamMs !== undefined) {
        clearTimeout(timer);
        timer = expireIn(request.streamMs);
      }
      return await consume(response);
    } catch (error) {
      throw this.#explain(request, exchange.signal.aborted ? exchange.signal.reason : error);
    } finally {
      clearTimeout(timer);
      for (const signal of signals) signal.removeEventListener('abort', cancel);
    }
  }

  close(): void {
    this.#closed.abort();
    this.#credentials.close();
  }

  /** A 401 or 429 says that nothing was done, so a write may be sent again too. After a 5xx it may have been done. */
  async #accepted(
    request: Request,
    logIn: () => Promise<RequestOptions>,
    pause: (ms: number) => Promise<void>,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const isRead = request.method === 'GET';
    const { retries, longestWaitMs } = isRead && request.streamMs === undefined ? PATIENT : IMPATIENT;
    let reread = false;
    for (let throttled = 0; ;) {
      const options = await logIn();
      const response = await this.#respond(request, options, signal);
      if ((response.statusCode ?? 0) < 300) return response;
      const error = await refusalOf(request, response);
      const { status = 0, retryAfterMs: waitMs = 1000 } = error;
      const isOverloaded = status === 429 || (isRead && status >= 500 && error.retryAfterMs !== undefined);
      if (status === 401 && !reread) {
        reread = true;
        this.#credentials.reread(options);
      } else if (isOverloaded && waitMs <= longestWaitMs && throttled++ < retries) {
        await pause(waitMs);
      } else {
        throw error;
      }
    }
  }

  async #respond(request: Request, options: RequestOptions, signal: AbortSignal): Promise<IncomingMessage> {
    signal.throwIfAborted();
    // With a body of text, Node would encode the headers' bytes a second time.
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const outgoing = (this.#url.protocol === 'https:' ? https : http).request(this.#url, {
      ...options,
      method: request.method,
      path: this.#url.pathname.replace(/\/$/, '') + request.path,
      signal,
    });
    outgoing.setHeader('Accept', 'application/json').setHeader('User-Agent', 'poolsync');
    if (body !== undefined) {
      outgoing.setHeader('Content-Type', request.contentType ?? 'application/json');
      outgoing.setHeader('Content-Length', body.length);
    }
    try {
      return await new Promise((resolve, reject) => outgoing.on('response', resolve).on('error', reject).end(body));
    } catch (error) {
      // The server had closed this idle connection. Each retry discards one such connection, so the retries end.
      if (request.method === 'GET' && outgoing.reusedSocket) return this.#respond(request, options, signal);
      throw error;
    }
  }

  #explain({ what }: Request, error: unknown): KubeError {
    const line = (cause: string): string => `cannot ${what}: ${cause}`.replace(/\s+/g, ' ');
    if (error instanceof KubeError) return new KubeError(line(error.message), error.status, error.retryAfterMs, what);
    if (error instanceof UsageError) return new KubeError(line(error.message));
    // A failure to connect to several addresses has a code but no message.
    const cause = error instanceof SyntaxError ? 'not JSON' : messageOf(error) || (error as { code: string }).code;
    const { proxy } = this.#credentials;
    const route = proxy ? `${this.server} through the proxy ${proxy.host}` : this.server;
    const fix = `check that ${proxy ? 'the proxy allows it, that ' : ''}the cluster is up and that the kubeconfig is right`;
    return new KubeError(line(`no usable answer from ${route} (${cause}); ${fix}`));
  }
}

async function refusalOf(request: Request, response: IncomingMessage): Promise<KubeError> {
  const status = response.statusCode;
  // A proxy's error page is no Status object, and says no more than its code.
  const body = (await json(response).catch(() => undefined)) as { message?: string } | undefined;
  let message = body?.message ?? `HTTP ${String(status)} ${response.statusMessage ?? ''}`;
  if (status === 401) message = 'the API server refused the credentials; log in again or renew the token';
  if (status === 404) message = request.ifMissing ?? message;
  // Admission webhooks answer 403 as well, and no RBAC permission would help there.
  const missing = status === 403 && /cannot (\w+) resource "(.+?)"/.exec(message);
  if (missing) message += `; grant "${String(missing[1])}" on "${String(missing[2])}" in a Role or ClusterRole`;
  const retryAfterMs = Number(response.headers['retry-after']) * 1000;
  return new KubeError(message, status, retryAfterMs >= 0 ? Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS) : undefined);
}
