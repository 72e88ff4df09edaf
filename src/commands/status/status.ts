// Reads what `poolsync status` reports. It asks only the cluster, so it needs no provider credentials.
import { formatDuration } from '../../core/durations.ts';
import type { KubeClient } from '../../kube/client.ts';
import { readLease } from '../../kube/lease.ts';
import { inspect, ledgerOf, type Setup } from '../inspection.ts';
import { type StatusReport, statusReport } from './report.ts';

/** A Lease this old means that its holder is down. The margin is for a clock that differs from the controller's. */
const STALE_LEASE_MS = 60_000;

export interface LeaseStatus {
  readonly holder: string | null;
  readonly renewedAt: string | null;
}

export interface Status extends StatusReport {
  /** Null if leader election is off, or the Lease cannot be read. */
  readonly lease: LeaseStatus | null;
}

export async function readStatus({ source, client }: Setup): Promise<Status> {
  const config = await source.load();
  const inspection = await inspect(client(), config);
  const report = statusReport({
    cluster: inspection.scope.identity.id,
    config,
    plan: inspection.observer.plan(),
    observation: config.target.observe(inspection.cache),
    ledger: ledgerOf(inspection),
  });
  return { ...report, lease: config.leaderElection ? await leaseStatus(client(), config.target.namespace) : null };
}

function leaseStatus(client: KubeClient, namespace: string): Promise<LeaseStatus | null> {
  return readLease(client, namespace).then(
    (lease) => ({ holder: lease?.spec?.holderIdentity || null, renewedAt: lease?.spec?.renewTime ?? null }),
    () => null,
  );
}

/** Warns when no controller is at work, since the rest of the report tells what a running one would be doing. */
export function leaseWarning(lease: LeaseStatus | null, now: number): string | undefined {
  if (!lease) return undefined;
  if (lease.holder === null) return 'No controller is running, so nothing is ordered or released.';
  const ageMs = now - Date.parse(lease.renewedAt ?? '');
  return ageMs > STALE_LEASE_MS
    ? `The controller seems to be down: its Lease was renewed ${formatDuration(ageMs)} ago.`
    : undefined;
}
