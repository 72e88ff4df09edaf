// Minimal CRDs of our own, or MetalLB's when METALLB_CRDS names a folder of them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Api, Json } from './api.ts';
import { installCrds } from './crds.ts';

const object = (properties: Json = {}, required?: string[]) => ({
  type: 'object',
  'x-kubernetes-preserve-unknown-fields': true,
  properties,
  required,
});
const strings = { type: 'array', items: { type: 'string' } };

function crd(kind: string, plural: string, spec = object(), versions = ['v1beta1']) {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.metallb.io` },
    spec: {
      group: 'metallb.io',
      scope: 'Namespaced',
      names: { kind, plural },
      versions: versions.map((name) => ({
        name,
        served: true,
        storage: name === versions.at(-1),
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', properties: { spec, status: object() } } },
      })),
    },
  };
}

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

function readCrds(folder: string) {
  const crds = readdirSync(folder)
    .filter((name) => /\.ya?ml$/.test(name))
    .flatMap((name) => parseAllDocuments(readFileSync(join(folder, name), 'utf8')).map((each) => each.toJS()))
    .filter((each) => each?.kind === 'CustomResourceDefinition');
  if (crds.length === 0) throw new Error(`METALLB_CRDS (${folder}) holds no CustomResourceDefinition`);
  return crds;
}

export function installMetalLbCrds(api: Api) {
  const { METALLB_CRDS } = process.env;
  return installCrds(api, METALLB_CRDS ? readCrds(METALLB_CRDS) : minimalCrds);
}
