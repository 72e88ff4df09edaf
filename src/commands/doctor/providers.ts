// Checks that a provider accepts its credentials and lets them write, and passes on its warnings about the account's limits.
import { RangeSet } from '../../addresses/range-set.ts';
import type { Config } from '../../config/config.ts';
import { withDefaults } from '../../config/pool.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { messageOf } from '../../core/errors.ts';
import { failed, failedBy, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import { NODES } from '../../kube/nodes.ts';
import type { Writes } from '../../providers/contract.ts';
import { providerOf, type ProviderState } from '../../providers/state.ts';
import type { Assessment } from '../assessment/assessment.ts';
import { isWatching } from '../assessment/controller.ts';
import { NEVER_ABORTED } from '../inspection.ts';

/**
 * The worker has already listed its provider. `assessment` is undefined when the cluster could not be read.
 * `isElsewhere`: the config is that of an installed controller, whose credentials the caller need not have.
 */
export async function checkProvider(
  { name, provider, outage, observed }: ProviderWorker,
  assessment: Assessment | undefined,
  isElsewhere: boolean,
): Promise<Finding[]> {
  const check = 'providers';
  if (!provider.api) return [ok(check, `Provider ${name} needs no credentials.`)];
  try {
    provider.api.requireCredentials();
  } catch (error) {
    const message = `Provider ${name}: ${messageOf(error)}`;
    const fix = "Give doctor the credentials that the controller has, or run it in the controller's pod.";
    return [isElsewhere ? skipped(check, { message: `Not checked: ${message}`, fix }) : failed(check, message, fix)];
  }
  if (outage) return [failedBy(check, outage)];

  const addresses = new RangeSet([...observed.values()].flatMap(({ block }) => block?.cidr ?? []));
  const services = assessment?.observation.services ?? [];
  const inUse = new Set(services.flatMap(({ held }) => held.filter((address) => addresses.has(address))));
  const untried = provider.api.missingRights ? '' : ' Only an order can show whether they may write.';
  const listed = ok(check, `Provider ${name} accepts its credentials for a listing.${untried}`);
  const nodes = assessment?.cache.records(NODES).map((node) => node.name);
  try {
    const warnings = (await provider.api.warnings?.(inUse.size, NEVER_ABORTED, nodes)) ?? [];
    return [listed, ...warnings.map(({ message, fix }) => warning(check, `Provider ${name}: ${message}`, fix))];
  } catch (error) {
    const message = `Not checked: the limits of provider ${name}. ${messageOf(error)}`;
    return [listed, skipped(check, { message, fix: 'Run doctor again, with a key that may read them.' })];
  }
}

/** A plug-in in the controller's pod cannot be reached from outside. That is no fault while the controller reaches it. */
export function outOfReach(
  { name, provider, outage }: ProviderWorker,
  assessment: Assessment | undefined,
): Finding[] | undefined {
  if (!provider.isProvisional || !outage || !assessment || !isWatching(assessment.controller)) return undefined;
  const { conditions } = assessment.problems;
  if (conditions.some(({ reason }) => reason === 'ProviderFailing' || reason === 'ProviderCredentials'))
    return undefined;
  const message = `Not checked: provider ${name}, of which the controller reports no fault. From here: ${outage.message}`;
  return [skipped('providers', { message, fix: "Run doctor in the controller's pod, or forward the plug-in's port." })];
}

/** A provider that could not be listed has failed another check already. */
export async function checkRights(
  state: ProviderState,
  config: Config,
  assessment: Assessment | undefined,
): Promise<Finding[]> {
  const { name, provider, listing } = state;
  const writes = writesOf(state, config, assessment);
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
function writesOf(state: ProviderState, config: Config, assessment: Assessment | undefined): Writes | undefined {
  const ledger = assessment?.ledger ?? [];
  const pools = assessment?.policies.managed ?? config.pools.map((pool) => withDefaults(pool, state.provider.offer));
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
