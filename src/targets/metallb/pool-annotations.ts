// The `annotations` that a declared pool passes to its IPAddressPool, for other tools to read.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { labelKey } from '../../schema/labels.ts';

type Annotations = Readonly<Record<string, string>>;

/** Names the annotations that came from the config, so that one taken out of it can be taken off the pool. */
const APPLIED = 'applied.poolsync.io/annotations';
/** Half of what the API server allows an object, which leaves room for those of others. */
const MOST_BYTES = 128 * 2 ** 10;

const value = z.preprocess(
  (given) => (typeof given === 'number' || typeof given === 'boolean' ? String(given) : given),
  z.string('must be text'),
);

export const annotationMap = z
  .record(labelKey, value, 'must map valid annotation names to values')
  .refine(
    (map) => !Object.keys(map).some((key) => /(^|\.)poolsync\.io\//.test(key)),
    "must not set poolsync's own annotations: give those settings as keys of the pool",
  )
  .refine(
    (map) => Buffer.byteLength(JSON.stringify(withNames(map))) <= MOST_BYTES,
    `must be at most ${MOST_BYTES / 2 ** 10} KiB in all`,
  );

/** What a pool is created with. */
export function withNames(configured: Annotations = {}): Annotations {
  const names = Object.keys(configured).sort().join();
  return names ? { ...configured, [APPLIED]: names } : {};
}

/** Of a pool's annotations, those that `withNames` gave it. */
export function appliedAnnotations(all: Annotations = {}): Annotations {
  const names = new Set([APPLIED, ...(all[APPLIED]?.split(',') ?? [])]);
  return Object.fromEntries(Object.entries(all).filter(([key]) => names.has(key)));
}

/** For a merge patch. Undefined if there is nothing to change. */
export function annotationsPatch(configured: Annotations | undefined, applied: Annotations): object | undefined {
  const wanted = withNames(configured);
  if (isDeepStrictEqual(wanted, applied)) return undefined;
  return { ...Object.fromEntries(Object.keys(applied).map((key) => [key, null])), ...wanted };
}
