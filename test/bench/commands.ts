// The CPU that each command takes in a large cluster.
import { readFileSync } from 'node:fs';
import { startCluster } from '../support/cluster.ts';
import { type BenchOptions, compare, inBulk } from './measure.ts';

const SERVICES = 5000;
const CONFIG = {
  providers: { lan: { ranges: '10.0.0.0/16' } },
  pools: [{ name: 'lan', provider: 'lan', takeOver: true, addresses: '10.0.0.0/19', remember: '24h' }],
};
const COMMANDS = ['init', 'init --reserve', 'plan', 'status', 'map', 'usage', 'doctor', 'blocks list'];

/** Of the child processes that have ended. /proc counts in hundredths of a second. */
function childrensCpuMs() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ')[1]!.split(' ');
  return (Number(fields[13]) + Number(fields[14])) * 10;
}

export async function commands({ runs }: BenchOptions) {
  const cluster = await startCluster({ allocator: false });
  try {
    await cluster.createPool('lan', [CONFIG.pools[0]!.addresses]);
    await inBulk([...Array(SERVICES).keys()], async (n) => {
      const [namespace, name, ip] = [`team-${n % 50}`, `web-${n}`, `10.0.${Math.floor(n / 250)}.${(n % 250) + 1}`];
      await cluster.createService(`${namespace}/${name}`);
      const status = { loadBalancer: { ingress: [{ ip }] } };
      await cluster.api.patch(`/api/v1/namespaces/${namespace}/services/${name}/status`, { status });
    });
    await cluster.cli(['run', '--once'], { config: CONFIG, as: 'admin' });
    const measure = (command: string) => async () => {
      const before = childrensCpuMs();
      const { code, stdout, stderr } = await cluster.cli(command.split(' '), { config: CONFIG, as: 'admin' });
      if (stdout === '' || code === 2) throw new Error(`${command} failed: ${stderr}`);
      return { 'ms of CPU': childrensCpuMs() - before };
    };
    const contenders = Object.fromEntries(COMMANDS.map((command) => [command, measure(command)]));
    await compare(`Each command, with ${SERVICES} Services on MetalLB`, runs, contenders);
  } finally {
    await cluster.stop();
  }
}
