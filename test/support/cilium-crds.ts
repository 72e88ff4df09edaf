// Minimal CRDs of our own, or Cilium's when CILIUM_CRDS names a folder of them.
import type { Api } from './api.ts';
import { crdOf, crdsNamedBy, installCrds, object } from './crds.ts';

export const CILIUM_POOLS = '/apis/cilium.io/v2/ciliumloadbalancerippools';

const ciliumCrd = (kind: string, plural: string, spec = object(), version = 'v2') =>
  crdOf({ group: 'cilium.io', scope: 'Cluster', kind, plural, spec, versions: [version] });

const text = { type: 'string' };
const poolSpec = {
  blocks: { type: 'array', items: object({ cidr: text, start: text, stop: text }) },
  disabled: { type: 'boolean', default: false },
};

export const installCiliumCrds = (api: Api) =>
  installCrds(
    api,
    crdsNamedBy('CILIUM_CRDS') ?? [
      ciliumCrd('CiliumLoadBalancerIPPool', 'ciliumloadbalancerippools', object(poolSpec)),
      ciliumCrd('CiliumBGPAdvertisement', 'ciliumbgpadvertisements'),
      ciliumCrd('CiliumL2AnnouncementPolicy', 'ciliuml2announcementpolicies', object(), 'v2alpha1'),
    ],
  );
