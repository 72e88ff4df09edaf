// Installs the control plane once for all test files, and says what this run does and does not cover.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { findBinaries } from './binaries.ts';

const OPT_INS = [
  ['MetalLB', 'METALLB_CONTROLLER', 'stand-in, no webhook'],
  ['kube-vip-cloud-provider', 'KUBE_VIP_CLOUD_PROVIDER', 'stand-in'],
  ["Cilium's LB-IPAM", 'CILIUM_LB_IPAM', 'stand-in'],
  ["MetalLB's CRDs", 'METALLB_CRDS', 'minimal ones of our own'],
  ["Cilium's CRDs", 'CILIUM_CRDS', 'minimal ones of our own'],
  ["Equinix Metal's API description", 'EQUINIX_METAL_SPEC', 'check is off'],
  ["phoenixNAP's API description", 'PHOENIXNAP_SPEC', 'check is off'],
  ["Hetzner Cloud's API description", 'HETZNER_CLOUD_SPEC', 'check is off'],
] as const;

export default async function setup() {
  const { apiServer, dir } = await findBinaries();
  // Spares each test file the search for the latest version.
  process.env.KUBEBUILDER_ASSETS = dir;
  const rows = [['kube-apiserver and etcd', `real (${execFileSync(apiServer, ['--version']).toString().trim()})`]];
  for (const [part, variable, otherwise] of OPT_INS) {
    const path = process.env[variable];
    if (path && !existsSync(path)) throw new Error(`${variable} names ${path}, which does not exist`);
    rows.push([part, path ? `real (${path})` : `${otherwise} (set ${variable})`]);
  }
  rows.push(['Provider APIs', 'simulators on loopback']);
  rows.push(['Opt-in suites', 'run apart: NetBox, Kea, traffic, safeguards (docs/contributing.md)']);
  console.log(rows.map(([part, state]) => `${part!.padEnd(33)}${state}\n`).join(''));
}
