// npm run simulate -- [--histories N] [--first SEED] [--seeds FIRST-LAST] [--focus tiers|stable] [--transcript FILE]
import { parseArgs } from 'node:util';
import { runHistory } from './history.ts';
import { runStableHistory } from './stable-addresses.ts';
import { transcript } from './transcript.ts';

const { values } = parseArgs({
  options: {
    histories: { type: 'string', default: '1000' },
    first: { type: 'string', default: '1' },
    seeds: { type: 'string' },
    focus: { type: 'string', multiple: true },
    transcript: { type: 'string' },
  },
});
const [first = Number(values.first), last = values.seeds ? first : first + Number(values.histories) - 1] =
  values.seeds?.split('-').map(Number) ?? [];
const histories = last - first + 1;
if (!Number.isInteger(histories) || histories < 1)
  throw new Error('give --seeds as FIRST-LAST, or a number of --histories');
const run = values.focus?.includes('stable') ? runStableHistory : runHistory;
const totals = new Map<string, number>();
let failed = 0;
if (values.transcript) transcript.open(values.transcript);
for (let seed = first; seed < first + histories; seed++) {
  transcript.add(0, 'seed', seed);
  try {
    for (const [kind, count] of await run(seed, values.focus)) totals.set(kind, (totals.get(kind) ?? 0) + count);
  } catch (error) {
    const { message } = error as Error;
    console.error(++failed <= 3 ? `${message}\n` : message.split('\n')[0]);
  }
}
for (const [kind, count] of [...totals].sort()) console.log(`${String(count).padStart(9)}  ${kind}`);
// Each race is the load balancer's doing, but many would mean that poolsync withdraws at the wrong moments.
const isRacy = (totals.get('withdrawal races') ?? 0) > 3 + (totals.get('withdraw') ?? 0) / 500;
if (isRacy) console.error('more than one withdrawal in 500 met a new Service');
const { user, system } = process.cpuUsage();
const seconds = ((user + system) / 1e6 / histories).toFixed(2);
console.log(`seeds ${first}-${last}: ${histories - failed} passed, ${failed} failed, ${seconds} s of CPU each`);
process.exitCode = failed > 0 || isRacy ? 1 : 0;
