// The addresses that the cluster itself uses: those of its Nodes, its API server and kube-vip's control-plane VIP.
import type { V1EndpointSlice, V1Pod } from '@kubernetes/client-node';
import { type Address, parseAddress } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { gather, perObject } from '../core/collections.ts';
import { type ClusterView, ENDPOINT_SLICE, type Resource } from '../kube/cluster.ts';
import { type NodeRecord, NODES } from '../kube/nodes.ts';
import { DAEMON_SET, flagOf, isTrue, POD, readWorkload, variableOf, type Workload } from '../kube/workloads.ts';

/** What the kube-vip daemon holds for the API server. It may do that beside any load balancer. */
export function controlPlaneAddresses({ containers }: Pick<Workload, 'containers'>): Address[] {
  return containers.flatMap((container) => {
    const isEnabled = isTrue(variableOf(container, 'cp_enable')) || container.args?.includes('--controlplane');
    if (!isEnabled) return [];
    const given =
      variableOf(container, 'address') ?? variableOf(container, 'vip_address') ?? flagOf(container, 'address');
    return (given ?? '').split(',').flatMap((text) => parseAddress(text.trim()) ?? []);
  });
}

export const API_SERVER: Resource<Address[]> = {
  ...ENDPOINT_SLICE,
  namespace: 'default',
  name: 'kubernetes',
  optionalFor: "keep Services off the API server's address",
  isNeededToRun: true,
  isSlowToChange: true,
  read: ({ endpoints }: Partial<V1EndpointSlice>) =>
    (endpoints ?? []).flatMap(({ addresses = [] }) => addresses.flatMap((text) => parseAddress(text) ?? [])),
};

// Only kube-system is believed: elsewhere, any team could claim addresses with a Pod of its own.
const kubeVip = {
  namespace: 'kube-system',
  optionalFor: "keep Services off kube-vip's control-plane address",
  isNeededToRun: true,
  isSlowToChange: true,
};
const nonEmpty = (addresses: Address[]): Address[] | undefined => (addresses.length > 0 ? addresses : undefined);

const CONTROL_PLANE: readonly Resource<Address[] | undefined>[] = [
  API_SERVER,
  { ...DAEMON_SET, ...kubeVip, read: (object) => nonEmpty(controlPlaneAddresses(readWorkload(object))) },
  // On a cluster made by kubeadm, kube-vip is a static Pod.
  { ...POD, ...kubeVip, read: ({ spec }: V1Pod) => nonEmpty(controlPlaneAddresses(spec ?? { containers: [] })) },
];

export const CLUSTER_ADDRESS_RESOURCES: readonly Resource[] = [NODES, ...CONTROL_PLANE];

const ofNodes = perObject((nodes: readonly NodeRecord[]) => RangeSet.of(gather(nodes, ({ addresses }) => addresses)));

export function clusterAddresses(cluster: ClusterView): RangeSet {
  const controlPlane = CONTROL_PLANE.flatMap((resource) => cluster.records(resource).flatMap((each) => each ?? []));
  return ofNodes(cluster.records(NODES)).with(RangeSet.of(controlPlane).ranges);
}
