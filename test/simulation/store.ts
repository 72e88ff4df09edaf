// The cluster's objects in memory, with the API server's rules for conditional writes.
import { isDeepStrictEqual } from 'node:util';
import { KubeError } from '../../src/kube/cluster.ts';
import { patched } from '../support/allocators/merge-patch.ts';
import type { Json } from '../support/api.ts';

export class Store {
  /** A deleted object has no `current`. */
  onChange: (plural: string, current?: Json, previous?: Json) => void = () => {};
  #objects = new Map<string, Map<string, Json>>();
  #version = 0;

  list(plural: string): Json[] {
    return [...(this.#objects.get(plural)?.values() ?? [])];
  }

  get(plural: string, name: string): Json {
    return this.#objects.get(plural)?.get(name);
  }

  put(plural: string, object: Json) {
    const resourceVersion = String(++this.#version);
    const metadata = { uid: `uid-${resourceVersion}`, ...object.metadata, resourceVersion };
    if (!this.#objects.has(plural)) this.#objects.set(plural, new Map());
    const [current, previous] = [{ ...object, metadata }, this.get(plural, metadata.name)];
    if (plural === 'ciliumloadbalancerippools')
      metadata.generation =
        (previous?.metadata.generation ?? 0) + Number(!isDeepStrictEqual(object.spec, previous?.spec));
    this.#objects.get(plural)!.set(metadata.name, current);
    this.onChange(plural, current, previous);
  }

  merge(plural: string, name: string, patch: Json) {
    this.put(plural, patched(this.get(plural, name), patch));
  }

  delete(plural: string, name: string) {
    if (this.#objects.get(plural)?.delete(name)) this.onChange(plural);
  }

  write(write: Json) {
    const { verb, kind, name, body, preconditions } = JSON.parse(JSON.stringify(write));
    const current = this.get(kind.plural, name);
    if (verb === 'create') {
      if (current) throw new KubeError('already exists', 409);
      return this.put(kind.plural, body);
    }
    if (!current) throw new KubeError('not found', 404);
    const expected = preconditions ?? body.metadata ?? {};
    if (['uid', 'resourceVersion'].some((key) => expected[key] && expected[key] !== current.metadata[key])) {
      throw new KubeError('the object has been modified', 409);
    }
    if (verb === 'delete') return this.delete(kind.plural, name);
    if (verb === 'merge') return this.merge(kind.plural, name, body);

    const next = structuredClone(current);
    for (const { op, path, value } of body) {
      const steps = path.split('/').slice(1);
      const key = steps.pop().replace('~1', '/');
      const parent = steps.reduce((object: Json, step: string) => object?.[step], next);
      if (!parent || (op === 'test' && !isDeepStrictEqual(parent[key] ?? null, value)))
        throw new KubeError('test failed', 422);
      if (op === 'add') parent[key] = value;
      if (op === 'remove') delete parent[key];
    }
    this.put(kind.plural, next);
  }
}
