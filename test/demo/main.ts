// `npm run demo`: the built poolsync at work on a throwaway control plane.
import { Command, Option } from 'commander';
import { constants } from 'node:os';
import { type Cluster, startCluster } from '../support/cluster.ts';
import { type EquinixMetalSimulator, startEquinixMetal } from '../support/providers/equinix-metal.ts';
import { configFor, play } from './story.ts';

const ALLOCATORS = {
  metallb: "MetalLB's controller",
  'kube-vip': 'kube-vip-cloud-provider',
  cilium: "Cilium's LB-IPAM",
};

const { target, keep } = new Command('npm run demo --')
  .addOption(new Option('--target <type>', 'the load balancer').choices(Object.keys(ALLOCATORS)).default('metallb'))
  .option('--keep', 'leave everything running until Ctrl-C')
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts();

let cluster: Cluster | undefined;
let metal: EquinixMetalSimulator | undefined;
let isEnding = false;

/** Whatever is still starting is ended by the guards in test/support/processes.ts. */
async function end(code: number) {
  if (isEnding) return;
  isEnding = true;
  await Promise.allSettled([cluster?.stop(), metal?.stop()]);
  process.exit(code);
}

for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => end(128 + constants.signals[signal]));
process.stdout.on('error', () => end(1));

async function introduce({ api, allocator }: Cluster) {
  const real = [`kube-apiserver ${(await api.get('/version')).gitVersion}`, 'etcd', 'kubectl', 'poolsync'];
  const standIns = ["Equinix Metal's API"];
  (allocator.real ? real : standIns).unshift(ALLOCATORS[target]);
  console.log(`Real:      ${real.join(', ')}`);
  console.log(`Stand-ins: ${standIns.join(', ')}. There are no nodes, so no traffic flows.`);
}

try {
  metal = await startEquinixMetal();
  cluster = await startCluster({ target });
  await introduce(cluster);
  const config = configFor(target, metal);
  const poolsync = await cluster.poolsync(config, { env: metal.env });
  await play(cluster, config, metal).catch((error) => {
    throw new Error(`${error.message}\npoolsync's log:\n${poolsync.output()}`);
  });
  if (keep) {
    console.log(`
Everything keeps running until Ctrl-C. In another terminal:

  export KUBECONFIG=${cluster.kubeconfig}
  alias kubectl=${cluster.kubectl}
  kubectl create service loadbalancer mine --tcp=80
  kubectl get services,events -A
  node dist/poolsync.js status --config ${poolsync.configFile}`);
  } else {
    await end(0);
  }
} catch (error) {
  if (!isEnding) console.error(`The demo failed: ${(error as Error).message}`);
  await end(1);
}
