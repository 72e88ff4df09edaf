// A router and its nodes. The test itself runs in the router's network namespace, and each node has one of its own.
//
//   router 192.0.2.1 (BIRD, the control plane, poolsync) -- bridge -- node-a 192.0.2.2, node-b 192.0.2.3
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ControlPlane } from '../support/control-plane.ts';
import { scratchDir, startProcess, type Process } from '../support/processes.ts';

const RELAY = fileURLToPath(new URL('../support/allocators/relay.js', import.meta.url));
const BRIDGE = 'lan';
export const ROUTER = { address: '192.0.2.1', asn: 64500 };
export const NODE_ASN = 64501;
export const NODE_INTERFACE = 'eth0';

export const ip = (command: string) => execFileSync('ip', command.split(' ')).toString();

export type Network = ReturnType<typeof startNetwork>;
export type Node = Awaited<ReturnType<Network['addNode']>>;

export function startNetwork(controlPlane: Pick<ControlPlane, 'url'>) {
  const { HOST_NETWORK } = process.env;
  assert(
    HOST_NETWORK && HOST_NETWORK !== readlinkSync('/proc/self/ns/net'),
    'start this with npm run test:real -- traffic',
  );
  const scratch = scratchDir('network');
  const programs: Process[] = [];
  const start: typeof startProcess = (...args) => programs[programs.push(startProcess(...args)) - 1]!;
  const nodeAddresses: string[] = [];

  ip(`link add ${BRIDGE} type bridge`);
  ip(`address add ${ROUTER.address}/24 dev ${BRIDGE}`);
  ip(`link set ${BRIDGE} up`);

  // The API server listens on the router's loopback. Each node reaches it at the same URL, through a socket file.
  const apiPort = new URL(controlPlane.url).port;
  const apiSocket = join(scratch.path, 'api.sock');
  start(process.execPath, [RELAY, apiSocket, apiPort]);

  async function addNode(name: string) {
    const address = `192.0.2.${nodeAddresses.length + 2}`;
    nodeAddresses.push(address);
    const holder = start('unshare', [
      ...['--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'],
      ...[process.execPath, RELAY, apiPort, apiSocket],
    ]);
    await holder.until('listen', () => assert.match(holder.output(), /^listening$/m));
    const enter = [`--target=${holder.child.pid}`, '--net'];
    ip(`link add name ${name} type veth peer name ${NODE_INTERFACE} netns ${holder.child.pid}`);
    ip(`link set ${name} master ${BRIDGE} up`);
    for (const command of [
      `address add ${address}/24 dev ${NODE_INTERFACE}`,
      `link set ${NODE_INTERFACE} up`,
      `route add default via ${ROUTER.address}`,
    ]) {
      execFileSync('nsenter', [...enter, 'ip', ...command.split(' ')]);
    }

    const own = [holder];
    return {
      name,
      address,
      /** Starts a program on the node. */
      run(command: string, args: string[], env: NodeJS.ProcessEnv = {}) {
        const options = { env: { PATH: process.env.PATH, HOME: scratch.path, TMPDIR: scratch.path, ...env } };
        return own[own.push(start('nsenter', [...enter, command, ...args], options)) - 1]!;
      },
      /** As in a power cut: the node says no goodbye to anybody. */
      async cutPower() {
        ip(`link set ${name} down`);
        await Promise.all(own.map((program) => program.kill()));
      },
    };
  }

  /** BIRD waits for the nodes that exist by now, and puts what they announce into the router's table. */
  async function startBird() {
    const peers = nodeAddresses.map(
      (address) => `protocol bgp {
        local ${ROUTER.address} as ${ROUTER.asn}; neighbor ${address} as ${NODE_ASN};
        passive on; error wait time 1, 1;
        ipv4 { import all; export none; };
      }`,
    );
    const config = join(scratch.path, 'bird.conf');
    const head = [`log stderr all;`, `router id ${ROUTER.address};`, 'protocol device {}'];
    writeFileSync(config, [...head, 'protocol kernel { ipv4 { export all; }; }', ...peers].join('\n'));
    const bird = start('bird', ['-f', '-c', config, '-s', join(scratch.path, 'bird.sock')]);
    await bird.until('start', () => assert.match(bird.output(), /Started/));
  }

  return {
    addNode,
    startBird,
    /** A stale entry would hide a speaker that has gone silent. */
    forgetNeighbours: (address = 'all') => ip(`neighbour flush to ${address} dev ${BRIDGE}`),
    async stop() {
      await Promise.all(programs.map((program) => program.kill()));
      ip(`link delete ${BRIDGE}`);
      // A node's link goes with its namespace, but only some moments later.
      for (const { ifname } of JSON.parse(ip('-json link show type veth'))) spawnSync('ip', ['link', 'delete', ifname]);
      scratch.remove();
    },
  };
}
