// Checks for what competes with poolsync under any target: other load balancers, GitOps tools, and the addresses
// that the cluster itself uses.
import type { Address } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Config } from '../../config/config.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { failed, failedBy, type Finding, ok, orElse, skipped, warning } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Workload } from '../../kube/workloads.ts';
import { cpemReservations, runningCpem } from '../../providers/equinix-metal/cpem.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { type Inspection, ledgerOf } from '../inspection.ts';
import { clusterAddressFindings, offeredUses, type Places, placesOf, readUses } from './cluster-addresses.ts';
import { apiServerAddresses, Unavailable, workloads } from './probes.ts';

export async function checkConflicts(
  client: KubeClient,
  config: Config,
  workers: readonly ProviderWorker[],
  inspection: Inspection | undefined,
): Promise<Finding[]> {
  const [deployments, daemonSets, server, uses] = await Promise.all([
    workloads(client, 'Deployment', 'kube-system'),
    workloads(client, 'DaemonSet', 'kube-system'),
    apiServerAddresses(client),
    readUses(client),
  ]);
  const observation = inspection && config.target.observe(inspection.cache);
  // Like every cloud controller, CPEM leaves Services with a class alone.
  const hasClass = config.target.settings.loadBalancerClass !== undefined;
  const cpem = (hasClass ? [] : [deployments, daemonSets]).flatMap((some) =>
    some instanceof Unavailable ? skipped('cpem', some) : runningCpem(some),
  );
  if (inspection && observation) {
    const recorded = new Set(ledgerOf(inspection).flatMap(({ blocks }) => blocks.map(({ id }) => id)));
    const blocks = new Map(workers.flatMap(({ observed }) => [...observed]));
    const others = [...blocks].flatMap(([id, { block }]) => (block && !recorded.has(id) ? block : []));
    const mentioned = RangeSet.of(observation.services.flatMap((service) => service.mentioned));
    cpem.push(...cpemReservations(others, inspection.scope.identity.id, mentioned));
  }
  const places = placesOf(config, observation, inspection?.scope.identity.families ?? []);
  const address = apiServerAddress(server.addresses, places);
  return [
    ...orElse(cpem, 'cpem', 'Nothing of CPEM was found.'),
    hasClass ? ok('servicelb', "k3s's ServiceLB leaves Services with a class alone.") : serviceLb(daemonSets),
    ...(server.gap && address[0]?.status === 'ok' ? [skipped('api-server-address', server.gap)] : address),
    ...clusterAddressFindings(uses, places),
  ];
}

/** `daemonSets` are those of kube-system, where k3s keeps one for each Service that it serves. */
function serviceLb(daemonSets: readonly Workload[] | Unavailable): Finding {
  if (daemonSets instanceof Unavailable) return skipped('servicelb', daemonSets);
  const rival = daemonSets.find(({ name }) => name.startsWith('svclb-'));
  if (!rival) return ok('servicelb', "No DaemonSet of k3s's ServiceLB runs.");
  const message = `k3s's ServiceLB runs (DaemonSet kube-system/${rival.name}), and overwrites Services' addresses with the nodes'.`;
  return failed('servicelb', message, 'Start every k3s server with --disable=servicelb.');
}

export function apiServerAddress(addresses: readonly Address[], places: Places): Finding[] {
  const check = 'api-server-address';
  // If a Service already holds the address, the API server is exposed through that Service, which is no conflict.
  const unheld = addresses.filter(
    (address) => !places.observation?.services.some(({ held }) => held.includes(address)),
  );
  const uses = unheld.map((address) => ({ range: single(address), what: "the API server's address" }));
  return orElse(offeredUses(check, uses, places), check, "The API server's address lies in no range or pool.");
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
