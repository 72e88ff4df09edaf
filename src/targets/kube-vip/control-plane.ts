// The address that the kube-vip daemon holds for the API server. It may do that beside any load balancer.
import { type Address, parseAddress } from '../../addresses/address.ts';
import { flagOf, variableOf, type Workload } from '../../kube/workloads.ts';

export function controlPlaneAddresses({ containers }: Workload): Address[] {
  return containers.flatMap((container) => {
    const isEnabled =
      /^(1|t|true)$/i.test(variableOf(container, 'cp_enable') ?? '') || container.args?.includes('--controlplane');
    if (!isEnabled) return [];
    const given =
      variableOf(container, 'address') ?? variableOf(container, 'vip_address') ?? flagOf(container, 'address');
    return (given ?? '').split(',').flatMap((text) => parseAddress(text.trim()) ?? []);
  });
}
