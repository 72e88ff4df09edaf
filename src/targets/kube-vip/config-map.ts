// The ConfigMap's keys and values, as kube-vip-cloud-provider reads them.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { type Family, familyOf } from '../../addresses/address.ts';
import { parseCidr, parseSpan, sizeOf, toCidrs } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { CONFIG_MAP, type Resource } from '../../kube/cluster.ts';
import { isTrue } from '../../kube/workloads.ts';
import type { PoolObjects } from '../contract.ts';
import { type Entry, rangesOf } from '../entry-list.ts';
import { type PoolMetadata, readPoolMetadata } from '../pool-metadata.ts';

export const GLOBAL = 'global';
/** Lists the keys that poolsync keeps although they are empty, so that it can tell them from the user's. */
export const EMPTY_KEYS = 'applied.poolsync.io/empty-keys';

export interface PoolKey {
  readonly key: string;
  readonly pool: string;
  readonly value: string;
  /** The allocator tells CIDRs from ranges by the value, whatever the key is called. */
  readonly isCidrList: boolean;
  readonly entries: readonly Entry[];
}

export interface ConfigMapRecord extends Omit<PoolMetadata, 'uid'> {
  /** Undefined if there is no such ConfigMap. */
  readonly uid: string | undefined;
  readonly emptyKeys: readonly string[];
  readonly data: ReadonlyMap<string, string>;
  readonly keys: ReadonlyMap<string, PoolKey>;
}

export function configMapResource(namespace: string, name: string): Resource<ConfigMapRecord> {
  return { ...CONFIG_MAP, namespace, name, read: readConfigMap };
}

export const POOL_OBJECTS: PoolObjects = {
  kind: CONFIG_MAP,
  entries: (object) => [...readConfigMap(object).keys.values()].flatMap(({ entries }) => rangesOf(entries)),
  entriesInCel: (object) =>
    `${object}.?data.orValue({}).filter(key, key.matches('^(cidr|range)-')).map(key, ${object}.data[key]).join(',').split(',')`,
  // Only the usual one is believed: any team can make a ConfigMap of that name in its own namespace.
  ofOtherInstalls: (own) => (own === 'kube-system' ? undefined : { namespace: 'kube-system', name: 'kubevip' }),
};

export function readConfigMap(object: V1ConfigMap): ConfigMapRecord {
  const data = new Map(Object.entries(object.data ?? {}));
  const keys = new Map<string, PoolKey>();
  for (const [key, value] of data) {
    const pool = /^(?:cidr|range)-(.+)$/.exec(key)?.[1];
    if (pool === undefined) continue;
    const isCidrList = value.includes('/');
    // Nothing is trimmed: a stray blank or newline fails the whole value.
    const texts = value === '' ? [] : value.split(',');
    const entries = texts.map((text) => ({ text, range: isCidrList ? parseCidr(text) : parseSpan(text) }));
    keys.set(key, { key, pool, value, isCidrList, entries });
  }
  return {
    ...readPoolMetadata(object),
    uid: object.metadata?.uid,
    emptyKeys: object.metadata?.annotations?.[EMPTY_KEYS]?.split(',') ?? [],
    data,
    keys,
  };
}

/** The key that serves a namespace: the first that exists, even if it is full, empty or malformed. */
export function winningKey({ keys }: ConfigMapRecord, namespace: string): PoolKey | undefined {
  return (
    keys.get(`cidr-${namespace}`) ??
    keys.get(`cidr-${GLOBAL}`) ??
    keys.get(`range-${namespace}`) ??
    keys.get(`range-${GLOBAL}`)
  );
}

export function ownKey(configMap: ConfigMapRecord, pool: string): PoolKey | undefined {
  const key = winningKey(configMap, pool);
  return key?.pool === pool ? key : undefined;
}

/** The key to create for a pool. It must take effect, yet hide no other: cidr-global would hide every range-<namespace>. */
export function newKeyName({ keys }: ConfigMapRecord, pool: string): string {
  return keys.has(`cidr-${GLOBAL}`) ? `cidr-${pool}` : `range-${pool}`;
}

export function allowsSharing({ data }: ConfigMapRecord, namespace: string): boolean {
  return isTrue(data.get(`allow-share-${namespace}`) ?? data.get(`allow-share-${GLOBAL}`));
}

/** With the DHCP value, the allocator gives out 0.0.0.0 without limit. */
export function usesDhcp(key: PoolKey | undefined, family: Family): boolean {
  const ipv4 = key?.entries.filter(({ range }) => range && familyOf(range.first) === 4) ?? [];
  return ipv4.length === 1 && ipv4[0]?.text === '0.0.0.0/32' && (family === 4 || key?.entries.length === 1);
}

/** What is left after skip-end-ips-in-cidr, which trims CIDRs once they have been merged. */
export function afterTrimming(configMap: ConfigMapRecord, pool: string, addresses: RangeSet): RangeSet {
  if (configMap.data.get('skip-end-ips-in-cidr') !== 'true' || !ownKey(configMap, pool)?.isCidrList) return addresses;
  return new RangeSet(
    addresses.ranges
      .flatMap(toCidrs)
      .map((cidr) =>
        familyOf(cidr.first) === 4 && sizeOf(cidr) >= 4n ? { first: cidr.first + 1n, last: cidr.last - 1n } : cidr,
      ),
  );
}
