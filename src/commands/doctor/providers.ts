// Checks that a provider accepts its credentials, and passes on its warnings about the account's limits.
import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { messageOf } from '../../core/errors.ts';
import { failed, failedBy, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import { NODES } from '../../kube/nodes.ts';
import type { Assessment } from '../assessment/assessment.ts';
import { isWatching } from '../assessment/controller.ts';
import { type Inspection, NEVER_ABORTED } from '../inspection.ts';

/**
 * The worker has already listed its provider. `inspection` is undefined when the cluster could not be read.
 * `isElsewhere`: the config is that of an installed controller, whose credentials the caller need not have.
 */
export async function checkProvider(
  { name, provider, outage, observed }: ProviderWorker,
  inspection: Inspection | undefined,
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
  const services = inspection?.scope.config.target.observe(inspection.cache).services ?? [];
  const inUse = new Set(services.flatMap(({ held }) => held.filter((address) => addresses.has(address))));
  const untried = provider.api.missingRights ? '' : ' Only an order can show whether they may write.';
  const listed = ok(check, `Provider ${name} accepts its credentials for a listing.${untried}`);
  const nodes = inspection?.cache.records(NODES).map((node) => node.name);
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
