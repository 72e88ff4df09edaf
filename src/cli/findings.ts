// The waiting Services and problems of a plan, as `plan` and `status` show them.
import type { Plan } from '../plan/plan.ts';
import type { Notice } from '../targets/contract.ts';
import { idOf } from '../targets/service.ts';
import { paint, table } from './output.ts';

export interface Findings {
  readonly waiting: { service: string; cause: string; message: string }[];
  readonly problems: { object: string; cause: string; message: string }[];
}

export function findingsOf({ waiting, conditions }: Plan): Findings {
  return {
    waiting: waiting
      .map(({ service, reason, message }) => ({ service: idOf(service), cause: reason, message }))
      .sort((a, b) => a.service.localeCompare(b.service, 'en', { numeric: true })),
    problems: conditions.map(problemOf),
  };
}

export function problemOf({ scope, reason, message }: Notice): Findings['problems'][number] {
  return { object: `${scope.kind} ${scope.namespace}/${scope.name}`, cause: reason, message };
}

export function findingSections({ waiting, problems }: Findings): string[] {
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
