// What a row of the reasons table is, and the phrases in which the rows are written.
import { onTestFinished } from 'vitest';
import type { Reason } from '../../src/core/reasons.ts';
import type { Json } from '../support/api.ts';
import type { Cluster } from '../support/cluster.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { type EquinixControls, startEquinixMetal } from '../support/providers/equinix-metal.ts';

export interface Scene {
  /** Each must show. Whatever else shows must agree everywhere too. */
  reasons: Reason[];
  /** Returns the running controller or, where none can tell of it, the config that the commands are given. */
  provoke(cluster: Cluster): Promise<Poolsync | { config?: Json }>;
}

export const LAN = { type: 'static', ranges: ['192.0.2.0/24'] };

/** A config whose pools draw on `lan`, unless they say otherwise. */
export const withPools = (pools: Record<string, Json>, providers: Json = {}) => ({
  providers: { lan: LAN, ...providers },
  pools: Object.entries(pools).map(([name, pool]) => ({ name, provider: 'lan', ...pool })),
  releaseGrace: '100ms',
});

export async function useMetal(controls: Partial<EquinixControls> = {}) {
  const metal = await startEquinixMetal(controls);
  onTestFinished(metal.stop);
  return metal;
}

/** Starts poolsync with the pool `main` on the simulator. */
export function runOn(cluster: Cluster, simulator: { settings: Json; env: Json }, pool: Json = {}, top: Json = {}) {
  const config = withPools({ main: { provider: 'paid', ...pool } }, { paid: simulator.settings });
  return cluster.poolsync({ ...config, resync: '* * * * * *', ...top }, { env: simulator.env });
}

export async function serve(cluster: Cluster, ...service: Parameters<Cluster['createService']>) {
  await cluster.createService(...service);
  return cluster.waitForAddresses(service[0]);
}

export const createAll = (cluster: Cluster, services: Record<string, Json>) =>
  Promise.all(Object.entries(services).map(([name, options]) => cluster.createService(name, options)));

/** For objects that `reset` does not delete. */
export async function applyForNow(cluster: Cluster, collection: string, object: Json) {
  await cluster.api.apply(object);
  const path = `${collection}/${object.metadata.name}`;
  onTestFinished(async () => void (await cluster.api.delete(path)));
  return path;
}

export async function tagsOf(cluster: Cluster, pool: string) {
  const { uid } = (await cluster.api.get('/api/v1/namespaces/kube-system')).metadata;
  return ['usage=poolsync', `cluster=${uid}`, `pool=${pool}`, 'order=earlier'];
}
