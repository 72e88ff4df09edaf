// Minimal CRDs of our own, or MetalLB's when METALLB_CRDS names a folder of them.
import type { Api } from './api.ts';
import { crdOf, crdsNamedBy, installCrds, object } from './crds.ts';

const strings = { type: 'array', items: { type: 'string' } };

const crd = (kind: string, plural: string, spec = object(), versions = ['v1beta1']) =>
  crdOf({ group: 'metallb.io', scope: 'Namespaced', kind, plural, spec, versions });

const poolSpec = {
  addresses: strings,
  autoAssign: { type: 'boolean', default: true },
  avoidBuggyIPs: { type: 'boolean', default: false },
};
const bgpAdvertisementSpec = {
  ipAddressPools: strings,
  aggregationLength: { type: 'integer', minimum: 1, default: 32 },
  aggregationLengthV6: { type: 'integer', default: 128 },
};
const peerSpec = { myASN: { type: 'integer' }, peerPort: { type: 'integer', maximum: 16384, default: 179 } };

const minimalCrds = [
  crd('IPAddressPool', 'ipaddresspools', object(poolSpec, ['addresses'])),
  crd('L2Advertisement', 'l2advertisements', object({ ipAddressPools: strings, interfaces: strings })),
  crd('BGPAdvertisement', 'bgpadvertisements', object(bgpAdvertisementSpec)),
  crd('BGPPeer', 'bgppeers', object(peerSpec, ['myASN']), ['v1beta1', 'v1beta2']),
  crd('BFDProfile', 'bfdprofiles'),
  crd('Community', 'communities'),
  crd('ConfigurationState', 'configurationstates'),
  crd('ServiceBGPStatus', 'servicebgpstatuses'),
  crd('ServiceL2Status', 'servicel2statuses'),
];

export function installMetalLbCrds(api: Api) {
  return installCrds(api, crdsNamedBy('METALLB_CRDS') ?? minimalCrds);
}
