// npm run test:real -- traffic [vitest's arguments]
// Starts the suite in a new, nameless network namespace. The kernel removes it, with all its links, routes and rules,
// when its last process ends, so the host's network is never touched and a failure leaves nothing behind.
import { spawnSync } from 'node:child_process';
import { existsSync, readlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { findBinaries } from '../support/binaries.ts';

const PROGRAMS = {
  unshare: "Debian's util-linux",
  nsenter: "Debian's util-linux",
  ip: "Debian's iproute2",
  nft: "Debian's nftables",
  bird: "Debian's bird2",
  'kube-proxy': "conda-forge's kubernetes-node",
};
const METALLB_PARTS = ['bad-inputs', 'failover', 'metallb', 'prediction', 'undo'];
const parts = process.argv.slice(2);
const usesKubeVip = parts.length === 0 || parts.some((part) => !METALLB_PARTS.includes(part));
const BINARIES = {
  METALLB_CONTROLLER: "MetalLB's controller",
  METALLB_SPEAKER: "MetalLB's speaker",
  METALLB_CRDS: "the folder of that MetalLB's CRDs",
  ...(usesKubeVip && { KUBE_VIP: "kube-vip's daemon", KUBE_VIP_CLOUD_PROVIDER: "kube-vip's cloud provider" }),
};

const path = [process.env.PATH, '/usr/sbin', '/sbin'].join(delimiter);
const missing = [
  ...(process.getuid?.() === 0 && process.platform === 'linux' ? [] : ['root, on Linux']),
  ...Object.entries(PROGRAMS)
    .filter(([name]) => !path.split(delimiter).some((dir) => existsSync(join(dir, name))))
    .map(([name, origin]) => `${name} on the PATH (${origin})`),
  ...Object.entries(BINARIES)
    .filter(([variable]) => !existsSync(process.env[variable] ?? ''))
    .map(([variable, what]) => `${variable}, set to the path of ${what}`),
];
if (missing.length > 0) {
  console.error(`The traffic suite did not run. It needs:\n${missing.map((each) => `  ${each}`).join('\n')}`);
  process.exit(1);
}

// Inside, there is no network to install from.
const { dir } = await findBinaries();
const vitest = ['vitest', 'run', '--config', join(import.meta.dirname, 'vitest.config.js'), ...parts];
const { status } = spawnSync('unshare', ['--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...vitest], {
  stdio: 'inherit',
  env: { ...process.env, PATH: path, KUBEBUILDER_ASSETS: dir, HOST_NETWORK: readlinkSync('/proc/self/ns/net') },
});
process.exitCode = status ?? 1;
