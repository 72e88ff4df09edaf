// `poolsync validate`: checks configs as `run` reads them, with no cluster, credential or network.
import type { CommonOptions } from '../commands/inspection.ts';
import { sharedReservations } from '../config/reservations.ts';
import { ConfigSource } from '../config/source.ts';
import { UsageError } from '../core/errors.ts';
import { connect } from '../kube/client.ts';
import { describeProblem, InvalidInput } from '../schema/validate.ts';
import { remark } from './output.ts';

export async function validate({ config, kubeconfig, context }: CommonOptions, files: string[]): Promise<number> {
  const locations = files.length > 0 ? files : config ? [config] : [];
  if (locations.length === 0) throw new UsageError('name the config to check: poolsync validate FILE');
  let code = 0;
  for (const location of locations) {
    const source = new ConfigSource(location, () => connect({ kubeconfig, context }));
    try {
      const loaded = await source.load();
      source.requireAnyProvider(loaded);
      for (const [address, services] of sharedReservations(loaded.pools))
        remark(
          `${address} is reserved for ${services.join(' and ')}. \`poolsync plan\` tells whether they can share it.`,
        );
      process.stdout.write(`${source.origin} is valid.\n`);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      if (error instanceof InvalidInput)
        for (const each of error.problems) remark(describeProblem(source.origin, each));
      else remark(error.message);
      code = 2;
    }
  }
  return code;
}
