// Checks for what competes with poolsync under any target: other load balancers, GitOps tools, and the API server's
// own address.
import { type Address, formatAddress } from '../../addresses/address.ts';
import { contains } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Config } from '../../config/config.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { failed, type Finding, ok, orElse, skipped, warning } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Workload } from '../../kube/workloads.ts';
import { cpemReservations, runningCpem } from '../../providers/equinix-metal/cpem.ts';
import type { CheckContext, Observation } from '../../targets/contract.ts';
import { type Inspection, ledgerOf } from '../inspection.ts';
import { failedBy } from './conditions.ts';
import { apiServerAddresses, Unavailable, workloads } from './probes.ts';

export async function checkConflicts(
  client: KubeClient,
  config: Config,
  workers: readonly ProviderWorker[],
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const [deployments, daemonSets, server] = await Promise.all([
    workloads(client, 'Deployment', 'kube-system'),
    workloads(client, 'DaemonSet', 'kube-system'),
    apiServerAddresses(client),
  ]);
  const observation = inspection && config.target.observe(inspection.cache);
  const cpem = [deployments, daemonSets].flatMap((some) =>
    some instanceof Unavailable ? skipped('cpem', some) : runningCpem(some),
  );
  if (inspection && observation) {
    const recorded = new Set(ledgerOf(inspection).flatMap(({ blocks }) => blocks.map(({ id }) => id)));
    const blocks = new Map(workers.flatMap(({ observed }) => [...observed]));
    const others = [...blocks].flatMap(([id, { block }]) => (block && !recorded.has(id) ? block : []));
    const mentioned = RangeSet.of(observation.services.flatMap((service) => service.mentioned));
    cpem.push(...cpemReservations(others, inspection.scope.identity.id, mentioned));
  }
  const address = apiServerAddress(server.addresses, config, observation);
  return [
    ...orElse(cpem, 'cpem', 'Nothing of CPEM was found.'),
    daemonSets instanceof Unavailable ? skipped('servicelb', daemonSets) : serviceLb(daemonSets),
    ...(server.gap && address[0]?.status === 'ok' ? [skipped('api-server-address', server.gap)] : address),
  ];
}

/** `daemonSets` are those of kube-system, where k3s keeps one for each Service that it serves. */
function serviceLb(daemonSets: readonly Workload[]): Finding {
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
  // If a Service already holds the address, the API server is exposed through that Service, which is no conflict.
  const unheld = addresses.filter((address) => !observation?.services.some(({ held }) => held.includes(address)));
  const findings = [...new Set(unheld)].flatMap((address) => {
    const text = formatAddress(address);
    const message = (place: string): string =>
      `The API server's address ${text} lies in ${place}, so a Service may be given it.`;
    const pools = (observation?.listings ?? []).filter(({ range }) => contains(range, address));
    const ranges = [...providers].filter(([, { offer }]) => offer.space.has(address));
    return [
      // A provider with an API may know that the address is taken, and then never hands it out. So it only warns.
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
    if (lockedBy) return failedBy('gitops', lockedBy);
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
