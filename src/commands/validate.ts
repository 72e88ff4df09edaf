// `poolsync validate`: checks a config as `run` reads it, with no cluster, credential or network.
import type { ConfigSource } from '../config/source.ts';
import { UsageError } from '../core/errors.ts';
import { describeProblem, InvalidInput } from '../schema/validate.ts';

export interface Validation {
  readonly origin: string;
  /** One line each. */
  readonly mistakes: readonly string[];
  readonly warnings: readonly string[];
}

export async function validateConfig(source: ConfigSource): Promise<Validation> {
  const { origin } = source;
  try {
    const config = await source.load();
    source.requireAnyProvider(config);
    return { origin, mistakes: [], warnings: config.warnings };
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    const mistakes =
      error instanceof InvalidInput ? error.problems.map((each) => describeProblem(origin, each)) : [error.message];
    return { origin, mistakes, warnings: [] };
  }
}
