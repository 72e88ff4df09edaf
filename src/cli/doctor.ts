// `poolsync doctor`: prints each check's findings, with their fixes.
import { diagnose } from '../commands/doctor/doctor.ts';
import { parseServiceAccount } from '../commands/doctor/permissions.ts';
import { setUp } from '../commands/inspection.ts';
import type { DoctorOptions } from './options.ts';
import { paint, print, table } from './output.ts';

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const;

export async function doctor(options: DoctorOptions): Promise<number> {
  const account = options.as === undefined ? undefined : parseServiceAccount(options.as);
  const { checks, summary } = await diagnose(setUp(options), account);
  const rows = checks.flatMap(({ check, status, message, fix }) => [
    [paint(COLOURS[status], status), check, message],
    ...(fix === null ? [] : [['', '', `${paint('bold', 'Fix:')} ${fix}`]]),
  ]);
  print(options, { checks, summary }, () => [
    table(['RESULT', 'CHECK', 'FINDING'], rows),
    `${summary.ok} ok, ${summary.warning} to look at, ${summary.failed} failed, ${summary.skipped} skipped.`,
  ]);
  return summary.failed > 0 ? 1 : 0;
}
