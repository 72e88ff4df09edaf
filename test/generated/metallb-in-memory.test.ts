import { expect, test } from 'vitest';
import { runCases } from './metallb-in-memory.ts';

test('generated clusters pass with timing drawn from the seed', async () => {
  expect(await runCases({ cases: 200, seed: 1 })).toMatchObject({ cases: 200, failed: 0 });
}, 120_000);
