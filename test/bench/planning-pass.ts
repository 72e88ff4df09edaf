// Prints the CPU times of planning passes over the case and size that the arguments name.
import assert from 'node:assert/strict';
import { keepHeapSmall } from '../../src/cli/heap.ts';
import { PLANNING_CASES, preparePass } from './planning-cases.ts';

const SAMPLES = 5;
const LEAST_WARM_UP_PASSES = 5;
/** Until then the compiler is still at work, which would flatter the ratio by slowing the small size most. */
const WARM_UP_MS = 5000;
/** A sample is the mean of as many passes as fill this, so that at either size it includes full garbage collections. */
const SAMPLE_MS = 200;

const cpuMs = ({ user, system } = process.cpuUsage()) => (user + system) / 1000;

function meanPassMs(leastPasses: number, leastMs: number) {
  const startedAt = cpuMs();
  let passes = 0;
  for (; passes < leastPasses || cpuMs() - startedAt < leastMs; passes++) pass();
  return (cpuMs() - startedAt) / passes;
}

keepHeapSmall();
const [{ scene, outcome }, size] = [PLANNING_CASES[process.argv[2]!]!, Number(process.argv[3])];
const pass = preparePass(scene(size));
assert.equal(...outcome(pass(), size));
meanPassMs(LEAST_WARM_UP_PASSES, WARM_UP_MS);
console.log(JSON.stringify(Array.from({ length: SAMPLES }, () => meanPassMs(1, SAMPLE_MS))));
