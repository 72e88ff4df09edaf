// A small Kubernetes client, so that tests see the cluster through other code than poolsync does.
import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { sleep } from './wait.ts';

// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Json = any;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** For `.catch()`: turns the given HTTP statuses into undefined. */
export const ignoring =
  (...statuses: number[]) =>
  (error: unknown) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };

export type Api = ReturnType<typeof createApi>;
export type WatchHandler = (current: Json | undefined, previous: Json | undefined) => void;

export const keyOf = (object: Json): string => `${object.metadata.namespace ?? ''}/${object.metadata.name}`;
const withQuery = (path: string, query: string) => `${path}${path.includes('?') ? '&' : '?'}${query}`;

export function createApi({ url, ca, token }: { url: string; ca: string; token: string }) {
  // The server closes a connection that has been idle for 90 s, perhaps just as it is used again.
  const agent = new Agent({ ca, keepAlive: true, timeout: 60_000 });
  let isClosed = false;

  function send(method: string, path: string, body?: Json, contentType = 'application/json') {
    // The API server may be another test's by now.
    if (isClosed) throw new Error(`${method} ${path}: this client is closed`);
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${token}`,
      accept: 'application/json',
      'content-type': contentType,
      'content-length': Buffer.byteLength(payload),
      'user-agent': 'test-harness',
    };
    const outgoing = request(url + path, { method, agent, headers });
    const reply = new Promise<IncomingMessage>((resolve, reject) =>
      outgoing.on('response', resolve).on('error', reject).end(payload),
    );
    return { outgoing, reply };
  }

  async function call(method: string, path: string, body?: Json, contentType?: string): Promise<Json> {
    const response = await send(method, path, body, contentType).reply;
    const content = await text(response);
    const result = response.headers['content-type']?.includes('json') ? JSON.parse(content) : content;
    const status = response.statusCode!;
    if (status >= 300) throw new ApiError(status, `${method} ${path}: ${status} ${result.message ?? content}`);
    return result;
  }

  /** The URL path of a manifest object. A namespaced one that names no namespace goes to `default`. */
  async function pathOf({ apiVersion, kind, metadata }: Json) {
    const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const { resources } = await call('GET', group);
    const resource = resources.find((each: Json) => each.kind === kind && !each.name.includes('/'));
    if (!resource) throw new Error(`The API server has no kind ${kind} in ${apiVersion}`);
    const scope = resource.namespaced ? `/namespaces/${metadata.namespace ?? 'default'}` : '';
    return `${group}${scope}/${resource.name}/${metadata.name}`;
  }

  /** Mirrors a collection into `objects`, listing again whenever the watch breaks. Resolves after the first list. */
  async function watch(path: string, onChange: WatchHandler = () => {}) {
    const objects = new Map<string, Json>();
    let stopped = false;
    let open: ClientRequest | undefined;

    function store(key: string, current: Json | undefined) {
      const previous = objects.get(key);
      if (stopped || previous?.metadata.resourceVersion === current?.metadata.resourceVersion) return;
      if (current) objects.set(key, current);
      else objects.delete(key);
      onChange(current, previous);
    }

    async function list(): Promise<string> {
      const { items, metadata } = await call('GET', path);
      const listed = new Map<string, Json>(items.map((item: Json) => [keyOf(item), item]));
      for (const key of new Set([...objects.keys(), ...listed.keys()])) store(key, listed.get(key));
      return metadata.resourceVersion;
    }

    async function follow(version: string) {
      if (stopped) return;
      const { outgoing, reply } = send('GET', withQuery(path, `watch=true&resourceVersion=${version}`));
      open = outgoing;
      for await (const line of createInterface({ input: await reply })) {
        const { type, object } = JSON.parse(line);
        if (!['ADDED', 'MODIFIED', 'DELETED'].includes(type)) return;
        store(keyOf(object), type === 'DELETED' ? undefined : object);
      }
    }

    const firstVersion = await list();
    void (async () => {
      await follow(firstVersion).catch(() => {});
      while (!stopped && !isClosed) {
        await sleep(100, undefined, { ref: false });
        await list()
          .then(follow)
          .catch(() => {});
      }
    })();

    return {
      objects,
      stop() {
        stopped = true;
        open?.destroy();
      },
    };
  }

  return {
    call,
    pathOf,
    watch,
    get: (path: string) => call('GET', path),
    /** Like `get`, but undefined when there is no such object. */
    find: (path: string) => call('GET', path).catch(ignoring(404)),
    list: async (path: string): Promise<Json[]> => (await call('GET', path)).items,
    create: (path: string, body: Json) => call('POST', path, body),
    /** A JSON merge patch. */
    patch: (path: string, body: Json) => call('PATCH', path, body, 'application/merge-patch+json'),
    replace: (path: string, body: Json) => call('PUT', path, body),
    delete: (path: string) => call('DELETE', path),
    /** Server-side apply of manifest objects, in order. */
    async apply(...objects: Json[]) {
      const applied: Json[] = [];
      for (const object of objects.flat()) {
        const path = withQuery(await pathOf(object), 'fieldManager=test-harness&force=true');
        applied.push(await call('PATCH', path, object, 'application/apply-patch+yaml'));
      }
      return applied;
    },
    close() {
      isClosed = true;
      agent.destroy();
    },
  };
}
