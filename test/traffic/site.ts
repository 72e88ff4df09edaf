// A cluster whose Services can be reached from the router, and the phrases that the traffic tests share.
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { type ServiceOptions, startCluster } from '../support/cluster.ts';
import { eventually, sleep } from '../support/wait.ts';
import { BACKEND_PORTS, registerNode, startKubeVip, startProxy, startSpeaker } from './daemons.ts';
import { type Node, NODE_ASN, ROUTER, startNetwork } from './network.ts';

const SLICES = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
/** A lost SYN is sent again after a second, which would hide the loss. */
const CONNECT_MS = 900;
const REPLY_MS = 10_000;

/** The router finds addresses of the first by ARP, and has no route to the second unless BGP brings one. */
export const ON_LINK = { type: 'static', ranges: ['192.0.2.128/25'] };
export const ROUTED = { type: 'static', ranges: ['198.51.100.64-198.51.100.255'] };

export type Site = Awaited<ReturnType<typeof startSite>>;

export interface Endpoint {
  name: string;
  address: string;
  port: number;
  /** Each Service has a backend port of its own, so an answer shows which Service gave it. */
  backendPort: number;
}

/** One request on a new connection. Resolves to the name of the node that answered. */
export async function request({ address, port, backendPort }: Endpoint) {
  const answer = await new Promise<string>((resolve, reject) => {
    const outgoing = get({ host: address, port, agent: false, signal: AbortSignal.timeout(REPLY_MS) }, (response) =>
      resolve(text(response)),
    ).on('error', reject);
    // The kernel completes the handshake. The second step lets this process hear of that, however late it is scheduled.
    const giveUp = () => outgoing.socket?.connecting && outgoing.destroy(new Error(`no answer from ${address}`));
    setTimeout(() => setImmediate(giveUp), CONNECT_MS).unref();
  });
  const [node, answeringPort] = answer.split(':');
  expect(Number(answeringPort)).toBe(backendPort);
  return node!;
}

export async function startSite({ target = 'metallb' as 'metallb' | 'kube-vip', nodeNames = ['node-a'] } = {}) {
  const cluster = await startCluster({ target });
  const network = startNetwork(cluster);
  const nodes: Node[] = [];
  const speakers: Awaited<ReturnType<typeof startSpeaker>>[] = [];
  const daemons: ReturnType<typeof startKubeVip>[] = [];
  const stop = () => network.stop().finally(cluster.stop);
  try {
    for (const name of nodeNames) nodes.push(await network.addNode(name));
    for (const node of nodes) {
      await registerNode(cluster, node);
      await startProxy(cluster, node);
      if (target === 'kube-vip') daemons.push(startKubeVip(cluster, node));
      else speakers.push(await startSpeaker(cluster, node, { memberlist: nodes.length > 1 }));
    }
    if (target === 'metallb') await network.startBird();
  } catch (error) {
    await stop();
    throw error;
  }
  let served = 0;

  /** Creates a Service with a ready endpoint on each node. */
  async function deploy(name: string, { port = 80, ...options }: ServiceOptions & { port?: number } = {}) {
    const backendPort = BACKEND_PORTS.first + (served++ % BACKEND_PORTS.count);
    await cluster.api.create(SLICES, {
      metadata: { name, labels: { 'kubernetes.io/service-name': name } },
      addressType: 'IPv4',
      ports: [{ name: 'port-0', port: backendPort }],
      endpoints: nodes.map((node) => ({
        addresses: [node.address],
        nodeName: node.name,
        conditions: { ready: true, serving: true },
      })),
    });
    await cluster.createService(name, { ...options, ports: [port] });
    return { name, port, backendPort };
  }

  /** Waits until the Service has an address, and the router gets its answer there. */
  async function reach(service: Omit<Endpoint, 'address'>): Promise<Endpoint> {
    return eventually(
      async () => {
        const [address] = await cluster.addressesOf(service.name);
        if (!address) throw new Error(`Service ${service.name} has no address`);
        network.forgetNeighbours(address);
        await request({ ...service, address });
        return { ...service, address };
      },
      { timeoutMs: 60_000, intervalMs: 200 },
    );
  }

  return {
    cluster,
    network,
    nodes,
    speakers,
    daemons,
    deploy,
    reach,
    serve: async (...args: Parameters<typeof deploy>) => reach(await deploy(...args)),
    async remove(name: string) {
      await cluster.deleteService(name);
      await cluster.api.delete(`${SLICES}/${name}`);
    },
    peerWithRouter: () =>
      cluster.api.apply({
        apiVersion: 'metallb.io/v1beta2',
        kind: 'BGPPeer',
        metadata: { namespace: cluster.namespace, name: 'router' },
        spec: { myASN: NODE_ASN, peerASN: ROUTER.asn, peerAddress: ROUTER.address },
      }),

    /** Sends requests to each endpoint, ten a second, until `expectNoLoss`. Each round must find its node by ARP anew. */
    keepRequesting(...endpoints: Endpoint[]) {
      const result = { sent: 0, lost: [] as string[] };
      let isStopped = false;
      const running = (async () => {
        while (!isStopped) {
          for (const { address } of endpoints) network.forgetNeighbours(address);
          result.sent += endpoints.length;
          const lose = (name: string) => (error: Error) => result.lost.push(`${name}: ${error.message}`);
          await Promise.all([sleep(100), ...endpoints.map((each) => request(each).catch(lose(each.name)))]);
        }
      })();
      const stop = () => ((isStopped = true), running);
      onTestFinished(stop);
      return {
        async expectNoLoss() {
          await stop();
          console.log(`${result.lost.length} of ${result.sent} requests were lost`);
          expect(result.lost).toEqual([]);
          expect(result.sent).toBeGreaterThan(0);
        },
      };
    },

    async reset() {
      await cluster.reset();
      await cluster.api.delete(SLICES);
    },
    stop,
  };
}
