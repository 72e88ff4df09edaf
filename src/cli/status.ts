// `poolsync status`: each pool's blocks and use, and why any Service waits.
import { formatDuration } from '../core/durations.ts';
import { type KubeClient, pathOf } from '../kube/client.ts';
import { LEASE, LEASE_NAME } from '../kube/lease.ts';
import { PLENTY } from '../targets/entry-list.ts';
import { findingSections } from './findings.ts';
import { inspect, ledgerOf, setUp } from '../commands/inspection.ts';
import type { ReportOptions } from './options.ts';
import { paint, print, table } from './output.ts';
import { type BlockStatus, type PoolStatus, statusReport } from '../commands/status/report.ts';

const BAR_WIDTH = 20;
const HOLDERS_SHOWN = 4;
/** Leaves room for clocks that differ. */
const STALE_LEASE_MS = 60_000;

export async function status(options: ReportOptions): Promise<number> {
  const { source, client } = setUp(options);
  const config = await source.load();
  const inspection = await inspect(client(), config);
  const { scope, mirror, survey } = inspection;
  const plan = survey.plan();
  const report = statusReport({
    cluster: scope.identity.id,
    config,
    observation: config.target.observe(mirror),
    ledger: ledgerOf(inspection),
    plan,
  });
  const lease = config.leaderElection ? await leaseOf(client(), config.target.namespace) : null;
  print(options, { ...report, lease }, ({ pools }) => [
    absence(lease),
    ...(pools.length > 0 ? pools.map(poolSection) : [`No pool is declared or annotated, going by ${source.origin}.`]),
    report.waiting.length > 0 ? '' : 'No Service is waiting.',
    ...findingSections(report),
  ]);
  return 0;
}

interface LeaseStatus {
  readonly holder: string | null;
  readonly renewedAt: string | null;
}

/** Null if it may not be read. */
async function leaseOf(client: KubeClient, namespace: string): Promise<LeaseStatus | null> {
  type Lease = { spec?: { holderIdentity?: string; renewTime?: string } };
  return client.get<Lease>(pathOf(LEASE, namespace, LEASE_NAME)).then(
    (lease) => ({ holder: lease?.spec?.holderIdentity || null, renewedAt: lease?.spec?.renewTime ?? null }),
    () => null,
  );
}

/** The rest of the report tells what a running controller would be doing. */
function absence(lease: LeaseStatus | null): string {
  if (!lease) return '';
  if (lease.holder === null) return 'No controller is running, so nothing is ordered or released.';
  const ageMs = Date.now() - Date.parse(lease.renewedAt ?? '');
  return ageMs > STALE_LEASE_MS
    ? `The controller seems to be down: its Lease was renewed ${formatDuration(ageMs)} ago.`
    : '';
}

function poolSection({ name, provider, state, maxAddresses, monthlyCost, usage, blocks }: PoolStatus): string {
  const facts = [
    provider !== null && `provider ${provider}`,
    state !== 'managed' && paint('yellow', state),
    monthlyCost !== null && `${monthlyCost.toFixed(2)} a month`,
  ];
  const bars = usage.map(({ family, capacity, used, ordered }) => {
    const filled = capacity === 0 ? 0 : Math.min(BAR_WIDTH, Math.ceil((used / capacity) * BAR_WIDTH));
    const bar = paint(used >= capacity ? 'yellow' : 'green', '█'.repeat(filled)) + '░'.repeat(BAR_WIDTH - filled);
    const cap = maxAddresses === null ? '' : `, ${ordered} ordered of at most ${maxAddresses}`;
    return `${family} ${bar} ${used} of ${capacity >= PLENTY ? 'over 10^12' : capacity} used${cap}`;
  });
  const body =
    blocks.length > 0
      ? table(['BLOCK', 'ORIGIN', 'STATE', 'RELEASE', 'HOLDERS'], blocks.map(blockRow))
      : 'No blocks yet.';
  const lines = [...bars, ...body.split('\n')].map((line) => `  ${line}`);
  return [`${paint('bold', `Pool ${name}`)} (${facts.filter(Boolean).join(', ')})`, ...lines].join('\n');
}

function blockRow({ id, cidr, origin, state, holders, releaseAt }: BlockStatus): string[] {
  const names = [...new Set(holders.map(({ service }) => service))];
  const more = names.length > HOLDERS_SHOWN ? ` and ${names.length - HOLDERS_SHOWN} more` : '';
  const leftMs = releaseAt === null ? undefined : Date.parse(releaseAt) - Date.now();
  const release = leftMs === undefined ? '-' : leftMs < 1000 ? 'due' : `in ${formatDuration(leftMs)}`;
  return [cidr ?? id ?? '-', origin, state, release, names.slice(0, HOLDERS_SHOWN).join(', ') + more || '-'];
}
