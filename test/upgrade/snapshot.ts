// What a release leaves in a cluster and at a provider, and how that is put into another cluster.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Json } from '../support/api.ts';
import type { Cluster } from '../support/cluster.ts';
import type { EquinixMetalSimulator, SimulatedReservation } from '../support/providers/equinix-metal.ts';

export const FIXTURES = join(import.meta.dirname, 'fixtures');

/** Fractions stay as written: the ledger has three digits, and a Lease must have six. */
const TIME_TO_THE_SECOND = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g;

export interface Snapshot {
  /** What cannot be the same in another cluster on another day, and is replaced when the snapshot is restored. */
  recorded: { at: string; clusterId: string; providerUrl: string };
  config: Json;
  reservations: Pick<SimulatedReservation, 'id' | 'size' | 'cidr' | 'tags' | 'details'>[];
  objects: Json[];
}

export const clusterIdOf = async ({ api }: Cluster): Promise<string> =>
  (await api.get('/api/v1/namespaces/kube-system')).metadata.uid;

export const ledgerOf = async (cluster: Cluster): Promise<Json> =>
  JSON.parse((await cluster.configMap('poolsync-ledger')).data['ledger.json']);

/** Creates a Service that draws on `pool`, and returns its address. MetalLB goes by annotation, kube-vip by namespace. */
export async function serve(cluster: Cluster, pool: string, name: string) {
  const qualified = `${pool === 'global' ? 'default' : pool}/${name}`;
  const annotations = cluster.target === 'metallb' ? { 'metallb.io/address-pool': pool } : undefined;
  await cluster.createService(qualified, { annotations });
  return (await cluster.waitForAddresses(qualified, { timeoutMs: 30_000 }))[0]!;
}

/** Makes the cluster and the provider look as though the release had stopped a moment ago. */
export async function restore(release: string, cluster: Cluster, metal: EquinixMetalSimulator) {
  const text = readFileSync(join(FIXTURES, release, `${cluster.target}.yaml`), 'utf8');
  const { at, clusterId, providerUrl } = (parse(text) as Snapshot).recorded;
  const ageMs = Date.now() - Date.parse(at);
  const snapshot: Snapshot = parse(
    text
      .replaceAll(clusterId, await clusterIdOf(cluster))
      .replaceAll(providerUrl, metal.url)
      .replace(TIME_TO_THE_SECOND, (time) => new Date(Date.parse(`${time}Z`) + ageMs).toISOString().slice(0, 19)),
  );

  // The simulator grants addresses in sequence, so the same sizes in the same order get the same ones.
  for (const reservation of snapshot.reservations) metal.seed(reservation);
  for (const { status, ...object } of snapshot.objects) {
    await cluster.createNamespace(object.metadata.namespace);
    const path = await cluster.api.pathOf(object);
    await cluster.api.create(path.slice(0, path.lastIndexOf('/')), object);
    if (status) await cluster.api.patch(`${path}/status`, { status });
  }
  return snapshot;
}
