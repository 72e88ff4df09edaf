// `poolsync usage`: prints which Service holds which address, and what it costs.
import { setUp } from '../commands/inspection.ts';
import { ledgerFaultIn, readCluster } from '../commands/status/status.ts';
import { type UsageReport, usageReport, type UsageRow, type UsageTotal } from '../commands/usage.ts';
import { describeHold } from './held-back.ts';
import type { UsageOptions } from './options.ts';
import { money, print, table } from './output.ts';

const COLUMNS = ['namespace', 'service', 'address', 'pool', 'block', 'provider', 'addresses', 'monthlyCost'] as const;
const SPARE = '(spare)';

export async function usage({ output, namespace, ...options }: UsageOptions): Promise<number> {
  const assessment = await readCluster(setUp(options));
  const fault = ledgerFaultIn(assessment);
  // Without the ledger every cost would be missing, and a bill that is too low is worse than none.
  if (fault !== undefined) throw new Error(fault);
  const report = usageReport(assessment, namespace);
  if (output === 'csv') process.stdout.write(csv([[...COLUMNS, 'heldBack', 'until'], ...report.rows.map(cellsOf)]));
  else print({ output }, report, tables);
  return 0;
}

function cellsOf(row: UsageRow): Cell[] {
  return [...COLUMNS.map((key) => row[key]), row.heldBack?.use ?? null, row.heldBack?.until ?? null];
}

function tables({ rows, namespaces, spare, total }: UsageReport): string[] {
  if (rows.length === 0) return ['No address is held or spare.'];
  const totalRow = (name: string, { addresses, monthlyCost }: UsageTotal): string[] => [
    name,
    String(addresses),
    money(monthlyCost),
  ];
  return [
    table(
      ['NAMESPACE', 'SERVICE', 'ADDRESS', 'POOL', 'BLOCK', 'MONTHLY'],
      rows.map(({ namespace, service, address, pool, block, addresses, heldBack, monthlyCost }) => [
        namespace ?? SPARE,
        heldBack ? `${String(service)} (${describeHold(heldBack.use, heldBack.until)})` : (service ?? '-'),
        address === null ? `${addresses} unused` : addresses < 1 ? `${address} (shared)` : address,
        pool ?? '-',
        block ?? '-',
        money(monthlyCost),
      ]),
    ),
    table(
      ['NAMESPACE', 'ADDRESSES', 'MONTHLY'],
      [
        ...namespaces.map((each) => totalRow(each.namespace, each)),
        ...(spare.addresses > 0 ? [totalRow(SPARE, spare)] : []),
        totalRow('(total)', total),
      ],
    ),
  ];
}

type Cell = string | number | null;

/** What a spreadsheet would run as a formula, or turn into a number or a date, such as the namespace `007`. */
const NOT_TAKEN_AS_TEXT = /^\s*[=+\-@]|^[\t\r\n]|^\d[\d-]*$|^\d+e-?\d+$/i;

/** Safe to open in a spreadsheet. */
export function csv(rows: readonly (readonly Cell[])[]): string {
  return rows.map((cells) => `${cells.map(formatCell).join(',')}\n`).join('');
}

function formatCell(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = NOT_TAKEN_AS_TEXT.test(cell) ? `'${cell}` : cell;
  // Where the comma is the decimal sign, spreadsheets split at semicolons.
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
