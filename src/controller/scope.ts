import type { Config } from '../config/config.ts';
import type { Resource } from '../kube/cluster.ts';
import type { ClusterIdentity } from '../kube/identity.ts';
import { ledgerResource, type StoredLedger } from '../ledger/store.ts';
import { statusResource, type StoredStatus } from '../report/published-status.ts';

/** What a controller or command works on. */
export interface Scope {
  readonly config: Config;
  readonly identity: ClusterIdentity;
  readonly ledger: Resource<StoredLedger>;
  readonly status: Resource<StoredStatus>;
  /** All that has to be cached. */
  readonly resources: readonly Resource[];
}

export function scopeOf(config: Config, identity: ClusterIdentity): Scope {
  const ledger = ledgerResource(config.target);
  const status = statusResource(config.target.namespace);
  return { config, identity, ledger, status, resources: [...config.target.resources, ledger, status] };
}
