// Checks for what competes with poolsync under any target: other load balancers, GitOps tools, and the addresses
// that the cluster itself uses.
import type { V1Node } from '@kubernetes/client-node';
import type { Address } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import type { Config } from '../../config/config.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { failed, failedBy, type Finding, ok, orElse, skipped, warning } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import { NODES } from '../../kube/nodes.ts';
import { describeWorkload } from '../../kube/workloads.ts';
import { cpemReservations, runningCpem } from '../../providers/equinix-metal/cpem.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { mentionedBy } from '../../targets/service.ts';
import type { Assessment } from '../assessment/assessment.ts';
import { clusterAddressFindings, offeredUses, type Places, placesOf, readUses } from './cluster-addresses.ts';
import { apiServerAddresses, listIfAllowed, Unavailable } from './probes.ts';
import type { Workloads } from './workloads.ts';

export async function checkConflicts(
  client: KubeClient,
  config: Config,
  workers: readonly ProviderWorker[],
  assessment: Assessment | undefined,
  found: Workloads,
  version: string,
): Promise<Finding[]> {
  const [server, uses] = await Promise.all([apiServerAddresses(client), readUses(client)]);
  const observation = assessment?.observation;
  // Like every cloud controller, CPEM leaves Services with a class alone.
  const hasClass = observation
    ? !observation.classes.includes('')
    : config.target.settings.loadBalancerClass !== undefined;
  const gap = found.gaps.find(({ namespace }) => namespace === 'kube-system');
  const cpem = hasClass ? [] : runningCpem(found.workloads);
  if (gap && !hasClass && cpem.length === 0) cpem.push(skipped('cpem', gap));
  if (assessment) {
    const recorded = new Set(assessment.ledger.flatMap(({ blocks }) => blocks.map(({ id }) => id)));
    const blocks = new Map(workers.flatMap(({ observed }) => [...observed]));
    const others = [...blocks].flatMap(([id, { block }]) => (block && !recorded.has(id) ? block : []));
    const mentioned = mentionedBy(assessment.observation.services);
    cpem.push(...cpemReservations(others, assessment.scope.identity.id, mentioned));
  }
  const places = placesOf(config, observation, assessment?.scope.identity.families ?? []);
  const address = apiServerAddress(server.addresses, places);
  return [
    ...orElse(cpem, 'cpem', 'Nothing of CPEM was found.'),
    hasClass
      ? ok('servicelb', "k3s's ServiceLB leaves Services with a class alone.")
      : await serviceLb(client, found, version),
    ...(server.gap && address[0]?.status === 'ok' ? [skipped('api-server-address', server.gap)] : address),
    ...clusterAddressFindings(uses, places),
  ];
}

/** k3s keeps a DaemonSet for each Service that it serves. Before the first, only its servers' flags tell. */
async function serviceLb(client: KubeClient, { workloads, gaps }: Workloads, version: string): Promise<Finding> {
  const check = 'servicelb';
  const fix = 'Start every k3s server with --disable=servicelb.';
  const rival = workloads.find(({ kind, name }) => kind === 'DaemonSet' && name.startsWith('svclb-'));
  if (rival)
    return failed(
      check,
      `k3s's ServiceLB runs (${describeWorkload(rival)}), and overwrites Services' addresses with the nodes'.`,
      fix,
    );
  const gap = gaps.find(({ kind, namespace }) => kind === 'DaemonSet' && namespace === 'kube-system');
  if (gap) return skipped(check, gap);
  if (!version.includes('k3s')) return ok(check, "No DaemonSet of k3s's ServiceLB runs.");
  const servers = await listIfAllowed(client, { ...NODES, read: k3sServerOf });
  if (servers instanceof Unavailable) return skipped(check, servers);
  const serving = servers.find((each) => each?.hasServiceLb);
  if (serving)
    return warning(
      check,
      `The k3s server ${serving.name} does not disable ServiceLB, which would take each new Service.`,
      fix,
    );
  return ok(check, "No DaemonSet of k3s's ServiceLB runs, and no server's flags turn it on.");
}

/** k3s notes the flags of its command line and its config file on the Node. */
export function k3sServerOf({ metadata }: V1Node): { name: string; hasServiceLb: boolean } | undefined {
  const args = metadata?.annotations?.['k3s.io/node-args'];
  if (!args?.startsWith('["server"')) return undefined;
  return { name: metadata?.name ?? '', hasServiceLb: !/--disable(=|",")[^"]*\bservicelb\b/.test(args) };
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
