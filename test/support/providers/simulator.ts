// What the providers' simulators share: routing, the request log, checks against the description, and faults.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { loadDescription } from './description.ts';
import { serve } from './loopback.ts';
import type { Damage } from './proxy.ts';

export interface Request {
  method: string;
  path: string;
  query: URLSearchParams;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  body: any;
  /** Milliseconds since the epoch. */
  at: number;
  /** Whether it orders a block. */
  isCreate: boolean;
  /** Missing until it is answered. */
  status?: number;
}

export type Reply = [status: number, body?: unknown];

export interface Route {
  /** Such as `GET /ips/*`; each star is passed to `handle`. */
  on: string;
  handle(request: Request & { headers: IncomingHttpHeaders }, ...ids: string[]): Reply;
  isCreate?: boolean;
  /** Needs no credential. */
  open?: boolean;
  /** Whether the description at hand covers it; by default it does. */
  described?: (request: Request) => boolean;
}

/** Thrown by a route to answer with an error. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string | undefined;

  constructor(status: number, message: string, code?: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function refuse(status: number, message: string, code?: string): never {
  throw new Refusal(status, message, code);
}

/** Given at the start, and open to change at any time through `controls`. */
export interface Controls {
  /** Before each request takes effect. */
  latencyMs: number;
  /** How long a block that is ordered now stays out of the list. */
  listLagMs: number;
  outOfStock: boolean;
  /** Runs before each request takes effect. */
  onRequest?: (request: Request) => void;
}

export const DEFAULT_CONTROLS: Controls = { latencyMs: 0, listLagMs: 0, outOfStock: false };

export interface Failure {
  status: number;
  /** With neither `times` nor `forMs`, it lasts until `recover`. */
  times?: number;
  forMs?: number;
  retryAfter?: number | string;
  message?: string;
  /** For an API whose errors have one. */
  code?: string;
  only?: (request: Request) => boolean;
}

/** Blocks from the range set aside for benchmarks. No address is handed out twice. */
export function addressSupply(start: number) {
  let next = start;
  return (size: number) => {
    const first = Math.ceil(next / size) * size;
    next = first + size;
    return { first, length: 32 - Math.log2(size) };
  };
}

export function dotted(address: number): string {
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join('.');
}

export async function startSimulator(api: {
  base: string;
  routes: Route[];
  controls: Controls;
  isAuthorized(headers: IncomingHttpHeaders): boolean;
  errorBody(message: string, status: number, code?: string): unknown;
  /** Runs before each authorized request, and may refuse it. */
  admit?(): void;
  /** Added to every reply. */
  replyHeaders?(): Record<string, number>;
  check: ReturnType<typeof loadDescription>;
}) {
  const requests: Request[] = [];
  const violations: string[] = [];
  const damages: { damage: Damage; only: (request: Request) => boolean }[] = [];
  const holds: { takesEffect: 'at once' | 'on release'; wait(): Promise<void> }[] = [];
  let failures: (Failure & { times: number; until: number })[] = [];
  const routes = api.routes.map((route) => ({
    ...route,
    pattern: new RegExp(`^${route.on.replace(' ', ` ${api.base}`).replaceAll('*', '([^/]+)')}$`),
  }));

  async function answer(incoming: IncomingMessage, response: ServerResponse) {
    const { method = '', headers } = incoming;
    const { pathname: path, searchParams: query } = new URL(incoming.url!, 'http://127.0.0.1');
    const content = await text(incoming);
    const body = content && headers['content-type']?.includes('json') ? JSON.parse(content) : content || undefined;
    const route = routes.find(({ pattern }) => pattern.test(`${method} ${path}`));
    const request: Request = { method, path, query, body, at: Date.now(), isCreate: route?.isCreate ?? false };
    requests.push(request);
    const send = (status: number, reply: unknown, more = {}) => {
      request.status = status;
      response
        .writeHead(status, { 'Content-Type': 'application/json', ...api.replyHeaders?.(), ...more })
        .end(JSON.stringify(reply));
    };

    if (api.controls.latencyMs > 0) await sleep(api.controls.latencyMs);
    api.controls.onRequest?.(request);
    const failure = failures.find(
      ({ times, until, only }) => times > 0 && Date.now() < until && (only?.(request) ?? true),
    );
    if (failure) {
      failure.times--;
      const { status, message = 'Simulated fault', code, retryAfter } = failure;
      return send(
        status,
        api.errorBody(message, status, code),
        retryAfter === undefined ? {} : { 'Retry-After': retryAfter },
      );
    }

    const hold = request.isCreate ? holds.shift() : undefined;
    if (hold?.takesEffect === 'on release') await hold.wait();
    let status: number, reply: unknown;
    try {
      if (!route) refuse(404, 'Not found');
      if (!route.open && !api.isAuthorized(headers)) refuse(401, 'Invalid authentication token');
      api.admit?.();
      [status, reply] = route.handle({ ...request, headers }, ...route.pattern.exec(`${method} ${path}`)!.slice(1));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      [status, reply] = [error.status, api.errorBody(error.message, error.status, error.code)];
    }
    if (api.check && (route?.described?.(request) ?? true))
      violations.push(...api.check({ ...request, status, reply }));
    if (hold?.takesEffect === 'at once') await hold.wait();

    const due = status < 300 ? damages.findIndex(({ only }) => only(request)) : -1;
    const damage = due < 0 ? undefined : damages.splice(due, 1)[0]!.damage;
    if (damage === 'lost') response.destroy();
    else if (damage === 'unreadable') response.writeHead((request.status = status)).end('{"id": "');
    else if (damage === 'error') send(500, api.errorBody('Simulated fault', 500));
    else send(status, reply);
  }

  const server = await serve((request, response) =>
    answer(request, response).catch((error) => {
      if (request.complete) violations.push(`${request.method} ${request.url}: ${error}`);
      response.destroy();
    }),
  );

  return {
    url: server.url + api.base,
    requests,
    /** Whether exchanges are checked against the provider's description. */
    checked: api.check !== undefined,
    violations,
    /** Answers with an error instead of doing the work. */
    fail(failure: Failure) {
      failures.push({ times: Infinity, ...failure, until: Date.now() + (failure.forMs ?? Infinity) });
    },
    recover() {
      failures = [];
    },
    /** The next order takes effect, but its reply is lost, unreadable or a 500. */
    spoilNextCreate(damage: Damage = 'lost') {
      damages.push({ damage, only: ({ isCreate }) => isCreate });
    },
    /** The same for any request. */
    spoilNext(only: (request: Request) => boolean, damage: Damage = 'lost') {
      damages.push({ damage, only });
    },
    /** Keeps the next order unanswered until `release`. */
    holdNextCreate(takesEffect: 'at once' | 'on release' = 'at once') {
      let release!: () => void;
      const released = new Promise<void>((resolve) => (release = resolve));
      const arrived = new Promise<void>((resolve) => holds.push({ takesEffect, wait: () => (resolve(), released) }));
      return { arrived, release };
    },
    /** Rejects if any exchange broke the description, so that no test can overlook it. */
    async stop() {
      await server.stop();
      if (violations.length > 0) throw new Error(`The API's description was broken:\n${violations.join('\n')}`);
    },
  };
}
