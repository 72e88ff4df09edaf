// Whether a controller is at work, and how far what it has published can be relied on.
import { formatDuration } from '../../core/durations.ts';
import type { KubeClient } from '../../kube/client.ts';
import { LEASE_TIMINGS, leaseHolder, readLease } from '../../kube/lease.ts';
import { PUBLISHER_ANNOTATION, type PublishedStatus } from '../../report/published-status.ts';

export interface LeaseStatus {
  readonly holder: string | null;
  readonly renewedAt: string | null;
}

export interface ControllerStatus {
  /**
   * - `reporting`: it runs, and keeps its published conditions current.
   * - `silent`: it runs and does not: its writes fail, or it has no current view.
   * - `stopped`: nobody renews the Lease.
   * - `unknown`: leader election is off, or the Lease may not be read.
   */
  readonly state: 'reporting' | 'silent' | 'stopped' | 'unknown';
  /** When the published conditions last changed. Null if none are used. */
  readonly changedAt: string | null;
  /** How many conditions the controller left out for want of room. */
  readonly omitted: number;
}

export interface ControllerReport {
  readonly controller: ControllerStatus;
  /** Null if leader election is off, or the Lease cannot be read. */
  readonly lease: LeaseStatus | null;
}

export async function controllerReport(
  client: KubeClient,
  namespace: string,
  usesLease: boolean,
  published: PublishedStatus | undefined,
): Promise<ControllerReport> {
  const [state, lease] = usesLease ? await stateByLease(client, namespace, published) : (['unknown', null] as const);
  const used = state === 'silent' ? undefined : published;
  return { controller: { state, changedAt: used?.changedAt ?? null, omitted: used?.omitted ?? 0 }, lease };
}

async function stateByLease(
  client: KubeClient,
  namespace: string,
  published: PublishedStatus | undefined,
): Promise<[ControllerStatus['state'], LeaseStatus | null]> {
  const lease = await readLease(client, namespace).catch(() => null);
  if (lease === null) return ['unknown', null];
  const { holderIdentity, renewTime } = lease?.spec ?? {};
  const status = { holder: holderIdentity || null, renewedAt: renewTime ?? null };
  // The two clocks may differ, so a Lease that looks expired is watched for long enough to see one renewal.
  const { leaseMs, retryMs } = LEASE_TIMINGS;
  const isRenewed = async (): Promise<boolean> =>
    Math.abs(Date.now() - Date.parse(renewTime ?? '')) < leaseMs ||
    (await leaseHolder(client, namespace, { ...LEASE_TIMINGS, leaseMs: retryMs * 1.5 })) !== undefined;
  if (!holderIdentity || !(await isRenewed())) return ['stopped', status];
  const isPublisher = lease?.metadata?.annotations?.[PUBLISHER_ANNOTATION] === holderIdentity;
  return [isPublisher && published ? 'reporting' : 'silent', status];
}

/** Whether a controller is taken to be watching. Without a Lease to read, its last report is all there is to go by. */
export function isWatching({ state, changedAt }: ControllerStatus): boolean {
  return state === 'reporting' || (state === 'unknown' && changedAt !== null);
}

/** One or two sentences on where the conditions come from, and how fresh they are. */
export function describeController({ controller, lease }: ControllerReport, now: number): string {
  const { state, changedAt, omitted } = controller;
  const ago = (time: string | null | undefined): string =>
    `${formatDuration(Math.max(1000, Math.round((now - Date.parse(time ?? '')) / 1000) * 1000))} ago`;
  const lastWord = changedAt === null ? '' : ` Its last report, from ${ago(changedAt)}, is included.`;
  const more = omitted > 0 ? ` ${omitted} more did not fit in its report; the metrics count them all.` : '';
  switch (state) {
    case 'reporting':
      return `The controller is running. Its conditions were current ${ago(lease?.renewedAt)}, and last changed ${ago(changedAt)}.${more}`;
    case 'silent':
      return 'The controller is running, and publishes no conditions now. These are worked out from the cluster.';
    case 'stopped':
      return lease?.holder
        ? `No controller is running: it seems to be down, as its Lease was renewed ${ago(lease.renewedAt)}.${lastWord}${more}`
        : `No controller is running, so nothing is ordered or released.${lastWord}${more}`;
    case 'unknown':
      return `Without a Lease to read, it is not known whether a controller is running.${lastWord}${more}`;
  }
}
