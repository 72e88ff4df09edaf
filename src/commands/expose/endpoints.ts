// Reads `externalEndpoints`, the list in which the OpenStack operators ask for load balancer addresses.
import type * as z from 'zod';
import { type Address, familyOf, formatAddress } from '../../addresses/address.ts';
import { keyPath, refuse, validate } from '../../schema/validate.ts';
import { address, choice, flag, isMapping, listOf, objectName, section, text } from '../../schema/values.ts';

export interface Endpoint {
  readonly name: string;
  /** Where it stands in the file. */
  readonly path: PropertyKey[];
  readonly pool: string | undefined;
  /** Missing when it shares with nobody. */
  readonly sharingKey: string | undefined;
  /** None, one, or one of each family. */
  readonly addresses: readonly Address[];
}

const KEY = 'externalEndpoints';

const addresses = listOf(address).refine(
  (list) => new Set(list.map(familyOf)).size === list.length,
  'must hold one address, or one IPv4 and one IPv6 address',
);

const entrySchema = section({
  endpoint: choice('internal', 'public', 'admin'),
  ipAddressPool: objectName.optional(),
  sharedIP: flag.default(true),
  sharedIPKey: text
    .refine((key) => /^[^\p{C}\p{Zl}\p{Zp}]{1,253}$/u.test(key), 'must be one line of at most 253 characters')
    .optional(),
  loadBalancerIPs: addresses.optional(),
  loadbalancerIPs: addresses.optional(),
}).refine((entry) => !(entry.loadBalancerIPs && entry.loadbalancerIPs), {
  path: ['loadbalancerIPs'],
  error: 'is also given as loadBalancerIPs: remove one',
});

/** The list may be the whole document, or stand under `externalEndpoints` or `spec.externalEndpoints`. */
function listsIn(document: unknown): { list: unknown; path: string[] }[] {
  if (Array.isArray(document)) return [{ list: document, path: [] }];
  const top = isMapping(document) ? document : {};
  return [
    { list: top[KEY], path: [KEY] },
    { list: isMapping(top.spec) ? top.spec[KEY] : undefined, path: ['spec', KEY] },
  ].filter(({ list }) => list !== undefined);
}

/** Tells the document that is meant from others in its file, such as a Secret. */
export function hasEndpoints(document: unknown): boolean {
  return listsIn(document).length > 0;
}

function findList(document: unknown, origin: string): { list: unknown; path: string[] } {
  const [found, second] = listsIn(document);
  if (second) refuse(origin, [{ path: second.path, message: `is also given as ${KEY}: remove one` }]);
  const message = `holds no endpoints: write a list, alone or under ${KEY} or spec.${KEY}`;
  return found ?? refuse(origin, [{ path: [], message }]);
}

/** The operators write "" for a value that is not set. */
function withoutEmptyText(entry: unknown): unknown {
  if (!isMapping(entry)) return entry;
  return Object.fromEntries(Object.entries(entry).map(([key, value]) => [key, value === '' ? null : value]));
}

function toEndpoint(entry: z.output<typeof entrySchema>, path: PropertyKey[]): Endpoint {
  return {
    name: entry.endpoint,
    path,
    pool: entry.ipAddressPool,
    sharingKey: entry.sharedIP ? (entry.sharedIPKey ?? entry.ipAddressPool) : undefined,
    addresses: entry.loadBalancerIPs ?? entry.loadbalancerIPs ?? [],
  };
}

/** Throws a UsageError. Of an endpoint that is listed twice the last entry counts, as it does for the operators. */
export function readEndpoints(document: unknown, origin: string): { endpoints: Endpoint[]; replaced: Endpoint[] } {
  const { list, path } = findList(document, origin);
  const schema = listOf(entrySchema).refine((entries) => entries.length > 0, 'must hold at least one endpoint');
  const entries = validate(schema, Array.isArray(list) ? list.map(withoutEmptyText) : (list ?? []), origin, path);
  const listed = entries.map((entry, index) => toEndpoint(entry, [...path, index]));
  const endpoints = [...new Map(listed.map((endpoint) => [endpoint.name, endpoint])).values()];
  return { endpoints, replaced: listed.filter((endpoint) => !endpoints.includes(endpoint)) };
}

/** All endpoints have the same port, so no two can stand on one address. */
export function portClashes(endpoints: readonly Endpoint[], port: string): { path: PropertyKey[]; message: string }[] {
  return endpoints.flatMap(({ name, path, addresses }, index) =>
    addresses.flatMap((fixed) => {
      const earlier = endpoints.slice(0, index).find((other) => other.addresses.includes(fixed));
      if (!earlier) return [];
      const clash = `${name} and ${earlier.name} (${keyPath(earlier.path)}) both want port ${port} on ${formatAddress(fixed)}`;
      return [{ path, message: `${clash}: give one of them another address` }];
    }),
  );
}
