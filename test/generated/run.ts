// npm run test:generated -- --target metallb [--cases 300] [--seed 1]
import { parseArgs } from 'node:util';

const TARGETS = ['metallb', 'metallb-in-memory', 'kube-vip', 'cilium', 'cilium-in-memory'];

const { values } = parseArgs({
  options: {
    target: { type: 'string', default: 'metallb' },
    cases: { type: 'string', default: '300' },
    seed: { type: 'string', default: '1' },
  },
});
const [cases, seed] = [Number(values.cases), Number(values.seed)];
if (!TARGETS.includes(values.target) || !Number.isInteger(cases) || cases < 1 || !Number.isInteger(seed)) {
  console.error(`Usage: npm run test:generated -- --target ${TARGETS.join('|')} [--cases NUMBER] [--seed NUMBER]`);
  process.exit(2);
}

// `runCases` rejects if a case fails. What it resolves to, if anything, is its counts.
const { runCases } = await import(`./${values.target}.ts`);
const counts = await runCases({ cases, seed });
if (counts) console.log(counts);
