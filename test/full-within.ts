// npx tsx test/full-within.ts SECONDS SEED
// Runs the files of test:full in an order drawn from the seed, starts no case once the time is up, and lists the rest.
import { relative } from 'node:path';
import { createVitest } from 'vitest/node';

const [seconds = 0, seed = 1] = process.argv.slice(2).map(Number);
// These tests mostly wait, so a third worker finds room.
const vitest = await createVitest('test', {
  watch: false,
  maxWorkers: 3,
  sequence: { shuffle: { files: true }, seed },
});
const files = await vitest.globTestSpecifications(['.full.test.ts']);
const timer = setTimeout(() => void vitest.cancelCurrentRun('keyboard-input'), Math.max(0, seconds) * 1000);
const { testModules, unhandledErrors } =
  seconds > 0 ? await vitest.start(['.full.test.ts']) : { testModules: [], unhandledErrors: [] };
clearTimeout(timer);
await vitest.close();

console.log(`Not run in the ${seconds} s that were left, or skipped:`);
for (const { moduleId } of files) {
  const tests = [...(testModules.find((each) => each.moduleId === moduleId)?.children.allTests() ?? [])];
  const left = tests.filter((test) => !['passed', 'failed'].includes(test.result().state)).length;
  if (left === tests.length) console.log(`  ${relative('.', moduleId)}`);
  else if (left > 0) console.log(`  ${relative('.', moduleId)} (${left} of ${tests.length} cases)`);
}
// Vitest counts a run that was cut short as failed.
const hasFailed = testModules.some(
  (each) => each.state() === 'failed' || [...each.children.allTests('failed')].length > 0,
);
process.exitCode = hasFailed || unhandledErrors.length > 0 ? 1 : 0;
