// What runs on a node. There is no kubelet, so the Node and the speaker's Pod are made by hand.
import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Cluster } from '../support/cluster.ts';
import { type Node, NODE_INTERFACE } from './network.ts';

const BACKEND = fileURLToPath(new URL('backend.js', import.meta.url));
export const BACKEND_PORTS = { first: 8000, count: 100 };

export async function registerNode({ api }: Cluster, { name, address }: Node) {
  await api.create('/api/v1/nodes', {
    metadata: { name, labels: { 'kubernetes.io/hostname': name } },
    status: { addresses: [{ type: 'InternalIP', address }], conditions: [{ type: 'Ready', status: 'True' }] },
  });
}

/** kube-proxy, and the HTTP server that it sends requests to. */
export async function startProxy({ kubeconfig }: Cluster, node: Node) {
  node.run(process.execPath, [BACKEND, node.name, String(BACKEND_PORTS.first), String(BACKEND_PORTS.count)]);
  // At any other value, each of these changes a setting that the whole machine shares.
  const untouched = ['max-per-core', 'tcp-timeout-established', 'tcp-timeout-close-wait'].map(
    (setting) => `--conntrack-${setting}=0`,
  );
  const proxy = node.run('kube-proxy', [
    ...[`--kubeconfig=${kubeconfig}`, '--proxy-mode=nftables', `--hostname-override=${node.name}`],
    ...[...untouched, '--oom-score-adj=0'],
  ]);
  await proxy.until('sync', () => assert.match(proxy.output(), /Caches are synced.*service config/));
}

/** MetalLB's speaker. With `memberlist`, the speakers notice a dead node among themselves. */
export async function startSpeaker(cluster: Cluster, node: Node, { memberlist = false, bgpType = 'native' } = {}) {
  const { api, namespace, kubeconfig } = cluster;
  const pod = `speaker-${node.name}`;
  const labels = { app: 'metallb', component: 'speaker' };
  const env = { METALLB_BGP_TYPE: bgpType };
  const container = { name: 'speaker', image: 'quay.io/metallb/speaker:v0.16.1' };
  const spec = { containers: [{ ...container, env: Object.entries(env).map(([name, value]) => ({ name, value })) }] };
  await api.apply(
    {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { namespace, name: 'speaker', labels },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace, name: pod, labels },
      spec: { ...spec, nodeName: node.name },
    },
  );
  await api.patch(`/api/v1/namespaces/${namespace}/pods/${pod}/status`, { status: { podIP: node.address } });

  const flags = [`--kubeconfig=${kubeconfig}`, `--namespace=${namespace}`, `--node-name=${node.name}`];
  if (memberlist) flags.push(`--ml-bindaddr=${node.address}`, '--ml-labels=app=metallb,component=speaker');
  const speaker = node.run(process.env.METALLB_SPEAKER!, flags, { ...env, METALLB_POD_NAME: pod });
  const members = new Set<string>();
  createInterface({ input: speaker.child.stdout }).on('line', (line) => {
    if (line.includes('"NodeJoin"')) members.add(JSON.parse(line)['node name']);
  });
  const state = `/apis/metallb.io/v1beta1/namespaces/${namespace}/configurationstates/speaker-${node.name}`;
  const verdict = async (): Promise<{ result: string; errorSummary?: string }> => (await api.get(state)).status;
  await speaker.until('read its config', async () => assert((await verdict()).result));
  return { ...speaker, verdict, members };
}

/** kube-vip's daemon, answering ARP for Services. */
export function startKubeVip({ kubeconfig, namespace }: Cluster, node: Node) {
  return node.run(process.env.KUBE_VIP!, ['manager', `--k8sConfigPath=${kubeconfig}`], {
    vip_arp: 'true',
    svc_enable: 'true',
    svc_election: 'true',
    cp_namespace: namespace,
    vip_interface: NODE_INTERFACE,
    vip_nodename: node.name,
    vip_subnet: '32',
  });
}
