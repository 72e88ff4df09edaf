// The phrases that the Cilium tests share.
import type { Json } from '../support/api.ts';
import type { ServiceOptions } from '../support/cluster.ts';
import { cluster, lanConfig } from './metallb-fixture.ts';

export const SMALL_LAN = { type: 'static', ranges: ['192.0.2.64/26', 'fd00:17::/64'] };

/** Starts poolsync with the pool `main`, which grows by single addresses. */
export const usePool = (pool: Json = {}) => cluster.poolsync(lanConfig([{ blockSize: 1, ...pool }], SMALL_LAN));

export function ciliumService({ ips, key, ...options }: ServiceOptions & { ips?: string; key?: string }) {
  const annotations: Json = {
    'lbipam.cilium.io/ips': ips,
    'lbipam.cilium.io/sharing-key': key,
    ...options.annotations,
  };
  return { ...options, annotations };
}

export const listed = async (pool = 'main'): Promise<string[]> =>
  (await cluster.pool(pool))?.spec.blocks.map(({ cidr, start }: Json) => cidr ?? start) ?? [];

export const statuses = (names: string[]) => Promise.all(names.map(cluster.addressesOf));
