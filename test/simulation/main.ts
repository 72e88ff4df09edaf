// npm run simulate -- [--histories N] [--first SEED] [--transcript FILE]
import { parseArgs } from 'node:util';
import { runHistory } from './history.ts';
import { transcript } from './transcript.ts';

const { values } = parseArgs({
  options: {
    histories: { type: 'string', default: '1000' },
    first: { type: 'string', default: '1' },
    transcript: { type: 'string' },
  },
});
const [histories, first] = [Number(values.histories), Number(values.first)];
const totals = new Map<string, number>();
let failed = 0;
if (values.transcript) transcript.open(values.transcript);
for (let seed = first; seed < first + histories; seed++) {
  transcript.add(0, 'seed', seed);
  try {
    for (const [kind, count] of await runHistory(seed)) totals.set(kind, (totals.get(kind) ?? 0) + count);
  } catch (error) {
    const { message } = error as Error;
    console.error(++failed <= 3 ? `${message}\n` : message.split('\n')[0]);
  }
}
for (const [kind, count] of [...totals].sort()) console.log(`${String(count).padStart(9)}  ${kind}`);
console.log(`${histories - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
