// The reduced records of one resource, kept in order although lists, events and our own writes race.
import { isDeepStrictEqual } from 'node:util';
import { monotonicNow } from '../core/clock.ts';
import type { WatchEvent } from './client.ts';
import type { KubeObject, Resource } from './cluster.ts';

export interface Entry {
  readonly key: string;
  readonly uid: string | undefined;
  readonly version: string;
  readonly record: unknown;
}

/** Each method that takes a list, an event or a write returns whether a record changed. */
export class Store {
  /** The resourceVersion of the last list or event. Only records from our own writes can be newer. */
  version = '';
  readonly #resource: Resource;
  readonly #writtenSinceListBegan = new Set<string>();
  readonly #entries = new Map<string, Entry>();
  #records: readonly unknown[] | undefined;

  constructor(resource: Resource) {
    this.#resource = resource;
  }

  /** By namespace and name. */
  records(): readonly unknown[] {
    this.#records ??= [...this.#entries.values()].sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ record }) => record);
    return this.#records;
  }

  reduce(object: KubeObject): Entry {
    const key = keyOf(object);
    const uid = object.metadata?.uid;
    const version = object.metadata?.resourceVersion ?? '';
    const known = this.#entries.get(key);
    const previous = known?.uid === uid ? known : undefined;
    if (previous?.version === version) return previous;
    const record = this.#resource.read(object, previous?.record, monotonicNow());
    const isSame = !isVersioned(record) && isDeepStrictEqual(record, known?.record);
    return { key, uid, version, record: isSame ? known?.record : record };
  }

  beginList(): void {
    this.#writtenSinceListBegan.clear();
  }

  /** The list overrules all that came before it began, even higher versions: etcd may have been restored. */
  endList(listed: readonly Entry[], version: string): boolean {
    const entries = new Map<string, Entry>();
    for (const entry of listed) entries.set(entry.key, entry);
    for (const key of this.#writtenSinceListBegan) {
      const written = this.#entries.get(key);
      if (written && isNewer(written.version, version)) entries.set(key, written);
    }
    let changed = false;
    for (const key of this.#entries.keys()) if (!entries.has(key)) changed = this.#put(key, undefined) || changed;
    for (const entry of entries.values()) changed = this.#put(entry.key, entry) || changed;
    this.version = version;
    return changed;
  }

  event({ type, object }: WatchEvent): boolean {
    const isNews = type !== 'BOOKMARK' && this.#isNews(object);
    const entry = isNews && type !== 'DELETED' ? this.reduce(object) : undefined;
    this.version = object.metadata?.resourceVersion ?? this.version;
    return isNews && this.#put(keyOf(object), entry);
  }

  written(object: KubeObject): boolean {
    if (!this.#isNews(object)) return false;
    this.#writtenSinceListBegan.add(keyOf(object));
    return this.#put(keyOf(object), this.reduce(object));
  }

  #isNews(object: KubeObject): boolean {
    const version = object.metadata?.resourceVersion ?? '';
    return isNewer(version, this.version) && isNewer(version, this.#entries.get(keyOf(object))?.version ?? '');
  }

  #put(key: string, entry: Entry | undefined): boolean {
    const before = this.#entries.get(key);
    if (entry) this.#entries.set(key, entry);
    else this.#entries.delete(key);
    if (!before === !entry && before?.record === entry?.record) return false;
    this.#records = undefined;
    if (!entry || !isVersioned(before?.record)) return true;
    return !isDeepStrictEqual({ ...before.record, resourceVersion: entry.version }, entry.record);
  }
}

function keyOf({ metadata }: KubeObject): string {
  // Unlike `+`, join gives one flat string, which is smaller and sorts faster.
  return [metadata?.namespace, metadata?.name].join('/');
}

/** The versions of one resource are decimal numbers of any length. */
function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}

/** A record keeps its version for conditional writes. A new version alone is no change. */
function isVersioned(record: unknown): record is object {
  return !!(record as { resourceVersion?: string } | undefined)?.resourceVersion;
}
