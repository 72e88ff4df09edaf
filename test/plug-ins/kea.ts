// Debian's Kea. Its DHCP server runs in a network namespace of its own; only the control agent is on this loopback.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { type Process, scratchDir, startProcess } from '../support/processes.ts';
import { freePort } from '../support/wait.ts';

const run = promisify(execFile);
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'poolsync');
const ROOT = join(CACHE, 'kea');

export const RANGE = '192.0.2.100-192.0.2.107';
/** Within the range, and kept for a host by Kea's config. */
export const PRINTER = '192.0.2.100';
export const LOGIN = 'poolsync:kea-secret';

/** The packages are unpacked and not installed, which would start a DHCP server on this machine. */
async function install() {
  if (existsSync(ROOT)) return;
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${ROOT}-`);
  const wanted = ['kea-common', 'kea-dhcp4-server', 'kea-ctrl-agent'];
  const { stdout } = await run('apt-get', ['install', '--simulate', '--no-install-recommends', ...wanted]);
  const libraries = stdout.match(/(?<=^Inst )lib\S+/gm) ?? [];
  await run('apt-get', ['download', '-qq', ...wanted, ...libraries], { cwd });
  for (const file of readdirSync(cwd)) await run('dpkg-deb', ['-x', file, '.'], { cwd });
  renameSync(cwd, ROOT);
}

export async function startKea() {
  await install();
  const scratch = scratchDir('kea');
  const at = (name: string) => join(scratch.path, name);
  const libraries = join(
    ROOT,
    'usr/lib',
    readdirSync(join(ROOT, 'usr/lib')).find((name) => name.includes('-linux-'))!,
  );
  const env = {
    PATH: process.env.PATH,
    LD_LIBRARY_PATH: libraries,
    KEA_LFC_EXECUTABLE: at('kea-lfc'),
    KEA_PIDFILE_DIR: scratch.path,
    KEA_LOCKFILE_DIR: scratch.path,
  };
  // Kea starts its lease file cleaner with an empty environment, in which that would not find its libraries.
  const cleaner = `LD_LIBRARY_PATH='${libraries}' KEA_LOCKFILE_DIR=none exec '${ROOT}/usr/sbin/kea-lfc' "$@"`;
  writeFileSync(env.KEA_LFC_EXECUTABLE, `#!/bin/sh\n${cleaner}\n`, { mode: 0o755 });
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const socket = { 'socket-type': 'unix', 'socket-name': at('socket') };
  const [user, password] = LOGIN.split(':');
  const subnet = {
    id: 7,
    subnet: '192.0.2.0/24',
    pools: [{ pool: RANGE }],
    relay: { 'ip-addresses': ['127.0.0.2'] },
    reservations: [{ 'hw-address': '00:00:5e:00:53:ff', 'ip-address': PRINTER }],
  };
  const config = {
    Dhcp4: {
      'interfaces-config': { interfaces: ['lo/127.0.0.1'], 'dhcp-socket-type': 'udp' },
      'control-socket': socket,
      'hooks-libraries': [{ library: join(libraries, 'kea/hooks/libdhcp_lease_cmds.so') }],
      'lease-database': { type: 'memfile', persist: true, name: at('leases.csv'), 'lfc-interval': 1 },
      // An ordinary lease is over and forgotten within seconds.
      'valid-lifetime': 6,
      'expired-leases-processing': {
        'reclaim-timer-wait-time': 1,
        'flush-reclaimed-timer-wait-time': 1,
        'hold-reclaimed-time': 1,
      },
      subnet4: [subnet],
    },
    'Control-agent': {
      'http-host': '127.0.0.1',
      'http-port': port,
      authentication: { type: 'basic', clients: [{ user, password }] },
      'control-sockets': { dhcp4: socket },
    },
  };
  for (const [name, section] of Object.entries(config)) writeFileSync(at(name), JSON.stringify({ [name]: section }));

  async function command(name: string, args = {}) {
    const headers = { 'Content-Type': 'application/json', Authorization: `Basic ${btoa(LOGIN)}` };
    const body = JSON.stringify({ command: name, service: ['dhcp4'], arguments: args });
    return (await (await fetch(url, { method: 'POST', headers, body })).json())[0];
  }

  const agent = startProcess(join(ROOT, 'usr/sbin/kea-ctrl-agent'), ['-c', at('Control-agent')], { env });
  let server: Process;
  async function startServer() {
    const script = 'ip link set lo up && exec "$0" -c "$1"';
    server = startProcess('unshare', ['-rn', 'sh', '-c', script, join(ROOT, 'usr/sbin/kea-dhcp4'), at('Dhcp4')], {
      env,
    });
    await server.until('answer', async () => expect(await command('version-get')).toMatchObject({ result: 0 }));
  }
  await startServer();
  console.log(`Kea ${(await command('version-get')).text} is real.`);

  return {
    url,
    command,
    leases: async () => (await command('lease4-get-all', { subnets: [subnet.id] })).arguments.leases,
    /** Kea rewrites its lease file now and then, and reads that copy at its next start. */
    compactedLeases: () => readFileSync(at('leases.csv.2'), 'utf8'),
    startServer,
    killServer: () => server.kill(),
    /** What a DHCP client that wishes for an address is leased; empty if nothing. */
    async dhcp(mac: string, wish: string) {
      const inside = ['-t', String(server.child.pid), '-U', '-n', '--preserve-credentials'];
      const client = ['python3', join(import.meta.dirname, 'dhcp-client.py'), mac, wish];
      return (await run('nsenter', [...inside, ...client])).stdout.trim();
    },
    async stop() {
      await Promise.all([agent.kill(), server.kill()]);
      scratch.remove();
    },
  };
}
