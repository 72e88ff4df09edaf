// `poolsync validate`: checks config files.
import type { CommonOptions } from '../commands/inspection.ts';
import { validateConfig } from '../commands/validate.ts';
import { ConfigSource } from '../config/source.ts';
import { UsageError } from '../core/errors.ts';
import { connect } from '../kube/client.ts';
import { remark } from './output.ts';

export async function validate({ config, context }: CommonOptions, files: string[]): Promise<number> {
  const locations = files.length > 0 ? files : config ? [config] : [];
  if (locations.length === 0) throw new UsageError('name the config to check: poolsync validate FILE');
  let code = 0;
  for (const location of locations) {
    const { origin, mistakes, warnings } = await validateConfig(new ConfigSource(location, () => connect({ context })));
    for (const line of [...mistakes, ...warnings.map((warning) => `warning: ${warning}`)]) remark(line);
    if (mistakes.length > 0) code = 2;
    else process.stdout.write(`${origin} is valid.\n`);
  }
  return code;
}
