// The tables of waiting Services and of problems, which `plan` and `status` both print.
import type { ProblemReport } from '../commands/problems.ts';
import { paint, table } from './output.ts';

export function problemSections({ waiting, problems }: ProblemReport): string[] {
  const section = (header: string[], rows: string[][]): string => (rows.length > 0 ? table(header, rows) : '');
  return [
    section(
      ['WAITING', 'CAUSE', 'WHY'],
      waiting.map(({ service, cause, message }) => [service, paint('yellow', cause), message]),
    ),
    section(
      ['PROBLEM WITH', 'CAUSE', 'WHY'],
      problems.map(({ object, cause, message }) => [object, paint('red', cause), message]),
    ),
  ];
}
