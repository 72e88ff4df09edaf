// MetalLB records a Service's address only in its status, where kube-vip's allocator does not look. So after a move from
// MetalLB, each Service is made to ask for the address that it has, before the allocator can give it another.
import { formatAddress } from '../../addresses/address.ts';
import { SERVICE } from '../../kube/cluster.ts';
import type { Change, Step } from '../contract.ts';
import { idOf } from '../service.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';

/** `changes` are those of the ConfigMap. The allocator may act as soon as that is written, so it is written last. */
export function afterHandover(
  services: readonly KubeVipService[],
  poolOf: (service: KubeVipService) => string,
  changes: Change[],
): Change[] {
  const due = services.filter(({ awaitsHandover }) => awaitsHandover);
  if (due.length === 0) return changes;
  const steps = due.map((service) => handoverStep(service, poolOf(service)));
  const [first = { key: 'handover', pools: [], steps: [] }, ...rest] = changes;
  return [{ ...first, steps: [...steps, ...first.steps] }, ...rest];
}

function handoverStep(service: KubeVipService, pool: string): Step {
  const { namespace, name, resourceVersion, inherited = [] } = service;
  const addresses = inherited.map(formatAddress).join();
  const body = { metadata: { resourceVersion, annotations: { [KUBE_VIP_ADDRESSES]: addresses } } };
  return {
    write: { verb: 'merge', kind: SERVICE, namespace, name, body },
    actions: [{ type: 'nudge', pool, subject: idOf(service), reason: `it keeps ${addresses}, which MetalLB gave it` }],
  };
}
