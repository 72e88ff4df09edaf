// Checks that a provider's credential may make the writes that its pools call for.
import type { Config } from '../../config/config.ts';
import { withDefaults } from '../../config/pool.ts';
import { messageOf } from '../../core/errors.ts';
import { failed, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import { resolvePolicies } from '../../plan/policies.ts';
import type { Writes } from '../../providers/contract.ts';
import { providerOf, type ProviderState } from '../../providers/state.ts';
import { type Inspection, ledgerOf, NEVER_ABORTED } from '../inspection.ts';

/** A provider that could not be listed has failed another check already. */
export async function checkRights(
  state: ProviderState,
  config: Config,
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const { name, provider, listing } = state;
  const writes = writesOf(state, config, inspection);
  if (!listing || !writes || !provider.api?.missingRights) return [];
  const check = 'providers';
  try {
    const missing = await provider.api.missingRights(writes, NEVER_ABORTED);
    if (missing.length === 0) return [ok(check, `Provider ${name} lets its credentials ${writes} blocks.`)];
    return missing.map(({ message, fix, isOptional }) =>
      (isOptional ? warning : failed)(
        check,
        `Provider ${name} has a pool that may ${writes} blocks, but ${message}`,
        fix,
      ),
    );
  } catch (error) {
    const message = `Not checked: whether provider ${name} may ${writes} blocks. ${messageOf(error)}`;
    return [skipped(check, { message, fix: 'Let that request through to the provider, and run doctor again.' })];
  }
}

/** Undefined if its pools only adopt, or are paused. Without the cluster, only declared pools are known. */
function writesOf(state: ProviderState, config: Config, inspection: Inspection | undefined): Writes | undefined {
  const ledger = inspection ? ledgerOf(inspection) : [];
  const pools = inspection
    ? resolvePolicies(config, config.target.observe(inspection.cache), ledger).managed
    : config.pools.map((pool) => withDefaults(pool, state.provider.offer));
  const active = pools.filter(({ paused }) => !paused);
  const mayOrder = active.some(
    ({ provider, maxAddresses, retire }) => provider === state.name && maxAddresses > 0 && retire !== true,
  );
  if (mayOrder && state.provider.maxAddresses !== 0) return 'order';
  const releasing = new Set(
    active.filter((pool) => pool.releaseAfter < Infinity || pool.retire).map(({ name }) => name),
  );
  const blocks = ledger.flatMap((record) => (releasing.has(record.name) ? record.blocks : []));
  return blocks.some((block) => block.kind === 'ordered' && providerOf(block, [state])) ? 'release' : undefined;
}
