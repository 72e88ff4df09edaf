// Draws an area: a cell for each address, and then who has them. Colour only repeats what the signs say.
import { formatAddress } from '../../addresses/address.ts';
import { blockAround, formatSpan, type Range, sizeOf } from '../../addresses/range.ts';
import { firstReaching, RangeSet } from '../../addresses/range-set.ts';
import { describeRanges } from '../../targets/entry-list.ts';
import { type Area, type Run, type Use, USES } from './runs.ts';

const SIGNS: Record<Use, string> = {
  held: '#',
  cluster: 'C',
  excluded: 'x',
  reserved: 'R',
  kept: 'K',
  remembered: 'm',
  free: 'o',
  unclaimed: '.',
};

const ROW = 32n;
const GROUP = 8n;
/** An area of up to this many addresses is drawn in full. */
const SMALL = 256n;
const MOST_ROWS = 16;
const MOST_LINES_OF_NAMES = 16;

export interface Canvas {
  readonly width: number;
  paint(use: Use, sign: string): string;
}

export function drawArea({ kind, name, runs }: Area, canvas: Canvas): string {
  const all = new RangeSet(runs);
  const rows = rowsOf(runs, all.size > SMALL, canvas);
  const labelWidth = Math.max(...rows.map(([label]) => label.length));
  const lines = [...rows.map(([label, text]) => `${label.padEnd(labelWidth)}  ${text}`), legend(runs, canvas)];
  const names = namesIn(runs, canvas.width - 2);
  const body = [...lines, ...(names.length > 0 ? ['', ...names] : [])].map((line) => `  ${line}`.trimEnd());
  return [`${kind === 'pool' ? 'Pool' : 'Provider'} ${name}: ${describeRanges(all.ranges)}`, ...body].join('\n');
}

/** Jumps from run to run, so a /64 takes no longer than a /24. */
function rowsOf(runs: readonly Run[], isLarge: boolean, canvas: Canvas): [label: string, text: string][] {
  const stretches = USES.flatMap((use) =>
    new RangeSet(runs.filter((run) => run.use === use)).ranges.map((range): Run => ({ ...range, use })),
  ).sort((a, b) => (a.first < b.first ? -1 : 1));
  const rows: [string, string][] = [];
  let next = 0n;
  for (let run = stretches[0]; run; run = stretches[firstReaching(stretches, next)]) {
    const row = blockAround(run.first > next ? run.first : next, ROW);
    const label = formatAddress(row.first);
    if (rows.length >= MOST_ROWS) {
      const rest = stretches.filter(({ last }) => last >= row.first);
      const cut = rest.map((each) => ({ ...each, first: each.first > row.first ? each.first : row.first }));
      return [...rows, [label, `and on: ${counts(cut, (use) => use)}`]];
    }
    const wholeRows = run.first <= row.first ? (run.last + 1n - row.first) / ROW : 0n;
    if (isLarge && wholeRows > 1n) {
      next = row.first + wholeRows * ROW;
      rows.push([label, `to ${formatAddress(next - 1n)}: ${amount(wholeRows * ROW)} ${run.use}`]);
    } else {
      next = row.last + 1n;
      rows.push([label, cellsOf(row, stretches, canvas)]);
    }
  }
  // A lone row has nothing to line up with.
  const [only, second] = rows;
  return only && !second && runs[0] ? [[formatAddress(runs[0].first), only[1].trim()]] : rows;
}

function cellsOf({ first, last }: Range, runs: readonly Run[], canvas: Canvas): string {
  let cells = '';
  for (let address = first; address <= last; address++) {
    const run = runs[firstReaching(runs, address)];
    if (address > first && (address - first) % GROUP === 0n) cells += ' ';
    cells += run && run.first <= address ? canvas.paint(run.use, SIGNS[run.use]) : ' ';
  }
  return cells;
}

function legend(runs: readonly Run[], canvas: Canvas): string {
  return counts(runs, (use) => `${use} (${canvas.paint(use, SIGNS[use])})`);
}

function counts(runs: readonly Run[], nameOf: (use: Use) => string): string {
  return USES.flatMap((use) => {
    const count = runs.reduce((sum, run) => (run.use === use ? sum + sizeOf(run) : sum), 0n);
    return count > 0n ? `${amount(count)} ${nameOf(use)}` : [];
  }).join(', ');
}

function amount(count: bigint): string {
  return count < 10n ** 12n ? count.toLocaleString('en-US') : `about 2^${Math.round(Math.log2(Number(count)))}`;
}

/** In as many columns as fit, read downwards. */
function namesIn(runs: readonly Run[], width: number): string[] {
  const named = runs.filter(({ services }) => services);
  const labels = named.map((run) => (run.first === run.last ? formatAddress(run.first) : formatSpan(run)));
  const labelWidth = labels.reduce((most, { length }) => Math.max(most, length), 0);
  const items = named.map(({ use, services = [] }, index) => {
    const who = services.slice(0, 3).join(', ') + (services.length > 3 ? ` and ${services.length - 3} more` : '');
    return `${(labels[index] ?? '').padEnd(labelWidth)}  ${who}${use === 'held' ? '' : ` (${use})`}`;
  });
  const columnWidth = items.reduce((most, { length }) => Math.max(most, length), 0) + 3;
  const columns = items.length > 8 ? Math.max(1, Math.floor((width + 3) / columnWidth)) : 1;
  const shown = items.slice(0, columns * MOST_LINES_OF_NAMES);
  const height = Math.ceil(shown.length / columns);
  const lines = Array.from({ length: height }, (_, line) =>
    shown.flatMap((item, index) => (index % height === line ? item.padEnd(columnWidth) : [])).join(''),
  );
  const more = items.length - shown.length;
  return more > 0 ? [...lines, `and ${more} more, which \`-o json\` and \`poolsync usage\` list`] : lines;
}
