// Traps that do not depend on the target: rival load balancers and tools, and addresses that are not free to take.
import { type Address, formatAddress } from '../../addresses/address.ts';
import { contains } from '../../addresses/range.ts';
import type { Config } from '../../config/config.ts';
import type { Observation } from '../../targets/contract.ts';
import type { Workload } from '../../kube/workloads.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { failed, type Finding, ok, orElse, splitCause, warning } from '../../core/finding.ts';

/** `daemonSets` are those of kube-system, where k3s keeps one for each Service that it serves. */
export function serviceLb(daemonSets: readonly Workload[]): Finding {
  const rival = daemonSets.find(({ name }) => name.startsWith('svclb-'));
  if (!rival) return ok('servicelb', "No DaemonSet of k3s's ServiceLB runs.");
  const message = `k3s's ServiceLB runs (DaemonSet kube-system/${rival.name}), and overwrites Services' addresses with the nodes'.`;
  return failed('servicelb', message, 'Start every k3s server with --disable=servicelb.');
}

export function apiServerAddress(
  addresses: readonly Address[],
  { providers }: Config,
  observation: Observation | undefined,
): Finding[] {
  const check = 'api-server-address';
  // A Service that has it is how the API server is exposed.
  const unheld = addresses.filter((address) => !observation?.services.some(({ held }) => held.includes(address)));
  const findings = [...new Set(unheld)].flatMap((address) => {
    const text = formatAddress(address);
    const message = (place: string): string =>
      `The API server's address ${text} lies in ${place}, so a Service may be given it.`;
    const pools = (observation?.listings ?? []).filter(({ range }) => contains(range, address));
    const ranges = [...providers].filter(([, { offer }]) => offer.space.has(address));
    return [
      // A provider with an API may have the address on record, and then stays clear of it.
      ...ranges.map(([name, { api }]) =>
        (api ? warning : failed)(
          check,
          message(`the ranges of provider ${name}`),
          `Add ${text} to providers.${name}.exclude.`,
        ),
      ),
      ...pools.map(({ pool }) =>
        failed(
          check,
          message(`pool ${pool}`),
          'Take it out of that pool; for a block of ours, exclude it and run `poolsync blocks release`.',
        ),
      ),
    ];
  });
  return orElse(findings, check, "The API server's address lies in no range or pool.");
}

export function gitOps({ policies, observation }: CheckContext): Finding[] {
  const findings = policies.managed.flatMap(({ name, lockedBy }) => {
    const { gitOpsTool, ref } = observation.pool(name);
    if (lockedBy) return failed('gitops', ...splitCause(lockedBy));
    if (gitOpsTool === undefined) return [];
    const message = `${gitOpsTool} manages the ${ref.kind} of pool ${name}, and may reset the addresses that poolsync writes.`;
    return warning(
      'gitops',
      message,
      'Make sure that it ignores those addresses, or take the object out of its hands.',
    );
  });
  return orElse(findings, 'gitops', 'No GitOps tool manages a pool that poolsync writes to.');
}
