// The Kubernetes verbs that poolsync uses. Every failure is a KubeError.
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { StringDecoder } from 'node:string_decoder';
import { monotonicNow } from '../core/clock.ts';
import { describeRef } from '../core/object-ref.ts';
import {
  FIELD_MANAGER,
  hasStatus,
  type Kind,
  KubeError,
  type KubeObject,
  type Resource,
  unlessAnswered,
  type Write,
} from './cluster.ts';
import { Credentials } from './credentials.ts';
import type { ClusterChoice } from './kubeconfig.ts';
import { Transport, type Request } from './transport.ts';

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

export interface WatchOptions {
  readonly version: string;
  readonly timeoutSeconds: number;
  /** How long past its timeout a stream may stay open before it counts as hung. */
  readonly graceMs: number;
  readonly signal: AbortSignal;
  onOpen(): void;
  onEvent(event: WatchEvent): void;
}

interface Page {
  metadata: { resourceVersion: string; continue?: string };
  items: KubeObject[];
}

/** Longer than a webhook's usual 10 s, so that the API server can say which one hangs. */
const DEADLINE_MS = 15_000;
/** Larger pages list faster, but outlive garbage collections and so raise the peak of memory. */
const PAGE_SIZE = 100;
/** A page of large objects is given up at this size and asked for in smaller ones. A single object may be larger. */
const LARGEST_PAGE_BYTES = 2 * 2 ** 20;
const LIST_ATTEMPTS = 3;

export function connect(options: ClusterChoice & { deadlineMs?: number; pageSize?: number }): KubeClient {
  const transport = new Transport(new Credentials(options), options.deadlineMs ?? DEADLINE_MS);
  return new KubeClient(transport, options.pageSize ?? PAGE_SIZE);
}

export function pathOf(kind: Kind, namespace?: string, name?: string): string {
  const group = `${kind.apiVersion.includes('/') ? '/apis' : '/api'}/${kind.apiVersion}`;
  const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${group}${scope}/${kind.plural}${name === undefined ? '' : `/${segment(name)}`}`;
}

function segment(name: string): string {
  // URL encoding leaves these names as they are, and they would address the collection or its parent.
  if (['', '.', '..'].includes(name)) throw new KubeError(`"${name}" is no valid name for a Kubernetes object`);
  return encodeURIComponent(name);
}

export class KubeClient {
  readonly server: string;
  readonly #transport: Transport;
  readonly #pageSize: number;

  constructor(transport: Transport, pageSize: number) {
    this.server = transport.server;
    this.#transport = transport;
    this.#pageSize = pageSize;
  }

  get<T>(path: string, signal?: AbortSignal): Promise<T | undefined> {
    return unlessAnswered([404], this.#json<T>({ what: `get ${path}`, method: 'GET', path, signal }));
  }

  post<T>(path: string, body: unknown): Promise<T> {
    return this.#json({ what: `post to ${path}`, method: 'POST', path, body });
  }

  async list<T>(resource: Resource<T>): Promise<T[]> {
    return (await this.snapshot(resource, (object) => resource.read(object, undefined, monotonicNow()))).items;
  }

  /** A whole, uncached list and its version. Only one page of raw objects is held at a time. */
  async snapshot<T>(
    resource: Resource,
    reduce: (object: KubeObject) => T,
    signal?: AbortSignal,
  ): Promise<{ items: T[]; version: string }> {
    const { apiVersion, kind } = resource;
    let items: T[] = [];
    let token = '';
    let limit = this.#pageSize;
    for (let attempt = 1; ;) {
      const query = { limit: String(limit), ...(token && { continue: token }) };
      try {
        const request = { ...collectionRequest('list', resource, query), signal };
        const read = await this.#transport.send(request, (body) =>
          readPage(body, limit > 1 ? LARGEST_PAGE_BYTES : Infinity),
        );
        if (!read) {
          limit = Math.ceil(limit / 4);
          continue;
        }
        const { page, bytes } = read;
        if (bytes < LARGEST_PAGE_BYTES / 3) limit = Math.min(this.#pageSize, limit * 2);
        // Built-in kinds name themselves in events but not in lists.
        for (const object of page.items) items.push(reduce(Object.assign(object, { apiVersion, kind })));
        if (!page.metadata.continue) return { items, version: page.metadata.resourceVersion };
        token = page.metadata.continue;
      } catch (error) {
        if (!hasStatus(error, 410) || attempt++ === LIST_ATTEMPTS) throw error;
        items = [];
        token = '';
      }
    }
  }

  /** One watch request. Resolves only if the server ends it cleanly. */
  async watch(resource: Resource, options: WatchOptions): Promise<void> {
    const { version, timeoutSeconds, graceMs, signal } = options;
    const request = collectionRequest('watch', resource, {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: version,
      timeoutSeconds: String(timeoutSeconds),
    });
    await this.#transport.send({ ...request, signal, streamMs: timeoutSeconds * 1000 + graceMs }, async (response) => {
      options.onOpen();
      await readLines(response, (line) => {
        signal.throwIfAborted();
        const event = JSON.parse(line) as WatchEvent | { type: 'ERROR'; object: { message: string; code: number } };
        if (event.type === 'ERROR') throw new KubeError(event.object.message, event.object.code);
        options.onEvent(event);
      });
    });
  }

  /** Never sent again after an unclear outcome: then the KubeError has no status, or one of 500 and above. */
  async write(write: Write, signal?: AbortSignal): Promise<KubeObject> {
    const { verb, kind, namespace, name } = write;
    const what = `${verb === 'merge' ? 'patch' : verb} ${describeRef({ ...kind, namespace, name })}`;
    const target = pathOf(kind, namespace, verb === 'create' ? undefined : name);
    if (write.verb === 'delete') {
      const body = {
        apiVersion: 'v1',
        kind: 'DeleteOptions',
        preconditions: write.preconditions,
        dryRun: write.isDryRun ? ['All'] : undefined,
      };
      return this.#json({ what, method: 'DELETE', path: target, body, signal });
    }
    const path = `${target}?fieldManager=${FIELD_MANAGER}&fieldValidation=Strict${write.isDryRun ? '&dryRun=All' : ''}`;
    if (write.verb === 'create') {
      const metadata = Object.assign({ name, namespace }, write.body.metadata);
      const body = { apiVersion: kind.apiVersion, kind: kind.kind, ...write.body, metadata };
      return this.#json({ what, method: 'POST', path, body, signal });
    }
    const contentType = `application/${verb === 'merge' ? 'merge' : 'json'}-patch+json`;
    return this.#json({ what, method: 'PATCH', path, body: write.body, contentType, signal });
  }

  close(): void {
    this.#transport.close();
  }

  #json<T>(request: Request): Promise<T> {
    return this.#transport.send(request, json) as Promise<T>;
  }
}

/** Rejects if `onLine` throws. Most chunks are one event, so `for await` would cost several promises for each. */
async function readLines(body: Readable, onLine: (line: string) => void): Promise<void> {
  let unfinished = '';
  body.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = unfinished + String(lines[0]);
    unfinished = lines.pop() ?? '';
    try {
      for (const line of lines) onLine(line);
    } catch (error) {
      body.destroy(error as Error);
    }
  });
  await finished(body);
  if (unfinished) throw new KubeError('the stream ended in the middle of an event');
}

/** Undefined if it has more than `mostBytes`. */
async function readPage(
  body: AsyncIterable<Buffer>,
  mostBytes: number,
): Promise<{ page: Page; bytes: number } | undefined> {
  const decoder = new StringDecoder();
  let [text, bytes] = ['', 0];
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > mostBytes) return undefined;
    text += decoder.write(chunk);
  }
  return { page: JSON.parse(text) as Page, bytes };
}

function collectionRequest(verb: string, resource: Resource, query: Record<string, string>): Request {
  const { apiVersion, kind, plural, namespace, name, exceptNamespace } = resource;
  const search = new URLSearchParams(query);
  if (name !== undefined) search.set('fieldSelector', `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`);
  else if (exceptNamespace !== undefined) search.set('fieldSelector', `metadata.namespace!=${exceptNamespace}`);
  return {
    what: `${verb} ${plural}${namespace ? ` in ${namespace}` : ''}`,
    method: 'GET',
    path: `${pathOf(resource, namespace)}?${search.toString()}`,
    ifMissing: `the CRD for ${kind} (${apiVersion}) is not installed; install the load balancer first, or correct target.type`,
  };
}
