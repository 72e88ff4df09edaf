// `poolsync run`: runs the controller.
import { setUp } from '../commands/inspection.ts';
import { supervise } from '../controller/supervisor.ts';
import { UsageError } from '../core/errors.ts';
import { createLogger } from '../report/log.ts';
import { choice } from '../schema/values.ts';
import type { RunFlags } from './options.ts';

const LOG_LEVEL = choice('debug', 'info', 'warn', 'error');

export function run(options: RunFlags): Promise<number> {
  const level = LOG_LEVEL.safeParse(options.logLevel || 'info');
  const log = createLogger(level.data ?? 'info');
  if (!level.success) {
    const message = `--log-level or POOLSYNC_LOG_LEVEL ${level.error.issues[0]?.message ?? ''}`;
    // A sidecar must not exit, even on a mistyped level.
    if (!options.sidecar) throw new UsageError(message);
    log.warn(message);
  }
  return supervise({ ...setUp(options, true), options, log });
}
