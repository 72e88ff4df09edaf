// What must hold in the cluster before a config takes over.
import type { Config } from '../config/config.ts';
import { textOf } from '../core/condition.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import { listOnce } from '../kube/cache.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus } from '../kube/cluster.ts';
import { ledgerResource, type StoredLedger } from '../ledger/store.ts';

/**
 * Rejects with a UsageError if the target's own objects may not be listed, as after a typo in its namespace.
 * Rejects with another error while the API server cannot tell.
 */
export async function requireAccess(client: KubeClient, { target }: Config): Promise<void> {
  const ledger = ledgerResource(target);
  const own = [...target.resources, ledger].filter(({ namespace }) => namespace);
  const cache = await listOnce(client, own).catch((error: unknown) => {
    throw hasStatus(error, 403, 404) ? new UsageError(`target: ${messageOf(error)}`) : error;
  });
  requireOwnLedger(cache.records(ledger)[0]);
}

export class AnotherInstallError extends UsageError {}

/** A second install in the namespace would take the Lease from the first, and publish its blocks. */
export function requireOwnLedger(stored: StoredLedger | undefined): void {
  if (stored?.fault?.reason === 'AnotherInstall') throw new AnotherInstallError(textOf(stored.fault));
}
