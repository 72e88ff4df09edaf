import { expect, test } from 'vitest';
import { drawCase } from './metallb-case.ts';
import { runCase, runCases } from './metallb-in-memory.ts';

test('generated clusters pass with timing drawn from the seed', async () => {
  expect(await runCases({ cases: 200, seed: 1 })).toMatchObject({ cases: 200, failed: 0 });
}, 120_000);

// Too rare for the share above. A change to the generator gives these seeds other cases.
test.for([
  ["one pool's rounding spares another its order", [1244, 2728, 3116]],
  ['room beyond minFree is used before headroom', [5834]],
  ['Services with the least choice are placed first', [2766]],
  ['a block that holds a skipped address is left out if the next will do alone', [3221]],
  ['of two Services that claim one address, the loser gets no second one', [365, 778]],
  ['a second fixed address is not claimed while the first is about to go to another Service', [3906, 4353]],
  ['the two fixed addresses of a Service are published together', [2301, 7200]],
  ['a fixed address waits for a PreferDualStack rival that takes its other family first', [10479]],
])('%s', async ([, seeds]) => {
  for (const seed of seeds) {
    const { counts, report } = await runCase(drawCase(seed));
    expect(counts.failed, report).toBe(0);
  }
});
