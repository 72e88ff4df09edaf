// npm run bench -- [NAME...] [--runs N] [--minutes N]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { burst } from './burst.ts';
import { commands } from './commands.ts';
import { againstCpem } from './cpem.ts';
import { failover } from './failover.ts';
import { idle, large, startUp } from './footprint.ts';
import { kept, single } from './latency.ts';
import { manyPools, neighbours } from './neighbours.ts';
import { nodes } from './nodes.ts';
import { planning } from './planning.ts';
import { recovery } from './recovery.ts';
import { scale } from './scale.ts';
import { manyReservations, returning } from './stable-addresses.ts';

const BENCHMARKS = {
  help: startUp,
  planning,
  burst: burst('metallb'),
  single: single('metallb'),
  kept,
  'kube-vip-burst': burst('kube-vip'),
  'kube-vip-single': single('kube-vip'),
  'cilium-burst': burst('cilium'),
  failover: failover('metallb'),
  'kube-vip-failover': failover('kube-vip'),
  recovery,
  returning: returning('metallb'),
  'kube-vip-returning': returning('kube-vip'),
  'cilium-returning': returning('cilium'),
  reservations: manyReservations,
  neighbours,
  'many-pools': manyPools,
  scale,
  idle,
  large,
  nodes,
  commands,
  cpem: againstCpem,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: { type: 'string', default: '3' }, minutes: { type: 'string', default: '10' } },
});
const unknown = positionals.find((name) => !(name in BENCHMARKS));
if (unknown) throw new Error(`No benchmark is named ${unknown}: choose from ${Object.keys(BENCHMARKS).join(', ')}`);

console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0]?.model}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  await BENCHMARKS[name]({ runs: Number(values.runs), minutes: Number(values.minutes) });
}
