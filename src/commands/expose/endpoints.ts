// Reads the endpoints for which the OpenStack operators ask for load balancer addresses.
import type * as z from 'zod';
import { type Address, familyOf, formatAddress } from '../../addresses/address.ts';
import { distinctBy } from '../../core/collections.ts';
import { keyPath, refuse, validate } from '../../schema/validate.ts';
import { address, choice, flag, isMapping, listOf, objectName, section, text } from '../../schema/values.ts';
import { loadBalancersIn, type Source } from './sources.ts';

export interface Endpoint {
  /** Missing for a service that has only one. */
  readonly name: string | undefined;
  /** Where it stands in the file. */
  readonly path: PropertyKey[];
  readonly pool: string | undefined;
  /** Missing when it shares with nobody. */
  readonly sharingKey: string | undefined;
  /** None, one, or one of each family. */
  readonly addresses: readonly Address[];
  /** What else it sets, and no Service will have. */
  readonly ignored: readonly string[];
}

const endpointName = choice('internal', 'public', 'admin');

const addresses = listOf(address).refine(
  (list) => new Set(list.map(familyOf)).size === list.length,
  'must hold one address, or one IPv4 and one IPv6 address',
);

const sharingKey = text.refine(
  (key) => /^[^\p{C}\p{Zl}\p{Zp}]{1,253}$/u.test(key),
  'must be one line of at most 253 characters',
);

const entrySchema = section({
  endpoint: endpointName.optional(),
  ipAddressPool: objectName.optional(),
  sharedIP: flag.default(true),
  sharedIPKey: sharingKey.optional(),
  loadBalancerIPs: addresses.optional(),
  loadbalancerIPs: addresses.optional(),
}).refine((entry) => !(entry.loadBalancerIPs && entry.loadbalancerIPs), {
  path: ['loadbalancerIPs'],
  error: 'is also given as loadBalancerIPs: remove one',
});

/**
 * Throws a UsageError. Of an endpoint that is listed twice the last entry counts, as it does for the operators.
 * `needsPool`: an entry of a list must name one.
 */
export function readEndpoints(
  source: Source,
  origin: string,
  needsPool: boolean,
): { endpoints: Endpoint[]; replaced: Endpoint[] } {
  const listed = source.form === 'override' ? readOverrides(source, origin) : readEntries(source, origin, needsPool);
  const endpoints = distinctBy(listed, ({ name }) => name);
  return { endpoints, replaced: listed.filter((endpoint) => !endpoints.includes(endpoint)) };
}

function readEntries({ form, path, value }: Source, origin: string, needsPool: boolean): Endpoint[] {
  const list = listOf(entrySchema).refine((entries) => entries.length > 0, 'must hold at least one endpoint');
  const entries =
    form === 'single'
      ? [validate(entrySchema, withoutEmptyText(value), origin, path)]
      : validate(list, Array.isArray(value) ? value.map(withoutEmptyText) : (value ?? []), origin, path);
  const endpoints = entries.map((entry, index) => ({
    name: entry.endpoint,
    path: form === 'single' ? path : [...path, index],
    pool: entry.ipAddressPool,
    sharingKey: entry.sharedIP ? (entry.sharedIPKey ?? entry.ipAddressPool) : undefined,
    addresses: entry.loadBalancerIPs ?? entry.loadbalancerIPs ?? [],
    ignored: [],
  }));
  // The resources of DNS and RabbitMQ have one endpoint, which has no name.
  const needsName = form === 'list' && (entries.length > 1 || path[0] !== 'spec');
  const missing = endpoints.flatMap(({ name, pool, path: at }) => [
    ...(needsName && !name
      ? [{ path: [...at, 'endpoint'], message: 'is missing: add internal, public or admin' }]
      : []),
    ...(needsPool && !pool ? [{ path: [...at, 'ipAddressPool'], message: "is missing: add the pool's name" }] : []),
  ]);
  return missing.length > 0 ? refuse(origin, missing) : endpoints;
}

/** The operators write "" for a value that is not set. */
function withoutEmptyText(entry: unknown): unknown {
  if (!isMapping(entry)) return entry;
  return Object.fromEntries(Object.entries(entry).map(([key, value]) => [key, value === '' ? null : value]));
}

function readOverrides({ path: at, value }: Source, origin: string): Endpoint[] {
  return loadBalancersIn(value).map(({ endpoint, service: { metadata, spec } }) => {
    const path = endpoint === undefined ? at : [...at, endpoint];
    const annotations = isMapping(metadata) && isMapping(metadata.annotations) ? metadata.annotations : {};
    const unread = new Set(Object.keys(annotations));
    const annotation = <T>(name: string, schema: z.ZodType<T>): T | undefined => {
      const [key] = [`metallb.io/${name}`, `metallb.universe.tf/${name}`].filter((each) => unread.delete(each));
      if (key === undefined || annotations[key] === '') return undefined;
      return validate(schema, annotations[key], origin, [...path, 'metadata', 'annotations', key]);
    };
    return {
      name: validate(endpointName.optional(), endpoint, origin, path),
      path,
      pool: annotation('address-pool', objectName),
      sharingKey: annotation('allow-shared-ip', sharingKey),
      addresses:
        annotation('loadBalancerIPs', text.transform((typed): unknown => typed.split(',')).pipe(addresses)) ?? [],
      ignored: [...unread, ...Object.keys(spec as object).flatMap((key) => (key === 'type' ? [] : `spec.${key}`))],
    };
  });
}

/** All endpoints have the same port, so no two can stand on one address. */
export function portClashes(endpoints: readonly Endpoint[], port: string): { path: PropertyKey[]; message: string }[] {
  return endpoints.flatMap(({ name, path, addresses }, index) =>
    addresses.flatMap((fixed) => {
      const earlier = endpoints.slice(0, index).find((other) => other.addresses.includes(fixed));
      if (!earlier) return [];
      const clash = `${name ?? 'it'} and ${earlier.name ?? 'another'} (${keyPath(earlier.path)}) both want port ${port} on ${formatAddress(fixed)}`;
      return [{ path, message: `${clash}: give one of them another address` }];
    }),
  );
}
