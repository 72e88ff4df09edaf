// One pool, named so that it suits both targets, for tests that are about its provider.
import { expect } from 'vitest';
import type { Cluster } from './cluster.ts';
import { eventually } from './wait.ts';

/** Idle blocks go back at once. */
export const poolConfig = (provider: object, pool = {}, top = {}) => ({
  providers: { source: provider },
  pools: [{ name: 'global', provider: 'source', releaseAfter: '0', ...pool }],
  releaseGrace: '200ms',
  ...top,
});

export async function entriesOf(cluster: Cluster): Promise<string[]> {
  if (cluster.target === 'metallb') return (await cluster.pool('global'))?.spec.addresses ?? [];
  if (cluster.target === 'cilium') return (await cluster.pool('global'))?.spec.blocks.map(({ start }) => start) ?? [];
  return (await cluster.configMap())?.data?.['range-global']?.split(',') ?? [];
}

/** An IPv4 CIDR of at most 256 addresses, as it is written for the cluster's target. */
export function rangeOn({ target }: Cluster, cidr: string) {
  const [, network, first, length] = /^(.*)\.(\d+)\/(\d+)$/.exec(cidr)!;
  const last = Number(first) + 2 ** (32 - Number(length)) - 1;
  return target === 'metallb' ? cidr : `${network}.${first}-${network}.${last}`;
}

/** The same as a list, since on Cilium each address is an entry. */
export function entriesFor(cluster: Cluster, cidr: string) {
  if (cluster.target !== 'cilium') return [rangeOn(cluster, cidr)];
  const [, network, first, length] = /^(.*)\.(\d+)\/(\d+)$/.exec(cidr)!;
  return Array.from({ length: 2 ** (32 - Number(length)) }, (_, offset) => `${network}.${Number(first) + offset}`);
}

export const waitForEntries = (cluster: Cluster, entries: string[]) =>
  eventually(async () => expect(await entriesOf(cluster)).toEqual(entries), { timeoutMs: 30_000 });

export const waitForEvent = (cluster: Cluster, reason: string) =>
  eventually(
    async () => {
      const events = await cluster.events();
      expect(events.map((event) => event.reason)).toContain(reason);
      return events.find((event) => event.reason === reason);
    },
    { timeoutMs: 30_000 },
  );
