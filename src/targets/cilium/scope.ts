// Which Services and families Cilium serves: as the target's settings say, or else as Cilium's own config does.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { FAMILIES, type Family } from '../../addresses/address.ts';
import { CONFIG_MAP, type Resource } from '../../kube/cluster.ts';

export const L2_CLASS = 'io.cilium/l2-announcer';
export const BGP_CLASS = 'io.cilium/bgp-control-plane';

export interface Scope {
  /** The empty one stands for Services that name no class. */
  readonly classes: readonly string[];
  readonly families: readonly Family[];
}

/** Assumed while nothing says otherwise. It errs on the side of not waking Cilium over another load balancer's Services. */
export const WIDEST_SCOPE: Scope = { classes: ['', L2_CLASS, BGP_CLASS], families: FAMILIES };

export function scopeResource(namespace: string): Resource<Scope> {
  return {
    ...CONFIG_MAP,
    namespace,
    name: 'cilium-config',
    optionalFor: 'tell which classes and families Cilium serves',
    read: ({ data = {} }: V1ConfigMap) => ({
      classes: [
        ...((data['default-lb-service-ipam'] ?? 'lbipam') === 'lbipam' ? [''] : []),
        ...(data['enable-l2-announcements'] === 'true' ? [L2_CLASS] : []),
        ...(data['enable-bgp-control-plane'] === 'true' ? [BGP_CLASS] : []),
      ],
      families: FAMILIES.filter((family) => data[`enable-ipv${family}`] !== 'false'),
    }),
  };
}
