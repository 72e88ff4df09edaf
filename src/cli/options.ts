// The flags of each command, as main.ts declares them.
import type { ListRequest } from '../commands/blocks/list.ts';
import type { ReleaseRequest } from '../commands/blocks/release.ts';
import type { TakeOverRequest } from '../commands/blocks/take-over.ts';
import type { CommonOptions } from '../commands/inspection.ts';
import type { RunOptions } from '../controller/controller.ts';

export interface ReportOptions extends CommonOptions {
  readonly output: 'table' | 'json';
}

export interface UsageOptions extends CommonOptions {
  readonly output: ReportOptions['output'] | 'csv';
  readonly namespace?: string;
}

export interface RunFlags extends CommonOptions, RunOptions {
  readonly logLevel: string;
}

export interface DoctorOptions extends ReportOptions {
  readonly as?: string;
}

export interface ListOptions extends ReportOptions, ListRequest {}

export interface ConsentOptions extends ReportOptions {
  readonly yes?: boolean;
}

export interface ReleaseOptions extends ConsentOptions, ReleaseRequest {}

export interface TakeOverOptions extends ConsentOptions, TakeOverRequest {}

export interface ProviderCheckOptions extends ConsentOptions {
  readonly wait: string;
}
