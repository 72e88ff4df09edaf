// The flags of each command, as main.ts declares them.
import type { CommonOptions } from '../commands/inspection.ts';
import type { RunOptions } from '../controller/options.ts';

export interface ReportOptions extends CommonOptions {
  readonly output: 'table' | 'json';
}

export interface RunFlags extends CommonOptions, RunOptions {
  readonly logLevel: string;
}

export interface DoctorOptions extends ReportOptions {
  readonly as?: string;
}

export interface ListOptions extends ReportOptions {
  readonly all?: boolean;
  readonly clusterId?: string;
}

export interface ConsentOptions extends ReportOptions {
  readonly yes?: boolean;
}

export interface ReleaseOptions extends ConsentOptions {
  readonly leftover?: boolean;
  readonly clusterId?: string;
  readonly grace?: string;
  readonly stopped?: boolean;
  /** False after `--no-cluster`. */
  readonly cluster: boolean;
}

export interface TakeOverOptions extends ConsentOptions {
  readonly clusterId: string;
  readonly pool: string[];
}
