// `poolsync status`: prints each pool's blocks and use, and why any Service waits.
import { describeController } from '../commands/assessment/controller.ts';
import { setUp } from '../commands/inspection.ts';
import type { BlockStatus, PoolStatus } from '../commands/status/report.ts';
import { ledgerFaultIn, readCluster, statusOf } from '../commands/status/status.ts';
import { formatDuration } from '../core/durations.ts';
import { PLENTY } from '../targets/entry-list.ts';
import { heldBackSection } from './held-back.ts';
import type { ReportOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';
import { problemSections } from './problems.ts';

const BAR_WIDTH = 20;
const HOLDERS_SHOWN = 4;

export async function status(options: ReportOptions): Promise<number> {
  const setup = setUp(options);
  const assessment = await readCluster(setup);
  const report = statusOf(assessment);
  const noPools = `No pool is declared or annotated, going by ${setup.source.origin}.`;
  print(options, report, ({ pools, providers, waiting }) => [
    describeController(report, Date.now()),
    pools.some(({ state }) => state !== 'unmanaged') ? '' : noPools,
    ...pools.map(poolSection),
    heldBackSection(report.heldBack),
    providers
      .map(
        ({ name, family, left, total }) =>
          `Provider ${name}: ${count(left)} of ${count(total)} ${family} addresses left`,
      )
      .join('\n'),
    waiting.length > 0 ? '' : 'No Service is waiting.',
    ...problemSections(report),
  ]);
  const fault = ledgerFaultIn(assessment);
  if (fault === undefined) return 0;
  remark(fault);
  return 1;
}

function count(addresses: number): string {
  return addresses >= PLENTY ? 'over 10^12' : String(addresses);
}

function poolSection({ name, provider, state, maxAddresses, monthlyCost, usage, blocks }: PoolStatus): string {
  const facts = [
    provider !== null && `provider ${provider}`,
    state === 'unmanaged' ? 'not managed' : state !== 'managed' && paint('yellow', state),
    state === 'managed' && provider === null && 'no provider',
    monthlyCost !== null && `${monthlyCost.toFixed(2)} a month`,
  ];
  const bars = usage.map(({ family, capacity, used, ordered }) => {
    const filled = capacity === 0 ? 0 : Math.min(BAR_WIDTH, Math.ceil((used / capacity) * BAR_WIDTH));
    const bar = paint(used >= capacity ? 'yellow' : 'green', '█'.repeat(filled)) + '░'.repeat(BAR_WIDTH - filled);
    const cap = maxAddresses === null ? '' : `, ${ordered} ordered of at most ${maxAddresses}`;
    return `${family} ${bar} ${used} of ${count(capacity)} used${cap}`;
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
  // The holders of a draining block are what its release waits for.
  const shown = state === 'draining' ? names.length : HOLDERS_SHOWN;
  const more = names.length > shown ? ` and ${names.length - shown} more` : '';
  const leftMs = releaseAt === null ? undefined : Date.parse(releaseAt) - Date.now();
  const release = leftMs === undefined ? '-' : leftMs < 1000 ? 'due' : `in ${formatDuration(leftMs)}`;
  return [cidr ?? id ?? '-', origin, state, release, names.slice(0, shown).join(', ') + more || '-'];
}
