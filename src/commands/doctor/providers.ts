// Checks that a provider accepts its credentials, and passes on its warnings about the account's limits.
import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { messageOf } from '../../core/errors.ts';
import { failed, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import { type Inspection, NEVER_ABORTED } from '../inspection.ts';
import { failedBy } from './conditions.ts';

/** The worker has already listed its provider. `inspection` is undefined when the cluster could not be read. */
export async function checkProvider(
  { name, provider, outage, observed }: ProviderWorker,
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const check = 'providers';
  if (!provider.api) return [ok(check, `Provider ${name} needs no credentials.`)];
  try {
    provider.api.requireCredentials();
  } catch (error) {
    return [
      failed(
        check,
        `Provider ${name}: ${messageOf(error)}`,
        "Give doctor the credentials that the controller has, or run it in the controller's pod.",
      ),
    ];
  }
  if (outage) return [failedBy(check, outage)];

  const addresses = new RangeSet([...observed.values()].flatMap(({ block }) => block?.cidr ?? []));
  const services = inspection?.scope.config.target.observe(inspection.cache).services ?? [];
  const inUse = new Set(services.flatMap(({ held }) => held.filter((address) => addresses.has(address))));
  const listed = ok(check, `Provider ${name} accepts its credentials for a listing.`);
  try {
    const warnings = (await provider.api.warnings?.(inUse.size, NEVER_ABORTED)) ?? [];
    return [listed, ...warnings.map(({ message, fix }) => warning(check, `Provider ${name}: ${message}`, fix))];
  } catch (error) {
    const message = `Not checked: the limits of provider ${name}. ${messageOf(error)}`;
    return [listed, skipped(check, { message, fix: 'Run doctor again, with a key that may read them.' })];
  }
}
