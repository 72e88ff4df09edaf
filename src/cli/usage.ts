// `poolsync usage`: prints which Service holds which address, and what it costs.
import { setUp } from '../commands/inspection.ts';
import { readCluster } from '../commands/status/status.ts';
import { type UsageReport, usageReport, type UsageTotal } from '../commands/usage.ts';
import { csv } from './csv.ts';
import type { UsageOptions } from './options.ts';
import { print, table } from './output.ts';

const COLUMNS = ['namespace', 'service', 'address', 'pool', 'block', 'provider', 'addresses', 'monthlyCost'] as const;
const SPARE = '(spare)';

export async function usage({ output, namespace, ...options }: UsageOptions): Promise<number> {
  const { assessment, failure } = await readCluster(setUp(options));
  // Without the ledger every cost would be missing, and a bill that is too low is worse than none.
  if (failure !== undefined) throw new Error(failure);
  const report = usageReport(assessment, namespace);
  if (output === 'csv')
    process.stdout.write(csv([COLUMNS, ...report.rows.map((row) => COLUMNS.map((key) => row[key]))]));
  else print({ output }, report, tables);
  return 0;
}

function tables({ rows, namespaces, spare, total }: UsageReport): string[] {
  if (rows.length === 0) return ['No address is held or spare.'];
  const money = (cost: number | null): string => cost?.toFixed(2) ?? '-';
  const totalRow = (name: string, { addresses, monthlyCost }: UsageTotal): string[] => [
    name,
    String(addresses),
    money(monthlyCost),
  ];
  return [
    table(
      ['NAMESPACE', 'SERVICE', 'ADDRESS', 'POOL', 'BLOCK', 'MONTHLY'],
      rows.map(({ namespace, service, address, pool, block, addresses, monthlyCost }) => [
        namespace ?? SPARE,
        service ?? '-',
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
